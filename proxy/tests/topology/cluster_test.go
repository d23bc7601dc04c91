package topology_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/test/testenv"
)

func fill(conn *testenv.Conn, keys []string) testenv.Reply {
	mset := []string{"MSET"}
	for _, key := range keys {
		mset = append(mset, key, key)
	}
	return conn.Do(mset...)
}

func TestClusterIsRecognisedFromAnyNodeAndLooksLikeOneServer(t *testing.T) {
	cluster := sharedCluster(t)
	for _, node := range cluster.Nodes {
		wall := start(t, "localhost:"+strconv.Itoa(node.Port))
		conn := wall.Dial()
		expect(t, fill(conn, numbered("k", 20)), "OK")
		if found := wall.Backend(); found.Topology != "cluster" || len(found.Nodes) != 3 {
			t.Fatalf("found %+v", found)
		}
		for _, reply := range conn.Pipeline(words("INFO"), words("HELLO 3")) {
			if !strings.Contains(reply.Raw, "standalone") || strings.Contains(reply.Raw, "cluster_enabled:1") {
				t.Fatalf("a plain client is told of the cluster: %s", reply)
			}
		}
	}
}

func TestAClusterCanBeAdvertisedForClientsThatCheck(t *testing.T) {
	conn := start(t, sharedCluster(t).Nodes[0].URL(), "advertise_cluster: true").Dial()
	if info, hello := conn.Do("INFO").Text, conn.Do("HELLO", "3").String(); !strings.Contains(info, "cluster_enabled:1") || !strings.Contains(hello, "mode cluster") {
		t.Errorf("HELLO gave %s, and INFO %s", hello, info)
	}
}

func TestKeysGoStraightToTheirOwner(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	expect(t, conn.Do("PING"), "PONG")
	for _, node := range cluster.Nodes {
		must(t, node.Client.ConfigResetStat(ctx).Err())
	}
	for _, key := range []string{"", "a", "{a}b", "x{b}{c}", "{}a", "a{}{b}", "{{c}}", "}{d", "{e", "\xff\x00{\xfe}"} {
		expect(t, conn.Do("SET", key, "v"), "OK")
	}
	for _, node := range cluster.Nodes {
		if moved := node.Info("errorstats", "errorstat_MOVED"); moved != "" {
			t.Errorf("%s redirected: %s", node.Addr, moved)
		}
	}
}

func TestMultiKeyCommandsAreSplitBySlot(t *testing.T) {
	conn := start(t, sharedCluster(t).Nodes[0].URL()).Dial()
	expect(t, fill(conn, words("a b c {a}2")), "OK")
	expect(t, script(conn, "MGET c absent {a}2 a b a"), "[c (nil) {a}2 a b a]")
	expect(t, script(conn, "EXISTS a b a absent"), "3")
	expect(t, script(conn, "TOUCH a b absent"), "2")
	expect(t, script(conn, "MSET a 1 b 2 a 3", "MGET a b"), "[3 2]")
	expectError(t, script(conn, "MSET a 1 {a}2"), "wrong number of arguments")
	expect(t, script(conn, "UNLINK a absent"), "1")
	expect(t, script(conn, "DEL a b c {a}2 b"), "3")
	if reply := script(conn, "HELLO 3", "MGET a b"); reply.Raw != "*2\r\n_\r\n_\r\n" {
		t.Fatalf("RESP3 got %q", reply.Raw)
	}
}

func TestCommandsThatCannotBeSplitGetCrossSlot(t *testing.T) {
	wall := start(t, sharedCluster(t).Nodes[0].URL())
	conn := wall.Dial()
	for _, command := range []string{"MSETNX a 1 b 2", "RENAME a b", "SUNION a b", "EVAL return 2 a b", "BLPOP a b 1", "WATCH a b"} {
		expectError(t, script(conn, command), "CROSSSLOT")
	}
	expectError(t, script(conn, "MULTI", "SET a 1", "SET b 1"), "CROSSSLOT")
	expectError(t, conn.Do("EXEC"), "EXECABORT")
	expect(t, conn.Do("DBSIZE"), "0")
	if counts := wall.Backend().CrossSlot; counts["rename"] != 1 || counts["set"] != 1 || !strings.Contains(wall.Log(), "hash tag") {
		t.Errorf("counted %v", counts)
	}
	// The manual's advice for Spring Session.
	expect(t, script(conn, "HSET {spring:session}:sessions:1 f v", "RENAME {spring:session}:sessions:1 {spring:session}:sessions:2"), "OK")
}

