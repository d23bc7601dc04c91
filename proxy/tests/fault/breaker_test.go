package fault_test

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/backend/breaker"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// These tests keep Redis silent for 2.5 s, well past the timeout and well short of four times it.
const watchful = "timeout: 1s"

func expectNoTrip(t *testing.T, wall *e2e.Wall) {
	t.Helper()
	if node := wall.Backend().Nodes[0]; node.Trips > 0 {
		t.Errorf("the breaker opened %d times", node.Trips)
	}
}

func awaitDispatched(t *testing.T, wall *e2e.Wall, command string, count uint64) {
	testenv.Eventually(t, command+" to be on its way", func() bool { return wall.Totals().Commands[command] >= count })
}

func TestSlowCommandsDoNotOpenTheBreaker(t *testing.T) {
	for want, slow := range map[string][]string{"OK": {"DEBUG", "SLEEP", "2.5"}, "(nil)": {"BLPOP", "queue", "2.5"}} {
		t.Run(slow[0], func(t *testing.T) {
			t.Parallel()
			wall := e2e.Start(t, testenv.Redis(t).URL(), watchful)
			conn, other := wall.Dial(), wall.Dial()
			other.Do("SET", "k", "v")
			conn.Send(slow...)
			awaitDispatched(t, wall, strings.ToLower(slow[0]), 1)
			for range 20 {
				expect(t, other.Do("GET", "k"), "v")
			}
			expect(t, conn.Read(), want)
			expectNoTrip(t, wall)
		})
	}
}

func TestEndlessScriptDoesNotOpenTheBreaker(t *testing.T) {
	t.Parallel()
	wall := e2e.Start(t, testenv.Redis(t, "--lua-time-limit", "2500").URL(), watchful)
	runner, other := wall.Dial(), wall.Dial()
	other.Do("PING")
	runner.Send("EVAL", "while true do end", "0")
	awaitDispatched(t, wall, "eval", 1)
	other.Send("GET", "k")
	killer := wall.Dial()
	testenv.Eventually(t, "the script to be killed", func() bool { return !killer.Do("SCRIPT", "KILL").IsError() })
	expectError(t, runner.Read(), "killed")
	expect(t, other.Read(), "(nil)")
	expectNoTrip(t, wall)
}

func TestSlowCommandQueuedBehindAnotherDoesNotOpenTheBreaker(t *testing.T) {
	t.Parallel()
	wall := e2e.Start(t, testenv.Redis(t).URL(), watchful)
	first, quick, second := wall.Dial(), wall.Dial(), wall.Dial()
	quick.Do("SET", "k", "v")
	second.Do("PING")
	first.Send("DEBUG", "SLEEP", "0.8")
	_, _ = first.TryRead(200 * time.Millisecond)
	quick.Send("GET", "k")
	if _, err := quick.TryRead(200 * time.Millisecond); err == nil {
		quick.Send("GET", "k") // the machine is too slow to have queued it
	}
	expect(t, second.Do("DEBUG", "SLEEP", "2.5"), "OK")
	expect(t, quick.Read(), "v")
	expectNoTrip(t, wall)
}

func TestTheEndOfASlowCommandDoesNotOpenTheBreaker(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t).Addr)
	wall := e2e.Start(t, relay.URL(), watchful)
	slow, quick := wall.Dial(), wall.Dial()
	quick.Do("SET", "k", "v")
	slow.Do("WATCH", "k") // for a link of its own
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if !toServer && string(chunk) != "+OK\r\n" { // every other reply is two of the watcher's steps late
			<-time.After(2 * breaker.Step)
		}
		return chunk
	})
	slow.Send("DEBUG", "SLEEP", "2.5")
	_, _ = slow.TryRead(500 * time.Millisecond)
	expect(t, quick.Do("GET", "k"), "v")
	expectNoTrip(t, wall)
}

func TestClientPauseDoesNotOpenTheBreaker(t *testing.T) {
	for _, mode := range []string{"WRITE", "ALL"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t)
			wall := e2e.Start(t, server.URL(), watchful)
			conn := wall.Dial()
			expect(t, conn.Do("INCR", "n"), "1")
			must(t, server.Client.Do(ctx, "CLIENT", "PAUSE", "4000", mode).Err())
			expect(t, conn.Do("INCR", "n"), "2")
			expectNoTrip(t, wall)
		})
	}
}

func TestConnectionThatLeadsNowhereIsReplaced(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t).Addr)
	var forgotten atomic.Pointer[e2e.Pipe]
	relay.SetFilter(func(pipe *e2e.Pipe, _ bool, chunk []byte) []byte {
		if bytes.Contains(chunk, []byte("swallowed")) {
			forgotten.Store(pipe)
		}
		if forgotten.Load() == pipe {
			return nil
		}
		return chunk
	})
	wall := e2e.Start(t, relay.URL(), watchful)
	conn := wall.Dial()
	conn.Send("INCR", "swallowed")
	expectClosed(t, conn)
	for i := range 4 { // one of them has the same shared connection
		expect(t, wall.Dial().Do("INCR", "n"), strconv.Itoa(i+1))
	}
}

