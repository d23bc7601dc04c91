package testenv

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// RedisCluster is a Redis Cluster whose slots are split evenly, in order, among Primaries.
// The roles are those at the start: a failover does not change the fields.
type RedisCluster struct {
	Primaries []*RedisServer
	Replicas  [][]*RedisServer // Replicas[i] follow Primaries[i]
	Nodes     []*RedisServer   // the primaries, then the replicas
}

// Cluster forms a cluster and waits until every node agrees on its shape. Options go to every node.
// It takes about two seconds, for which Redis holds back any new primary.
func Cluster(t T, primaries, replicasEach int, options ...string) *RedisCluster {
	t.Helper()
	options = append([]string{
		"--cluster-enabled", "yes", "--hz", "100",
		"--cluster-node-timeout", "1500", // gossip and failure detection follow it
		"--repl-ping-slave-period", "1", // CLUSTER SLOTS leaves out a replica that has received nothing
	}, options...)
	c := new(RedisCluster)
	for range primaries * (1 + replicasEach) {
		c.Nodes = append(c.Nodes, launchRedis(t, options))
	}
	for i, node := range c.Nodes {
		node.awaitReady()
		node.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	c.Primaries = slices.Clone(c.Nodes[:primaries])
	for i, primary := range c.Primaries {
		must(t, primary.Client.ClusterAddSlotsRange(context.Background(), i*slotCount/primaries, (i+1)*slotCount/primaries-1).Err())
		c.Replicas = append(c.Replicas, slices.Clone(c.Nodes[primaries+i*replicasEach:][:replicasEach]))
	}
	// Introducing every pair is quicker than waiting for gossip.
	for i, node := range c.Nodes {
		for _, other := range c.Nodes[:i] {
			node.do("CLUSTER", "MEET", "127.0.0.1", other.Port)
		}
	}
	for i, primary := range c.Primaries {
		for _, replica := range c.Replicas[i] {
			id := primary.NodeID()
			Eventually(t, "a replica to learn of its primary", func() bool {
				return replica.Client.ClusterReplicate(context.Background(), id).Err() == nil
			})
			replica.awaitReplication()
		}
	}
	for _, node := range c.Nodes {
		Eventually(t, "the cluster to form", func() bool { return node.seesCluster(len(c.Nodes)) })
	}
	return c
}

// Owner returns the node that serves a key now, according to the first node that is running.
func (c *RedisCluster) Owner(key string) *RedisServer {
	asked := c.Nodes[max(0, slices.IndexFunc(c.Nodes, func(n *RedisServer) bool { return n.Running() }))]
	asked.t.Helper()
	slot, err := asked.Client.ClusterKeySlot(context.Background(), key).Result()
	must(asked.t, err)
	for _, r := range asked.slotRanges() {
		for _, node := range c.Nodes {
			if r.Start <= int(slot) && int(slot) <= r.End && r.Nodes[0].Addr == node.Addr {
				return node
			}
		}
	}
	asked.t.Fatalf("no node serves slot %d", slot)
	return nil
}

// KeyOn returns a key that starts with prefix and that node serves now.
func (c *RedisCluster) KeyOn(node *RedisServer, prefix string) string {
	node.t.Helper()
	for i := range slotCount {
		if key := prefix + strconv.Itoa(i); c.Owner(key) == node {
			return key
		}
	}
	node.t.Fatalf("%s serves no key that starts with %q", node.Addr, prefix)
	return ""
}

// NodeID is the server's name within its cluster.
func (s *RedisServer) NodeID() string {
	s.t.Helper()
	id, err := s.Client.Do(context.Background(), "CLUSTER", "MYID").Text()
	must(s.t, err)
	return id
}

func (s *RedisServer) slotRanges() []redis.ClusterSlot {
	ranges, err := s.Client.ClusterSlots(context.Background()).Result() //nolint:staticcheck // Redis 6 has no CLUSTER SHARDS
	must(s.t, err)
	return ranges
}

func (s *RedisServer) seesCluster(size int) bool {
	listed := 0
	for _, r := range s.slotRanges() {
		listed += len(r.Nodes)
	}
	return listed == size && strings.Contains(s.Client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
}

func (s *RedisServer) awaitReplication() {
	s.t.Helper()
	Eventually(s.t, "a replica to synchronise", func() bool { return s.Info("replication", "master_link_status") == "up" })
}
