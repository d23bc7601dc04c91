//go:build alltests

package binlog

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func TestRedisOutageHoldsThePositionButNotNewIds(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}").follow()
	r.sink.down.Store(true)
	r.exec("INSERT INTO item VALUES (1, 'a')")
	r.wantProblem(causeRedis, "connection refused")
	r.exec("INSERT INTO item VALUES (2, 'b')")
	testenv.Eventually(t, "both ids to be announced, and a key to be queued", func() bool {
		return len(r.sink.sorted(r.sink.added)) == 2 && r.metric("queued_bytes", "") > 0
	})
	if r.follower.Status().Following {
		t.Errorf("the status hides the outage: %+v", r.follower.Status())
	}

	r.follower.Close() // loses the queue, as a crash would
	r.launch(r.sink)
	r.wantProblem(causeRedis, "connection refused")
	r.sink.down.Store(false)
	r.wantDeleted("item:1", "item:2")
	r.wantNoProblem()

	r.follower.Close()
	r.follow().wantDeleted()
}

func TestPositionIsSavedAtFirstStartAndWhileRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}")
	dir := filepath.Join(t.TempDir(), "missing")
	r.config.PositionFile = filepath.Join(dir, "position")
	r.wantCheck("cannot be written")
	r.launch(r.sink)
	r.wantProblem(causePositionFile, "cannot be written")
	must(t, os.Mkdir(dir, 0o700))
	r.awaitFollowing()
	first := r.saved()
	if first == nil || len(first.Tables[r.schema+".item"]) != 2 {
		t.Fatalf("saved %+v", first)
	}
	r.exec("INSERT INTO item VALUES (1, 'a')")
	testenv.Eventually(t, "a later position in the file", func() bool { return first.before(r.saved().position) })
}

func TestUnusablePositionFileStopsTheStartAndIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}")
	for content, want := range map[string]error{"": ErrPositionDamaged, positionMagic + " 2 x\n": ErrPositionNewer} {
		must(t, os.WriteFile(r.config.PositionFile, []byte(content), 0o600))
		if _, err := Start(&r.config, r.sink, slog.Default(), r.registry); !errors.Is(err, want) || !strings.Contains(err.Error(), r.config.PositionFile) {
			t.Errorf("%q gave %v", content, err)
		}
		r.wantCheck(want.Error())
		if kept, err := os.ReadFile(r.config.PositionFile); err != nil || string(kept) != content {
			t.Errorf("%q became %q, %v", content, kept, err)
		}
	}
}

func TestNothingIsMissedAcrossRotationCrashAndFreeze(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MariaDB(t), idAndSKU, "item:{id}")
	r.timing.silence = 500 * time.Millisecond
	r.follow()
	r.exec("INSERT INTO item VALUES (1, '')", "FLUSH BINARY LOGS", "INSERT INTO item VALUES (2, '')")
	r.wantDeleted("item:1", "item:2")

	r.exec("INSERT INTO item VALUES (3, '')")
	r.database.Kill()
	r.wantProblem(causeUnreachable, "database")
	r.follower.Close()
	r.launch(r.sink) // while the database is down
	r.database.Restart()
	r.exec("INSERT INTO item VALUES (4, '')")
	r.wantDeleted("item:3", "item:4")

	r.awaitFollowing()
	r.database.Freeze()
	r.wantProblem(causeUnreachable, "database")
	testenv.Eventually(t, "the lag to grow", func() bool { return r.metric("lag_seconds", "") > 0.5 })
	r.database.Thaw()
	testenv.Eventually(t, "heartbeats to clear the lag", func() bool { return r.metric("lag_seconds", "") < 0.25 })
	r.exec("INSERT INTO item VALUES (5, '')")
	r.wantDeleted("item:5")
}

func TestKeysWaitUntilReadersSeeTheCommit(t *testing.T) {
	t.Parallel()
	// With no replica to answer it, semi-synchronous replication holds a commit between the binlog and the engine.
	semiSync := dialect("rpl_semi_sync_master", "rpl_semi_sync_source")
	options := dialect([]string{"--rpl-semi-sync-master-wait-point=AFTER_SYNC"},
		[]string{"--plugin-load=semisync_source.so", "--gtid-mode=ON", "--enforce-gtid-consistency"})
	r := newRig(t, testenv.MariaDB(t, options...), idAndSKU, "item:{id}").follow()
	r.exec("SET GLOBAL "+semiSync+"_timeout = 600000", "SET GLOBAL "+semiSync+"_enabled = ON")
	committed := make(chan error, 1)
	go func() {
		_, err := r.database.DB.Exec("INSERT INTO " + r.schema + ".item VALUES (1, 'a')")
		committed <- err
	}()

	r.wantProblem(causeUncommitted, "not committed")
	var visible int
	must(t, r.database.DB.QueryRow("SELECT COUNT(*) FROM "+r.schema+".item").Scan(&visible))
	if touched := slices.Concat(r.sink.sorted(r.sink.added), r.sink.sorted(r.sink.deleted)); visible != 0 || len(touched) != 0 {
		t.Fatalf("with %d rows visible, touched %q", visible, touched)
	}
	r.exec("SET GLOBAL " + semiSync + "_enabled = OFF")
	must(t, <-committed)
	r.wantDeleted("item:1")
	r.wantNoProblem()
}