func TestKeyspaceCommandsCoverEveryPrimary(t *testing.T) {
	conn, keys := start(t, sharedCluster(t).Nodes[0].URL()).Dial(), numbered("k", 200)
	fill(conn, keys)
	expect(t, conn.Do("DBSIZE"), "200")
	if found := conn.Do("KEYS", "k1*").Items; len(found) != 111 {
		t.Errorf("KEYS found %d", len(found))
	}
	seen := map[string]bool{}
	for cursor, first := "0", true; first || cursor != "0"; first = false {
		page := conn.Do("SCAN", cursor, "COUNT", "7", "MATCH", "k1*")
		cursor = page.Items[0].Text
		for _, key := range page.Items[1].Items {
			seen[key.Text] = true
		}
	}
	if len(seen) != 111 {
		t.Errorf("SCAN found %d", len(seen))
	}
	expectError(t, conn.Do("SCAN", "nonsense"), "invalid cursor")
	if key := conn.Do("RANDOMKEY"); !slices.Contains(keys, key.Text) {
		t.Errorf("RANDOMKEY gave %s", key)
	}
	for _, flush := range []string{"FLUSHDB", "FLUSHALL"} {
		fill(conn, keys)
		expect(t, script(conn, flush, "DBSIZE"), "0")
	}
}

func TestScriptsAndFunctionsAreLoadedOnEveryPrimary(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	sha := conn.Do("SCRIPT", "LOAD", "return KEYS[1]").Text
	for _, key := range words("a b c") {
		expect(t, conn.Do("EVALSHA", sha, "1", key), key)
	}
	expect(t, conn.Do("SCRIPT", "EXISTS", sha, "0"), "[1 0]")
	must(t, cluster.Nodes[1].Client.ScriptFlush(ctx).Err())
	expect(t, conn.Do("SCRIPT", "EXISTS", sha), "[0]")

	loaded := conn.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('key', function(keys) return keys[1] end)")
	if !cluster.Nodes[0].Version.AtLeast(7, 0) {
		expectError(t, loaded, "unknown command")
		return
	}
	for _, key := range words("a b c") {
		expect(t, conn.Do("FCALL", "key", "1", key), key)
	}
	expect(t, conn.Do("FUNCTION", "FLUSH"), "OK")
	for _, key := range words("a b c") {
		expectError(t, conn.Do("FCALL", "key", "1", key), "not found")
	}
}

func TestTransactionsRunInTheSlotOfTheirKeys(t *testing.T) {
	wall := start(t, sharedCluster(t).Nodes[0].URL())
	conn, other, subscriber := wall.Dial(), wall.Dial(), wall.Dial()
	subscriber.Do("SUBSCRIBE", "news")
	for _, key := range words("a b c") {
		if reply := script(conn, "MULTI", "PUBLISH news "+key, "INCR "+key, "INCR {"+key+"}2", "EXEC"); len(reply.Items) != 3 {
			t.Fatalf("EXEC gave %s", reply)
		}
		expect(t, subscriber.Read(), "[message news "+key+"]")
		expect(t, script(conn, "WATCH "+key, "GET "+key, "GET elsewhere", "MULTI", "INCR "+key, "EXEC"), "[2]")
		conn.Do("WATCH", key)
		other.Do("SET", key, "10")
		expect(t, script(conn, "MULTI", "INCR "+key, "EXEC"), "(nil)")
		conn.Do("WATCH", key)
		other.Do("INCR", key)
		expect(t, script(conn, "UNWATCH", "MULTI", "INCR "+key, "EXEC"), "[12]")
		expect(t, script(conn, "MULTI", "INCR "+key, "DISCARD", "GET "+key), "12")
	}
	expect(t, script(conn, "MULTI", "EXEC"), "[]")
	expectError(t, conn.Do("EXEC"), "without MULTI")
	expectError(t, script(conn, "MULTI", "INCR a", "NOSUCHCOMMAND", "EXEC"), "EXECABORT")
	expect(t, conn.Do("GET", "a"), "12")
}

func awaitBlocked(t *testing.T, node *testenv.RedisServer) {
	testenv.Eventually(t, "a client to block", func() bool { return node.Info("clients", "blocked_clients") == "1" })
}

