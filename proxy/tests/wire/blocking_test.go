package wire_test

import (
	"strconv"
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestABlockedClientHoldsUpOnlyItself(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	other := wall.Dial()
	converse(t, other, "XGROUP CREATE s g $ MKSTREAM", "OK")
	for _, c := range []struct{ wait, wake, want string }{
		{"BLPOP q 0", "RPUSH q job", "[q job]"},
		{"BLMOVE q r LEFT LEFT 0", "RPUSH q job", "job"},
		{"BZPOPMAX z 0", "ZADD z 1 m", "[z m 1]"},
		{"XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XADD s 1-1 f v", "[[s [[1-1 [f v]]]]]"},
		{"XREAD COUNT 1 BLOCK 0 STREAMS s $", "XADD s 2-1 f v", "[[s [[2-1 [f v]]]]]"},
		{`XREAD "BLOCK\x00" 0 STREAMS s $`, "XADD s 3-1 f v", "[[s [[3-1 [f v]]]]]"},
	} {
		waiter := wall.Dial()
		waiter.Write(commands("SET step before", c.wait, "SET step after"))
		e2e.Expect(t, waiter.Read(), "OK")
		awaitBlocked(t, server, 1)
		converse(t, other, "GET step", "before")
		do(other, c.wake)
		e2e.Expect(t, waiter.Read(), c.want)
		e2e.Expect(t, waiter.Read(), "OK")
	}
}

func TestAClientThatLeavesStopsWaiting(t *testing.T) {
	t.Parallel()
	server, wall := start(t, "--rename-command", "BRPOP", "TAKE")
	for _, wire := range []string{
		commands("BLPOP q 0"), commands("BLPOP q 0", "INCR n"), commands("WATCH k", "BLPOP q 0"),
		commands("SET k v", "WAIT 1 0", "INCR n"), commands("TAKE q 0"), commands("TAKE q 0", "SELECT 1"),
		commands("BLPOP q 0") + strings.Repeat(commands("INCR n"), 30_000), // more than is otherwise read ahead
	} {
		for _, leave := range []func(*testenv.Conn){(*testenv.Conn).Close, (*testenv.Conn).CloseWrite} {
			conn := wall.Dial()
			conn.Write(wire)
			awaitBlocked(t, server, 1)
			leave(conn)
			awaitBlocked(t, server, 0)
		}
	}
	testenv.Eventually(t, "the clients to be forgotten", func() bool { return wall.Totals().Clients == 0 })
	converse(t, wall.Dial(), "RPUSH q job", "1", "LLEN q", "1", "EXISTS n", "0")
}

func TestAHalfClosedClientGetsEveryReply(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	conn := wall.Dial()
	conn.Write(commands("RPUSH q a", "BLPOP q 0", "WAIT 0 0", "SELECT 1", "MULTI", "INCR n", "EXEC", "FROB", "CLIENT SETNAME n", "GET n"))
	conn.CloseWrite()
	for _, want := range []string{"1", "[q a]", "0", "OK", "OK", "QUEUED", "[1]", "(error) ERR unknown command", "OK", "1"} {
		if got := conn.Read().String(); !strings.HasPrefix(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	e2e.ExpectClosed(t, conn)
}

func TestAClientMayWriteAndLeave(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	const clients = 20
	for range clients {
		conn := wall.Dial()
		conn.Write(commands("INCR n", "SELECT 0", "MULTI", "INCR n", "EXEC", "DEL k", "INCR n") + "*2\r\n$4\r\nINCR\r\n$1\r\nn")
		conn.Close()
	}
	testenv.Eventually(t, "the clients to have come and gone", func() bool {
		totals := wall.Totals()
		return totals.Commands["incr"] == 3*clients && totals.Clients == 0
	})
	converse(t, wall.Dial(), "GET n", strconv.Itoa(3*clients))
}

func TestClientUnblockTakesSeawallsIDs(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	waiter, admin := wall.Dial(), wall.Dial()
	id := do(waiter, "CLIENT ID").Text
	converse(t, admin, "CLIENT UNBLOCK "+id, "0")
	waiter.Send("BLPOP", "q", "0")
	awaitBlocked(t, server, 1)
	converse(t, admin, "CLIENT UNBLOCK "+id, "1")
	e2e.Expect(t, waiter.Read(), "(nil)")
	waiter.Send("BLPOP", "q", "0")
	awaitBlocked(t, server, 1)
	converse(t, admin, "CLIENT UNBLOCK "+id+" ERROR", "1")
	e2e.ExpectError(t, waiter.Read(), "UNBLOCKED")
}

// startReplicated returns a proxy for a primary, and its replica, which is up to date.
func startReplicated(t *testing.T, options ...string) (primary, replica *testenv.RedisServer, wall *e2e.Wall) {
	t.Helper()
	primary, wall = start(t, options...)
	replica = testenv.Redis(t, append(options, "--slaveof", "127.0.0.1", strconv.Itoa(primary.Port))...)
	direct := testenv.Dial(t, primary.Addr)
	testenv.Eventually(t, "the replica to follow", func() bool {
		do(direct, "INCR beat")
		return do(direct, "WAIT 1 100").Int == 1
	})
	return primary, replica, wall
}

func TestWaitCoversTheClientsOwnWrites(t *testing.T) {
	t.Parallel()
	primary, replica, wall := startReplicated(t)
	converse(t, testenv.Dial(t, primary.Addr), "ACL SETUSER app on >pw ~* +@all -publish", "OK")
	veteran := wall.Dial()
	converse(t, veteran, "SET k 0", "OK", "WAIT 1 0", "1")
	converse(t, wall.Dial(), "WAIT 1 0", "1") // leaves a connection in the pool that has nothing to wait for
	replica.Freeze()
	converse(t, veteran, "SET k 1", "OK", "WAIT 1 20", "0")
	converse(t, wall.Dial(), "SET k 2", "OK", "WAIT 1 20", "0")
	converse(t, wall.Dial(), "SET k 3", "OK", "RESET", "RESET", "WAIT 1 20", "0")
	converse(t, wall.Dial(), "AUTH app pw", "OK", "SET k 4", "OK", "WAIT 1 20", "0", "DBSIZE", "2")
	replica.Thaw()
	converse(t, veteran, "WAIT 1 0", "1")
}

func TestWaitLeavesAWatchInForce(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	direct, conn := testenv.Dial(t, server.Addr), wall.Dial()
	converse(t, direct, "ACL SETUSER app on >pw ~* +@all -publish", "OK")
	converse(t, conn, "AUTH app pw", "OK", "SET k 1", "OK", "WATCH k", "OK", "WAIT 0 0", "0")
	converse(t, direct, "SET k 2", "OK")
	converse(t, conn, "MULTI", "OK", "SET k 3", "QUEUED", "EXEC", "(nil)", "DBSIZE", "1")
}

func TestWaitAOFCoversTheClientsOwnWrites(t *testing.T) {
	t.Parallel()
	primary, replica, wall := startReplicated(t, "--appendonly", "yes", "--appendfsync", "always")
	conn := wall.Dial()
	converse(t, conn, "SET k 0", "OK")
	if !primary.Version.AtLeast(7, 2) {
		e2e.ExpectError(t, do(conn, "WAITAOF 1 1 0"), "unknown command")
		return
	}
	converse(t, conn, "WAITAOF 1 1 0", "[1 1]")
	replica.Freeze()
	late := wall.Dial()
	converse(t, late, "SET k 1", "OK", "WAITAOF 1 0 0", "[1 0]", "WAITAOF 1 1 20", "[1 0]", "DBSIZE", "2")
}

func TestWaitDoesNotVouchForAWriteThatARestartHasLost(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	before, across := wall.Dial(), wall.Dial()
	converse(t, before, "SET k lost", "OK")
	converse(t, across, "SET k lost", "OK")
	server.Kill()
	testenv.Eventually(t, "the connections to end", func() bool { return wall.Totals().SharedLinks == 0 })
	server.Restart()
	testenv.Eventually(t, "the outage to end", func() bool { return do(across, "SET k kept").Text == "OK" })
	e2e.ExpectError(t, do(before, "WAIT 0 0"), "cannot cover")
	converse(t, before, "SET k kept", "OK", "WAIT 0 0", "0")
	converse(t, across, "WAIT 0 0", "0")
}
