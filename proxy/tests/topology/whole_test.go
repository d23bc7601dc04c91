package topology_test

// A cluster gives the whole answer or an error, never one node's part.

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"seawall/internal/test/testenv"
)

func TestOptInTrackingCoversEveryPartOfASplitRead(t *testing.T) {
	wall, keys := start(t, sharedCluster(t).Nodes[0].URL()), numbered("k", 20)
	for _, read := range words("MGET EXISTS") {
		reader, writer := wall.Dial(), wall.Dial()
		script(reader, "HELLO 3", "CLIENT TRACKING ON OPTIN", "CLIENT CACHING YES", read+" "+strings.Join(keys, " "), "GET untracked")
		expect(t, writer.Do("SET", "untracked", "v"), "OK")
		fill(writer, keys)
		var heard []string
		for len(heard) < len(keys) {
			for _, key := range reader.Read().Items[1].Items {
				heard = append(heard, key.Text)
			}
		}
		if slices.Sort(heard); !slices.Equal(heard, slices.Sorted(slices.Values(keys))) {
			t.Errorf("after %s, heard of %v", read, heard)
		}
	}
}

const deleteByPattern = "for _, key in ipairs(redis.call('KEYS', %s)) do redis.call('DEL', key) end return 1"

func TestAScriptThatWouldSeeOneNodesKeysIsRefused(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	conn, byArgument, byKey := wall.Dial(), fmt.Sprintf(deleteByPattern, "ARGV[1]"), fmt.Sprintf(deleteByPattern, "KEYS[1]")
	fill(conn, append(numbered("page:", 30), "{site}:1", "{site}:2"))
	loaded := wall.Dial().Do("SCRIPT", "LOAD", byArgument).Text
	refused := [][]string{
		{"EVAL", byArgument, "0", "page:*"},
		{"EVAL", byKey, "1", "page:*"},
		{"EVALSHA", loaded, "0", "page:*"},
		{"EVAL", "return redis.call(unpack(ARGV))", "0", "flushall"},
	}
	if cluster.Nodes[0].Version.AtLeast(7, 0) {
		defer conn.Do("FUNCTION", "FLUSH")
		conn.Do("FUNCTION", "LOAD", "#!lua name=sweep\nredis.register_function('sweep', function(_, ARGV) "+byArgument+" end)")
		conn.Do("FUNCTION", "LOAD", "#!lua name=greet\nredis.register_function('greet', function() return 'hello' end)")
		refused = append(refused, []string{"FCALL", "sweep", "0", "page:*"}, []string{"EVAL_RO", "return redis.call('DBSIZE')", "0"})
		expect(t, conn.Do("FCALL", "greet", "0"), "hello")
	}
	for _, command := range refused {
		expectError(t, conn.Do(command...), "only one node's")
		replies := conn.Pipeline(words("MULTI"), words("DEL page:0"), command, words("EXEC"))
		expectError(t, replies[3], "EXECABORT")
	}
	expect(t, conn.Do("DBSIZE"), "32")
	expect(t, conn.Do("EVAL", byKey, "1", "{site}:*"), "1")
	expect(t, conn.Do("DBSIZE"), "30")
}

func TestOtherScriptsWithoutKeysRunOnce(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	conn, subscriber := wall.Dial(), wall.Dial()
	subscriber.Do("SUBSCRIBE", "news")
	expect(t, conn.Do("EVAL", "return redis.call('PUBLISH', 'news', 'once')", "0"), "1")
	conn.Do("PUBLISH", "news", "last")
	expect(t, subscriber.Read(), "[message news once]")
	expect(t, subscriber.Read(), "[message news last]")
	expect(t, conn.Pipeline(words("MULTI"), []string{"EVAL", "return 3", "0"}, words("EXEC"))[2], "[3]")

	// Redis has this one, and Seawall has not seen it. The library sends it when asked to.
	unseen := redis.NewScript("return 7 -- loaded directly")
	for _, node := range cluster.Nodes {
		must(t, unseen.Load(ctx, node.Client).Err())
	}
	expectError(t, conn.Do("EVALSHA", unseen.Hash(), "0"), "NOSCRIPT")
	client := redis.NewClient(&redis.Options{Addr: wall.Addr, ReadTimeout: testenv.Patience})
	defer client.Close()
	must(t, unseen.Run(ctx, client, nil).Err())
	expect(t, conn.Do("EVALSHA", unseen.Hash(), "0"), "7")
}

