package fault_test

// What becomes of a command while Redis is slow or away: sent, lost, or not yet sent.

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// durable are the options of a Redis that keeps its data over a restart.
var durable = []string{"--appendonly", "yes", "--appendfsync", "no"}

// holding outlasts any test.
const holding = "hold: 10m"

// send pipelines a line such as "MULTI; SET k v; EXEC".
func send(conn *testenv.Conn, line string) {
	var wire strings.Builder
	for command := range strings.SplitSeq(line, ";") {
		wire.WriteString(testenv.Encode(strings.Fields(command)...))
	}
	conn.Write(wire.String())
}

func expectReplies(t *testing.T, conn *testenv.Conn, replies ...string) {
	t.Helper()
	for _, want := range replies {
		expect(t, conn.Read(), want)
	}
}

func TestAStallLosesNoPoppedJob(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "timeout: 300ms", "hold: 0")
	workers := make([]*testenv.Conn, 10)
	for i := range workers {
		workers[i] = wall.Dial()
		awaitReply(t, workers[i], "RPUSH jobs "+strconv.Itoa(i), strconv.Itoa(i+1))
	}
	server.Freeze()
	for _, worker := range workers {
		worker.Send("LPOP", "jobs")
	}
	awaitDispatched(t, wall, "lpop", 10)
	awaitDown(t, wall)
	expectError(t, wall.Dial().Do("RPUSH", "jobs", "late"), "was not sent")
	server.Thaw()
	jobs := map[string]bool{}
	for _, worker := range workers {
		if reply := worker.Read(); !reply.IsError() && !reply.Null {
			jobs[reply.Text] = true
		}
	}
	if left := server.Client.LLen(ctx, "jobs").Val(); len(jobs)+int(left) != len(workers) || len(jobs) == 0 {
		t.Errorf("%d jobs were handed out, and %d are left", len(jobs), left)
	}
}

func TestATransactionOutlastsAStall(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "timeout: 300ms", holding)
	conn, other := wall.Dial(), wall.Dial()
	expect(t, other.Do("PING"), "PONG")
	send(conn, "WATCH n; MULTI; INCR n")
	expectReplies(t, conn, "OK", "OK", "QUEUED")
	server.Freeze()
	other.Send("PING")
	awaitDown(t, wall)
	send(conn, "INCR n; EXEC")
	wall.AwaitCount(status.OutageHeld, 1)
	server.Thaw()
	expectReplies(t, conn, "QUEUED", "[1 2]")
}

// loseReplyTo cuts, once, the connection that carries a text, when Redis has run the command and answers.
func loseReplyTo(relay *e2e.Relay, text string) {
	var mu sync.Mutex
	var doomed *e2e.Pipe
	relay.SetFilter(func(pipe *e2e.Pipe, toServer bool, chunk []byte) []byte {
		mu.Lock()
		defer mu.Unlock()
		if doomed == nil && toServer && bytes.Contains(chunk, []byte(text)) {
			doomed = pipe
		} else if pipe == doomed && !toServer {
			pipe.Cut()
		}
		return chunk
	})
}

func TestALostReadIsAskedAgainAndALostWriteClosesItsClient(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	conn := e2e.Start(t, relay.URL(), patient, holding).Dial()
	expect(t, conn.Do("INCR", "visits"), "1")
	loseReplyTo(relay, "visits")
	expect(t, conn.Do("GET", "visits"), "1")
	loseReplyTo(relay, "visits")
	conn.Send("INCR", "visits")
	expectClosed(t, conn)
	if gets, incrs := server.Calls("get"), server.Calls("incr"); gets != 2 || incrs != 2 {
		t.Errorf("Redis ran %d GET and %d INCR, want two of each", gets, incrs)
	}
}

func TestARestartIsOnlyADelay(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, append(durable, "--requirepass", "secret")...)
	wall := e2e.Start(t, "redis://:secret@"+server.Addr, patient, holding, `rules: [{match: "product:*", outage: 0}]`)
	conn := wall.Dial()
	send(conn, "AUTH secret; SET product:1 old; INCR n")
	expectReplies(t, conn, "OK", "OK", "1")
	wall.Heat(conn, "GET", "product:1")
	server.Kill()
	awaitDown(t, wall)

	newcomer, subscriber, worker := wall.Dial(), wall.Dial(), wall.Dial()
	send(conn, "INCR n; DEL product:1; GET product:1; MULTI; INCR n; EXEC; GET n")
	send(newcomer, "AUTH secret; SELECT 5; INCR n")
	send(subscriber, "AUTH secret; SUBSCRIBE news")
	send(worker, "AUTH secret; BLPOP jobs 0")
	wall.AwaitCount(status.OutageHeld, 4)
	server.Restart()
	expectReplies(t, conn, "2", "1", "(nil)", "OK", "QUEUED", "[3]", "3")
	expectReplies(t, newcomer, "OK", "OK", "1")
	expectReplies(t, subscriber, "OK", "[subscribe news 1]")
	send(conn, "PUBLISH news back; RPUSH jobs job")
	expectReplies(t, subscriber, "[message news back]")
	expectReplies(t, worker, "OK", "[jobs job]")
}

