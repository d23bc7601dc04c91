package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"seawall/internal/backend/topology"
	"seawall/internal/test/testenv"
)

func TestReshardUnderLoadRepeatsAndReordersNothing(t *testing.T) {
	cluster, tags := sharedCluster(t), numbered("reshard", 8)
	load := startCounters(t, start(t, cluster.Nodes[0].URL()), tags, false)
	for _, tag := range tags {
		moving := beginMigration(t, cluster, tag)
		moving.move("{"+tag+"}0", "{"+tag+"}1")
		load.awaitProgress()
		moving.finish()
	}
	load.awaitProgress()
	if n := load.errors.Load(); n > 0 {
		t.Errorf("%d errors", n)
	}
}

func TestRedirectionsAreFollowedInEveryFormOfAddress(t *testing.T) {
	cluster, forms := sharedCluster(t), words("ip")
	if cluster.Nodes[0].Version.AtLeast(7, 0) {
		forms = words("hostname unknown-endpoint ip")
		configure(t, cluster, "cluster-announce-hostname", "localhost")
		for _, node := range cluster.Nodes {
			testenv.Eventually(t, "host names to spread", func() bool {
				return strings.Count(node.Client.ClusterNodes(ctx).Val(), "localhost") == len(cluster.Nodes)
			})
		}
	}
	for _, form := range forms {
		t.Run(form, func(t *testing.T) {
			must(t, cluster.Owner(form).Client.Set(ctx, form, 0, 0).Err())
			moving := beginMigration(t, cluster, form)
			if len(forms) > 1 {
				configure(t, cluster, "cluster-preferred-endpoint-type", form)
				defer configure(t, cluster, "cluster-preferred-endpoint-type", "ip")
			}
			conn := start(t, cluster.Nodes[0].URL()).Dial()
			expect(t, conn.Do("INCR", form), "1")
			moving.move(form)
			expect(t, conn.Do("INCR", form), "2")
			moving.finish()
			expect(t, conn.Do("INCR", form), "3")
			expect(t, conn.Do("DEL", form, "a", "b", "c"), "1")
		})
	}
}

// awaitRejection is the barrier for "the node has turned the command away once more".
func awaitRejection(t *testing.T, node *testenv.RedisServer, send func()) {
	count := func() string { return node.Info("stats", "total_error_replies") }
	before := count()
	send()
	testenv.Eventually(t, "a redirection", func() bool { return count() != before })
}

func TestCommandOnAHalfMovedSlotWaitsForTheRest(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	fill(conn, words("{half}1 {half}2 other"))
	moving := beginMigration(t, cluster, "half")
	moving.move("{half}1")
	awaitRejection(t, moving.from, func() { conn.Send("MGET", "{half}1", "other", "{half}2") })
	moving.move("{half}2")
	expect(t, conn.Read(), "[{half}1 other {half}2]")
}

func TestRedirectedWriteNeverLandsAfterALaterOne(t *testing.T) {
	for name, later := range map[string][]string{"alone": {"SET {order}2 second"}, "in a transaction": {"MULTI", "SET {order}2 second", "EXEC"}} {
		t.Run(name, func(t *testing.T) {
			cluster := sharedCluster(t)
			conn := start(t, cluster.Nodes[0].URL()).Dial()
			fill(conn, words("{order}1 {order}2"))
			moving := beginMigration(t, cluster, "order")
			moving.move("{order}1")
			script(conn, "MULTI", "EXEC") // so that the user's right to it is known
			wire := testenv.Encode(words("MSET {order}1 first {order}2 first")...)
			for _, command := range later {
				wire += testenv.Encode(words(command)...)
			}
			conn.Write(wire)
			testenv.Eventually(t, "the later write", func() bool { return moving.from.Client.Get(ctx, "{order}2").Val() == "second" })
			moving.finish()
			expectError(t, conn.Read(), "TRYAGAIN")
			for range later {
				if reply := conn.Read(); reply.IsError() {
					t.Error(reply)
				}
			}
			expect(t, conn.Do("MGET", "{order}1", "{order}2"), "[{order}1 second]")
		})
	}
}

