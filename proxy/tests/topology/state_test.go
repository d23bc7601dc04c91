package topology_test

// What one server keeps for a connection, Seawall has to keep across a cluster's nodes.

import (
	"slices"
	"strings"
	"testing"

	"seawall/internal/test/testenv"

	"github.com/redis/go-redis/v9"
)

func TestAScriptSentToOneNodeRunsOnAll(t *testing.T) {
	cluster := sharedCluster(t)
	const body = "return redis.call('INCR', KEYS[1]) -- on every node"
	conn, sha := start(t, cluster.Nodes[0].URL()).Dial(), redis.NewScript(body).Hash()
	var keys []string
	for _, node := range cluster.Primaries {
		keys = append(keys, cluster.KeyOn(node, "n"))
	}
	expect(t, conn.Pipeline([]string{"EVAL", body, "1", keys[0]}, []string{"EVALSHA", sha, "1", keys[1]})[1], "1")
	expect(t, script(conn, "MULTI", "EVALSHA "+sha+" 1 "+keys[2], "EVALSHA "+strings.ToUpper(sha)+" 1 "+keys[2], "EXEC"), "[1 2]")

	expect(t, conn.Do("EVAL", "return 7", "1", keys[0]), "7")
	expect(t, conn.Do("SCRIPT", "FLUSH"), "OK")
	expectError(t, conn.Do("EVALSHA", redis.NewScript("return 7").Hash(), "1", keys[1]), "NOSCRIPT")
}

func TestAScriptThatFailsOnItsFirstVisitToANodeRunsOnce(t *testing.T) {
	cluster := sharedCluster(t)
	const body = "redis.call('INCR', KEYS[1]) return redis.error_reply('NOPERM says the script')"
	conn, key := start(t, cluster.Nodes[0].URL()).Dial(), cluster.KeyOn(cluster.Primaries[1], "n")
	conn.Do("EVAL", body, "1", cluster.KeyOn(cluster.Primaries[0], "n"))
	expectError(t, conn.Do("EVALSHA", redis.NewScript(body).Hash(), "1", key), "says the script")
	expect(t, conn.Do("GET", key), "1")
}

func TestAScriptFollowsAConflictAndAMovingSlot(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	conn, first := wall.Dial(), cluster.KeyOn(cluster.Primaries[0], "first")
	load := func(name string) (call string) {
		body := "return '" + name + "'"
		expect(t, conn.Do("EVAL", body, "1", first), name)
		return "EVALSHA " + redis.NewScript(body).Hash() + " 1 "
	}
	call, key := load("conflict"), cluster.KeyOn(cluster.Primaries[1], "watched")
	expect(t, conn.Do("WATCH", key), "OK")
	expect(t, wall.Dial().Do("SET", key, "v"), "OK")
	expect(t, script(conn, "MULTI", call+key, "EXEC"), "(nil)")
	expect(t, script(conn, "MULTI", call+key, "EXEC"), "[conflict]")

	alone, queued := load("alone"), load("queued")
	beginMigration(t, cluster, first)
	expect(t, script(conn, alone+first), "alone")
	expect(t, script(conn, "MULTI", queued+first, "EXEC"), "[queued]")
}

func TestBroadcastTrackingHearsEveryNode(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	expect(t, script(conn, "HELLO 3", "CLIENT TRACKING ON BCAST PREFIX user:"), "OK")
	for _, node := range cluster.Primaries {
		key := cluster.KeyOn(node, "user:")
		must(t, node.Client.Set(ctx, key, "v", 0).Err())
		expect(t, conn.Read(), "[invalidate ["+key+"]]")
	}
}

