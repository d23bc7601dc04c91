package fault_test

// An application on declared keys goes on while Redis is away.

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func products(settings string) string {
	return `rules: [{match: "product:*", outage: 10m, wait: 1m, ` + settings + `}]`
}

func TestAnApplicationThatConnectsForEachRequestKeepsAnswering(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	wall := e2e.Start(t, "redis://:secret@"+server.Addr, patient, "hold: 0", products(""))
	conn := wall.Dial()
	send(conn, "AUTH secret; SELECT 2; SET product:1 row")
	expectReplies(t, conn, "OK", "OK", "OK")
	wall.Heat(conn, "GET", "product:1")
	conn.Close()
	server.Kill()
	awaitDown(t, wall)

	conn = wall.Dial()
	send(conn, "AUTH secret; SELECT 2; PING; CLIENT SETNAME shop; CLIENT GETNAME; GET product:1")
	expectReplies(t, conn, "OK", "OK", "PONG", "OK", "shop", "row")
	if info := conn.Do("INFO").Text; !strings.Contains(info, "redis_version:") || !strings.Contains(info, "backend_up:0") {
		t.Errorf("INFO gave %q", info)
	}
	if hello := wall.Dial().Do("HELLO", "3", "AUTH", "default", "wrong"); !hello.IsError() {
		t.Errorf("a wrong password got %s", hello)
	}

	stranger := wall.Dial()
	for _, command := range []string{"PING", "GET product:1", "AUTH wrong", "GET product:1"} {
		expectError(t, stranger.Do(strings.Fields(command)...), "")
	}
	expectError(t, conn.Do("SELECT", "9"), "unavailable") // Redis has never said that there is one
	expectClosed(t, conn)
}

func TestAMissInAnOutageIsLoadedOnceAndKept(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, durable...)
	wall := e2e.Start(t, server.URL(), patient, holding, products("loads_per_second: 100"))
	loader := wall.Dial()
	expect(t, loader.Do("SET", "product:1", "old"), "OK")
	server.Kill()
	awaitDown(t, wall)

	expect(t, loader.Do("GET", "product:1"), "(nil)")
	readers := []*testenv.Conn{wall.Dial(), wall.Dial(), wall.Dial()}
	for _, reader := range readers {
		reader.Send("GET", "product:1")
	}
	wall.AwaitParked(len(readers))
	expect(t, loader.Do("SETEX", "product:1", "600", "new"), "OK")
	for _, reader := range readers {
		expectReplies(t, reader, "new")
	}

	// The refill is never written, and what Redis comes back with is older than it.
	server.Restart()
	awaitUp(t, wall)
	expect(t, loader.Do("GET", "product:1"), "(nil)")
	expect(t, loader.Do("DBSIZE"), "0")
}

func TestAWriteThatIsNoRefillEndsTheCopyAndWaits(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, durable...)
	wall := e2e.Start(t, server.URL(), patient, holding, products(""))
	writer, reader := wall.Dial(), wall.Dial()
	expect(t, writer.Do("SET", "product:1", "old"), "OK")
	wall.Heat(reader, "GET", "product:1")
	server.Kill()
	awaitDown(t, wall)
	expect(t, reader.Do("GET", "product:1"), "old")
	writer.Send("SET", "product:1", "new")
	wall.AwaitCount(status.OutageHeld, 1)
	reader.Send("GET", "product:1")
	wall.AwaitCount(status.OutageHeld, 2)
	server.Restart()
	expectReplies(t, writer, "OK")
	reader.Read() // the old value or the new, as the two were under way together
	expect(t, reader.Do("GET", "product:1"), "new")
}

func TestMissesInAnOutageHaveABudget(t *testing.T) {
	for settings, c := range map[string]struct {
		perSecond float64
		excess    string
	}{"loads_per_second: 50": {50, "was not sent"}, "loads_per_second: 8, fallback: busy": {8, "busy"}} {
		t.Run(settings, func(t *testing.T) {
			wall, _ := startAndLose(t, "hold: 0", products(settings))
			conn, began, misses := wall.Dial(), time.Now(), 0
			for i := range 300 {
				if reply := conn.Do("GET", "product:"+strconv.Itoa(i)); reply.Null {
					misses++
				} else if !strings.Contains(reply.Text, c.excess) {
					t.Fatalf("got %s, want %s", reply, c.excess)
				}
			}
			if most := c.perSecond * (1 + time.Since(began).Seconds()); float64(misses) < c.perSecond/2 || float64(misses) > most {
				t.Errorf("%d misses in %s", misses, time.Since(began))
			}
		})
	}
}

