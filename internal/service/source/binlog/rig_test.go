//go:build alltests

package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"seawall/conf"
	"seawall/internal/service/source/sqldb"
	"seawall/internal/test/testenv"
)

// shared serves the tests that change no global setting, each in a database of its own.
var shared *testenv.Database

func TestMain(m *testing.M) {
	code := 0
	err := testenv.Run(func(t testenv.T) {
		shared = testenv.MariaDB(t)
		code = m.Run()
	})
	if err == nil && code == 0 {
		err = goleak.Find(goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")) // left by go test -fuzz
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

var onMySQL = os.Getenv("MYSQL_SERVER") != ""

// dialect picks between the two servers' ways to say one thing.
func dialect[T string | []string](mariaDB, mySQL T) T {
	if onMySQL {
		return mySQL
	}
	return mariaDB
}

// recorder is a Sink that remembers its calls. A key outside database 0 is noted as key@db.
type recorder struct {
	mu             sync.Mutex
	deleted, added map[string]bool
	largest        int
	down           atomic.Bool
}

func noted(db int, key string) string {
	if db == 0 {
		return key
	}
	return fmt.Sprintf("%s@%d", key, db)
}

func (r *recorder) Delete(_ context.Context, db int, keys []string) error {
	if r.down.Load() {
		return errors.New("connection refused")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.largest = max(r.largest, len(keys))
	for _, key := range keys {
		r.deleted[noted(db, key)] = true
	}
	return nil
}

func (r *recorder) RowAdded(db int, key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.added[noted(db, key)] = true
}

func (r *recorder) sorted(keys map[string]bool) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(keys))
}

// rig is a database of its own with a table called item, and a follower of that table.
type rig struct {
	t        testing.TB
	database *testenv.Database
	schema   string
	config   conf.Binlog
	timing   timing
	sink     *recorder
	registry *prometheus.Registry
	follower *Follower
}

var schemas atomic.Int64

func newRig(t testing.TB, database *testenv.Database, columns string, keys ...string) *rig {
	t.Helper()
	r := &rig{
		t: t, database: database, schema: fmt.Sprint("shop", schemas.Add(1)), registry: prometheus.NewPedanticRegistry(),
		timing: timing{heartbeat: 50 * time.Millisecond, silence: testenv.Patience, retry: 20 * time.Millisecond, save: 10 * time.Millisecond},
		sink:   &recorder{deleted: map[string]bool{}, added: map[string]bool{}},
	}
	r.config = conf.Binlog{
		DSN:          conf.Secret("mysql://root@" + database.Addr + "/" + r.schema),
		PositionFile: filepath.Join(t.TempDir(), "position"),
		Tables:       []conf.BinlogTable{{Table: "item", Keys: keys}},
	}
	_, err := database.DB.Exec("CREATE DATABASE " + r.schema)
	must(t, err)
	r.exec("CREATE TABLE item (" + columns + ")")
	return r
}

// exec runs statements in one new session.
func (r *rig) exec(statements ...string) {
	r.t.Helper()
	db, err := sqldb.Open(conf.Secret("mysql://root@" + r.database.Addr + "/" + r.schema))
	must(r.t, err)
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			r.t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

func (r *rig) launch(sink Sink) {
	r.t.Helper()
	var err error
	r.follower, err = start(&r.config, sink, slog.New(slog.NewTextHandler(r.t.Output(), nil)), r.registry, r.timing)
	must(r.t, err)
	r.t.Cleanup(r.follower.Close)
}

func (r *rig) follow() *rig {
	r.t.Helper()
	r.launch(r.sink)
	r.awaitFollowing()
	return r
}

func (r *rig) awaitFollowing() {
	r.t.Helper()
	testenv.Eventually(r.t, "the follower to follow", func() bool { return r.follower.Status().Following })
}

// settle returns once the follower has dealt with all that is in the binlog now.
func (r *rig) settle() {
	r.t.Helper()
	r.exec("CREATE TABLE IF NOT EXISTS barrier (n INT)")
	source, err := newSource(&conf.Binlog{DSN: conf.Secret(r.database.DSN)}, defaultTiming)
	must(r.t, err)
	server, err := source.connect(r.t.Context())
	must(r.t, err)
	defer server.close()
	status, err := server.logStatus(r.t.Context())
	must(r.t, err)
	r.exec("INSERT INTO barrier VALUES (1)") // the position moves only at the end of a transaction
	testenv.Eventually(r.t, "the follower to pass "+status.end.String(), func() bool {
		confirmed := r.follower.confirmed.Load()
		return confirmed != nil && status.end.before(confirmed.position)
	})
}

// wantDeleted checks that exactly these keys were deleted since it was last called.
func (r *rig) wantDeleted(keys ...string) {
	r.t.Helper()
	r.settle()
	slices.Sort(keys)
	if got := r.sink.sorted(r.sink.deleted); !slices.Equal(got, keys) {
		lacking := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(got, key) })
		extra := slices.DeleteFunc(got, func(key string) bool { return slices.Contains(keys, key) })
		r.t.Fatalf("did not delete %q, and wrongly deleted %q", lacking, extra)
	}
	r.sink.mu.Lock()
	defer r.sink.mu.Unlock()
	clear(r.sink.deleted)
}

func (r *rig) wantNoProblem() {
	r.t.Helper()
	if problem := r.follower.Status().Problem; problem != "" {
		r.t.Fatalf("unexpected problem: %s", problem)
	}
}

// wantProblem waits until both the status and the metrics name a problem.
func (r *rig) wantProblem(c cause, text string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("the problem %s: %s", c, text), func() bool {
		return strings.Contains(r.follower.Status().Problem, text) && r.metric("problem", c) == 1 && r.metric("problems_total", c) > 0
	})
}

func (r *rig) metric(name string, c cause) float64 {
	r.t.Helper()
	families, err := r.registry.Gather()
	must(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "seawall_binlog_"+name && (c == "" || m.GetLabel()[0].GetValue() == string(c)) {
				return m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	r.t.Fatalf("there is no metric %s %s", name, c)
	return 0
}

// wantCheck compares Check's findings with a part of the text of each.
func (r *rig) wantCheck(texts ...string) {
	r.t.Helper()
	found := Check(r.t.Context(), &r.config)
	if !slices.EqualFunc(found, texts, func(err error, text string) bool { return strings.Contains(err.Error(), text) }) {
		r.t.Fatalf("Check found %q, want %q", found, texts)
	}
}

func (r *rig) saved() *checkpoint {
	r.t.Helper()
	saved, err := loadCheckpoint(r.config.PositionFile)
	must(r.t, err)
	return saved
}