func TestTransactionsAndScriptsRunOnceWhileTheirSlotMoves(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	conn, watcher, subscriber := wall.Dial(), wall.Dial(), wall.Dial()
	subscriber.Do("SUBSCRIBE", "news")
	count, transaction, increment := 0, []string{"MULTI", "PUBLISH news once", "INCR tx", "EXEC"}, 1
	if cluster.Nodes[0].Info("server", "server_name") == "valkey" { // it does not redirect one that has a command without a key
		transaction, increment = []string{"PUBLISH news once", "MULTI", "INCR tx", "EXEC"}, 0
	}
	incrementEachWay := func() {
		expect(t, script(conn, transaction...).Items[increment], fmt.Sprint(count+1))
		expect(t, conn.Do("EVAL", "return redis.call('INCR', KEYS[1])", "1", "tx"), fmt.Sprint(count+2))
		expect(t, script(conn, "WATCH tx", "GET tx", "MULTI", "INCR tx", "EXEC"), fmt.Sprintf("[%d]", count+3))
		expect(t, subscriber.Read(), "[message news once]")
		count += 3
	}
	incrementEachWay()
	watcher.Do("WATCH", "tx")
	moving := beginMigration(t, cluster, "tx")
	moving.move("tx")
	expect(t, script(watcher, "MULTI", "INCR tx", "EXEC"), "(nil)")
	incrementEachWay()
	moving.finish()
	incrementEachWay()
	conn.Do("PUBLISH", "news", "last")
	expect(t, subscriber.Read(), "[message news last]")
}

func TestScriptCannotForgeARedirection(t *testing.T) {
	cluster, outsider := sharedCluster(t), testenv.Redis(t)
	wall := start(t, cluster.Nodes[0].URL())
	conn, connections := wall.Dial(), outsider.Info("stats", "total_connections_received")
	for i, forged := range []string{
		fmt.Sprintf("MOVED %d %s", topology.Slot([]byte("{f}runs")), outsider.Addr),
		"ASK 1 " + outsider.Addr,
		"TRYAGAIN Multiple keys request during rehashing of slot",
	} {
		expectError(t, conn.Do("EVAL", "redis.call('INCR', KEYS[1]) return {err=ARGV[1]}", "2", "{f}runs", "{f}2", forged), forged)
		expectError(t, conn.Do("EVAL", "return {err=ARGV[1]}", "0", forged), forged)
		expect(t, conn.Do("GET", "{f}runs"), fmt.Sprint(i+1))
	}
	if now := outsider.Info("stats", "total_connections_received"); now != connections || len(wall.Backend().Nodes) != 3 {
		t.Errorf("Seawall went to the address that a script named: %+v", wall.Backend())
	}
}

func TestBlockedClientFollowsItsSlot(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	waiter := wall.Dial()
	waiter.Send("BLPOP", "queue", "0")
	awaitBlocked(t, cluster.Owner("queue"))
	beginMigration(t, cluster, "queue").finish()
	wall.Dial().Do("RPUSH", "queue", "job")
	expect(t, waiter.Read(), "[queue job]")
}

func TestShardSubscriberIsToldThatItsSlotHasMoved(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	subscriber := wall.Dial()
	subscribed := subscriber.Do("SSUBSCRIBE", "channel")
	if !cluster.Nodes[0].Version.AtLeast(7, 0) {
		expectError(t, subscribed, "unknown command")
		return
	}
	beginMigration(t, cluster, "channel").finish()
	expect(t, subscriber.Read(), "[sunsubscribe channel 0]")
	expect(t, subscriber.Do("SSUBSCRIBE", "channel"), "[ssubscribe channel 1]")
	expect(t, wall.Dial().Do("SPUBLISH", "channel", "hi"), "1")
	expect(t, subscriber.Read(), "[smessage channel hi]")
}

func TestCachingClientIsToldToForgetARedirectedRead(t *testing.T) {
	cluster := sharedCluster(t)
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	expect(t, script(conn, "SET cached v", "HELLO 3", "CLIENT TRACKING ON OPTIN"), "OK")
	beginMigration(t, cluster, "cached").move("cached")
	expect(t, script(conn, "CLIENT CACHING YES", "GET cached"), "v")
	expect(t, conn.Read(), "[invalidate [cached]]")
}

func TestCopyIsTrackedOnItsSlotsNewOwner(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL(), `rules: [{match: "*"}]`)
	conn := wall.Dial()
	conn.Do("SET", "hot", "before")
	wall.Heat(conn, "GET", "hot")
	moving := beginMigration(t, cluster, "hot")
	moving.finish()
	expectInvalidation(t, wall, conn, moving.to, "hot")
}