func TestBlockingCommandsWaitOnTheOwner(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	waiter, pusher := wall.Dial(), wall.Dial()
	for _, key := range words("a b c") {
		waiter.Send("BLPOP", key, "0")
		awaitBlocked(t, cluster.Owner(key))
		pusher.Do("RPUSH", key, "job")
		expect(t, waiter.Read(), "["+key+" job]")
	}
}

func TestPlainAndShardedMessagesReachSubscribers(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	for _, protocol := range words("2 3") {
		subscriber, publisher := wall.Dial(), wall.Dial()
		subscriber.Do("HELLO", protocol)
		channel := "news" + protocol
		expect(t, subscriber.Do("SUBSCRIBE", channel), "[subscribe "+channel+" 1]")
		expect(t, publisher.Do("PUBLISH", channel, "through"), "1")
		expect(t, subscriber.Read(), "[message "+channel+" through]")
		for _, node := range cluster.Nodes {
			node.Client.Publish(ctx, channel, "direct")
			expect(t, subscriber.Read(), "[message "+channel+" direct]")
		}
		expect(t, publisher.Do("PUBSUB", "NUMSUB", channel), "["+channel+" 1]")
		if !cluster.Nodes[0].Version.AtLeast(7, 0) {
			continue
		}
		for _, tag := range words("a b c") {
			shard := "{" + tag + "}" + protocol
			if reply := subscriber.Do("SSUBSCRIBE", shard); reply.IsError() {
				t.Fatal(reply)
			}
			expect(t, publisher.Do("SPUBLISH", shard, "hi"), "1")
			expect(t, subscriber.Read(), "[smessage "+shard+" hi]")
		}
		subscriber.Send("SUNSUBSCRIBE")
		for range 3 {
			expect(t, subscriber.Read().Items[0], "sunsubscribe")
		}
		expect(t, subscriber.Do("UNSUBSCRIBE"), "[unsubscribe "+channel+" 0]")
		expect(t, subscriber.Do("ECHO", "free"), "free")
	}
}

func TestTrackingClientHearsFromEveryPrimary(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	expect(t, script(conn, "HELLO 3", "CLIENT TRACKING ON OPTIN"), "OK")
	for _, key := range words("a b c") {
		expect(t, script(conn, "CLIENT CACHING YES", "GET "+key), "(nil)")
		must(t, cluster.Owner(key).Client.Set(ctx, key, "v", 0).Err())
		expect(t, conn.Read(), "[invalidate ["+key+"]]")
	}
}

func TestClusterWithAPassword(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 1, "--requirepass", "secret", "--masterauth", "secret")
	t.Run("is recognised from a replica", func(t *testing.T) {
		wall := start(t, "redis://:secret@"+cluster.Replicas[0][0].Addr)
		conn := wall.Dial()
		for _, command := range []string{"MGET a b", "DBSIZE", "MULTI", "CLUSTER SLOTS"} {
			expectError(t, script(conn, command), "NOAUTH")
		}
		expect(t, script(conn, "AUTH secret", "MSET a 1 b 2", "DBSIZE"), "2")
		expect(t, script(conn, "MSET a 3 b 4", "WAIT 1 0"), "1")
		if strings.Contains(wall.Log(), "secret") {
			t.Error("the log has the password")
		}
	})
	t.Run("is followed by redirections alone when the URL has none", func(t *testing.T) {
		conn := start(t, cluster.Nodes[0].URL()).Dial()
		expectError(t, script(conn, "AUTH secret", "DBSIZE"), "CLUSTER SLOTS")
		expect(t, script(conn, "MSET a 5 b 6", "GET a"), "5")
		expect(t, script(conn, "MGET a b"), "[5 6]")
		expectError(t, conn.Do("FLUSHALL"), "CLUSTER SLOTS")
	})
	t.Run("gives no partial answer when Seawall's user may not read the slots", func(t *testing.T) {
		for _, node := range cluster.Nodes {
			expect(t, script(testenv.Dial(t, node.Addr), "AUTH secret", "ACL SETUSER blind on >pw ~* +@all -cluster"), "OK")
		}
		conn := start(t, "redis://blind:pw@"+cluster.Nodes[0].Addr).Dial()
		expect(t, conn.Do("AUTH", "secret"), "OK")
		for _, command := range []string{"DBSIZE", "SCAN 0", "INFO keyspace"} {
			expectError(t, script(conn, command), "CLUSTER SLOTS")
		}
		expect(t, script(conn, "SET a 7", "SET b 8", "MGET a b"), "[7 8]")
	})
}
