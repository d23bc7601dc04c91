package topology_test

import (
	"strconv"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// expectInvalidation checks that a direct write removes the key's copy by a push, and not by the copy's age.
func expectInvalidation(t *testing.T, wall *e2e.Wall, conn *testenv.Conn, owner *testenv.RedisServer, key string) {
	t.Helper()
	must(t, owner.Client.Set(ctx, key, "old", 0).Err())
	awaitReply(t, conn, "GET "+key, "old")
	testenv.Eventually(t, "a push to drop the copy", func() bool {
		wall.Heat(conn, "GET", key)
		before := wall.Count(status.ReplicaInvalidated)
		must(t, owner.Client.Set(ctx, key, "new", 0).Err())
		awaitReply(t, conn, "GET "+key, "new")
		must(t, owner.Client.Set(ctx, key, "old", 0).Err())
		return wall.Count(status.ReplicaInvalidated) > before
	})
}

// expectLease checks that a second reader of a missing key gets the first one's refill.
func expectLease(t *testing.T, wall *e2e.Wall, holder, reader *testenv.Conn, key string) {
	t.Helper()
	parked := wall.Count(status.LeaseParked)
	expect(t, holder.Do("GET", key), "(nil)")
	reader.Send("GET", key)
	wall.AwaitParked(parked + 1)
	holder.Do("SET", key, "refill", "NX") // no second load follows it, whatever has been deleted
	expect(t, reader.Read(), "refill")
}

func TestReplicaAndJitterWorkOnEveryPrimary(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL(), `rules: [{match: "*", jitter: -50%}]`)
	conn := wall.Dial()
	for _, key := range words("a b c") {
		expectInvalidation(t, wall, conn, cluster.Owner(key), key)
	}
	expect(t, script(conn, "MSET a 1 b 2 c 3", "MGET c b a"), "[3 2 1]")
	shortened := 0
	for _, key := range numbered("k", 30) {
		if ttl := script(conn, "MULTI", "SETEX "+key+" 100000 v", "EXEC", "TTL "+key).Int; ttl < 49000 {
			t.Fatalf("TTL %d", ttl)
		} else if ttl < 99000 {
			shortened++
		}
	}
	if shortened < 20 {
		t.Errorf("%d of 30 TTLs were spread", shortened)
	}
}

func TestLeasesWorkOnEveryPrimary(t *testing.T) {
	cluster := sharedCluster(t)
	for _, key := range words("a b c") {
		wall := start(t, cluster.Nodes[0].URL(), `rules: [{match: "*", wait: 20s}]`)
		expectLease(t, wall, wall.Dial(), wall.Dial(), key)
	}
}

func TestFleetSharesLeasesOnACluster(t *testing.T) {
	cluster := sharedCluster(t)
	settings := []string{"fleet: true", `rules: [{match: "*", wait: 20s}]`}
	first, second := start(t, cluster.Nodes[0].URL(), settings...), start(t, cluster.Nodes[1].URL(), settings...)
	holder, reader, n := first.Dial(), second.Dial(), 0
	// A claim that is slow is given up, so a loaded machine may need several tries.
	testenv.Eventually(t, "a reader to get the refill of another proxy's client", func() bool {
		n++
		key, claims := "k"+strconv.Itoa(n), second.Count(status.FleetLost)+second.Count(status.FleetWon)+second.Count(status.FleetRefused)
		holder.Do("GET", key)
		reader.Send("GET", key)
		testenv.Eventually(t, "the second claim", func() bool {
			return second.Count(status.FleetLost)+second.Count(status.FleetWon)+second.Count(status.FleetRefused) > claims
		})
		holder.Do("SET", key, "refill")
		return reader.Read().Text == "refill"
	})
}

func TestARacedRefillIsDroppedOnEveryNode(t *testing.T) {
	wall := start(t, sharedCluster(t).Nodes[0].URL(), `rules: [{match: "*", delete_again: 1m}]`)
	conn := wall.Dial()
	conn.Do("MGET", "a", "b", "c")
	wall.Dial().Do("DEL", "a", "b", "c")
	expect(t, conn.Do("MSET", "a", "old", "b", "old", "c", "old"), "OK")
	expect(t, conn.Do("DBSIZE"), "0")
}
