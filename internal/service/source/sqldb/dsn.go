// Package sqldb opens MySQL, MariaDB and PostgreSQL databases from one DSN syntax.
//
// The parsers' own errors quote their input, and a mistyped DSN can put the password in any part of it. So an error is
// passed on only once the password is known to be out of its reach.
package sqldb

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a DSN's loc names a time zone, and a container may have none

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"seawall/conf"
)

// connectTimeout applies unless the DSN sets its own. Both drivers would otherwise wait for minutes.
const connectTimeout = 5 * time.Second

var (
	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	// keywordPattern is the start of libpq's host=db user=app.
	keywordPattern = regexp.MustCompile(`^[a-z_]+\s*=`)
	// strayPassword is a password that libpq would take for a part of another value, which errors quote.
	strayPassword = regexp.MustCompile(`(?i)(?:[^\sl]|=\s*)(?:password|pwd)\s*=`)
	// nativeParts cuts user:password@tcp(host)/db?options before its options.
	nativeParts = regexp.MustCompile(`^(.*(?:\)|@|@tcp)/[^/?]*)(?:\?(.*))?$`)

	errSyntax = errors.New("the DSN is none of mysql://user:password@host:port/db, mariadb://..., postgres://..., " +
		"user:password@tcp(host:port)/db and PostgreSQL's host=HOST user=USER")
	errKeywords = errors.New("the DSN is not valid as PostgreSQL's host=... user=...: " +
		"separate the pairs with spaces, and put a value that has spaces in single quotes")
	errURL = errors.New("the DSN is not a valid URL: check the port, " +
		"and percent-encode any of / ? # % and spaces in the password, and any @ after the host")
)

// Open returns a pool for the DSN. It connects on first use.
func Open(dsn conf.Secret) (*sql.DB, error) {
	if IsPostgres(dsn) {
		config, err := postgresConfig(dsn)
		if err != nil {
			return nil, err
		}
		return stdlib.OpenDB(*config), nil
	}
	config, err := MySQLConfig(dsn)
	if err != nil {
		return nil, err
	}
	return OpenMySQL(config)
}

// OpenMySQL is Open for the result of MySQLConfig.
func OpenMySQL(config *mysql.Config) (*sql.DB, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("the DSN's options: %w", err)
	}
	return sql.OpenDB(advisingConnector{connector, config.TLS}), nil
}

// IsPostgres reports whether the DSN names a PostgreSQL server.
func IsPostgres(dsn conf.Secret) bool {
	name := scheme(dsn)
	return name == "postgres" || name == "postgresql" || keywordPattern.MatchString(trimmed(dsn))
}

// MySQLConfig parses the DSN of a MySQL or MariaDB server. It takes the options of go-sql-driver/mysql, and the mysql
// client's for TLS.
func MySQLConfig(dsn conf.Secret) (*mysql.Config, error) {
	parse := parseNative
	switch name := scheme(dsn); {
	case IsPostgres(dsn):
		return nil, errors.New("the DSN names a PostgreSQL server, where MySQL or MariaDB is needed")
	case name == "mysql", name == "mariadb":
		parse = parseMySQLURL
	case name != "":
		return nil, errSyntax
	}
	config, err := parse(dsn)
	if err != nil {
		return nil, err
	}
	for option := range config.Params {
		// The driver sends an unknown option to the server as SET name = value.
		if strings.EqualFold(option, "password") {
			return nil, errors.New("the DSN has a password option; write user:password@ before the host")
		}
	}
	if err := applySSLOptions(config); err != nil {
		return nil, fmt.Errorf("the DSN's options: %w", err)
	}
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	config.ParseTime = false           // an application's DSN often has it, and it would respell dates
	config.Logger = &mysql.NopLogger{} // it would print, outside the log, errors that callers get anyway
	return config, nil
}

func parseNative(dsn conf.Secret) (*mysql.Config, error) {
	text, options := trimmed(dsn), ""
	if parts := nativeParts.FindStringSubmatch(text); parts != nil {
		text, options = parts[1], parts[2]
	}
	config, err := mysql.ParseDSN(text)
	if err != nil || text == "" || strings.Contains(config.DBName, "@") || config.Net != "tcp" && config.Net != "unix" {
		return nil, errSyntax
	}
	if options == "" {
		return config, nil
	}
	// The driver takes the last slash for the one before the database, though a path or a time zone has some too.
	switch config, err = mysql.ParseDSN(text + "?" + strings.ReplaceAll(options, "/", "%2F")); {
	case err == nil:
		return config, nil
	case strings.Contains(options, "@"): // they may be the end of a password
		return nil, errSyntax
	default:
		return nil, fmt.Errorf("the DSN's options: %w", err)
	}
}

func parseMySQLURL(dsn conf.Secret) (*mysql.Config, error) {
	u, err := parseURL(dsn)
	if err != nil {
		return nil, err
	}
	addr := net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306"))
	config, err := mysql.ParseDSN("tcp(" + addr + ")/?" + u.Query().Encode())
	if err != nil {
		return nil, fmt.Errorf("the DSN's options: %w", err)
	}
	config.DBName = strings.TrimPrefix(u.Path, "/")
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	return config, nil
}

func postgresConfig(dsn conf.Secret) (*pgx.ConnConfig, error) {
	text := trimmed(dsn)
	if scheme(dsn) != "" {
		u, err := parseURL(dsn)
		if err != nil {
			return nil, err
		}
		text = u.String()
	} else if strayPassword.MatchString(text) {
		return nil, errKeywords
	}
	config, err := pgx.ParseConfig(text)
	if err != nil && strings.Contains(err.Error(), "keyword/value") { // the cause quotes the word at fault
		return nil, errKeywords
	}
	if err != nil {
		// The outer error quotes the DSN; the inner one holds the cause.
		return nil, fmt.Errorf("the DSN's options: %w", cmp.Or(errors.Unwrap(err), errors.New("one is not valid")))
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// Text would otherwise come in the database's own encoding, and match no key.
	config.RuntimeParams["client_encoding"] = cmp.Or(config.RuntimeParams["client_encoding"], "UTF8")
	return config, nil
}

func parseURL(dsn conf.Secret) (*url.URL, error) {
	u, err := url.Parse(trimmed(dsn))
	// An @ after the host means that a / ? or # cut the password short, and its start was read as a port.
	if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errURL
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return nil, errURL
	}
	return u, nil
}

func scheme(dsn conf.Secret) string {
	if match := schemePattern.FindStringSubmatch(trimmed(dsn)); match != nil {
		return strings.ToLower(match[1])
	}
	return ""
}

// trimmed drops the line end that a DSN from a file carries.
func trimmed(dsn conf.Secret) string { return strings.TrimSpace(string(dsn)) }