func TestFailedDeletesAreCarriedOutUpToTheirLimit(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, durable...)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", "limits: {pending_deletes: 2}", products(""))
	conn := wall.Dial()
	expect(t, conn.Do("MSET", "product:1", "old", "product:2", "old", "product:3", "old", "lock", "held"), "OK")
	server.Kill()
	awaitDown(t, wall)
	for _, key := range strings.Fields("lock product:1 product:1 product:2") {
		expectError(t, conn.Do("DEL", key), "was not sent")
	}
	if strings.Contains(wall.Log(), "may be stale") {
		t.Error("a loss was logged within the limit")
	}
	expectError(t, conn.Do("DEL", "product:3"), "was not sent")
	if wall.Count(status.DeleteDropped) != 1 || !strings.Contains(wall.Log(), "may be stale") || !strings.Contains(wall.Log(), "db=0 lost_so_far=1") {
		t.Error("the delete past the limit was lost in silence")
	}

	server.Restart()
	awaitUp(t, wall)
	send(conn, "EXISTS product:1; SET product:1 new")
	expectReplies(t, conn, "0", "OK")
	testenv.Eventually(t, "the deletes to be carried out", func() bool { return wall.Totals().PendingDeletes == 0 })
	expect(t, testenv.Dial(t, server.Addr).Do("MGET", "product:1", "product:2", "lock"), "[new (nil) held]")
}

// Its own client and the background both hurry to carry out an owed delete. The slower must not hit the next write.
func TestAnOwedDeleteIsCarriedOutOnce(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, holding, products("loads_per_second: 1000"))
	conns := make([]*testenv.Conn, 40)
	expect(t, wall.Dial().Do("PING"), "PONG")
	server.Kill()
	awaitDown(t, wall)
	for i := range conns {
		conns[i] = wall.Dial()
		expect(t, conns[i].Do("GET", fmt.Sprint("product:", i)), "(nil)")
		expect(t, conns[i].Do("SET", fmt.Sprint("product:", i), "kept"), "OK")
		send(conns[i], fmt.Sprintf("APPEND product:%d written", i))
	}
	wall.AwaitCount(status.OutageHeld, len(conns))
	server.Restart()
	for _, conn := range conns {
		expectReplies(t, conn, "7")
	}
	must(t, wall.Stop())
	if keys, deletes := server.Client.DBSize(ctx).Val(), server.Calls("del")+server.Calls("unlink"); int(keys) != len(conns) || deletes != len(conns) {
		t.Errorf("%d keys are left of %d, after %d deletes", keys, len(conns), deletes)
	}
}

func TestARedisThatComesBackEmptyDoesNotSendEveryReadToTheDatabase(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, products("stale: 10m"))
	const keys = 300
	conn := wall.Dial()
	var writes, reads [][]string
	for i := range keys {
		writes, reads = append(writes, []string{"SET", fmt.Sprint("product:", i), "row"}), append(reads, []string{"GET", fmt.Sprint("product:", i)})
	}
	conn.Pipeline(writes...)
	testenv.Eventually(t, "every key to have a copy", func() bool {
		before := wall.Count(status.ReplicaHit)
		conn.Pipeline(reads...)
		return wall.Count(status.ReplicaHit) == before+keys
	})
	server.Kill()
	awaitDown(t, wall)
	server.Restart()
	awaitUp(t, wall)
	began, misses := time.Now(), 0
	for _, reply := range conn.Pipeline(reads...) {
		if reply.Null {
			misses++
		} else {
			expect(t, reply, "row")
		}
	}
	if misses == 0 || float64(misses) > 50*(1+time.Since(began).Seconds()) {
		t.Errorf("%d of %d reads missed in %s", misses, keys, time.Since(began))
	}
}

