package fault_test

import (
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestGETEXGetsItsLastReplyAsStaleAndInAnOutage(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "hold: 0", "rules:", `- {match: "product:*", stale: 10m, outage: 10m}`)
	conn, other := wall.Dial(), wall.Dial()
	awaitReply(t, conn, "PING", "PONG")
	read := func(conn *testenv.Conn, id string) testenv.Reply {
		return conn.Do("GETEX", "product:"+id, "EX", "3600")
	}
	for _, id := range []string{"1", "2", "3", "4", "5"} {
		expect(t, read(conn, id), "(nil)")
		conn.Do("SET", "product:"+id, "row"+id)
		for range 3 {
			expect(t, read(conn, id), "row"+id)
		}
	}
	conn.Do("DEL", "product:3")
	expect(t, read(conn, "3"), "(nil)")
	expect(t, read(other, "3"), "row3")

	conn.Pipeline([]string{"GETEX", "product:2", "EX", "3600"}, []string{"SET", "product:2", "changed"})
	expect(t, read(conn, "5"), "row5")
	conn.Pipeline([]string{"MULTI"}, []string{"GETEX", "product:5", "PX", "1"}, []string{"EXEC"})
	expect(t, read(conn, "4"), "row4")
	if err := wall.Delete(t.Context(), 0, []string{"product:4"}); err != nil {
		t.Fatal(err)
	}
	expect(t, read(conn, "1"), "row1")
	server.Kill()
	awaitDown(t, wall)
	expect(t, read(conn, "1"), "row1")
	for _, id := range []string{"2", "4", "5"} {
		expectError(t, read(conn, id), "was not sent")
	}
}

func TestAnOutageCostsACacheInAHashOnlyTheFieldsThatWereRemoved(t *testing.T) {
	const remove = "EVALSHA c42d8304d5ce8068f6c13d3c0a1d9b1c5c601606 2 products redisson__timeout__set:{products} PUBLISH evicted"
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "hold: 0", "rules:", `- {match: "products", preset: redisson, outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "HSET products removed old evicted old untouched kept", "3")
	expect(t, conn.Do("SAVE"), "OK")
	server.Kill()
	wall.Dial().Send("GET", "undeclared")
	awaitDown(t, wall)

	expectError(t, conn.Do("HDEL", "products", "removed"), "was not sent")
	expectError(t, conn.Do(strings.Fields(remove)...), "was not sent")
	server.Restart()
	awaitReply(t, conn, "HGETALL products", "[untouched kept]")
}

func TestACopyInAnOutageIsALoadAvoidedOnlyWhereAnErrorWouldCauseOne(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "rules:", `- {match: "spring::*", preset: spring, outage: 10m}`, `- {match: "rails/*", preset: rails, outage: 10m}`)
	conn := wall.Dial()
	for _, key := range []string{"spring::1", "rails/1"} {
		awaitReply(t, conn, "SET "+key+" v", "OK")
		wall.Heat(conn, "GET", key)
	}
	server.Kill()
	awaitDown(t, wall)
	for _, key := range []string{"spring::1", "spring::1", "rails/1"} {
		expect(t, conn.Do("GET", key), "v")
	}
	if served, spared := wall.Count(status.OutageServed), wall.Count(status.OutageSpared); served != 3 || spared != 1 {
		t.Errorf("%d reads were served, and %d loads avoided", served, spared)
	}
}

func TestHEXISTSSaysYesInAnOutageOnlyIfHGETCouldHaveTheField(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", "rules:", `- {match: "products", outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "HSET products copied v probed v", "2")
	wall.Heat(conn, "HGET", "products", "copied")
	wall.Heat(conn, "HEXISTS", "products", "probed")
	server.Kill()
	awaitDown(t, wall)
	expect(t, conn.Do("HEXISTS", "products", "copied"), "1")
	expect(t, conn.Do("HGET", "products", "copied"), "v")
	expectError(t, conn.Do("HEXISTS", "products", "probed"), "was not sent")
}
