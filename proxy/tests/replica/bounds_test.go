package replica_test

import (
	"bytes"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/backend/topology"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestChangesThatBypassTheProxyAreSeenWithinTheBound(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(direct *testenv.Conn){
		"writes":             func(direct *testenv.Conn) { forEach(direct, "SET", "new") },
		"a flush":            func(direct *testenv.Conn) { direct.Do("FLUSHALL") },
		"SWAPDB":             func(direct *testenv.Conn) { direct.Do("SWAPDB", "0", "1") },
		"SWAPDB in a script": func(direct *testenv.Conn) { direct.Do("EVAL", "return redis.call('SWAPDB', 0, 1)", "0") },
		"a revoked key":      func(direct *testenv.Conn) { direct.Do("ACL", "SETUSER", "app", "resetkeys") },
		"a revoked command":  func(direct *testenv.Conn) { direct.Do("ACL", "SETUSER", "app", "-get") },
		"eviction": func(direct *testenv.Conn) {
			direct.Do("CONFIG", "SET", "maxmemory", "1")
			for direct.Do("DBSIZE").Int > 0 {
				direct.Do("SET", "more", "v")
			}
		},
		"writes after the tracking table has overflowed": func(direct *testenv.Conn) {
			direct.Do("CONFIG", "SET", "tracking-table-max-keys", "10")
			forEach(direct, "EXISTS") // Redis trims the table a little with each command
			forEach(direct, "SET", "new")
		},
		"writes after the tracking connection is killed": func(direct *testenv.Conn) {
			direct.Do("CLIENT", "KILL", "USER", "default", "SKIPME", "yes")
			forEach(direct, "SET", "new")
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := testenv.Redis(t, "--maxmemory-policy", "allkeys-random")
			direct := testenv.Dial(t, server.Addr)
			direct.Do("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all")
			forEach(direct, "SET", "old")
			wall := start(t, server.URL())
			conn := wall.Dial()
			e2e.Expect(t, conn.Do("AUTH", "app", "secret"), "OK")
			copyAll(t, wall, conn, keys)
			change(direct)
			expectSeenInTime(t, conn)
		})
	}
}

// behindRelay returns a reader of a copied working set, whose proxy gets what Redis says through a filter.
func behindRelay(t *testing.T, filter func(pipe *e2e.Pipe, chunk []byte) []byte) (direct, conn *testenv.Conn) {
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	direct = testenv.Dial(t, server.Addr)
	forEach(direct, "SET", "old")
	wall := start(t, relay.URL())
	conn = wall.Dial()
	copyAll(t, wall, conn, keys)
	relay.SetFilter(func(pipe *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer {
			return chunk
		}
		return filter(pipe, chunk)
	})
	return direct, conn
}

func TestInvalidationsThatNeverArriveEndAllCopies(t *testing.T) {
	t.Parallel()
	var silenced atomic.Pointer[e2e.Pipe]
	direct, conn := behindRelay(t, func(pipe *e2e.Pipe, chunk []byte) []byte {
		if bytes.Contains(chunk, []byte("invalidate")) {
			silenced.CompareAndSwap(nil, pipe)
		}
		if silenced.Load() == pipe {
			return nil
		}
		return chunk
	})
	forEach(direct, "SET", "new")
	expectSeenInTime(t, conn)
}

// TCP cannot lose the middle of a stream. This shows that the other tests would notice a copy that lives on.
func TestTheCheckObjectsToOneInvalidationCutFromTheStream(t *testing.T) {
	t.Parallel()
	invalidation := regexp.MustCompile(`>2\r\n\$10\r\ninvalidate\r\n\*1\r\n\$\d+\r\n[^\r]*\r\n`)
	testenv.Eventually(t, "the check to object", func() bool {
		direct, conn := behindRelay(t, func(_ *e2e.Pipe, chunk []byte) []byte { return invalidation.ReplaceAll(chunk, nil) })
		direct.Do("SET", key(7), "new")
		for changedAt := time.Now(); time.Since(changedAt) <= bound; {
			conn.Do("GET", key(7))
		}
		return conn.Do("GET", key(7)).Text == "old"
	})
}