func TestInfoAddsUpWhatThePrimariesCount(t *testing.T) {
	cluster := sharedCluster(t)
	conn, last := start(t, cluster.Nodes[0].URL()).Dial(), slices.MaxFunc(cluster.Nodes, byPort)
	expect(t, conn.Do("SET", cluster.KeyOn(last, "lone"), "v", "EX", "1000"), "OK")
	if info := conn.Do("INFO", "keyspace").Text; !strings.Contains(info, "db0:keys=1,expires=1,") {
		t.Errorf("a key on one primary is missed:\n%s", info)
	}
	expect(t, conn.Do("CONFIG", "RESETSTAT"), "OK")
	for _, key := range numbered("k", 199) {
		script(conn, "APPEND "+key+" v", "GET "+key)
	}
	for name, info := range map[string]string{
		"in RESP2":         conn.Do("INFO", "all").Text,
		"in a transaction": script(conn, "MULTI", "INFO all", "EXEC").Items[0].Text,
		"in RESP3":         script(conn, "HELLO 3", "INFO all").Text,
	} {
		for _, line := range []string{"db0:keys=200,expires=1,", "keyspace_hits:199\r\n", "cmdstat_append:calls=199,", "cluster_enabled:0", "loading:0\r\n"} {
			if strings.Count(info, "\n"+line) != 1 {
				t.Errorf("%s, no %q in:\n%s", name, line, info)
			}
		}
	}
}

func TestLogsOfAllPrimariesAreMerged(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	expect(t, script(conn, "SLOWLOG RESET", "ACL LOG RESET"), "OK")
	for _, node := range cluster.Nodes {
		direct := testenv.Dial(t, node.Addr)
		expectError(t, direct.Do("AUTH", "nobody", "wrong"), "WRONGPASS")
		script(direct, "CONFIG SET slowlog-log-slower-than 0", "ECHO marked", "CONFIG SET slowlog-log-slower-than 10000")
	}
	if log := conn.Do("SLOWLOG", "GET", "1000").String(); strings.Count(log, "marked") != 3 || conn.Do("SLOWLOG", "LEN").Int < 6 {
		t.Errorf("the slow log is %s", log)
	}
	if all, some := conn.Do("ACL", "LOG").Items, conn.Do("ACL", "LOG", "2").Items; len(all) != 3 || len(some) != 2 {
		t.Errorf("ACL LOG has %d entries, and %d when asked for 2", len(all), len(some))
	}
	for _, command := range []string{"MEMORY STATS", "LATENCY LATEST", "DEBUG OBJECT k", "MONITOR"} {
		expectError(t, script(conn, command), "concerns one node")
	}
}

func TestAnyPatternThatMatchesKeyspaceEventsHearsEveryNode(t *testing.T) {
	cluster := sharedCluster(t)
	configure(t, cluster, "notify-keyspace-events", "E$")
	defer configure(t, cluster, "notify-keyspace-events", "")
	wall := start(t, cluster.Nodes[0].URL())
	writer := wall.Dial()
	for _, pattern := range words(`* *:set __* _?keyevent@0__:* [_]_keyevent*`) {
		conn := wall.Dial()
		conn.Do("PSUBSCRIBE", pattern)
		for _, node := range cluster.Primaries {
			key := cluster.KeyOn(node, "k")
			expect(t, writer.Do("SET", key, "v"), "OK")
			expect(t, conn.Read(), "[pmessage "+pattern+" __keyevent@0__:set "+key+"]")
		}
		conn.Close()
	}
	conn := wall.Dial()
	script(conn, "SUBSCRIBE __keyevent@0__:del", "PSUBSCRIBE *")
	expect(t, script(writer, "PUBSUB NUMSUB __keyevent@0__:del"), "[__keyevent@0__:del 1]")
	for _, message := range words("once last") { // which every node gets
		writer.Do("PUBLISH", "news", message)
		expect(t, conn.Read(), "[pmessage * news "+message+"]")
	}
}

// scanAll calls between after each page but the last.
func scanAll(conn *testenv.Conn, between func(seen []string)) (seen []string, last testenv.Reply) {
	for cursor := "0"; ; between(seen) {
		if last = conn.Do("SCAN", cursor, "COUNT", "1000"); last.IsError() {
			return seen, last
		}
		for _, key := range last.Items[1].Items {
			seen = append(seen, key.Text)
		}
		if cursor = last.Items[0].Text; cursor == "0" {
			return seen, last
		}
	}
}

