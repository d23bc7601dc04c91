//go:build alltests

package warm

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"seawall/internal/test/testenv"
)

func TestMySQLExports(t *testing.T) {
	t.Parallel()
	db, server := testenv.MariaDB(t, "--secure-file-priv="), testenv.Redis(t)
	fillAwkward(t, db, "INSERT INTO t VALUES (?, ?, 1)")
	const nullRow = `{"id":99,"body":null,"n":1e21}`
	expectExport(t, server, db.Client("-B", "-e", "SELECT * FROM t"), "mysql", nullRow)
	for options, header := range map[string]string{
		``:                       "id\tbody\tn\n",
		`FIELDS ENCLOSED BY '"'`: "\"id\"\t\"body\"\t\"n\"\n",
		`FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"'`:                 "id,body,n\n",
		`FIELDS TERMINATED BY ';' ENCLOSED BY '"' LINES TERMINATED BY '\r\n'`: "id;body;n\r\n",
	} {
		path := filepath.Join(t.TempDir(), "rows")
		db.Exec(fmt.Sprintf("SELECT * FROM t INTO OUTFILE '%s' %s", path, options))
		rows, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		expectExport(t, server, header+string(rows), "mysql", nullRow)
	}
	out, _ := warm(t, server.URL(), "--file", writeFile(t, "a.txt", db.Client("-t", "-e", "SELECT id FROM t")))
	expectText(t, out, "drawn for the screen", "mysql -B")
}

func TestPostgresExports(t *testing.T) {
	t.Parallel()
	db, server := testenv.Postgres(t), testenv.Redis(t)
	fillAwkward(t, db, "INSERT INTO t VALUES ($1, $2, 0.00001)")
	for header, options := range map[string]string{"id\tbody\tn\n": "", "id|body|n\n": "(DELIMITER '|')"} {
		expectExport(t, server, header+db.Client("-c", `\copy t TO STDOUT `+options), "postgres", `{"id":99,"body":null,"n":1e+21}`)
	}

	mustWarm(t, server.URL(), "--overwrite", "--file", writeFile(t, "a.csv", db.Client("--csv", "-c", "SELECT * FROM t")))
	expectValue(t, server, "p:0", `{"id":0,"body":"{\"note\":\"say \\\"hi\\\"\"}","n":1e-05}`)
	expectValue(t, server, "p:99", `{"id":99,"body":null,"n":1e+21}`)

	for _, layout := range []string{"aligned", "unaligned"} {
		out, _ := warm(t, server.URL(), "--file", writeFile(t, "a.txt", db.Client("-P", "format="+layout, "-c", "SELECT id, n FROM t")))
		expectText(t, out, "drawn for the screen", "psql --csv", "nothing was written")
	}
}