func TestLostPlaceStopsTheFollowerUntilTheFileIsRemoved(t *testing.T) {
	t.Parallel()
	database := testenv.MariaDB(t)
	for _, loss := range []struct {
		cause cause
		text  string
		lose  func(r *rig, saved *checkpoint)
	}{
		{causePurged, "purged", func(r *rig, saved *checkpoint) {
			r.exec("FLUSH BINARY LOGS")
			testenv.Eventually(t, "the server to let the file go", func() bool {
				r.exec("PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
				_, err := database.DB.Exec("SHOW BINLOG EVENTS IN '" + saved.File + "' LIMIT 1")
				return err != nil
			})
		}},
		{causePurged, "was reset", func(_ *rig, saved *checkpoint) { saved.Created-- }},
		{causeOtherServer, "belongs to server", func(_ *rig, saved *checkpoint) { saved.Server += "0" }},
	} {
		r := newRig(t, database, "id INT", "item:{id}").follow()
		r.settle()
		r.follower.Close()
		saved := r.saved()
		loss.lose(r, saved)
		must(t, saved.save(r.config.PositionFile))

		r.wantCheck(loss.text)
		r.launch(r.sink)
		r.wantProblem(loss.cause, loss.text)
		must(t, os.Remove(r.config.PositionFile))
		r.awaitFollowing()
		r.exec("INSERT INTO item VALUES (1)")
		r.wantDeleted("item:1")
		r.follower.Close()
	}
}

func TestServerSettingsThatHideChangesAreNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MariaDB(t, "--binlog-format=MIXED", "--binlog-row-image=MINIMAL", "--binlog-ignore-db=test"), idAndSKU, "item:{id}", "sku:{sku}")
	r.exec("CREATE TABLE test.unlogged (id INT)", "CREATE TABLE part (id INT, at POINT)")
	r.config.Tables = append(r.config.Tables,
		conf.BinlogTable{Table: "test.unlogged", Keys: []string{"{missing}"}}, conf.BinlogTable{Table: "part", Keys: []string{"{at}"}})
	r.wantCheck("binlog_format is MIXED", "leaves out column sku", `no column is called "missing"`, "type of column at", "binlog_ignore_db")

	r.launch(r.sink)
	r.wantProblem(causeFormat, "binlog_format is MIXED")
	r.exec("SET GLOBAL binlog_format = ROW")
	r.awaitFollowing()
}

func TestCheckFailsCascadesOnlyWhereTheyAreNotLogged(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT PRIMARY KEY", "item:{id}")
	r.config.Tables = []conf.BinlogTable{{Table: "part", Keys: []string{"part:{id}"}}}
	r.exec("CREATE TABLE part (id INT, item INT, FOREIGN KEY (item) REFERENCES item (id) ON DELETE CASCADE)",
		"INSERT INTO item VALUES (1)", "INSERT INTO part VALUES (7, 1)")
	r.follow().exec("DELETE FROM item")
	if r.settle(); len(r.sink.sorted(r.sink.deleted)) > 0 {
		r.wantDeleted("part:7")
		r.wantCheck()
	} else {
		r.wantCheck("cascades")
	}
}

// The table is made here after Amazon's, and the server is only told to be RDS.
func TestCheckLooksAtTheRetentionOfRDS(t *testing.T) {
	t.Parallel()
	source, err := newSource(&conf.Binlog{DSN: conf.Secret(shared.DSN)}, defaultTiming)
	must(t, err)
	server, err := source.connect(t.Context())
	must(t, err)
	defer server.close()
	must(t, server.checkRetention(t.Context()))

	server.variables["basedir"] = "/rdsdbbin/mysql/"
	if err := server.checkRetention(t.Context()); !errors.Is(err, ErrUnchecked) {
		t.Errorf("without the table: %v", err)
	}
	shared.Exec("CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100))",
		"INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)")
	defer shared.Exec("DROP TABLE mysql.rds_configuration")
	if err := server.checkRetention(t.Context()); err == nil || !strings.Contains(err.Error(), "for 0 hours") {
		t.Errorf("by default: %v", err)
	}
	shared.Exec("UPDATE mysql.rds_configuration SET value = '24'")
	must(t, server.checkRetention(t.Context()))
}

