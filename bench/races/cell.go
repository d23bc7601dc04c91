package races

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// style is how an application updates its rows, and where it runs.
type style struct {
	name    string
	actions []string // the rows take turns
	lagging bool     // readers get the rows as they were half a delay ago
	fleet   bool     // each instance has its own proxy, and a row's readers never use its updater's
}

var styles = []style{
	{name: "after-commit", actions: []string{commitThenDelete}},
	{name: "before-commit", actions: []string{deleteThenCommit}},
	{name: "set", actions: []string{commitThenSet}},
	{name: "replica", actions: []string{commitThenDelete}, lagging: true},
	{name: "fleet", actions: []string{commitThenDelete, deleteThenCommit, commitThenSet}, fleet: true},
}

type side string

const (
	direct       side = "direct"
	doubleDelete side = "double delete"
	seawall      side = "Seawall"
)

// cell is the result of one style on one side.
type cell struct {
	Style   string `json:"style"`
	Side    side   `json:"side"`
	Updates int    `json:"updates"`
	Raced   int    `json:"raced_updates"`
	Slow    int    `json:"raced_by_a_slow_loader"`
	Stuck   int    `json:"stuck_rows"`
	Cached  int    `json:"rows_cached_and_right"`
	Loads   int    `json:"database_loads"`
	Seconds int    `json:"seconds"`
	// Unanswered is the proxies' own commands for leases and markers that timed out or were refused.
	Unanswered int `json:"unanswered_fleet_commands"`
	// Examples has what happened to the first stuck rows behind Seawall.
	Examples [][]string `json:"examples,omitempty"`
}

const maxExamples = 10

func (c cell) loadsPerUpdate() float64 { return float64(c.Loads) / float64(c.Updates) }

// bed is what the cells share.
type bed struct {
	database  *testenv.Database
	classPath string
	delay     time.Duration
	rate      int
}

func newBed(t testenv.T, delay time.Duration, rate int) *bed {
	database := testenv.MariaDB(t, "--skip-log-bin", "--skip-name-resolve", "--innodb-flush-log-at-trx-commit=0", "--max-connections=500")
	return &bed{database, buildShop(t), delay, rate}
}

// measure makes so many raced updates, with a new table, Redis, service and proxies.
func (b *bed) measure(ctx context.Context, st style, on side, raced int) (c cell, err error) {
	c = cell{Style: st.name, Side: on}
	err = testenv.Run(func(t testenv.T) {
		rows := 2*raced + b.rate // an update that no reader raced does not count, and another is made
		b.database.Exec("CREATE OR REPLACE TABLE products (id INT PRIMARY KEY, version INT NOT NULL) WITH SYSTEM VERSIONING",
			fmt.Sprintf("INSERT INTO products SELECT seq, 1 FROM seq_1_to_%d", rows))
		redis := testenv.Redis(t)
		service, proxies := b.startService(t, st, on, redis)

		began, before := time.Now(), b.selects(t)
		trials, err := b.runTrials(ctx, service, st, raced, rows)
		rig.Must(t, err)
		c.Seconds = int(time.Since(began).Seconds())
		time.Sleep(2 * b.delay) // for second deletes and short TTLs
		c.count(t, trials, b.selects(t)-before)
		c.compare(t, trials, b.database, testenv.Dial(t, redis.Addr))
		for _, proxy := range proxies {
			c.Unanswered += unanswered(t, proxy)
		}
	})
	return c, err
}

