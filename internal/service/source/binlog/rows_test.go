//go:build alltests

package binlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

const idAndSKU = "id INT PRIMARY KEY, sku VARCHAR(20)"

func TestCommittedChangesRemoveTheOldAndTheNewKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}")
	r.config.Tables = append(r.config.Tables, conf.BinlogTable{Table: r.schema + ".item", Keys: []string{"sku:{sku}"}, DB: 3})
	r.exec("INSERT INTO item VALUES (1, 'a'), (9, 'z')", "CREATE TABLE other (id INT)")
	r.wantCheck()
	r.follow()

	r.exec("INSERT INTO item VALUES (2, NULL)", "INSERT INTO other VALUES (7)")
	r.wantDeleted("item:2")
	r.exec("UPDATE item SET sku = 'b' WHERE id = 1")
	r.wantDeleted("item:1", "sku:a@3", "sku:b@3")
	r.exec("BEGIN", "INSERT INTO item VALUES (3, 'c')", "ROLLBACK")
	r.wantDeleted()
	r.exec("BEGIN", "DELETE FROM item WHERE id = 9", "SAVEPOINT s", "INSERT INTO item VALUES (4, 'd')", "ROLLBACK TO s", "COMMIT")
	r.wantDeleted("item:9", "sku:z@3")

	if added := r.sink.sorted(r.sink.added); !slices.Equal(added, []string{"item:1", "item:2", "sku:b@3"}) {
		t.Errorf("added %q", added)
	}
	if rows, deletes := r.metric("rows_total", ""), r.metric("deletes_total", ""); rows != 3 || deletes != 6 {
		t.Errorf("counted %v rows and %v deletes, want 3 and 6", rows, deletes)
	}
	r.wantNoProblem()
}

