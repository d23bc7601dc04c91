//go:build alltests

package source

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func TestQueries(t *testing.T) {
	t.Run("MariaDB", func(t *testing.T) { t.Parallel(); testQueries(t, testenv.MariaDB(t), "?") })
	t.Run("PostgreSQL", func(t *testing.T) { t.Parallel(); testQueries(t, testenv.Postgres(t), "$1") })
}

func testQueries(t *testing.T, db *testenv.Database, parameter string) {
	// table makes a table of ids, and returns the settings that follow it.
	table := func(name, idType, rows string) conf.Bloom {
		db.Exec("CREATE TABLE "+name+" (id "+idType+")", "INSERT INTO "+name+" VALUES "+rows)
		query := "SELECT id FROM " + name
		return conf.Bloom{DSN: conf.Secret(db.DSN), Query: query, IncrementalQuery: query + " WHERE id > " + parameter}
	}

	t.Run("new rows come in a tick and deleted ones go with refreshes", func(t *testing.T) {
		r := newRig(t, table("plain", "INT", "(9), (5000), (NULL), (-3)"))
		r.expect(Ready, "9", "5000", "-3", "!10000", "!")
		db.Exec("INSERT INTO plain VALUES (10000)", "DELETE FROM plain WHERE id = 9")
		r.after(tick)
		r.expect(Ready, "9", "10000")
		r.after(defaultRefresh)
		r.after(2 * showTime) // the incremental query has read it too
		r.expect(Ready, "!9", "10000")
	})

	// sparse is more rows than a round reads again, with ids a million apart.
	sparse := func(first int64) string {
		var rows []string
		for n := range int64(rowLookBack + 100) {
			rows = append(rows, fmt.Sprintf("(%d)", first+n*1e6))
		}
		return strings.Join(rows, ",")
	}

	t.Run("ids that commit out of order are found", func(t *testing.T) {
		r := newRig(t, table("late", "BIGINT", sparse(9e9)))
		db.Exec("INSERT INTO late VALUES (9500000001), (9000000001)", "INSERT INTO late VALUES "+sparse(20e9))
		r.after(tick)
		r.expect(Ready, "9500000001", "20000000000", "!9000000001")
		db.Exec("INSERT INTO late VALUES (15000000000)")
		r.after(tick)
		r.expect(Ready, "15000000000")
		r.after(roundLookBack)
		for range 4 {
			r.after(sweepEvery)
		}
		db.Exec("INSERT INTO late VALUES (16000000000)")
		r.after(tick)
		r.expect(Ready, "!16000000000")
		r.after(sweepEvery)
		r.expect(Ready, "16000000000")
	})

	t.Run("a made-up id does not hide the new rows below it", func(t *testing.T) {
		r := newRig(t, table("outlier", "BIGINT", "(999999999999), "+sparse(1)))
		r.after(2 * sweepLookBack)
		db.Exec("INSERT INTO outlier VALUES (2000000000)")
		r.after(tick)
		r.expect(Ready, "2000000000")
	})

	t.Run("text ids and a LIMIT", func(t *testing.T) {
		settings := table("paged", "VARCHAR(9)", "('a')")
		settings.IncrementalQuery += " ORDER BY id LIMIT 2"
		r := newRig(t, settings)
		db.Exec("INSERT INTO paged VALUES ('b'), ('c''; --'), ('d'), ('e'), ('f')")
		r.after(tick)
		r.expect(Ready, "a", "b", "c'; --", "d", "e", "f", "!g")
	})

	t.Run("padded and decimal ids match their keys", func(t *testing.T) {
		newRig(t, table("padded", "CHAR(8)", "('ab')")).expect(Ready, "ab")
		newRig(t, table("decimals", "DECIMAL(9,2)", "(12)")).expect(Ready, "12")
	})

	t.Run("a wrong query refuses nothing and is found by Check", func(t *testing.T) {
		good := table("checked", "INT", "(1)")
		expectCheck(t, good, "")
		for query, want := range map[string]string{
			"SELECT id FROM checked WHERE id < 0": "no ids",
			"SELECT id, id FROM checked":          "2 columns",
			"SELECT id FROM nowhere":              "nowhere",
		} {
			settings := conf.Bloom{DSN: good.DSN, Query: query}
			r := newRig(t, settings)
			r.expect(Failed, "2")
			r.expectError(want)
			expectCheck(t, settings, want)
		}
		good.IncrementalQuery = good.Query
		expectCheck(t, good, "incremental_query")
	})

	t.Run("a refused login does not show the password", func(t *testing.T) {
		scheme, _, _ := strings.Cut(db.DSN, ":")
		r := newRig(t, conf.Bloom{DSN: conf.Secret(scheme + "://stranger:hunter2@" + db.Addr + "/test"), Query: "SELECT 1"})
		if r.expectError("stranger"); strings.Contains(r.status().LastError, "hunter2") {
			t.Error(r.status().LastError)
		}
	})

	t.Run("an outage opens the filter and loses no row", func(t *testing.T) {
		settings := table("outage", "INT", "(1)")
		settings.MaxAge = time.Minute
		r := newRig(t, settings)
		db.Exec("INSERT INTO outage VALUES (2), (10000)", "ALTER TABLE outage RENAME TO away")
		r.after(tick)
		r.expect(Ready, "!3")
		r.after(3 * time.Minute)
		r.expect(Stale, "3")
		db.Exec("ALTER TABLE away RENAME TO outage")
		r.after(tick)
		r.expect(Ready, "2", "!3")

		db.Kill()
		testenv.Eventually(t, "a failed round", func() bool { r.after(tick); return r.status().LastError != "" })
		r.after(time.Minute)
		r.expect(Stale, "3")
	})
}