func TestAHeldCommandIsDroppedWhenItsClientLeaves(t *testing.T) {
	wall, server := startAndLose(t, holding)
	conn := wall.Dial()
	send(conn, "SET order pending; INCR n")
	wall.AwaitCount(status.OutageHeld, 1)
	clients := wall.Totals().Clients
	conn.Close()
	testenv.Eventually(t, "the client to be forgotten", func() bool { return wall.Totals().Clients < clients })
	server.Restart()
	expect(t, wall.Dial().Do("DBSIZE"), "0")
}

func TestHoldCountsFromTheBeginningOfTheOutage(t *testing.T) {
	wall, _ := startAndLose(t, "hold: 500ms")
	conn := wall.Dial()
	expectError(t, conn.Do("INCR", "n"), "was not sent")
	held := wall.Count(status.OutageHeld)
	expectError(t, conn.Do("INCR", "n"), "was not sent")
	expectError(t, wall.Dial().Do("INCR", "n"), "was not sent")
	if more := wall.Count(status.OutageHeld) - held; more > 0 {
		t.Errorf("%d commands waited after hold had passed", more)
	}
}

func TestATransactionWaitsForAPlaceAtAFullServer(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, holding)
	conn, direct := wall.Dial(), testenv.Dial(t, server.Addr)
	expect(t, conn.Do("INCR", "n"), "1")
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	send(conn, "MULTI; INCR n; EXEC")
	awaitTurnedAway(t, direct)
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "100"), "OK")
	expectReplies(t, conn, "OK", "QUEUED", "[2]")
}

// Such a pipeline would rather have a connection of its own, but needs none.
func TestAClientThatWritesAndLeavesLosesNothingToAFullServer(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient)
	conn, direct := wall.Dial(), testenv.Dial(t, server.Addr)
	expect(t, conn.Do("INCR", "n"), "1")
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	conn.Write(strings.Repeat(testenv.Encode("INCR", "n"), 499))
	conn.CloseWrite()
	for i := range 499 {
		expect(t, conn.Read(), strconv.Itoa(i+2))
	}
}

// The transaction gets a connection of its own → the read behind it makes do with a shared one → the next command must
// not take the transaction's.
func TestACommandDoesNotOvertakeOneThatWasSentAgainByAnotherConnection(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	conn, direct := e2e.Start(t, relay.URL(), patient, holding).Dial(), testenv.Dial(t, server.Addr)
	expect(t, conn.Do("SET", "k", "first"), "OK")
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer && string(chunk) == testenv.Encode("GET", "k") {
			time.Sleep(300 * time.Millisecond) // for the write to get ahead, if it can
		}
		return chunk
	})
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	send(conn, "MULTI; INCR n; EXEC; GET k")
	awaitTurnedAway(t, direct)
	conn.Send("SET", "k", "second")
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "100"), "OK")
	expectReplies(t, conn, "OK", "QUEUED", "[1]", "first", "OK")
}

// A transaction is sent again command by command. A parked read that is read again meanwhile must not land inside it.
func TestAParkedReadStaysOutOfATransactionThatIsSentAgain(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	wall := e2e.Start(t, relay.URL(), patient, holding, `rules: [{match: "product:*", wait: 1h}]`)
	conn, direct := wall.Dial(), testenv.Dial(t, server.Addr)
	expect(t, wall.Dial().Do("GET", "product:1"), "(nil)")
	conn.Send("GET", "product:1")
	wall.AwaitParked(1)

	inTransaction, reached := context.WithTimeout(t.Context(), testenv.Patience)
	defer reached()
	goOn, release := context.WithCancel(t.Context())
	defer release()
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if !toServer && strings.HasPrefix(string(chunk), "+QUEUED") {
			reached()
			<-goOn.Done()
		}
		return chunk
	})
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	send(conn, "MULTI; LLEN list; EXEC")
	awaitTurnedAway(t, direct)
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "100"), "OK")
	<-inTransaction.Done()
	reads := server.Calls("get")
	testenv.Eventually(t, "the parked read to be read again, outside the transaction", func() bool { return server.Calls("get") > reads+1 })
	release()
	expect(t, direct.Do("SET", "product:1", "row"), "OK")
	expectReplies(t, conn, "row", "OK", "QUEUED", "[0]")
}
