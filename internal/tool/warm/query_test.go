//go:build alltests

package warm

import (
	"testing"

	"seawall/internal/test/testenv"
)

func TestMariaDBRowsKeepTheirTypes(t *testing.T) {
	t.Parallel()
	db, server := testenv.MariaDB(t), testenv.Redis(t)
	db.Exec(`CREATE TABLE t (z VARCHAR(9), id BIGINT UNSIGNED, price DECIMAL(9,2), f FLOAT, gone INT, day DATE,
			at DATETIME(3), raw BLOB) CHARACTER SET utf8mb4`,
		`INSERT INTO t VALUES ('12', 18446744073709551615, 12.50, 0.1, NULL, '2024-01-31', '2024-01-31 08:00:00.250', x'ff00'),
			('no id', NULL, 0, 0, 0, NULL, NULL, '')`)
	dsnFile := writeFile(t, "dsn", "\ufeff"+db.DSN+"\r\n")

	out, _ := warm(t, server.URL(), "--dsn-file", dsnFile, "--query", "SELECT * FROM t")
	expectText(t, out, `row 2: "id"`, "bad rows were skipped: 1")
	expectValue(t, server, "p:18446744073709551615", `{"z":"12","id":18446744073709551615,"price":12.50,"f":0.1,"gone":null,`+
		`"day":"2024-01-31","at":"2024-01-31 08:00:00.250","raw":"/wA="}`)

	mustWarm(t, server.URL(), "--dsn", db.DSN, "--value", "raw", "--query", "SELECT raw AS id, raw FROM t WHERE id > 0")
	expectValue(t, server, "p:\xff\x00", "\xff\x00")

	db.Exec("CREATE TABLE flags (id BIT(16), live BIT, at DATETIME(3))", "INSERT INTO flags VALUES (258, 1, '2024-01-31 08:00:00.250')")
	mustWarm(t, server.URL(), "--dsn", db.DSN+"?parseTime=true", "--query", "SELECT * FROM flags")
	expectValue(t, server, "p:258", `{"id":258,"live":1,"at":"2024-01-31 08:00:00.250"}`)
	out, _ = warm(t, server.URL(), "--dsn", db.DSN, "--query", "SELECT COALESCE(id) AS id FROM flags")
	expectText(t, out, "select the column + 0")
}

func TestPostgresRowsKeepTheirTypes(t *testing.T) {
	db, server := testenv.Postgres(t), testenv.Redis(t)
	t.Setenv("SEAWALL_WARM_DSN", db.DSN)
	mustWarm(t, server.URL(), "--query", `SELECT '椅' AS z, 9007199254740993 AS id, 12.50::numeric(9,2) AS price, 0.1::real AS f,
		'NaN'::float8 AS nan, NULL::int AS gone, true AS ok, '2024-01-31'::date AS day, '{"b":1,"a":[]}'::json AS doc,
		'2024-01-31 08:00+08'::timestamptz AS at, '\xff00'::bytea AS raw`)
	expectValue(t, server, "p:9007199254740993", `{"z":"椅","id":9007199254740993,"price":12.50,"f":0.1,"nan":"NaN","gone":null,`+
		`"ok":true,"day":"2024-01-31","doc":{"b":1,"a":[]},"at":"2024-01-31T00:00:00Z","raw":"/wA="}`)

	db.Exec("CREATE DATABASE legacy ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
	mustWarm(t, server.URL(), "--dsn", db.DSN+"&dbname=legacy", "--query", "SELECT ('caf' || chr(233))::char(6) AS id, '1'::char(2) AS n")
	expectValue(t, server, "p:café", `{"id":"café  ","n":"1 "}`)

	out, err := warm(t, server.URL(), "--query", "SELECT id, 1/(3-id) AS v FROM generate_series(1, 5) AS id")
	if expectText(t, out, "division by zero", "2 written"); err == nil {
		t.Error("a query that failed half-way passed for complete")
	}
}