func (b *bed) startService(t testenv.T, st style, on side, redis *testenv.RedisServer) (*shop, []*rig.Seawall) {
	var proxies []*rig.Seawall
	var addrs [instances]string
	for i := range addrs {
		switch {
		case on != seawall:
			addrs[i] = redis.Addr
		case i == 0 || st.fleet:
			settings := fmt.Sprintf("fleet: %t\nrules: [{match: 'product::*', preset: spring, delete_again: %v}]", st.fleet, b.delay)
			proxies = append(proxies, rig.StartSeawall(t, redis.URL(), t.TempDir(), settings))
			addrs[i] = proxies[i].Addr
		default:
			addrs[i] = addrs[0]
		}
	}
	var lag, secondDelete time.Duration
	if st.lagging {
		lag = b.delay / 2
	}
	if on == doubleDelete {
		secondDelete = b.delay
	}
	time.Sleep(lag) // until the replica has the rows
	return startShop(t, b.classPath, b.database.Port, lag, secondDelete, addrs), proxies
}

func unanswered(t testenv.T, proxy *rig.Seawall) (count int) {
	page, err := proxy.Get("/metrics")
	rig.Must(t, err)
	_, value, _ := strings.Cut(string(page), `seawall_defence_outcomes_total{defence="fleet",outcome="refused"}`)
	_, err = fmt.Sscan(value, &count)
	rig.Must(t, err)
	return count
}

// selects is the database's own count of queries. The service sends no SELECT but its loads.
func (b *bed) selects(t testenv.T) (count int) {
	var name string
	rig.Must(t, b.database.DB.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_select'").Scan(&name, &count))
	return count
}

// runTrials starts trials at the bed's rate, or as fast as the machine allows, until enough of them have raced.
func (b *bed) runTrials(ctx context.Context, service *shop, st style, wanted, rows int) ([]*trial, error) {
	var trials []*trial
	var raced atomic.Int64
	tick := time.NewTicker(time.Second / time.Duration(b.rate))
	defer tick.Stop()
	for missing := wanted; missing > 0; missing = wanted - int(raced.Load()) {
		if len(trials)+missing > rows {
			return nil, fmt.Errorf("only %d of %d updates were raced: lower --rate", raced.Load(), len(trials))
		}
		running, failed := errgroup.WithContext(ctx)
		running.SetLimit(1 + int(float64(b.rate)*b.delay.Seconds()*laterReads*0.6)) // a fifth more than the rate needs
		for ; missing > 0 && failed.Err() == nil; missing-- {
			<-tick.C
			next := &trial{shop: service, style: st, delay: b.delay, id: len(trials) + 1}
			trials = append(trials, next)
			running.Go(func() error {
				err := next.run()
				if next.raced.Load() {
					raced.Add(1)
				}
				return err
			})
		}
		if err := running.Wait(); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return trials, nil
}

func (c *cell) count(t testenv.T, trials []*trial, selects int) {
	c.Updates, c.Loads = len(trials), selects
	reported := 0
	for _, tr := range trials {
		reported += int(tr.loads.Load())
		c.Loads -= tr.warmUps
		if tr.raced.Load() {
			c.Raced++
		}
		if tr.slow.Load() {
			c.Slow++
		}
	}
	if reported != selects {
		t.Fatalf("the database counted %d queries, and the service %d", selects, reported)
	}
}

// compare reads each row from the database, and its entry from Redis itself.
func (c *cell) compare(t testenv.T, trials []*trial, database *testenv.Database, redis *testenv.Conn) {
	rows, err := database.DB.Query("SELECT id, version FROM products WHERE id <= ?", len(trials))
	rig.Must(t, err)
	defer rows.Close()
	for rows.Next() {
		var id, version int
		rig.Must(t, rows.Scan(&id, &version))
		key := fmt.Sprint("product::", id)
		switch entry := redis.Do("GET", key); {
		case entry.Null:
		case strings.HasSuffix(entry.Text, fmt.Sprint("version=", version)): // a serialised Java string ends with its text
			c.Cached++
		default:
			c.Stuck++
			if c.Side == seawall && len(c.Examples) < maxExamples {
				c.Examples = append(c.Examples, append(trials[id-1].events, fmt.Sprintf("%s has a TTL of %d ms", key, redis.Do("PTTL", key).Int)))
			}
		}
	}
	rig.Must(t, rows.Err())
}
