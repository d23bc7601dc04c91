package fault_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/internal/e2e"
	"seawall/internal/status"
	"seawall/internal/testenv"
)

func TestReadsThatAreWritesGetWhatWasRefilledDuringAnOutage(t *testing.T) {
	// Redisson's scripts for an RMapCache. They also name keys that no rule declares.
	const (
		read = "EVALSHA a383653c28a2f1517924412ba236179ad89548b2 2 product redisson__timeout__set:{product} 1000 "
		fill = "EVALSHA 4c4fce63ce80c4d4aa282ce739d8495713b49efa 2 product redisson__timeout__set:{product} 1000 0 0 0 "
	)
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "hold: 0", "rules:", `- {match: "product*", preset: redisson, outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "PING", "PONG")
	server.Kill()
	wall.Dial().Send("GET", "undeclared")
	awaitDown(t, wall)

	for _, step := range [][2]string{
		{"GETEX product:1 EX 600", "(nil)"}, {"SET product:1 row EX 600", "OK"}, {"GETEX product:1 EX 600", "row"},
		{read + "a", "(nil)"}, {fill + "a first", "1"}, {read + "b", "(nil)"}, {fill + "b second", "1"},
		{read + "a", "first"}, {read + "b", "second"},
	} {
		expect(t, conn.Do(strings.Fields(step[0])...), step[1])
	}
}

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
	expect(t, read(conn, "2"), "(nil)")
	expect(t, read(conn, "4"), "(nil)")
	expect(t, read(conn, "5"), "(nil)")

	// A refill that is kept takes the last reply's place for good.
	expect(t, conn.Do("GET", "product:1"), "(nil)")
	expect(t, conn.Do("SET", "product:1", "new", "PX", "1"), "OK")
	awaitReply(t, conn, "GETEX product:1 EX 3600", "(nil)")
}

func TestAnOutageCostsACacheInAHashOnlyTheFieldsThatWereRefilledOrRemoved(t *testing.T) {
	const remove = "EVALSHA c42d8304d5ce8068f6c13d3c0a1d9b1c5c601606 2 products redisson__timeout__set:{products} PUBLISH evicted"
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "hold: 0", "rules:", `- {match: "products", preset: redisson, outage: 10m}`, `- {match: "object", outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "HSET object name n price 4", "2")
	awaitReply(t, conn, "HSET products refilled old removed old evicted old untouched kept", "4")
	expect(t, conn.Do("SAVE"), "OK")
	server.Kill()
	wall.Dial().Send("GET", "undeclared")
	awaitDown(t, wall)

	expect(t, conn.Do("HGET", "products", "refilled"), "(nil)")
	expect(t, conn.Do("HSET", "products", "refilled", "new"), "1")
	expectError(t, conn.Do("HDEL", "products", "removed"), "was not sent")
	expectError(t, conn.Do(strings.Fields(remove)...), "was not sent")
	expect(t, conn.Do("HGET", "object", "price"), "(nil)")
	expect(t, conn.Do("HSET", "object", "price", "5"), "1")
	server.Restart()
	awaitReply(t, conn, "HGETALL products", "[untouched kept]")
	expect(t, conn.Do("HGETALL", "object"), "[]")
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

func TestAGETEXThatIsOverTheOutageBudgetDoesNotExemptItsRetry(t *testing.T) {
	const keys = 2000
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", "rules:", `- {match: "product:*", outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "PING", "PONG")
	var writes, reads [][]string
	for i := range keys {
		key := "product:" + strconv.Itoa(i)
		writes, reads = append(writes, []string{"SET", key, "v"}), append(reads, []string{"GETEX", key}) // its TTL stays unknown
	}
	conn.Pipeline(slices.Concat(writes, reads, reads, reads)...)
	server.Kill()
	wall.Dial().Send("GET", "undeclared")
	awaitDown(t, wall)

	began := time.Now()
	for _, read := range reads {
		if conn.Do(read...).IsError() {
			conn.Do(read...)
		}
	}
	if misses, allowed := wall.Count(status.OutageMissed), 50*(2+time.Since(began).Seconds()); float64(misses) > allowed || misses == 0 {
		t.Errorf("%d misses were handed out, of %.0f allowed", misses, allowed)
	}
}

func TestHEXISTSSaysYesInAnOutageOnlyIfHGETCouldHaveTheField(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "rules:", `- {match: "products", outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "HSET products copied v probed v", "2")
	wall.Heat(conn, "HGET", "products", "copied")
	wall.Heat(conn, "HEXISTS", "products", "probed")
	server.Kill()
	awaitDown(t, wall)
	for _, step := range [][2]string{
		{"HEXISTS products copied", "1"}, {"HGET products copied", "v"},
		{"HEXISTS products probed", "0"}, {"HSET products probed new", "1"}, {"HEXISTS products probed", "1"}, {"HGET products probed", "new"},
	} {
		expect(t, conn.Do(strings.Fields(step[0])...), step[1])
	}
}