func TestStateUnderABroadGlobNeverReadsAsAMissInAnOutage(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", `rules: [{match: "*", outage: 10m, loads_per_second: 100}]`)
	conn := wall.Dial()
	for i := range 100 {
		expect(t, conn.Do("SET", fmt.Sprint("seat:", i), "taken", "NX", "EX", "600"), "OK")
	}
	must(t, server.Client.Set(ctx, "seat:4711", "taken through another proxy", 0).Err())
	server.Kill()
	awaitDown(t, wall)
	for _, command := range []string{"GET seat:1", "GET seat:4711", "MGET product:1 seat:4712", "EXISTS seat:4713", "DEL seat:4714 seat:4715"} {
		expectError(t, conn.Do(strings.Fields(command)...), "was not sent")
	}
	expect(t, conn.Do("GET", "product:2"), "(nil)")
	if owed := wall.Count(status.DeleteOwed); owed > 0 {
		t.Errorf("%d locks would be released later, when they may be another's", owed)
	}
}

func TestAUserWhoMayNotDeleteAKeyCannotCancelItsOwedDelete(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, append(durable, "--user", "guest", "on", "nopass", "~guest:*", "+@all")...)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", products(""))
	conn, guest := wall.Dial(), wall.Dial()
	expect(t, conn.Do("MSET", "product:1", "old", "product:2", "old", "product:3", "kept"), "OK")
	expect(t, guest.Do("AUTH", "guest", "any"), "OK")
	server.Kill()
	awaitDown(t, wall)
	expectError(t, conn.Do("DEL", "product:1"), "was not sent")
	expectError(t, guest.Do("DEL", "product:1", "product:2", "product:3"), "was not sent")
	expectError(t, conn.Do("DEL", "product:2"), "was not sent")
	server.Restart()
	awaitUp(t, wall)
	expect(t, conn.Do("MGET", "product:1", "product:2", "product:3"), "[(nil) (nil) kept]")
}

func TestARefillIsNotAcknowledgedUnlessItsDeleteCanBeOwed(t *testing.T) {
	for name, limit := range map[string]string{"count": "pending_deletes: 1", "bytes": "total_buffers: 1MB"} {
		t.Run(name, func(t *testing.T) {
			wall, server := startAndLose(t, "hold: 0", "limits: {"+limit+"}", products("loads_per_second: 1000"))
			defer server.Restart() // or the shutdown waits for it
			conn := wall.Dial()
			for i := range 100 {
				key := fmt.Sprint("product:", i, ":", strings.Repeat("x", 10<<10))
				expect(t, conn.Do("GET", key), "(nil)")
				if reply := conn.Do("SET", key, "row"); reply.IsError() {
					expectError(t, reply, "was not sent")
					if owed := wall.Totals().PendingDeletes; owed != i || i == 0 {
						t.Errorf("%d deletes are owed for %d refills", owed, i)
					}
					return
				}
			}
			t.Error("every refill was acknowledged")
		})
	}
}

func TestAKeyWhoseOwedDeleteRedisCannotTakeYetIsReadAsItWouldBeDirectly(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, append(durable, "--min-slaves-to-write", "1")...)
	allowWrites := func() { must(t, server.Client.ConfigSet(ctx, "min-slaves-to-write", "0").Err()) }
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", products(""))
	conn := wall.Dial()
	allowWrites()
	expect(t, conn.Do("MSET", "product:1", "old", "product:2", "kept"), "OK")
	server.Kill()
	awaitDown(t, wall)
	expectError(t, conn.Do("DEL", "product:1"), "was not sent")
	server.Restart()
	awaitReply(t, conn, "GET product:2", "kept")

	expect(t, conn.Do("GET", "product:1"), "old")
	expectError(t, conn.Do("APPEND", "product:1", "more"), "NOREPLICAS")
	allowWrites()
	testenv.Eventually(t, "the delete to be carried out", func() bool { return wall.Totals().PendingDeletes == 0 })
	expect(t, testenv.Dial(t, server.Addr).Do("EXISTS", "product:1"), "0")
}

