//go:build alltests

package defence

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"seawall/conf"
	"seawall/internal/service/source/binlog"
	"seawall/internal/test/testenv"
)

const rows = 20

// shop is an application that caches the rows of a table.
type shop struct {
	*stage
	database *testenv.Database
	table    string
	cache    *redis.Client
	marker   int  // the id of the last row that was written only to be waited for
	deletes  bool // it deletes a row's key after changing the row
}

func newShop(t *testing.T, database *testenv.Database, table string, config ...string) *shop {
	server := testenv.Redis(t)
	s := &shop{stage: stageOn(t, server, server.URL(), config...), database: database, table: table}
	s.cache = redis.NewClient(&redis.Options{Addr: s.Addr, PoolSize: 16, ReadTimeout: testenv.Patience, PoolTimeout: testenv.Patience})
	t.Cleanup(func() { _ = s.cache.Close() })
	database.Exec("CREATE TABLE "+table+" (id INT PRIMARY KEY, version INT)", fmt.Sprintf("INSERT INTO %s SELECT seq, 0 FROM seq_1_to_%d", table, rows))
	return s
}

func (s *shop) follow() {
	follower, err := binlog.Start(&conf.Binlog{
		DSN: conf.Secret(s.database.DSN), PositionFile: filepath.Join(s.t.TempDir(), "position"),
		Tables: []conf.BinlogTable{{Table: s.table, Keys: []string{"product:{id}"}}},
	}, s.Server, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(follower.Close)
	s.catchUp()
}

// catchUp returns once the follower has dealt with every change so far.
func (s *shop) catchUp() {
	s.marker--
	key := fmt.Sprint("product:", s.marker)
	s.run(s.direct, "SET "+key+" marker")
	testenv.Eventually(s.t, "the follower to catch up", func() bool {
		s.database.Exec(fmt.Sprintf("REPLACE INTO %s VALUES (%d, %d)", s.table, s.marker, rand.Int32()))
		return s.run(s.direct, "GET "+key).Null
	})
}

func (s *shop) check(err error) {
	if err != nil {
		s.t.Error(err)
	}
}

func (s *shop) load(id int) (version string) {
	s.check(s.database.DB.QueryRow("SELECT version FROM "+s.table+" WHERE id = ?", id).Scan(&version))
	return version
}

// read calls meanwhile between loading a row and caching it.
func (s *shop) read(id int, meanwhile func()) {
	key := "product:" + strconv.Itoa(id)
	err := s.cache.Get(s.t.Context(), key).Err()
	if errors.Is(err, redis.Nil) {
		version := s.load(id)
		meanwhile()
		err = s.cache.Set(s.t.Context(), key, version, hour).Err()
	}
	s.check(err)
}

func (s *shop) update(id int) {
	_, err := s.database.DB.Exec("UPDATE "+s.table+" SET version = version + 1 WHERE id = ?", id)
	if s.check(err); s.deletes {
		s.check(s.cache.Del(s.t.Context(), "product:"+strconv.Itoa(id)).Err())
	}
}

// race has readers and updaters work at once. Some refills are slower than the second delete, and each row's first
// spans an update for certain. The lower half of the rows is then left alone, so that nothing else can mend them.
func (s *shop) race() {
	var workers sync.WaitGroup
	for id := 1; id <= rows; id++ {
		workers.Go(func() {
			s.read(id, func() {
				s.update(id)
				time.Sleep(time.Duration(id%5) * 20 * time.Millisecond)
			})
		})
	}
	busyRow := func() int { return rows - rand.IntN(rows/2) }
	for range 8 {
		workers.Go(func() {
			for range 25 {
				s.read(busyRow(), func() { time.Sleep(rand.N(60 * time.Millisecond)) })
				s.update(busyRow())
			}
		})
	}
	workers.Wait()
}

func (s *shop) staleEntries() (stale int) {
	for id := 1; id <= rows; id++ {
		if cached := s.run(s.direct, fmt.Sprint("GET product:", id)); !cached.Null && cached.Text != s.load(id) {
			stale++
		}
	}
	return stale
}

func (s *shop) expectNoStaleEntry() {
	s.t.Helper()
	testenv.Eventually(s.t, "the last doubtful refills to expire", func() bool { return s.staleEntries() == 0 })
}

func TestTheCacheFollowsARealDatabase(t *testing.T) {
	t.Parallel()
	database := testenv.MariaDB(t, "--innodb-flush-log-at-trx-commit=0")
	t.Run("without defences, races leave stale entries", func(t *testing.T) {
		s := newShop(t, database, "plain", productsWaiting("100ms"))
		s.deletes = true
		if s.race(); s.staleEntries() < rows/2 {
			t.Errorf("only %d entries are stale", s.staleEntries())
		}
	})
	t.Run("delete_again leaves none", func(t *testing.T) {
		s := newShop(t, database, "again", productsWaiting("100ms", "delete_again: 20ms"))
		s.deletes = true
		s.race()
		s.expectNoStaleEntry()
	})
	t.Run("the follower leaves none, though the application deletes nothing", func(t *testing.T) {
		s := newShop(t, database, "followed", productsWaiting("100ms"))
		s.follow()
		s.race()
		s.catchUp()
		s.expectNoStaleEntry()
	})
	t.Run("an inserted row passes the filter", func(t *testing.T) {
		s := newShop(t, database, "growing", productsWaiting("0", placeholder, bloomOf(t, "1\n")))
		s.follow()
		s.awaitFilter()
		s.await(s.conn, "GET product:777", "{}")
		s.database.Exec("INSERT INTO growing VALUES (777, 0)")
		s.catchUp()
		for range 10 {
			s.expect(s.conn, "GET product:777", null)
		}
	})
}
