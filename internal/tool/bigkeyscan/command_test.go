package bigkeyscan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func settings(addr string) *conf.Config {
	cfg := conf.Default()
	cfg.Backend.Addrs = []string{addr}
	cfg.BigKeys = conf.BigKeys{StringSize: 100, Elements: 10}
	return cfg
}

func defaults() *Command { return &Command{Match: "*", Rate: 1_000_000, Top: 50, JSON: true} }

func scan(t *testing.T, command *Command, cfg *conf.Config) (stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	if err := command.run(t.Context(), cfg, &out, &log, false); err != nil {
		t.Fatal(err)
	}
	return out.String(), log.String()
}

func expectKeys(t *testing.T, report string, want ...string) []row {
	t.Helper()
	var rows []row
	if err := json.Unmarshal([]byte(report), &rows); err != nil {
		t.Fatalf("%v in %q", err, report)
	}
	var got []string
	for _, r := range rows {
		got = append(got, fmt.Sprint(r.DB, "/", r.Key))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("reported %q, want %q", got, want)
	}
	return rows
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// repeat runs a command count times, with each # replaced by the number of the turn.
func repeat(conn *testenv.Conn, count int, command string) {
	var commands [][]string
	for i := range count {
		commands = append(commands, strings.Fields(strings.ReplaceAll(command, "#", strconv.Itoa(i))))
	}
	conn.Pipeline(commands...)
}

func TestEveryTypeInEveryDatabaseIsMeasuredWithoutReadingIt(t *testing.T) {
	server := testenv.Redis(t)
	conn := testenv.Dial(t, server.Addr)
	repeat(conn, 2000, "SET small:# x")
	repeat(conn, 10, "RPUSH at-the-limit #")
	repeat(conn, 60, "HSET hash # "+strings.Repeat("x", 4000))
	repeat(conn, 50, "RPUSH list "+strings.Repeat("x", 2000))
	repeat(conn, 40, "SADD set #"+strings.Repeat("x", 1000))
	conn.Do("SELECT", "7")
	repeat(conn, 30, "ZADD zset # #"+strings.Repeat("x", 300))
	repeat(conn, 20, "XADD stream * n #")
	conn.Do("SET", "string", strings.Repeat("x", 101))
	conn.Do("CONFIG", "RESETSTAT")

	cfg := settings(server.Addr)
	cfg.Backend.DB = 3
	report, log := scan(t, defaults(), cfg)
	rows := expectKeys(t, report, "0/hash", "0/list", "0/set", "7/zset", "7/stream", "7/string")
	if hash := rows[0]; hash.Elements != 60 || hash.Bytes == 0 || hash.Node != server.Addr || hash.Advice == "" || rows[5].Bytes != 101 {
		t.Errorf("rows: %+v", rows)
	}
	if !strings.HasPrefix(log, "Keys measured: 2007.") {
		t.Errorf("off a terminal, standard error has %q", log)
	}

	cheap := strings.Fields("config hello ping cluster client info select scan type memory strlen hlen llen scard zcard xlen")
	for line := range strings.Lines(conn.Do("INFO", "commandstats").Text) {
		if rest, isCommand := strings.CutPrefix(line, "cmdstat_"); isCommand && !slices.Contains(cheap, rest[:strings.IndexAny(rest, "|:")]) {
			t.Errorf("the scan sent %s", rest)
		}
	}
}

func TestAHeavyCollectionOfFewElementsIsFound(t *testing.T) {
	server := testenv.Redis(t)
	conn := testenv.Dial(t, server.Addr)
	repeat(conn, 4, "RPUSH albums "+strings.Repeat("x", 500_000))
	repeat(conn, 4, "HSET thumbnails # "+strings.Repeat("x", 5000))
	report, _ := scan(t, defaults(), settings(server.Addr))
	if albums := expectKeys(t, report, "0/albums")[0]; albums.Elements != 4 || albums.Bytes < 2_000_000 {
		t.Errorf("%+v", albums)
	}
}

func TestTopAndMatchNarrowTheReport(t *testing.T) {
	server := testenv.Redis(t)
	conn := testenv.Dial(t, server.Addr)
	repeat(conn, 300, "SETRANGE page:# 1# x")
	repeat(conn, 1, "SETRANGE video 99999 x")
	command := defaults()
	command.Top, command.Match = 2, "page:*"
	report, log := scan(t, command, settings(server.Addr))
	expectKeys(t, report, "0/page:299", "0/page:298")
	expectText(t, log, "elements): 290.", "The worst 2 are shown")
}

func TestEveryPrimaryOfAClusterIsScanned(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t, 3, 0)
	var want []string
	for i, node := range cluster.Primaries {
		key := cluster.KeyOn(node, "page:")
		testenv.Dial(t, node.Addr).Do("SET", key, strings.Repeat("x", 500-i))
		want = append(want, "0/"+key)
	}
	report, _ := scan(t, defaults(), settings(cluster.Primaries[0].Addr))
	for i, r := range expectKeys(t, report, want...) {
		if r.Node != cluster.Primaries[i].Addr {
			t.Errorf("%s is on %s, not %s", r.Key, cluster.Primaries[i].Addr, r.Node)
		}
	}
}