func TestValuesAreSpeltAsSelectGivesThem(t *testing.T) {
	t.Parallel()
	type sample struct{ definition, literal, want string }
	samples := []sample{
		{"TINYINT UNSIGNED", "255", "255"},
		{"SMALLINT UNSIGNED", "65535", "65535"},
		{"MEDIUMINT UNSIGNED", "16777215", "16777215"},
		{"MEDIUMINT", "-5", "-5"},
		{"INT UNSIGNED", "4294967295", "4294967295"},
		{"YEAR", "2024", "2024"},
		{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
		{"BIGINT", "-9223372036854775808", "-9223372036854775808"},
		{"DECIMAL(30,4)", "-12345678901234567890.5", "-12345678901234567890.5000"},
		{"FLOAT", "0.1", "0.1"},
		{"DOUBLE", "1.25", "1.25"},
		{"BIT(64)", "~0", "18446744073709551615"},
		{"DATE", "'2024-02-29'", "2024-02-29"},
		{"TIME", "'-01:02:03'", "-01:02:03"},
		{"DATETIME(3)", "'2024-02-29 01:02:03.4'", "2024-02-29 01:02:03.400"},
		{"TIMESTAMP NULL", "'2024-02-29 08:00:00'", "2024-02-29 00:00:00"},
		{`ENUM('a','it''s, \\ 大')`, "2", `it's, \ 大`},
		{"SET('r','g','b')", "'b,r'", "r,b"},
		{"CHAR(100)", "'商品'", "商品"},
		{"VARCHAR(300)", "''", ""},
		{"TEXT", "'a\r\nb'", "a\r\nb"},
		{"BINARY(4)", "x'ff01'", "\xff\x01\x00\x00"},
		{"VARBINARY(4)", "x'ff00'", "\xff\x00"},
		{"BLOB", "x'fe'", "\xfe"},
		{"TIME(3)", "'01:02:03'", "01:02:03.000"},
		{"TIME(1)", "'-00:00:00.5'", "-00:00:00.5"},
		{"TIME(2)", "'0'", "00:00:00.00"},
		{"TIME(6)", "'-838:59:58.000001'", "-838:59:58.000001"},
		{"DATE", "'0000-00-00'", "0000-00-00"},
		{"DATETIME(2)", "'0000-00-00'", "0000-00-00 00:00:00.00"},
		{"DATETIME(6)", "'1901-01-01'", "1901-01-01 00:00:00.000000"},
		{"DATETIME", "'2024-02-00'", "2024-02-00 00:00:00"},
		{"TIMESTAMP(3) NULL", "'2024-02-29 08:00:00'", "2024-02-29 00:00:00.000"},
		{"DECIMAL(20,0) UNSIGNED", "10000000000000000001", "10000000000000000001"},
		{"DECIMAL(20,10)", "-0.000000001", "-0.0000000010"},
		{"DECIMAL(4,4)", "0", "0.0000"},
		{"DECIMAL(9,0)", "0", "0"},
		{"FLOAT(7,2)", "12.5", "12.5"},
		{"BIT", "1", "1"},
		{"INT UNSIGNED", "4000000000", "4000000000"},
		{"INT", "-1", "-1"},
		{"CHAR(4) CHARSET binary", "'a'", "a\x00\x00\x00"},
		{"VARCHAR(9) CHARSET utf16", "'a商😀'", "a商😀"},
		{"CHAR(9) CHARSET ucs2", "'a商'", "a商"},
		{"TEXT CHARSET utf32", "'a😀'", "a😀"},
		{"SET('a','b') CHARSET utf16", "3", "a,b"},
	}
	if !onMySQL {
		const uuid = "123e4567-e89b-12d3-a456-426614174000"
		samples = append(samples, sample{"UUID", "'" + uuid + "'", uuid}, sample{"INET6", "'2001:db8::'", "2001:db8::"},
			sample{"UUID", "'018f4d2e-7b3a-7c1d-9e2f-0123456789ab'", "018f4d2e-7b3a-7c1d-9e2f-0123456789ab"},
			sample{"UUID", "'f47ac10b-58cc-4372-a567-0e02b2c3d400'", "f47ac10b-58cc-4372-a567-0e02b2c3d400"},
			sample{"INET4", "'10.0.0.0'", "10.0.0.0"}, sample{"INET6", "'::ffff:1.2.3.4'", "::ffff:1.2.3.4"})
	}
	var columns, templates, literals, want []string
	for i, s := range samples {
		columns = append(columns, fmt.Sprintf("c%d %s", i, s.definition))
		templates = append(templates, fmt.Sprintf("%d:{c%[1]d}", i))
		literals, want = append(literals, s.literal), append(want, fmt.Sprintf("%d:%s", i, s.want))
	}
	database := testenv.MariaDB(t)
	for _, metadata := range []string{dialect("NO_LOG", "MINIMAL"), "MINIMAL", "FULL"} {
		database.Exec("SET GLOBAL binlog_row_metadata = " + metadata)
		r := newRig(t, database, strings.Join(columns, ","), templates...).follow()
		r.exec("SET time_zone = '+08:00', sql_mode = ''", "INSERT INTO item VALUES ("+strings.Join(literals, ",")+")", "INSERT INTO item VALUES ()")
		r.wantDeleted(want...)
		r.wantNoProblem()
	}
}

func TestLegacyTextHasAKeyInUTF8AndOneAsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "a VARCHAR(9) CHARSET latin1, b TEXT CHARSET gbk, c ENUM('é') CHARSET latin1, d CHAR(9) CHARSET dec8",
		"a:{a}", "b:{b}", "c:{c}", "d:{d}").follow()
	// In GBK, 模 is also valid UTF-8. The last value is UTF-8 that was written over a latin1 connection.
	r.exec("INSERT INTO item VALUES ('café', '模', 'é', 'tea'), (x'e5908d', NULL, NULL, NULL)")
	r.wantDeleted("a:café", "a:caf\xe9", "b:模", "b:\xc4\xa3", "c:é", "d:tea", "a:名")
	r.wantNoProblem()
	r.exec("ALTER TABLE item MODIFY a VARCHAR(9) CHARSET utf8mb4", "INSERT INTO item (a, d) VALUES ('é', 'é')")
	r.wantDeleted("a:é")
	r.wantProblem(causeColumns, "column d")
}

func TestNamesThatTheBinlogNeverHoldsAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU)
	r.exec("CREATE VIEW recent AS SELECT id FROM item")
	for name, want := range map[string]string{"recent": "is a view", "items": "does not exist"} {
		r.config.Tables = []conf.BinlogTable{{Table: name, Keys: []string{"item:{id}"}}}
		r.wantCheck(want)
		r.follow().wantProblem(causeColumns, want)
		r.follower.Close()
	}
}

