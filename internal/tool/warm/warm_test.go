package warm

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func parse(t *testing.T, args ...string) *Command {
	t.Helper()
	var command Command
	if _, err := kong.Must(&command).Parse(append([]string{"--key", "p:{id}"}, args...)); err != nil {
		t.Fatal(err)
	}
	return &command
}

func backendAt(t *testing.T, url string) *conf.Config {
	cfg, err := conf.Parse("test.yaml", []byte("backend: "+url))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// warm runs the command, and returns all that it printed followed by its error.
func warm(t *testing.T, url string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	command := parse(t, args...)
	command.Stdout, command.Stderr = &out, &out
	err := command.Run(t.Context(), backendAt(t, url))
	return fmt.Sprint(out.String(), err), err
}

func mustWarm(t *testing.T, url string, args ...string) string {
	t.Helper()
	out, err := warm(t, url, args...)
	if err != nil {
		t.Fatal(out)
	}
	return out
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func numberedRows(t *testing.T, count int) string {
	var text strings.Builder
	text.WriteString("id,name\n")
	for n := range count {
		fmt.Fprintf(&text, "%d,row %d\n", n, n)
	}
	return writeFile(t, "rows.csv", text.String())
}

func expectValue(t *testing.T, server *testenv.RedisServer, key, want string) {
	t.Helper()
	if got, err := server.Client.Get(t.Context(), key).Result(); got != want || err != nil {
		t.Errorf("%s is %q (%v), want %q", key, got, err, want)
	}
}

func expectText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestFilesBecomeValues(t *testing.T) {
	server := testenv.Redis(t)
	for _, c := range []struct{ name, text, flags, want string }{
		{"a.csv", "\ufeffz;ID;price;zip;note;gone;big\r\n\"<a> \"\"b\"\"\n\";1;12.50;01234;\"\";;9007199254740993\r\n", "",
			`{"z":"<a> \"b\"\n","ID":1,"price":12.50,"zip":"01234","note":"","gone":null,"big":9007199254740993}`},
		{"a.csv", ",id,zip,x\n0,1,12345,\\N\n", "--text zip", `{"id":1,"zip":"12345","x":null}`},
		{"a.tsv", "id\tv\n1\t a \n", "--value v --format csv", "a"},
		{"a", "id,v\n1, a \n", "--value v --verbatim --format csv", " a "},
		{"a.jsonl", "\ufeff\r{\"z\": 1.10, \"id\": 1, \"a\": null}\r\n\r\n", "", `{"z":1.10,"id":1,"a":null}`},
		{"a.jsonl", "{\"id\":2,\"v\":0}\r{\"ID\":\"1\",\"v\":\"\\u6905\\n\"}", "--value v", "椅\n"},
		{"a.jsonl", `{"id":1,"v":{"b":[1, 2]}}`, "--value v", `{"b":[1,2]}`},
	} {
		mustWarm(t, server.URL(), append(strings.Fields(c.flags), "--overwrite", "--file", writeFile(t, c.name, c.text))...)
		expectValue(t, server, "p:1", c.want)
	}
}

func TestBadRowsAreReportedAndTheRestWritten(t *testing.T) {
	server := testenv.Redis(t)
	out, err := warm(t, server.URL(), "--file",
		writeFile(t, "a.csv", "id,v\n1\n,a\n\n1.2E+11,a\n12.0,a\n3,1E+21\n4,\"1,5\"\nTotal,9\n5,good\n"))
	expectText(t, out, "line 2: the row has 1", `line 3: "id", which`, `line 5: "1.2E+11"`, `line 6: "12.0"`,
		`line 7: "1E+21"`, `line 8: "1,5"`, `line 9: "Total"`, "1 written, 0 already cached, 7 bad")
	expectValue(t, server, "p:5", `{"id":5,"v":"good"}`)

	out, jsonErr := warm(t, server.URL(), "--value", "v", "--file", writeFile(t, "a.jsonl",
		"{\"id\":1,}\r\n7\r\n{\"v\":1}\r\n{\"id\":1.0,\"v\":1}\r\n{\"id\":[],\"v\":1}\r\n{\"id\":1,\"v\":null}\r\n{\"id\":6,\"v\":\"good\"}"))
	expectText(t, out, "line 1: it is not JSON", "line 2: it is not a JSON object", `line 3: no column is called "id"`,
		`line 4: "id" is 1.0`, "line 5", `line 6: "v", which holds the value`, "6 bad")
	expectValue(t, server, "p:6", "good")
	if err == nil || jsonErr == nil {
		t.Error("bad rows did not fail the command")
	}
}

func TestExistingKeysStayAndTTLsAreSpread(t *testing.T) {
	server, file := testenv.Redis(t), numberedRows(t, 2500)
	server.Client.Set(t.Context(), "p:7", "live", 0)
	expectText(t, mustWarm(t, server.URL(), "--file", file, "--value", "name"), "2499 written, 1 already cached")
	expectValue(t, server, "p:7", "live")
	shortest, longest := time.Hour, time.Duration(0)
	for n := 100; n < 400; n++ {
		ttl := server.Client.PTTL(t.Context(), fmt.Sprint("p:", n)).Val()
		shortest, longest = min(shortest, ttl), max(longest, ttl)
	}
	if shortest < 53*time.Minute || shortest > 55*time.Minute || longest < 58*time.Minute || longest > time.Hour {
		t.Errorf("TTLs run from %s to %s", shortest, longest)
	}
	mustWarm(t, server.URL(), "--file", file, "--value", "name", "--overwrite", "--ttl", "0")
	expectValue(t, server, "p:7", "row 7")
	if ttl := server.Client.TTL(t.Context(), "p:100").Val(); ttl != -1 {
		t.Errorf("--ttl 0 left a TTL of %s", ttl)
	}
}

func TestADryRunNeedsNoRedisAndPrintsSafeText(t *testing.T) {
	var out strings.Builder
	command := parse(t, "--file=-", "--format", "csv", "--value", "v", "--dry-run")
	command.Stdin, command.Stdout = strings.NewReader("id,v\n1,\x1b[2J\n"), &out
	if err := command.Run(t.Context(), backendAt(t, testenv.FreeAddr(t))); err != nil {
		t.Fatal(err)
	}
	expectText(t, out.String(), `p:1 = \x1b[2J`, "1 to write")
}

func TestTheRateHoldsKeysBack(t *testing.T) {
	server := testenv.Redis(t)
	// The limiter gives up at once on a wait that would outlast the deadline.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	j, err := parse(t, "--file", "a.csv", "--rate", "20").job()
	if err != nil {
		t.Fatal(err)
	}
	j.backend = backendAt(t, server.URL()).Backend
	out, err := j.openSink(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer out.close()
	limiter := out.(*cacheWriter).limiter
	for range 1000 { // 100 s at 20 keys a second
		limiter.ReserveN(time.Now(), 2)
	}
	if out.put(ctx, []byte("a"), nil) != nil || out.put(ctx, []byte("b"), nil) == nil || server.Calls("set") != 0 {
		t.Error("a batch went out ahead of the rate")
	}
}

func TestARefusalStopsTheRun(t *testing.T) {
	out, _ := warm(t, testenv.Redis(t, "--maxmemory", "1").URL(), "--file", numberedRows(t, 2500))
	expectText(t, out, "1000 rows", "0 written", "OOM")
}

func TestClusterAndSentinel(t *testing.T) {
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testenv.Cluster(t, 3, 0)
		file := numberedRows(t, 300)
		expectText(t, mustWarm(t, cluster.Nodes[0].URL(), "--file", file, "--value", "name"), "300 written")
		expectText(t, mustWarm(t, cluster.Nodes[0].URL(), "--file", file), "0 written, 300 already cached")
		for _, n := range []string{"1", "2", "3", "4", "299"} {
			expectValue(t, cluster.Owner("p:"+n), "p:"+n, "row "+n)
		}
	})
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		group := testenv.Sentinel(t, testenv.SentinelOptions{})
		mustWarm(t, group.URL(), "--file", numberedRows(t, 3), "--value", "name")
		expectValue(t, group.Master, "p:2", "row 2")
	})
}