func TestWaitOnAClusterAsksWhereTheWritesRan(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 1)
	wall := start(t, cluster.Nodes[0].URL())
	healthy, lagging := cluster.KeyOn(cluster.Primaries[0], "healthy"), cluster.KeyOn(cluster.Primaries[1], "lagging")
	moving, moved := cluster.KeyOn(cluster.Primaries[0], "moving"), "{"+cluster.KeyOn(cluster.Primaries[0], "moved")+"}"

	expect(t, script(wall.Dial(), "FLUSHALL", "WAIT 1 0"), "1")
	conn := wall.Dial()
	expect(t, conn.Do("SET", moved, "v"), "OK")
	beginMigration(t, cluster, moved).finish()
	expect(t, script(conn, "GET "+moved, "SET "+healthy+" v", "WAIT 1 0"), "1")

	beginMigration(t, cluster, moving)
	cluster.Replicas[1][0].Freeze()
	defer cluster.Replicas[1][0].Thaw()
	expect(t, script(conn, "SET "+moving+" v", "WAIT 1 20"), "0") // ASK leads it to the lagging shard
	expect(t, script(conn, "MSET "+healthy+" v "+lagging+" v", "WAIT 1 20"), "0")
	expect(t, conn.Do("WAIT", "1", "20"), "0")
	expect(t, script(conn, "SET "+healthy+" v", "WAIT 1 0"), "1")
}

func TestAFailoverIsFeltByWaitAndByAKeyspaceSubscriber(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 1)
	wall := start(t, cluster.Nodes[0].URL())
	home := slices.MinFunc(cluster.Primaries, byPort) // of subscriptions
	i := slices.Index(cluster.Primaries, home)
	lost, kept := cluster.KeyOn(home, "lost"), cluster.KeyOn(cluster.Primaries[1-i], "kept")
	writer, subscriber := wall.Dial(), wall.Dial()
	subscriber.Do("SUBSCRIBE", "__keyevent@0__:expired")
	expect(t, writer.Do("SET", lost, "v"), "OK")
	must(t, cluster.Replicas[i][0].Client.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Err())
	expectClosed(t, subscriber)
	expectError(t, script(writer, "SET "+kept+" v", "WAIT 1 0"), "no longer a primary")
	expect(t, script(writer, "SET "+kept+" v", "WAIT 1 0"), "1")
}

func TestKeyspaceNotificationsComeOnceFromEveryNode(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 3, 0, "--notify-keyspace-events", "KEA")
	wall := start(t, cluster.Nodes[0].URL())
	var keys []string
	for _, node := range cluster.Primaries {
		keys = append(keys, cluster.KeyOn(node, "k"))
	}
	for _, protocol := range []string{"2", "3"} {
		conn, writer := wall.Dial(), wall.Dial()
		expect(t, script(conn, "HELLO "+protocol, "SUBSCRIBE __keyevent@0__:set"), "[subscribe __keyevent@0__:set 1]")
		for _, key := range keys {
			expect(t, writer.Do("SET", key, "v"), "OK")
			expect(t, conn.Read(), "[message __keyevent@0__:set "+key+"]")
		}
		expect(t, script(conn, "PSUBSCRIBE __keyevent@*:del", "UNSUBSCRIBE"), "[unsubscribe __keyevent@0__:set 1]")
		for _, key := range keys {
			expect(t, script(writer, "SET "+key+" v", "DEL "+key), "1")
			expect(t, conn.Read(), "[pmessage __keyevent@*:del __keyevent@0__:del "+key+"]")
		}
		expect(t, script(conn, "PUNSUBSCRIBE", "ECHO done"), "done")
		for _, node := range cluster.Primaries {
			awaitReply(t, testenv.Dial(t, node.Addr), "PUBSUB NUMPAT", "0")
		}
	}
}

func TestAKeyspaceSubscriberHearsANodeThatComesBack(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 0, "--notify-keyspace-events", "KEA")
	// The subscription itself goes to the lowest address.
	other := slices.MaxFunc(cluster.Nodes, byPort)
	key, wall := cluster.KeyOn(other, "k"), start(t, cluster.Nodes[0].URL())
	before, during := wall.Dial(), wall.Dial()
	before.Do("SUBSCRIBE", "__keyevent@0__:set")
	other.Kill()
	expectClosed(t, before)
	awaitDown(t, wall, other.Addr)
	expect(t, during.Do("SUBSCRIBE", "__keyevent@0__:set"), "[subscribe __keyevent@0__:set 1]")

	other.Restart()
	direct := testenv.Dial(t, other.Addr)
	awaitReply(t, direct, "PUBSUB NUMSUB __keyevent@0__:set", "[__keyevent@0__:set 1]")
	awaitReply(t, direct, "SET "+key+" v", "OK")
	expect(t, during.Read(), "[message __keyevent@0__:set "+key+"]")
}