func TestEachMissingPrivilegeIsNamedAndThePasswordIsNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}")
	user := r.schema + "@'%'"
	grants := []string{"REPLICATION SLAVE ON *.*", "REPLICATION CLIENT ON *.*", "SELECT ON item"}
	r.exec("CREATE USER "+user+" IDENTIFIED BY 'hunter2'", "GRANT INSERT ON item TO "+user)
	for _, grant := range grants {
		r.exec("GRANT " + grant + " TO " + user)
	}
	dsn := func(password string) conf.Secret {
		return conf.Secret("mysql://" + r.schema + ":" + password + "@" + shared.Addr + "/" + r.schema)
	}
	refused := func() {
		r.wantCheck(mendPrivilege)
		r.launch(r.sink)
		r.wantProblem(causePrivilege, mendPrivilege)
		if problem := r.follower.Status().Problem; strings.Contains(problem, "hunter") {
			t.Errorf("the password shows in %q", problem)
		}
		r.follower.Close()
		must(t, os.RemoveAll(r.config.PositionFile))
	}
	r.config.DSN = dsn("hunter3")
	refused()
	r.config.DSN = dsn("hunter2")
	for _, grant := range grants {
		r.exec("REVOKE " + grant + " FROM " + user)
		refused()
		r.exec("GRANT " + grant + " TO " + user)
	}
	r.wantCheck()
	r.follow().exec("INSERT INTO item VALUES (1, 'a')")
	r.wantDeleted("item:1")
}

func TestTwoFollowersBothSeeEveryChange(t *testing.T) {
	t.Parallel()
	first := newRig(t, shared, idAndSKU, "item:{id}").follow()
	second := newRig(t, shared, idAndSKU)
	second.config.DSN, second.config.Tables = first.config.DSN, first.config.Tables
	second.follow()
	first.exec("INSERT INTO item VALUES (1, 'a')")
	for _, r := range []*rig{first, second} {
		r.wantDeleted("item:1")
		if lost := r.metric("problems_total", causeServerID) + r.metric("problems_total", causeUnreachable); lost != 0 {
			t.Errorf("lost the connection %v times", lost)
		}
	}

	if onMySQL {
		return // it tells followers apart by a UUID, so their ids cannot clash
	}
	for _, r := range []*rig{first, second} {
		r.follower.Close()
		r.config.ServerID = 77
	}
	first.follow()
	second.launch(second.sink) // the two evict each other, so it may never be seen following
	testenv.Eventually(t, "the shared server id to be named", func() bool {
		return first.metric("problems_total", causeServerID)+second.metric("problems_total", causeServerID) > 0
	})
}

func TestFollowsOverTLS(t *testing.T) {
	t.Parallel()
	certs := testenv.Certificates(t)
	database := testenv.MariaDB(t, "--ssl-ca="+certs.CA, "--ssl-cert="+certs.ServerCert, "--ssl-key="+certs.ServerKey)
	r := newRig(t, database, idAndSKU, "item:{id}")
	r.exec("CREATE USER secure IDENTIFIED BY 'p' REQUIRE SSL", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO secure")
	dsn, ca, otherCA := "secure:p@tcp("+r.database.Addr+")/"+r.schema+"?", "ssl-ca="+certs.CA, "ssl-ca="+testenv.Certificates(t).CA
	for options, want := range map[string][]string{
		"":                               {"REQUIRE SSL"},
		"ssl-mode=DISABLED":              {"REQUIRE SSL"},
		"tls=true":                       {"as ssl-ca"},
		otherCA:                          {"as ssl-ca"},
		otherCA + "&ssl-mode=REQUIRED":   {"as ssl-ca"},
		"tls=skip-verify":                nil,
		"sslMode=PREFERRED":              nil,
		"ssl-mode=REQUIRED":              nil,
		ca:                               nil,
		ca + "&tls=true":                 nil,
		ca + "&ssl-mode=VERIFY_IDENTITY": nil,
	} {
		r.config.DSN = conf.Secret(dsn + options)
		r.wantCheck(want...)
	}

	source, err := newSource(&conf.Binlog{DSN: conf.Secret(dsn + ca + "&ssl-mode=VERIFY_IDENTITY")}, r.timing)
	must(t, err)
	source.dsn.TLS.ServerName = "other.example"
	if _, err := source.connect(t.Context()); err == nil || !strings.Contains(err.Error(), "ssl-mode=VERIFY_CA") {
		t.Errorf("with another host's name: %v", err)
	}

	r.exec("ALTER USER secure REQUIRE X509")
	r.config.DSN = conf.Secret(dsn + ca)
	r.wantCheck("REQUIRE X509")
	r.config.DSN += conf.Secret("&ssl-cert=" + certs.ClientCert + "&ssl-key=" + certs.ClientKey)
	r.follow().exec("INSERT INTO item VALUES (1, 'a')")
	r.wantDeleted("item:1")
}

func TestBadSettingsStopTheStart(t *testing.T) {
	for want, config := range map[string]conf.Binlog{
		"PostgreSQL":     {DSN: "postgres://127.0.0.1/shop"},
		"database.table": {DSN: "mysql://127.0.0.1", Tables: []conf.BinlogTable{{Table: "item"}}},
		"not closed":     {DSN: "mysql://127.0.0.1/shop", Tables: []conf.BinlogTable{{Table: "item", Keys: []string{"{id"}}}},
	} {
		if _, err := Start(&config, nil, slog.Default(), prometheus.NewRegistry()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