func TestEveryRefreshesKeysAndOutlastsAFailure(t *testing.T) {
	server, file := testenv.Redis(t), writeFile(t, "a.csv", "id,v\n1,first\n")
	var out strings.Builder
	command := parse(t, "--file", file, "--value", "v", "--every", "30m")
	command.Stdout, command.Stderr = &out, &out
	j, err := command.job()
	if err != nil {
		t.Fatal(err)
	}
	j.backend = backendAt(t, server.URL()).Backend
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	var waits []time.Duration
	contents := []string{"", "id,v\n1,second\n"}
	j.after = func(wait time.Duration) <-chan time.Time {
		if waits = append(waits, wait.Round(retryDelay)); len(waits) > len(contents) {
			cancel()
			return nil
		}
		server.Client.Expire(ctx, "p:1", time.Minute)
		if err := os.WriteFile(file, []byte(contents[len(waits)-1]), 0o600); err != nil {
			t.Fatal(err)
		}
		return time.After(0)
	}
	if err := j.repeat(ctx); err != nil {
		t.Fatal(err)
	}
	expectValue(t, server, "p:1", "second")
	expectText(t, out.String(), "the file is empty; nothing was written; trying again in 10s")
	if ttl := server.Client.TTL(t.Context(), "p:1").Val(); ttl < 45*time.Minute || waits[0] < 29*time.Minute || waits[1] != retryDelay {
		t.Errorf("the TTL is %s after waits of %v", ttl, waits)
	}
}

func TestMistakesNameTheCause(t *testing.T) {
	csv := writeFile(t, "a.csv", "id,v,v\n1,a,b\n")
	for want, args := range map[string][]string{
		"either --file or --query": {},
		"needs a database":         {"--query", "SELECT 1"},
		"--dsn-file: no such file": {"--query", "SELECT 1", "--dsn-file", "mysql://app:hunter2@db/shop"},
		"give --format":            {"--file", "a.xlsx"},
		"is not an encoding":       {"--file", csv, "--encoding", "klingon"},
		"needs a header":           {"--file", writeFile(t, "a.tsv", "1\ta\n"), "--format", "mysql"},
		"no such file":             {"--file", "missing.csv"},
		"give at least 50m1s":      {"--file", csv, "--every", "30m", "--ttl", "45m"},
		"standard input twice":     {"--file=-", "--every", "1m"},
		`--jitter "+5m"`:           {"--file", csv, "--jitter", "+5m"},
		`--jitter ""`:              {"--file", csv, "--jitter="},
		"under a millisecond":      {"--file", csv, "--ttl", "1ms"},
		`two columns are called`:   {"--file", csv},
		`no column is called "x"`:  {"--file", csv, "--value", "x"},
		"there are no rows":        {"--file", writeFile(t, "a.csv", "id\n")},
		"not JSON Lines":           {"--file", writeFile(t, "a.json", "[\n{\"id\":1}\n]")},
	} {
		out, err := warm(t, testenv.FreeAddr(t), append(args, "--dry-run")...)
		if expectText(t, out, want); err == nil || strings.Contains(out, "hunter2") {
			t.Errorf("%v gave %q", args, out)
		}
	}
}
