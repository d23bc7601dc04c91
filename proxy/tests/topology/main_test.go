// Package topology_test runs the proxy in front of clusters, Sentinels and restricted servers.
package topology_test

import (
	"context"
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"seawall/internal/backend/topology"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

var (
	ctx                 = context.Background()
	expect, expectError = e2e.Expect, e2e.ExpectError
	formShared          func() *testenv.RedisCluster
)

func TestMain(m *testing.M) {
	err := testenv.Run(func(t testenv.T) {
		formShared = sync.OnceValue(func() *testenv.RedisCluster { return steadyCluster(t, 3, 0) })
		m.Run()
	})
	if err != nil {
		log.Fatal(err)
	}
}

// steadyCluster never decides by itself that a node has failed, however loaded the machine is.
func steadyCluster(t testenv.T, primaries, replicasEach int, options ...string) *testenv.RedisCluster {
	cluster := testenv.Cluster(t, primaries, replicasEach, options...)
	configure(t, cluster, "cluster-node-timeout", "600000")
	for _, node := range cluster.Nodes {
		testenv.Eventually(t, "the cluster to be up", func() bool { return clusterInfo(node, "cluster_state") == "ok" })
	}
	return cluster
}

// sharedCluster is emptied for each test. A test that uses it must not be parallel.
func sharedCluster(t testing.TB) *testenv.RedisCluster {
	cluster := formShared()
	for _, node := range cluster.Nodes {
		must(t, node.Client.FlushAll(ctx).Err())
	}
	return cluster
}

func configure(t testenv.T, cluster *testenv.RedisCluster, setting, value string) {
	for _, node := range cluster.Nodes {
		must(t, node.Client.ConfigSet(ctx, setting, value).Err())
	}
}

func clusterInfo(node *testenv.RedisServer, field string) string {
	_, rest, _ := strings.Cut(node.Client.ClusterInfo(ctx).Val(), field+":")
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

// start runs a proxy that a loaded machine cannot make give up on Redis.
func start(t testing.TB, url string, lines ...string) *e2e.Wall {
	t.Helper()
	return e2e.Start(t, url, append([]string{"timeout: 20s"}, lines...)...)
}

func must(t testenv.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func byPort(a, b *testenv.RedisServer) int { return a.Port - b.Port }

func words(command string) []string { return strings.Fields(command) }

// script pipelines commands written as words, and returns the last reply.
func script(conn *testenv.Conn, commands ...string) testenv.Reply {
	var split [][]string
	for _, command := range commands {
		split = append(split, words(command))
	}
	return conn.Pipeline(split...)[len(commands)-1]
}

func awaitReply(t testing.TB, conn *testenv.Conn, command, want string) {
	t.Helper()
	testenv.Eventually(t, command+" to give "+want, func() bool { return conn.Do(words(command)...).String() == want })
}

func numbered(prefix string, count int) (keys []string) {
	for i := range count {
		keys = append(keys, prefix+strconv.Itoa(i))
	}
	return keys
}

// migration is a slot on its way to another primary.
type migration struct {
	t        testing.TB
	cluster  *testenv.RedisCluster
	slot     int
	from, to *testenv.RedisServer
	finish   func() // moves the remaining keys and hands the slot over; cleanup calls it too
}

func beginMigration(t testing.TB, cluster *testenv.RedisCluster, key string) *migration {
	m := &migration{t: t, cluster: cluster, slot: topology.Slot([]byte(key)), from: cluster.Owner(key)}
	m.to = cluster.Primaries[(slices.Index(cluster.Primaries, m.from)+1)%len(cluster.Primaries)]
	m.setSlot(m.to, "IMPORTING", m.from)
	m.setSlot(m.from, "MIGRATING", m.to)
	m.finish = sync.OnceFunc(m.handOver)
	t.Cleanup(m.finish)
	return m
}

func (m *migration) setSlot(on *testenv.RedisServer, state string, other *testenv.RedisServer) {
	must(m.t, on.Client.Do(ctx, "CLUSTER", "SETSLOT", m.slot, state, other.NodeID()).Err())
}

func (m *migration) move(keys ...string) {
	for _, key := range keys {
		must(m.t, m.from.Client.Migrate(ctx, "127.0.0.1", strconv.Itoa(m.to.Port), key, 0, testenv.Patience).Err())
	}
}

func (m *migration) handOver() {
	m.move(m.from.Client.ClusterGetKeysInSlot(ctx, m.slot, 1000).Val()...)
	// The new owner outbids the epochs that it knows, so it has to know the old owner's.
	testenv.Eventually(m.t, "the epoch to spread", func() bool {
		return clusterInfo(m.to, "cluster_current_epoch") == clusterInfo(m.from, "cluster_current_epoch")
	})
	m.setSlot(m.to, "NODE", m.to)
	for _, node := range m.cluster.Primaries {
		m.setSlot(node, "NODE", m.to)
	}
}
