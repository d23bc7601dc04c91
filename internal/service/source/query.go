package source

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/service/source/sqldb"
)

// loadTimeout ends a query whose connection has silently died. It allows for a billion rows.
const loadTimeout = time.Hour

// idQuery is a query that returns every id.
type idQuery struct {
	db      *sql.DB
	openErr error // a bad DSN, which every read reports
	text    string
	tail    *tail // nil without an incremental query
}

func newIDQuery(settings conf.Bloom, clk clock.Clock) *idQuery {
	q := &idQuery{text: settings.Query}
	q.db, q.openErr = sqldb.Open(settings.DSN)
	if q.openErr == nil && settings.IncrementalQuery != "" {
		q.tail = &tail{db: q.db, text: settings.IncrementalQuery, clock: clk}
	}
	return q
}

// A query is its own listing, since nothing can be told of it without running it.

func (q *idQuery) look() change                   { return unchanged }
func (q *idQuery) dated() time.Time               { return time.Now() }
func (q *idQuery) open() (listing, error)         { return q, nil }
func (q *idQuery) estimate(context.Context) int64 { return 0 }
func (q *idQuery) repeats() bool                  { return false }
func (q *idQuery) release()                       {}

func (q *idQuery) close() {
	if q.db != nil {
		_ = q.db.Close()
	}
}

func (q *idQuery) read(ctx context.Context, add func(id []byte)) error {
	if q.tail == nil {
		return q.readFirst(ctx, math.MaxInt64, func(id *sqldb.Value) { add(id.Bytes) })
	}
	var seen greatestIDs
	err := q.readFirst(ctx, math.MaxInt64, func(id *sqldb.Value) {
		add(id.Bytes)
		seen.add(positionOf(id))
	})
	if err == nil {
		q.tail.reached(seen.resumeAt(seen.first()))
	}
	return err
}

func (q *idQuery) readFirst(ctx context.Context, limit int64, use func(id *sqldb.Value)) error {
	if q.openErr != nil {
		return q.openErr
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var count int64
	rows, err := sqldb.Query[string](ctx, q.db, q.text)
	if err == nil {
		count, err = readIDs(rows, limit, use)
	}
	if err == nil && count == 0 {
		err = errNoIDs
	}
	if err != nil {
		return fmt.Errorf("query: %w", err)
	}
	return nil
}

// readIDs passes on up to limit ids, skipping NULL, and closes the rows.
func readIDs(rows *sqldb.Rows, limit int64, use func(id *sqldb.Value)) (count int64, err error) {
	defer rows.Close()
	if len(rows.Columns) != 1 {
		return 0, fmt.Errorf("it returns %d columns: select only the id", len(rows.Columns))
	}
	for id := &rows.Values[0]; count < limit && rows.Next(); {
		if !id.Null {
			count++
			use(id)
		}
	}
	return count, rows.Err()
}

// checkQueries runs each query as far as its first id.
func checkQueries(ctx context.Context, settings conf.Bloom) error {
	q := newIDQuery(settings, clock.System{})
	defer q.close()
	var seen greatestIDs
	err := q.readFirst(ctx, 1, func(id *sqldb.Value) { seen.add(positionOf(id)) })
	if err == nil && q.tail != nil {
		_, err = q.tail.readAfter(ctx, seen.last(), 1, func(*sqldb.Value) {})
	}
	return err
}
