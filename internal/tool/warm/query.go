package warm

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"

	"seawall/internal/service/source/sqldb"
)

// queryRows reads the result of a query as it arrives.
type queryRows struct {
	db     *sql.DB
	rows   *sqldb.Rows
	layout *layout
	number int64
}

func (j *job) openQuery(ctx context.Context) (rowSource, error) {
	db, err := sqldb.Open(j.DSN)
	if err != nil {
		return nil, err
	}
	q := &queryRows{db: db}
	if !sqldb.IsPostgres(j.DSN) {
		// MySQL drops a reader that is a minute behind, as one with a low --rate can be. The pool has only this
		// connection, so the query gets it. A vendor's proxy may refuse the setting, and then the query can still work.
		_, _ = db.ExecContext(ctx, "SET SESSION net_write_timeout = 86400")
	}
	if q.rows, err = sqldb.Query[string](ctx, db, j.Query); err == nil {
		q.layout, err = j.newLayout(q.rows.Columns)
	}
	if err != nil {
		q.close()
		return nil, err
	}
	return q, nil
}

func (q *queryRows) next(into *entry) error {
	if !q.rows.Next() {
		return cmp.Or(q.rows.Err(), io.EOF)
	}
	q.number++
	if err := q.layout.fill(into, q.rows.Values); err != nil {
		return badRow{fmt.Errorf("row %d: %w", q.number, err)}
	}
	return nil
}

func (q *queryRows) close() {
	if q.rows != nil {
		q.rows.Close()
	}
	_ = q.db.Close()
}