func TestMinimalRowImageServesPrimaryKeysAndReportsOtherColumns(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}", "sku:{sku}")
	r.exec("INSERT INTO item VALUES (1, 'a')")
	r.follow()
	r.exec("SET binlog_row_image = MINIMAL", "UPDATE item SET sku = 'b'")
	r.wantDeleted("item:1", "sku:b")
	r.wantProblem(causeRowImage, "column sku")
}

func TestCompressedEventsAreRead(t *testing.T) {
	t.Parallel()
	options := dialect([]string{"--log-bin-compress", "--log-bin-compress-min-len=10"},
		[]string{"--binlog-transaction-compression", "--binlog-row-value-options=PARTIAL_JSON"})
	r := newRig(t, testenv.MariaDB(t, options...), "id INT PRIMARY KEY, body JSON", "item:{id}").follow()
	r.exec("ALTER TABLE item ADD n INT FIRST", "INSERT INTO item VALUES (5, 1, JSON_OBJECT('a', REPEAT('x', 999), 'b', 1))")
	r.wantDeleted("item:1")
	r.exec("UPDATE item SET id = 2, body = JSON_SET(body, '$.b', 2)")
	r.wantDeleted("item:1", "item:2")
	r.wantNoProblem()
}

func TestHugeTransactionPassesInSmallBatches(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, "id INT PRIMARY KEY", "item:{id}").follow()
	r.exec(`INSERT INTO item WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 149)
		SELECT 150 * a.i + b.i FROM n a, n b`)
	r.settle()
	r.follower.Close()
	if len(r.sink.deleted) != 150*150 || r.sink.largest > maxBatchKeys {
		t.Fatalf("deleted %d keys, up to %d at once", len(r.sink.deleted), r.sink.largest)
	}
}

func TestChangesThatNameNoRowsAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}").follow()
	r.exec("CREATE TABLE other (item INT)", "TRUNCATE other", "SET binlog_format = STATEMENT", "INSERT INTO other (item) VALUES (1)")
	r.settle()
	r.wantNoProblem()
	r.exec("/* nightly */ truncate table `item`")
	r.wantProblem(causeTruncate, r.schema+".item")
	r.exec("SET binlog_format = STATEMENT", "INSERT INTO item VALUES (1, 'a')")
	r.wantProblem(causeFormat, "logged as a statement")
	r.exec("INSERT INTO item VALUES (2, 'b')")
	r.wantDeleted("item:2")
}

func TestXAKeysWaitForTheCommitEvenAcrossARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, shared, idAndSKU, "item:{id}").follow()
	prepare := func(xid string, id int) {
		r.exec("XA START "+xid, fmt.Sprintf("INSERT INTO item VALUES (%d, '')", id), "XA END "+xid, "XA PREPARE "+xid)
	}
	decide := func(statement string) {
		testenv.Eventually(t, "the preparing session to end", func() bool {
			_, err := shared.DB.Exec(statement)
			return err == nil
		})
	}
	prepare("'kept'", 1)
	prepare("'dropped'", 2)
	r.exec("XA START 'quick'", "INSERT INTO item VALUES (3, '')", "XA END 'quick'", "XA COMMIT 'quick' ONE PHASE")
	testenv.Eventually(t, "the later transaction's delete", func() bool { return len(r.sink.sorted(r.sink.deleted)) > 0 })
	r.follower.Close()
	if !slices.Equal(r.sink.sorted(r.sink.deleted), []string{"item:3"}) {
		t.Fatalf("before any decision, deleted %v", r.sink.deleted)
	}
	decide("XA ROLLBACK 'dropped'")
	decide("XA COMMIT 'kept'")
	r.follow().wantDeleted("item:1", "item:3")
}

func TestUndecodableRowsStopOnlyTheirOwnFollowerAndStayOutOfMessages(t *testing.T) {
	t.Parallel()
	if onMySQL {
		t.Skip("only MariaDB has compressed columns")
	}
	bystander := newRig(t, shared, idAndSKU, "item:{id}").follow()
	r := newRig(t, shared, "id INT, note TEXT COMPRESSED", "item:{id}").follow()
	r.wantCheck("COMPRESSED")
	r.exec("INSERT INTO item VALUES (1, 'private')")
	r.wantProblem(causeUnreadable, "cannot be decoded")
	if problem := r.follower.Status().Problem; strings.Contains(problem, "private") {
		t.Errorf("the row shows in %q", problem)
	}
	bystander.wantDeleted()
	bystander.wantNoProblem()
}
