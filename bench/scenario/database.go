package scenario

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"seawall/bench/rig"
	"seawall/conf"
	"seawall/internal/service/source/sqldb"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

const (
	products = 100_000
	// poolSize is the application's connections to the database. With the cost of a query, it sets the capacity.
	poolSize = 20
	// step is how often the server's query counter is read.
	step = 100 * time.Millisecond
)

type database struct {
	server *testenv.Database // its own connection only reads the counter
	pool   *sql.DB
	turns  chan struct{} // a fair queue for the pool, which by itself picks a waiter at random
}

func startDatabase(t testenv.T) *database {
	server := testenv.MariaDB(t, "--skip-log-bin")
	server.Exec("CREATE TABLE products (id BIGINT PRIMARY KEY, body VARCHAR(200) NOT NULL)",
		fmt.Sprintf(`INSERT INTO products SELECT seq, JSON_OBJECT('id', seq, 'name', CONCAT('Product ', seq)) FROM seq_1_to_%d`, products))
	pool, err := sqldb.Open(conf.Secret(server.DSN + "?interpolateParams=true"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	pool.SetMaxOpenConns(poolSize)
	pool.SetMaxIdleConns(poolSize)
	return &database{server: server, pool: pool, turns: make(chan struct{}, poolSize)}
}

// catalogue is the database as the shop sees it. Each query holds its connection for cost, as a page's joins would,
// but asleep: real work would take the cores from the programs that are being measured.
type catalogue struct {
	*database
	cost time.Duration
}

// Product gives up only while it waits for a connection. Cancelling a query would let more than poolSize run.
func (c catalogue) Product(ctx context.Context, id int64) (string, error) {
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	var slept int
	var body sql.NullString
	err := c.pool.QueryRowContext(context.WithoutCancel(ctx),
		"SELECT SLEEP(?), (SELECT body FROM products WHERE id = ?)", c.cost.Seconds(), id).Scan(&slept, &body)
	if err == nil && !body.Valid {
		err = shop.ErrNoProduct
	}
	return body.String, err
}

// selects returns the number of SELECT statements that the server has run.
func (d *database) selects() (count int, err error) {
	var name string
	err = d.server.DB.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_select'").Scan(&name, &count)
	return count, err
}

// watch counts the queries that the server receives until the returned function is called.
func (d *database) watch(t testenv.T) func() timeline {
	last, err := d.selects()
	rig.Must(t, err)
	var queries timeline
	start, stop, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(step)
		defer ticker.Stop()
		for stopping := false; !stopping && err == nil; {
			select {
			case <-ticker.C:
			case <-stop:
				stopping = true
			}
			var now int
			now, err = d.selects()
			queries, last = queries.add(time.Since(start), now-last), now
		}
	}()
	return func() timeline {
		close(stop)
		<-stopped
		rig.Must(t, err)
		return queries
	}
}
