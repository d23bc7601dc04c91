package binlog

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"seawall/conf"
	"seawall/internal/service/source/sqldb"
)

// source is the configuration, parsed.
type source struct {
	dsn      *driver.Config
	tables   []*table
	serverID uint32
	timing   timing
}

func newSource(config *conf.Binlog, timing timing) (*source, error) {
	dsn, err := sqldb.MySQLConfig(config.DSN)
	if err != nil {
		return nil, fmt.Errorf("binlog: %w", err)
	}
	tables, err := parseTables(config.Tables, dsn.DBName)
	if err != nil {
		return nil, err
	}
	dsn.ReadTimeout, dsn.WriteTimeout, dsn.InterpolateParams = timing.silence, timing.silence, true
	return &source{dsn: dsn, tables: tables, serverID: config.ServerID, timing: timing}, nil
}

// server is the database as found at one connection, and the questions that the binlog itself does not answer.
type server struct {
	*source
	db        *sql.DB
	variables map[string]string
	mariaDB   bool
	foldCase  bool
	skew      time.Duration // how far its clock is behind ours

	collations map[string]string // character sets by collation id, read at the first need
}

func (s *source) connect(ctx context.Context) (*server, error) {
	db, err := sqldb.OpenMySQL(s.dsn)
	if err != nil {
		return nil, err
	}
	srv := &server{source: s, db: db}
	if err = srv.inspect(ctx); err == nil {
		err = srv.showGeneratedKeys()
	}
	if err != nil {
		srv.close()
		return nil, err
	}
	return srv, nil
}

// showGeneratedKeys has every session list the primary key that MySQL adds to a table without one. That column comes
// first in the binlog, so if it were hidden its number would be taken for the value of the next.
func (s *server) showGeneratedKeys() error {
	const setting = "show_gipk_in_create_table_and_information_schema"
	if s.variables[setting] == "" {
		return nil
	}
	dsn := s.dsn.Clone()
	dsn.Params = map[string]string{}
	maps.Copy(dsn.Params, s.dsn.Params)
	dsn.Params[setting] = "ON"
	db, err := sqldb.OpenMySQL(dsn)
	if err != nil {
		return err
	}
	s.close()
	s.db = db
	return nil
}

func (s *server) close() { _ = s.db.Close() } // it has nothing to flush