func TestAFailoverEndsTheOldPrimarysCopies(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t, testenv.SentinelOptions{})
	wall, master := start(t, group.URL()), testenv.Dial(t, group.Master.Addr)
	forEach(master, "SET", "old")
	e2e.Expect(t, master.Do("WAIT", "1", "0"), "1")
	conn := wall.Dial()
	copyAll(t, wall, conn, keys)
	sentinel := testenv.Dial(t, group.Sentinel.Addr)
	testenv.Eventually(t, "the failover to begin", func() bool { return !sentinel.Do("SENTINEL", "FAILOVER", group.Name).IsError() })
	testenv.Eventually(t, "the proxy to follow", func() bool { return wall.Backend().Nodes[0].Addr == group.Replica.Addr })
	forEach(testenv.Dial(t, group.Replica.Addr), "SET", "new") // the old master is still up, and hears nothing of this
	expectSeenInTime(t, conn)
}

func TestMovedSlotsAndAClustersFailoverEndCopies(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t, 3, 1)
	wall, writer := start(t, cluster.Nodes[0].URL()), e2e.Start(t, cluster.Nodes[0].URL(), "timeout: 20s").Dial()
	conn := wall.Dial()
	for _, change := range []func(){
		func() { moveSlots(t, cluster, 20) },
		func() {
			promoted := cluster.Replicas[0][0]
			testenv.Eventually(t, "the replica to take over", func() bool {
				promoted.Client.ClusterFailover(t.Context())
				return promoted.Info("replication", "role") == "master"
			})
		},
	} {
		forEach(conn, "SET", "old")
		copyAll(t, wall, conn, keys)
		change()
		for _, reply := range forEach(writer, "SET", "new") {
			e2e.Expect(t, reply, "OK")
		}
		expectSeenInTime(t, conn)
	}
}

// moveSlots moves those of the first keys to the last primary.
func moveSlots(t *testing.T, cluster *testenv.RedisCluster, count int) {
	to := cluster.Primaries[2]
	target := testenv.Dial(t, to.Addr)
	for i := range count {
		from, slot := cluster.Owner(key(i)), strconv.Itoa(topology.Slot([]byte(key(i))))
		if from == to {
			continue
		}
		source := testenv.Dial(t, from.Addr)
		e2e.Expect(t, target.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.NodeID()), "OK")
		e2e.Expect(t, source.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.NodeID()), "OK")
		for _, name := range source.Do("CLUSTER", "GETKEYSINSLOT", slot, "100").Items {
			e2e.Expect(t, source.Do("MIGRATE", "127.0.0.1", strconv.Itoa(to.Port), name.Text, "0", "20000"), "OK")
		}
		for _, node := range []*testenv.Conn{target, source} {
			e2e.Expect(t, node.Do("CLUSTER", "SETSLOT", slot, "NODE", to.NodeID()), "OK")
		}
	}
}

func TestAFlushThatIsReportedAsRedis605DoesEndsAllCopies(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	relay.SetFilter(func(_ *e2e.Pipe, _ bool, chunk []byte) []byte {
		return bytes.ReplaceAll(chunk, []byte("invalidate\r\n_\r\n"), []byte("invalidate\r\n*1\r\n$1\r\n\x00\r\n"))
	})
	wall := e2e.Start(t, relay.URL(), "cache: ['product:*']")
	conn := wall.Dial()
	e2e.Expect(t, conn.Do("SET", "product:1", "old"), "OK")
	wall.Heat(conn, "GET", "product:1")
	e2e.Expect(t, testenv.Dial(t, server.Addr).Do("FLUSHALL"), "OK")
	testenv.Eventually(t, "the copy to end", func() bool { return conn.Do("GET", "product:1").Null })
}