func TestMissingCommandsAreNamedAndTheScanGoesOn(t *testing.T) {
	server := testenv.Redis(t)
	conn := testenv.Dial(t, server.Addr)
	repeat(conn, 20, "RPUSH list #")
	repeat(conn, 20, "SADD set #")
	conn.Do("ACL", "SETUSER", "default", "-memory", "-info", "-scard")
	report, log := scan(t, defaults(), settings(server.Addr))
	if list := expectKeys(t, report, "0/list")[0]; list.Elements != 20 || list.Bytes != 0 {
		t.Errorf("list: %+v", list)
	}
	expectText(t, log, "MEMORY USAGE was refused", "INFO was refused", "Keys not measured: 1.", "NOPERM")

	conn.Do("ACL", "SETUSER", "default", "-scan")
	var out strings.Builder
	expectText(t, fmt.Sprint(defaults().run(t.Context(), settings(server.Addr), &out, &out, false)), "SCAN: NOPERM")
}

func TestTheTableKeepsBinaryNamesAsText(t *testing.T) {
	server := testenv.Redis(t)
	testenv.Dial(t, server.Addr).Do("SET", "a\x1b[2J\tb\n\xff", strings.Repeat("x", 1536))
	command := defaults()
	command.JSON = false
	table, _ := scan(t, command, settings(server.Addr))
	expectText(t, table, `[1]     a\x1b[2J\x09b\x0a\xff`+"\n", "1.5 KB", "[1] Compress")
}

func TestAThrottledScanStopsWhenInterruptedAndSaysSo(t *testing.T) {
	server := testenv.Redis(t)
	repeat(testenv.Dial(t, server.Addr), 5000, "SETRANGE page:# 200 x")
	command := defaults()
	command.Rate = 20
	ctx, interrupt := context.WithCancel(t.Context())
	var out, log strings.Builder
	ended := make(chan error, 1)
	go func() { ended <- command.run(ctx, settings(server.Addr), &out, &log, true) }()
	testenv.Eventually(t, "a second batch", func() bool { return server.Calls("scan") > 1 })
	interrupt()
	if err := <-ended; !errors.Is(err, errInterrupted) || server.Calls("type") == 5000 {
		t.Fatalf("ended with %v after %d keys", err, server.Calls("type"))
	}
	expectText(t, out.String(), `"key": "page:`)
	expectText(t, log.String(), "scanning")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flag, command := range map[string]Command{"--rate": {Top: 1}, "--top": {Rate: 1, Top: maxTop + 1}, "--match": {Rate: 1, Top: 1, Match: "a["}} {
		expectText(t, fmt.Sprint(command.Run(t.Context(), settings(testenv.FreeAddr(t)))), flag)
	}
}