func TestAClientThatConnectsJustAsRedisDiesIsAnswered(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t).Addr)
	wall := e2e.Start(t, relay.URL(), patient, "hold: 0", products(""))
	conn := wall.Dial()
	expect(t, conn.Do("SET", "product:1", "row"), "OK")
	wall.Heat(conn, "GET", "product:1")

	// The newcomer's two checks for a password fail, while Seawall's own connection has yet to notice anything.
	var checks atomic.Int64
	died := make(chan struct{})
	die := sync.OnceFunc(func() { close(died) })
	defer die()
	relay.SetFilter(func(pipe *e2e.Pipe, _ bool, chunk []byte) []byte {
		if bytes.HasPrefix(chunk, []byte(testenv.Encode("RESET"))) {
			checks.Add(1)
		} else {
			<-died
		}
		pipe.Cut()
		return nil
	})
	newcomer := wall.Dial()
	send(newcomer, "ECHO hello; GET product:1")
	testenv.Eventually(t, "both checks to fail", func() bool { return checks.Load() >= 2 })
	die()
	relay.CutAll()
	expectReplies(t, newcomer, "hello")
	if reply := newcomer.Read(); reply.IsError() { // on a slow machine the copy may have grown too old
		t.Errorf("got %s", reply)
	}
}

func TestAKeyThatWasSaidToExistCanBeReadThoughRedisComesBackEmpty(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, holding, products(""))
	conn := wall.Dial()
	// The answer holds for under a second, in which a loaded machine may not manage a restart.
	testenv.Eventually(t, "the GET after an EXISTS to get the value", func() bool {
		for _, key := range []string{"product:1", "product:2", "product:3"} {
			expect(t, conn.Do("SET", key, "row"), "OK")
			wall.Heat(conn, "GET", key)
		}
		server.Kill()
		awaitDown(t, wall)
		said := conn.Do("EXISTS", "product:1").Int + conn.Do("EXISTS", "product:2").Int
		server.Restart()
		awaitUp(t, wall)
		promised := conn.Do("GET", "product:1")
		send(conn, "DEL product:2; GET product:2; GET product:3")
		expectReplies(t, conn, "0", "(nil)", "(nil)")
		conn.Do("EVAL", "return redis.call('DEL', 'product:1')", "0")
		expect(t, conn.Do("GET", "product:1"), "(nil)")
		return said == 2 && promised.Text == "row"
	})
}

func TestAnOutageInventsNoMissAndAcknowledgesNoWriteByDefault(t *testing.T) {
	wall, _ := startAndLose(t, "hold: 0", "cache: ['*']")
	for _, command := range []string{
		"GET cart:1", "SET cart:1 mug", "MGET cart:1 cart:2", "LRANGE jobs 0 -1", "RPUSH jobs job", "HGETALL shop:1", "HSET shop:1 name n", "EXISTS shop:1",
	} {
		expectError(t, wall.Dial().Do(strings.Fields(command)...), "was not sent")
	}
	if owed := wall.Count(status.DeleteOwed); owed > 0 {
		t.Errorf("%d keys that no client deleted would be deleted", owed)
	}
}

func TestUnderABudgetOnlyGetMissesAndOnlyAPlainSetIsKept(t *testing.T) {
	wall, _ := startAndLose(t, "hold: 0", products("loads_per_second: 100"))
	conn := wall.Dial()
	for i, command := range []string{"SET KEY v NX", "SETNX KEY v", "SET KEY v XX", "HSET KEY f v", "RPUSH KEY v", "APPEND KEY v", "MSET KEY v"} {
		key := "product:" + strconv.Itoa(i)
		expect(t, conn.Do("GET", key), "(nil)")
		expectError(t, conn.Do(strings.Fields(strings.Replace(command, "KEY", key, 1))...), "was not sent")
	}
	for _, command := range []string{"HGET product:20 f", "LRANGE product:20 0 -1", "EXISTS product:20", "GETEX product:20", "SET product:20 v"} {
		expectError(t, conn.Do(strings.Fields(command)...), "was not sent")
	}
}