func TestClientsNeedNotWaitForTheProbeOfANodeThatAnswersAgain(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	wall := e2e.Start(t, relay.URL(), "timeout: 2s")
	conn := wall.Dial()
	conn.Do("SET", "k", "v")
	server.Freeze()
	conn.Send("GET", "k")
	awaitDown(t, wall)
	probing, held := make(chan struct{}), make(chan struct{})
	defer close(held)
	notice := sync.OnceFunc(func() { close(probing) })
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer && bytes.Contains(chunk, []byte("COMMAND")) {
			notice()
			<-held
		}
		return chunk
	})
	server.Thaw()
	<-probing
	expect(t, conn.Read(), "v")
	expect(t, conn.Do("GET", "k"), "v")
}

func TestServersIdleTimeoutCostsNoCommand(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--timeout", "1")
	wall := e2e.Start(t, server.URL(), patient)
	conn := wall.Dial()
	conn.Pipeline([]string{"SELECT", "2"}, []string{"MULTI"}, []string{"INCR", "n"}, []string{"EXEC"}, []string{"GET", "n"})
	testenv.Eventually(t, "Redis to close the idle links", func() bool {
		totals := wall.Totals()
		return totals.SharedLinks+totals.PrivateLinks == 0
	})
	expect(t, conn.Do("INCR", "n"), "2")
	expect(t, conn.Pipeline([]string{"MULTI"}, []string{"INCR", "n"}, []string{"EXEC"})[2], "[3]")
	expectNoTrip(t, wall)
}

func TestFullServerRefusesOnlyNewConnections(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0")
	conn, direct := wall.Dial(), testenv.Dial(t, server.Addr)
	expect(t, conn.Do("INCR", "n"), "1")
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	expectError(t, conn.Do("BLPOP", "queue", "0"), "max number of clients")
	expect(t, conn.Do("INCR", "n"), "2")
	expect(t, wall.Dial().Do("INCR", "n"), "3")
	direct.Do("CONFIG", "SET", "maxclients", "100")
	expect(t, conn.Do("BLPOP", "queue", "0.01"), "(nil)")
	expectNoTrip(t, wall)
}

func TestASelectThatAFullServerTurnsAwayRunsNothingElsewhere(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall, direct := e2e.Start(t, server.URL(), patient, "hold: 0"), testenv.Dial(t, server.Addr)
	var conns []*testenv.Conn
	for range 20 { // Redis's refusal races with its reset of the connection
		conns = append(conns, wall.Dial())
		expect(t, conns[len(conns)-1].Do("SET", "precious", "v"), "OK")
	}
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	for _, conn := range conns {
		conn.Write(testenv.Encode("SELECT", "3") + testenv.Encode("FLUSHDB"))
	}
	for _, conn := range conns {
		for _, err := conn.TryRead(testenv.Patience); err == nil; _, err = conn.TryRead(testenv.Patience) {
			continue
		}
	}
	expect(t, direct.Do("GET", "precious"), "v")
}

func TestPooledConnectionsSoonLeaveRedisToOthers(t *testing.T) {
	t.Parallel()
	wall := e2e.Start(t, testenv.Redis(t).URL(), patient)
	var conns []*testenv.Conn
	for range 20 {
		conns = append(conns, wall.Dial())
		expect(t, conns[len(conns)-1].Do("WATCH", "k"), "OK")
	}
	for _, conn := range conns {
		expect(t, conn.Do("UNWATCH"), "OK")
	}
	testenv.Eventually(t, "the pool to empty", func() bool { return wall.Totals().PrivateLinks <= 2 })
}

// A full Redis that has TLS cannot say why it hangs up, and neither does a name that no longer resolves.
func TestAServerThatTakesNoNewConnectionStillServesTheOpenOnes(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	var own atomic.Pointer[e2e.Pipe]
	var open sync.Map
	var full atomic.Bool
	var turnedAway atomic.Int64
	relay.SetFilter(func(pipe *e2e.Pipe, _ bool, chunk []byte) []byte {
		if bytes.Contains(chunk, []byte("COMMAND")) {
			own.Store(pipe)
		}
		if !full.Load() {
			open.Store(pipe, true)
		} else if _, known := open.Load(pipe); !known {
			turnedAway.Add(1)
			pipe.Cut()
		}
		return chunk
	})
	wall := e2e.Start(t, relay.URL(), patient, holding)
	conn := wall.Dial()
	expect(t, conn.Do("INCR", "n"), "1")
	full.Store(true)
	own.Load().Cut()
	testenv.Eventually(t, "Seawall to try for a new connection of its own", func() bool { return turnedAway.Load() >= 2 })
	conn.Write(strings.Repeat(testenv.Encode("INCR", "n"), 499)) // it would rather have a connection of its own
	for i := range 499 {
		expect(t, conn.Read(), strconv.Itoa(i+2))
	}
}
