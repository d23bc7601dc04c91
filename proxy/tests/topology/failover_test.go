package topology_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func awaitDown(t *testing.T, wall *e2e.Wall, addr string) {
	testenv.Eventually(t, addr+" to count as down", func() bool {
		return slices.ContainsFunc(wall.Backend().Nodes, func(n status.Node) bool { return n.Addr == addr && !n.Up })
	})
}

func expectClosed(t *testing.T, conn *testenv.Conn) {
	t.Helper()
	if reply, err := conn.TryRead(testenv.Patience); !errors.Is(err, io.EOF) {
		t.Fatalf("got %s and %v, want the connection closed", reply, err)
	}
}

func awaitRole(t *testing.T, server *testenv.RedisServer, role string) {
	testenv.Eventually(t, server.Addr+" to be "+role, func() bool {
		conn := testenv.Dial(t, server.Addr) // a Sentinel closes the connections of a server that it promotes
		defer conn.Close()
		reply, err := conn.TryDo("ROLE")
		return err == nil && len(reply.Items) > 0 && reply.Items[0].Text == role
	})
}

func TestClusterFailoverUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 1)
	wall := start(t, cluster.Nodes[0].URL())
	t.Run("that is planned loses and repeats nothing", func(t *testing.T) {
		load, heir := startCounters(t, wall, numbered("planned", 8), false), cluster.Replicas[1][0]
		must(t, heir.Client.ClusterFailover(ctx).Err())
		awaitRole(t, heir, "master")
		load.awaitProgress()
		if n := load.errors.Load(); n > 0 {
			t.Errorf("%d errors", n)
		}
	})
	t.Run("after a crash of the configured node repeats nothing", func(t *testing.T) {
		load, heir := startCounters(t, wall, numbered("crash", 8), true), cluster.Replicas[0][0]
		expect(t, script(testenv.Dial(t, cluster.Nodes[0].Addr), "SET b v", "WAIT 1 0"), "1") // the counters' first values
		cluster.Nodes[0].Kill()
		awaitDown(t, wall, cluster.Nodes[0].Addr)
		must(t, heir.Client.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Err())
		load.awaitProgress()
	})
}

func TestClusterThatElectsAPrimaryByItselfIsFollowed(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 3, 1, "--cluster-replica-validity-factor", "0")
	lost := cluster.Primaries[0]
	load := startCounters(t, start(t, lost.URL()), numbered("elected", 8), true)
	expect(t, script(testenv.Dial(t, lost.Addr), "SET b v", "WAIT 1 0"), "1") // the counters' first values
	configure(t, cluster, "cluster-node-timeout", "2000")
	lost.Kill()
	awaitRole(t, cluster.Replicas[0][0], "master")
	load.awaitProgress()
}

func TestClientsThatWaitOnAFrozenPrimaryMoveOnAfterItsFailover(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 1)
	wall := e2e.Start(t, cluster.Nodes[0].URL())
	frozen, waiter := cluster.Owner("queue"), wall.Dial()
	waiter.Send("BLPOP", "queue", "0")
	awaitBlocked(t, frozen)
	frozen.Freeze()
	must(t, cluster.Replicas[slices.Index(cluster.Primaries, frozen)][0].Client.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Err())
	expectClosed(t, waiter) // its BLPOP may have run
	awaitReply(t, wall.Dial(), "SET queue v", "OK")
}

func TestOneLostShardAffectsOnlyItsKeys(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 3, 0)
	// Commands without keys go to the lowest address, so that is the one to lose.
	nodes := slices.SortedFunc(slices.Values(cluster.Nodes), byPort)
	lost, hot, cold, safe := nodes[0], cluster.KeyOn(nodes[0], "hot"), cluster.KeyOn(nodes[0], "cold"), cluster.KeyOn(nodes[1], "safe")
	wall := e2e.Start(t, lost.URL(), "hold: 0", `rules: [{match: "hot*", outage: 10m}]`)
	conn := wall.Dial()
	fill(conn, []string{hot, cold, safe})
	for _, lose := range []func(){lost.Freeze, lost.Kill} {
		wall.Heat(conn, "MGET", hot)
		lose()
		wall.Dial().Send("GET", cold) // silence counts once a command waits
		awaitDown(t, wall, lost.Addr)
		expectError(t, conn.Do("GET", cold), lost.Addr)

		fresh := wall.Dial()
		expect(t, fresh.Do("PING"), "PONG")
		expect(t, fresh.Do("MGET", safe, hot), "["+safe+" "+hot+"]")
		expect(t, script(fresh, "MULTI", "GET "+safe, "EXEC"), "["+safe+"]")
		expect(t, fresh.Do("EVALSHA", fresh.Do("SCRIPT", "LOAD", "return 7").Text, "1", safe), "7")
		expectError(t, fresh.Do("MGET", safe, cold), lost.Addr)
		expectError(t, script(fresh, "APPEND "+safe+"{"+safe+"} v", "INCR "+cold), "ERR seawall") // LOADING would have both repeated
		for _, command := range []string{"DBSIZE", "RANDOMKEY", "INFO keyspace"} {
			expectError(t, script(fresh, command), lost.Addr)
		}
		if info := fresh.Do("INFO").Text; !strings.Contains(info, "loading:0") || strings.Contains(info, "Keyspace") || strings.Contains(info, "used_memory:") {
			t.Errorf("INFO should say that the server is ready, and give no partial sums:\n%s", info)
		}
		expectError(t, script(fresh, "MULTI", "GET "+cold, "EXEC"), lost.Addr)
		expect(t, fresh.Do("GET", safe), safe)
		if lost.Running() {
			lost.Thaw()
			awaitReply(t, conn, "GET "+cold, cold)
		}
	}
}

