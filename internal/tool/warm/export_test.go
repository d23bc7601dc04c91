package warm

import (
	"fmt"
	"strings"
	"testing"

	"seawall/internal/test/testenv"
)

var awkwardValues = []string{
	`{"note":"say \"hi\""}`, "one\ntwo\r\nthree\tfour", `"Quoted"`, `CORP\ann`, `ends\`, `\N`, "", " a, b ", "商品\b\f\v\x1a", `5" disk`,
}

// fillAwkward gives each value a row, and adds one whose value is null.
func fillAwkward(t *testing.T, db *testenv.Database, insert string) {
	t.Helper()
	db.Exec("CREATE TABLE t (id INT, body TEXT, n DOUBLE PRECISION)", "INSERT INTO t VALUES (99, NULL, 1e21)")
	for id, value := range awkwardValues {
		if _, err := db.DB.Exec(insert, id, value); err != nil {
			t.Fatal(err)
		}
	}
}

// expectExport checks that a file is read right with its format, and that without it nothing is written.
func expectExport(t *testing.T, server *testenv.RedisServer, text, format, nullRow string) {
	t.Helper()
	file := writeFile(t, "export.txt", text)
	server.Client.FlushAll(t.Context())
	out, _ := warm(t, server.URL(), "--file", file, "--value", "body")
	if expectText(t, out, "--format", "nothing was written"); server.Client.DBSize(t.Context()).Val() != 0 {
		t.Errorf("keys were written from %q", text)
	}
	out, _ = warm(t, server.URL(), "--file", file, "--value", "body", "--format", format)
	expectText(t, out, `"body", which holds the value, is null`, " 1 bad")
	for id, want := range awkwardValues {
		expectValue(t, server, fmt.Sprint("p:", id), want)
	}
	mustWarm(t, server.URL(), "--file", file, "--format", format)
	expectValue(t, server, "p:99", nullRow)
}

func TestAFormatIsNeededOnlyWhereItMatters(t *testing.T) {
	for _, c := range []struct{ text, flags, want string }{
		{"id\tv\n1\ta\n", "", `p:1 = {"id":1,"v":"a"}`},
		{"id\tv\tw\n1\ta\t\"b\\n\"\n", "--value v", "p:1 = a\n"},
		{"id,v\n1,C:\\temp\n2,C:\\Users\n", "--value v", `p:1 = C:\temp`},
		{"id,v\n1,\"{\"\"a\"\":\"\"b\\n\"\"}\"\n", "--value v", `p:1 = {"a":"b\n"}`},
		{"id,v\n1,C:\\temp\n", "--value v", "give --format"},
		{"id,v\n1,C:\\temp\n", "--value v --format csv", `p:1 = C:\temp`},
		{"id,v\n1,C:\\Users\n", "--value v --format mysql", "give --format csv"},
		{"id,v\n1,\"a\"\"b\"\n", "--value v --format postgres", "the quotes of CSV"},
		{"id\tv\n1\t\"a\"\n", "--value v", "give --format"},
		{"id\tv\n1\t a\n", "--value v", "give --format"},
		{"id\tv\n1\t\n", "", "give --format"},
		{"id\tv\n1\ta\rb\n", "--value v", "give --format"},
		{"id\tv\tw\n1\ta\t\"open\n2\tb\t5\"\n", "--value v", "give --format"},
		{"id\tv\n1\ta\nb\n", "--value v --format mysql", "nothing was written"},
		{"id\tv\tw\n1\tNULL\t\\N\n", "--format mysql --text v,w", `{"id":1,"v":"NULL","w":null}`},
	} {
		out, _ := warm(t, "cache", append(strings.Fields(c.flags), "--dry-run", "--file", writeFile(t, "a.txt", c.text))...)
		if !strings.Contains(out, c.want) {
			t.Errorf("%q with %q gave %q, want %q", c.text, c.flags, out, c.want)
		}
	}
}

func TestAFileInAnotherEncodingWritesNothingUntilItIsNamed(t *testing.T) {
	// In GBK. The first is valid UTF-8 too, and the second ends in the byte of a backslash.
	const picture, brocade = "\xcd\xbc\xc6\xac", "\xe5\x5c"
	server := testenv.Redis(t)
	for format, text := range map[string]string{
		"csv":   "id,v\r\n1," + picture + "\r\n2," + brocade + "\r\n",
		"mysql": "id\tv\n1\t" + picture + "\n2\t" + brocade + "\n",
		"jsonl": `{"id":1,"v":"` + picture + "\"}\n" + `{"id":2,"v":"` + brocade + `"}`,
	} {
		server.Client.FlushAll(t.Context())
		args := []string{"--value", "v", "--format", format, "--file", writeFile(t, "a", text)}
		for _, wrong := range []string{"utf-8", "euc-kr"} {
			out, _ := warm(t, server.URL(), append(args, "--encoding", wrong)...)
			if expectText(t, out, "--encoding"); server.Client.DBSize(t.Context()).Val() != 0 {
				t.Errorf("%s as %s: keys were written", format, wrong)
			}
		}
		mustWarm(t, server.URL(), append(args, "--encoding", "GBK")...)
		expectValue(t, server, "p:1", "图片")
		expectValue(t, server, "p:2", "錦")
	}
}