func TestScanMissesNoKeyWhoseSlotMovesBehindIt(t *testing.T) {
	cluster := sharedCluster(t)
	wall, nodes := start(t, cluster.Nodes[0].URL()), slices.SortedFunc(slices.Values(cluster.Nodes), byPort)
	conn, key := wall.Dial(), cluster.KeyOn(nodes[2], "moved")
	expect(t, conn.Do("SET", key, "v"), "OK")
	moveTo := func(node *testenv.RedisServer) {
		for cluster.Owner(key) != node {
			beginMigration(t, cluster, key).finish()
		}
		testenv.Eventually(t, "Seawall to learn of the move", func() bool {
			return conn.Do("GET", key).Text == "v" && wall.Explain(0, []byte(key)).Node == node.Addr
		})
	}
	if seen, last := scanAll(conn, func([]string) { moveTo(nodes[0]) }); !slices.Contains(seen, key) {
		t.Errorf("found %v, and then %s", seen, last)
	}
	turn := 0
	_, last := scanAll(conn, func([]string) { turn++; moveTo(nodes[turn%3]) })
	expectError(t, last, "TRYAGAIN")
}

// wideCluster scripts a cluster whose nodes hand out cursors of 64 bits, as ElastiCache Serverless does.
func wideCluster(t *testing.T, primaries int) (seed string) {
	var slots atomic.Pointer[[]any]
	var ranges []any
	for i := range primaries {
		seed = serveScripted(t, func(conn redcon.Conn, command redcon.Command) {
			switch name := strings.ToUpper(string(command.Args[0])); name {
			case "PING":
				conn.WriteString("PONG")
			case "INFO":
				conn.WriteBulkString("redis_version:7.1.0\r\ncluster_enabled:1\r\n")
			case "CLUSTER":
				conn.WriteAny(*slots.Load())
			case "SCAN":
				steps := []uint64{0, math.MaxUint64, 1 << 45, 0}
				cursor, _ := strconv.ParseUint(string(command.Args[1]), 10, 64)
				step := slices.Index(steps, cursor)
				conn.WriteAny([]any{strconv.FormatUint(steps[step+1], 10), []string{fmt.Sprint(i, ":", step)}})
			default:
				conn.WriteError("ERR unknown command '" + name + "'")
			}
		})
		host, port, _ := net.SplitHostPort(seed)
		number, _ := strconv.Atoi(port)
		size := 16384 / primaries
		ranges = append(ranges, []any{redcon.SimpleInt(i * size), redcon.SimpleInt((i+1)*size - 1), []any{host, redcon.SimpleInt(number)}})
	}
	slots.Store(&ranges)
	return seed
}

func TestScanTakesCursorsOf64Bits(t *testing.T) {
	t.Parallel()
	for primaries, want := range map[int]string{1: "0:0 0:1 0:2", 2: "0:0 0:1 0:2 1:0 1:1 1:2"} {
		wall := start(t, wideCluster(t, primaries))
		seen, last := scanAll(wall.Dial(), func([]string) {})
		if slices.Sort(seen); !slices.Equal(seen, words(want)) || wall.Backend().Topology != "cluster" {
			t.Errorf("on %d primaries found %v, and then %s", primaries, seen, last)
		}
	}
}

func TestANodeWithoutAHostNameIsNotTakenToBeOnTheSameHost(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 0)
	if !cluster.Nodes[0].Version.AtLeast(7, 0) {
		return // it has no host names
	}
	key := cluster.KeyOn(cluster.Primaries[1], "k")
	moving := beginMigration(t, cluster, key)
	configure(t, cluster, "cluster-preferred-endpoint-type", "hostname")
	wall := start(t, "localhost:"+strconv.Itoa(cluster.Nodes[0].Port))
	conn := wall.Dial()
	expect(t, conn.Do("INCR", key), "1") // by ASK
	moving.finish()
	expect(t, script(conn, "INCR "+key, "MSET a 1 b 2", "DBSIZE"), "3")
	for _, node := range wall.Backend().Nodes {
		if !strings.HasPrefix(node.Addr, "127.0.0.1:") {
			t.Errorf("a primary is taken to be at %s", node.Addr)
		}
	}
}