func TestClusterLibrariesCanRideOutALostShardAsTheyWouldDirectly(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 0)
	lost, key := cluster.Nodes[1], cluster.KeyOn(cluster.Nodes[1], "login")
	wall := e2e.Start(t, cluster.Nodes[0].URL(), "hold: 500ms")
	redisson, jedis := wall.Dial(), wall.Dial()
	redisson.Do("PING")
	jedis.Do("CLIENT", "SETINFO", "LIB-NAME", "jedis")
	lost.Kill()
	awaitDown(t, wall, lost.Addr)
	expectError(t, redisson.Do("GET", key), "LOADING") // on which it tries again

	held := wall.Count(status.OutageHeld)
	expectError(t, jedis.Do("GET", key), lost.Addr)
	if wall.Count(status.OutageHeld) != held+1 {
		t.Error("Jedis's command failed at once, as the outage's hold had passed")
	}
}

func TestAWriteThatIsLostWithItsShardGetsAnErrorAndThenAClose(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 0)
	lost, kept := cluster.KeyOn(cluster.Primaries[0], "lost"), cluster.KeyOn(cluster.Primaries[1], "kept")
	conn := start(t, cluster.Nodes[0].URL()).Dial()
	expect(t, script(conn, "INCR "+kept, "INCR "+lost), "1")
	must(t, cluster.Primaries[0].Client.Do(ctx, "CLIENT", "PAUSE", "60000", "WRITE").Err())
	conn.Write(testenv.Encode("INCR", kept) + testenv.Encode("INCR", lost))
	awaitBlocked(t, cluster.Primaries[0])
	cluster.Primaries[0].Kill()
	expect(t, conn.Read(), "2")
	expectError(t, conn.Read(), "may have run")
	expectClosed(t, conn)
}

func TestDeclaredKeysAreServedWhileTheClusterIsDown(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 0)
	left := cluster.Primaries[0]
	hot, cold, exact := cluster.KeyOn(left, "cache:hot"), cluster.KeyOn(left, "cache:cold"), cluster.KeyOn(left, "exact")
	wall := start(t, left.URL(), `rules: [{match: "cache:*", outage: 10m}]`)
	conn := wall.Dial()
	conn.Do("SET", hot, "v")
	wall.Heat(conn, "GET", hot)
	cluster.Primaries[1].Kill()
	must(t, left.Client.ConfigSet(ctx, "cluster-node-timeout", "200").Err())
	testenv.Eventually(t, "the cluster to be down", func() bool { return clusterInfo(left, "cluster_state") == "fail" })
	expect(t, conn.Do("GET", hot), "v")
	expectError(t, conn.Do("GET", cold), "CLUSTERDOWN")
	expectError(t, conn.Do("GET", exact), "CLUSTERDOWN")
}

func TestCopiesOutliveAMemberThatComesBackToAClusterThatIsDown(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t, 2, 0)
	back := cluster.Primaries[0]
	hot := cluster.KeyOn(back, "cache:hot")
	wall := start(t, back.URL(), `rules: [{match: "cache:*", outage: 10m}]`)
	conn := wall.Dial()
	conn.Do("SET", hot, "v")
	wall.Heat(conn, "GET", hot)
	back.Kill()
	cluster.Primaries[1].Kill()
	testenv.Eventually(t, "both members' outages to begin", func() bool { return !wall.Backend().Ready })
	back.Restart()
	testenv.Eventually(t, "the member to be probed twice", func() bool {
		stats := back.Client.Info(ctx, "commandstats").Val()
		return strings.Contains(stats, "cmdstat_command:") && !strings.Contains(stats, "cmdstat_command:calls=1,")
	})
	expect(t, conn.Do("GET", hot), "v")
}
