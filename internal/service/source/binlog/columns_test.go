//go:build alltests

package binlog

import (
	"reflect"
	"testing"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func TestAltersWhileDownDoNotConfuseColumnsOfOneType(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT, stock INT", "item:{id}").follow()
	r.follower.Close()
	r.exec(
		"INSERT INTO item (id, stock) VALUES (1, 101)",
		"ALTER TABLE item MODIFY stock INT FIRST",
		"INSERT INTO item (id, stock) VALUES (2, 102)",
		"ALTER TABLE item ADD price INT AFTER stock, MODIFY id INT UNSIGNED",
		"INSERT INTO item (id, stock, price) VALUES (4000000003, 103, 203)",
		"ALTER TABLE item PARTITION BY HASH (id) PARTITIONS 3",
		"ALTER TABLE item COALESCE PARTITION 1",
		"INSERT INTO item (id, stock, price) VALUES (5, 105, 205)",
		"ALTER TABLE item DROP stock",
		"INSERT INTO item (id, price) VALUES (4, 204)",
	)
	r.follow().wantDeleted("item:1", "item:2", "item:4000000003", "item:4", "item:5")
	r.wantNoProblem()
}

func TestTableSwappedInByRenameIsLookedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT, stock INT", "item:{id}").follow()
	r.exec("CREATE TABLE ghost (stock INT, id INT)", "RENAME TABLE item TO old, ghost TO item", "INSERT INTO item VALUES (101, 1)")
	r.wantDeleted("item:1")
	r.wantProblem(causeTruncate, "RENAME")
}

// Nothing says what columns the swapped-in table had before the ALTER, unless the row events do.
var swapThenAlter = []string{
	"CREATE TABLE ghost (stock INT, id INT)", "RENAME TABLE item TO old, ghost TO item",
	"INSERT INTO item (id, stock) VALUES (1, 101)",
	"ALTER TABLE item MODIFY id INT FIRST",
	"INSERT INTO item (id, stock) VALUES (2, 102)",
}

func TestUnknowableColumnsAreReportedNotGuessed(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT, stock INT", "item:{id}").follow()
	r.follower.Close()
	r.exec(swapThenAlter...)
	r.follow().wantDeleted("item:2")
	r.wantProblem(causeColumns, "binlog_row_metadata=FULL")
}

func TestFullMetadataLeavesNothingUnknowable(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MariaDB(t, "--binlog-row-metadata=FULL"), "id INT, stock INT", "item:{id}").follow()
	r.follower.Close()
	r.exec(swapThenAlter...)
	r.follow().wantDeleted("item:1", "item:2")
	if count := r.metric("problems_total", causeColumns); count != 0 {
		t.Errorf("the columns were reported %v times", count)
	}
}

func TestUnloggedAlterAndHiddenColumnsAreNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT, note TEXT", "item:{id}").follow()
	r.exec("SET sql_log_bin = 0", "ALTER TABLE item ADD stock INT FIRST", "SET sql_log_bin = 1", "INSERT INTO item VALUES (101, 1, 'a')")
	r.wantDeleted("item:1")
	r.exec("ALTER TABLE item ADD "+dialect("UNIQUE (note)", "INDEX ((stock + 1))"), "INSERT INTO item VALUES (102, 2, 'b')")
	r.wantDeleted("item:2")
	r.wantNoProblem()
}

func TestAnInvisiblePrimaryKeyIsNotTakenForTheID(t *testing.T) {
	t.Parallel()
	database, columns := shared, "my_row_id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY INVISIBLE, id BIGINT"
	if onMySQL {
		columns = "id BIGINT"
		database = testenv.MariaDB(t, "--sql-generate-invisible-primary-key", "--show-gipk-in-create-table-and-information-schema=OFF")
	}
	r := newRig(t, database, columns, "item:{id}").follow()
	r.exec("INSERT INTO item (id) VALUES (500)")
	r.wantDeleted("item:500")
	r.config.Tables[0].Keys = []string{"stock:{stock}"}
	r.follower.Close()
	r.exec("ALTER TABLE item ADD stock BIGINT FIRST", "INSERT INTO item (id, stock) VALUES (501, 601)")
	r.follow().wantDeleted("stock:601")
}

func TestAlterLoggedInTwoPhasesAppliesOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT, stock INT", "item:{id}").follow()
	r.exec(dialect("SET binlog_alter_two_phase = 1", "DO 0"),
		"ALTER TABLE item CHANGE id stock INT, CHANGE stock id INT", "INSERT INTO item (id, stock) VALUES (1, 101)")
	r.wantDeleted("item:1")
}

func TestDroppedKeyColumnIsReportedAndOtherKeysGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}", "sku:{sku}").follow()
	r.exec("ALTER TABLE item DROP COLUMN sku", "INSERT INTO item VALUES (1)")
	r.wantDeleted("item:1")
	r.wantProblem(causeColumns, `no column is called "sku"`)
}

func TestTableCreatedLaterIsFollowed(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT")
	r.config.Tables = []conf.BinlogTable{{Table: "later", Keys: []string{"later:{id}"}}}
	r.wantCheck("does not exist")
	r.follow().exec("CREATE TABLE later SELECT 101 AS stock, 1 AS id", "INSERT INTO later VALUES (102, 2)")
	r.wantDeleted("later:1", "later:2")
}

func TestReplayedAltersAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "a INT, b INT, c ENUM('x','y')", "item:{a}")
	source, err := newSource(&r.config, r.timing)
	must(t, err)
	server, err := source.connect(t.Context())
	must(t, err)
	defer server.close()
	item := source.tables[0].tableName
	columns, err := server.columns(t.Context(), item)
	must(t, err)

	for _, clauses := range append([]string{
		"ADD d BIGINT(20) UNSIGNED NOT NULL DEFAULT 0 COMMENT 'first, after a'",
		"ADD COLUMN `first` DECIMAL(10,2) FIRST, ADD `e``e` CHAR(3) AFTER `first`, ALGORITHM=COPY",
		"ADD (f DATE, g TEXT, INDEX (f)), ADD UNIQUE KEY k (a, b)",
		"CHANGE a b INT, CHANGE b a SMALLINT",
		"MODIFY c ENUM('y', 'z, ''z''', 'x') -- , DROP a\n AFTER g, RENAME INDEX k TO l",
		"RENAME COLUMN f TO h, DROP g, ADD g INT AFTER h, DROP INDEX l",
		"/*!50100 MODIFY A INT ZEROFILL FIRST, */ /* DROP b, */ CHANGE COLUMN d i INT AFTER a",
		"ALTER COLUMN b SET DEFAULT 1, ENGINE = InnoDB, STATS_PERSISTENT = 1",
		"CONVERT TO CHARACTER SET utf8mb3",
		"ADD m INT FIRST PARTITION BY HASH (b) PARTITIONS 2",
		"ADD n INT AFTER m REMOVE PARTITIONING",
		"ADD o INT FIRST; -- last",
	}, dialect([]string{"ADD IF NOT EXISTS b TEXT FIRST, DROP IF EXISTS nothing, ADD COLUMN IF NOT EXISTS j UUID"}, nil)...) {
		sql := "ALTER TABLE item " + clauses
		r.exec(sql)
		replayed := alter(columns, parseStatement(sql, r.schema, false).effectOn(item).changes)
		columns, err = server.columns(t.Context(), item)
		must(t, err)
		if !reflect.DeepEqual(replayed, columns) {
			t.Errorf("%s\ngave %v\nwant %v", sql, replayed, columns)
		}
	}
}