func (s *server) inspect(ctx context.Context) (err error) {
	s.variables, err = s.pairs(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid',
		'log_bin', 'binlog_format', 'binlog_row_image', 'gtid_mode', 'lower_case_table_names', 'basedir',
		'innodb_native_foreign_keys', 'show_gipk_in_create_table_and_information_schema')`)
	if err != nil {
		return err
	}
	s.mariaDB = strings.Contains(s.variables["version"], "MariaDB")
	s.foldCase = s.variables["lower_case_table_names"] != "0"
	var seconds float64
	if err := s.db.QueryRowContext(ctx, "SELECT UNIX_TIMESTAMP(NOW(3))").Scan(&seconds); err != nil {
		return err
	}
	s.skew = time.Since(time.UnixMilli(int64(seconds * 1000)))
	return nil
}

// checkFormat returns an error unless the server logs rows.
func (s *server) checkFormat() error {
	if s.variables["log_bin"] != "ON" {
		return problemf(causeFormat, "the database keeps no binlog: start it with log_bin and binlog_format=ROW")
	}
	if format := s.variables["binlog_format"]; format != "ROW" {
		return problemf(causeFormat, "binlog_format is %s, which does not say which rows changed: set binlog_format=ROW", format)
	}
	return nil
}

// identity tells this server from the others of its replication group.
func (s *server) identity() string {
	if s.mariaDB {
		return s.variables["server_id"]
	}
	return s.variables["server_uuid"]
}

func (s *server) checkIdentity(saved *checkpoint) error {
	if saved.Server != s.identity() {
		return problemf(causeOtherServer, "the position file belongs to server %s, but this is server %s: correct the DSN, or %s",
			saved.Server, s.identity(), mendLostPlace)
	}
	return nil
}

// logStatus is where the binlog ends, and the databases that it is limited to or leaves out.
type logStatus struct {
	end           position
	only, ignored string
}

func (l logStatus) covers(schema string) bool {
	if l.only != "" {
		return slices.Contains(strings.Split(l.only, ","), schema)
	}
	return !slices.Contains(strings.Split(l.ignored, ","), schema)
}

func (s *server) logStatus(ctx context.Context) (logStatus, error) {
	query := "SHOW MASTER STATUS"
	if order, err := mysql.CompareServerVersions(s.variables["version"], "8.2.0"); !s.mariaDB && err == nil && order >= 0 {
		query = "SHOW BINARY LOG STATUS"
	}
	rows, err := s.rows(ctx, query)
	if err != nil {
		return logStatus{}, err
	}
	if len(rows) != 1 || len(rows[0]) < 4 {
		return logStatus{}, problemf(causeFormat, "%s names no binlog file", query)
	}
	offset, err := strconv.ParseUint(rows[0][1], 10, 64)
	return logStatus{position{rows[0][0], offset}, rows[0][2], rows[0][3]}, err
}

// unlogged returns a problem for each followed table whose name will never show in the binlog, as things stand.
func (s *server) unlogged(ctx context.Context) (problems []*problem, err error) {
	status, err := s.logStatus(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range s.tables {
		kind, err := s.rows(ctx, "SELECT TABLE_TYPE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", t.schema, t.name)
		switch {
		case err != nil:
			return nil, err
		case len(kind) == 0:
			problems = append(problems, problemf(causeColumns, "table %s does not exist", t))
		case kind[0][0] == "VIEW":
			problems = append(problems, problemf(causeColumns, "%s is a view, which has no rows of its own: follow its tables", t))
		case !status.covers(t.schema):
			problems = append(problems, problemf(causeFormat, "binlog_do_db or binlog_ignore_db keeps %s out of the binlog", t))
		}
	}
	return problems, nil
}

// columns returns a table's present columns, or nil if there is no such table.
func (s *server) columns(ctx context.Context, name tableName) ([]column, error) {
	// SHOW COLUMNS would silently leave out the columns that the user may not read.
	_, err := s.rows(ctx, "SELECT * FROM "+name.quoted()+" LIMIT 0")
	var rows [][]string
	if err == nil {
		rows, err = s.rows(ctx, "SHOW COLUMNS FROM "+name.quoted())
	}
	if code := errorCode(err); code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR {
		return nil, nil
	}
	var columns []column
	for _, row := range rows {
		columns = append(columns, parseColumn(row[0], lex(row[1])))
	}
	return columns, err
}

func (s *server) allColumns(ctx context.Context) (map[string][]column, error) {
	tables := map[string][]column{}
	for _, t := range s.tables {
		columns, err := s.columns(ctx, t.tableName)
		if err != nil {
			return nil, err
		}
		if columns != nil {
			tables[t.String()] = columns
		}
	}
	return tables, nil
}

// present returns a checkpoint at the end of the binlog. It reads the columns on both sides of reading the position,
// so that an ALTER cannot slip between the two.
func (s *server) present(ctx context.Context) (*checkpoint, error) {
	var (
		earlier map[string][]column
		status  logStatus
	)
	for {
		tables, err := s.allColumns(ctx)
		if err != nil {
			return nil, err
		}
		if reflect.DeepEqual(tables, earlier) {
			return &checkpoint{Server: s.identity(), position: status.end, Tables: tables}, nil
		}
		if status, err = s.logStatus(ctx); err != nil {
			return nil, err
		}
		earlier = tables
	}
}

// rows runs a query whose result is small.
func (s *server) rows(ctx context.Context, query string, args ...string) ([][]string, error) {
	result, err := sqldb.Query(ctx, s.db, query, args...)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	var rows [][]string
	for result.Next() {
		row := make([]string, len(result.Values))
		for i, value := range result.Values {
			row[i] = string(value.Bytes)
		}
		rows = append(rows, row)
	}
	return rows, result.Err()
}

// pairs runs a query for names and values. The names come back in lower case.
func (s *server) pairs(ctx context.Context, query string, args ...string) (map[string]string, error) {
	rows, err := s.rows(ctx, query, args...)
	values := map[string]string{}
	for _, row := range rows {
		values[strings.ToLower(row[0])] = row[1]
	}
	return values, err
}
