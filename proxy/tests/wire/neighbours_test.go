package wire_test

// Clients share connections to Redis, and must not share each other's troubles.

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestRedisEvictsOnlyTheGreedyClient(t *testing.T) {
	t.Parallel()
	for _, size := range []string{"32mb", "8mb"} { // the second is less than its first few replies
		t.Run(size, func(t *testing.T) { evictGreedyClient(t, size) })
	}
}

func evictGreedyClient(t *testing.T, size string) {
	server := testenv.Redis(t)
	limit := "CONFIG SET maxmemory-clients " + size
	if !server.Version.AtLeast(7, 0) {
		limit = `CONFIG SET client-output-buffer-limit "normal\x20` + size + `\x200\x200"`
	}
	converse(t, testenv.Dial(t, server.Addr), limit, "OK", "SETRANGE big 3000000 v", "3000001")
	wall := startProxy(t, server.URL())
	var workers []*testenv.Conn
	for range 8 { // some of them have the greedy client's shared connection
		workers = append(workers, wall.Dial())
		converse(t, workers[len(workers)-1], "PING", "PONG")
	}
	greedy := wall.Dial()
	converse(t, greedy, "PING", "PONG")
	server.Freeze() // so that it finds the workers' commands behind the greedy client's
	greedy.Write(strings.Repeat(commands("GET big"), 100))
	testenv.Eventually(t, "the reads to be sent", func() bool { return wall.Totals().Commands["get"] > 0 })
	for _, worker := range workers {
		worker.Send("INCR", "n")
	}
	testenv.Eventually(t, "the writes to be sent", func() bool { return int(wall.Totals().Commands["incr"]) == len(workers) })
	server.Thaw()
	for _, worker := range workers {
		if reply := worker.Read(); reply.Kind != ':' {
			t.Errorf("a bystander got %s", reply)
		}
	}
	converse(t, workers[0], "GET n", "8")
}

func TestAPausedWriteHoldsUpNeitherReadsNorHandshakesNorUnpause(t *testing.T) {
	t.Parallel()
	for _, write := range []string{"DEL k", "SET k w"} { // the first DEL of a user has its rights tested
		server, wall := start(t)
		writer, admin := wall.Dial(), wall.Dial()
		converse(t, admin, "SET k v", "OK", "CLIENT PAUSE 600000 WRITE", "OK")
		writer.Write(commands(write))
		awaitBlocked(t, server, 1)
		for range 4 {
			conn := wall.Dial()
			converse(t, conn, "CLIENT SETNAME newcomer", "OK", "SELECT 0", "OK")
			testenv.Eventually(t, "a read to go round the write", func() bool {
				reader := wall.Dial()
				reader.Send("GET", "k")
				reply, _ := reader.TryRead(testenv.Patience / 100)
				return reply.Text == "v"
			})
		}
		converse(t, admin, "CLIENT UNPAUSE", "OK")
		if reply := writer.Read(); reply.IsError() {
			t.Errorf("%s gave %s", write, reply)
		}
	}
}

func TestLoginsDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t, "--requirepass", "secret").Addr)
	wall := startProxy(t, "redis://:secret@"+relay.Addr)
	converse(t, wall.Dial(), "AUTH secret", "OK")
	const logins = 50
	var underWay atomic.Int64
	held := make(chan struct{})
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer && bytes.Contains(chunk, []byte("default")) {
			underWay.Add(1)
			<-held
		}
		return chunk
	})
	var conns []*testenv.Conn
	func() {
		defer close(held)
		for range logins {
			conns = append(conns, wall.Dial())
			conns[len(conns)-1].Send("AUTH", "default", "secret")
		}
		testenv.Eventually(t, "every login to be on its way at once", func() bool { return underWay.Load() >= logins })
	}()
	for _, conn := range conns {
		e2e.Expect(t, conn.Read(), "OK")
	}
}

// Redis hangs up after such an error. The relay does not, which stands for an end that has yet to arrive.
func TestALinkThatHadAProtocolErrorServesNoOtherClient(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t).Addr)
	var doomed atomic.Pointer[e2e.Pipe]
	relay.SetFilter(func(pipe *e2e.Pipe, toServer bool, chunk []byte) []byte {
		switch {
		case toServer && doomed.Load() == pipe:
			pipe.Cut()
		case !toServer && (bytes.Contains(chunk, []byte("malformed")) || bytes.Contains(chunk, []byte("Protocol error"))):
			doomed.Store(pipe)
			return []byte("-ERR Protocol error: invalid CRLF in request\r\n")
		}
		return chunk
	})
	wall := startProxy(t, relay.URL())
	careless, bystander := wall.Dial(), wall.Dial()
	converse(t, bystander, "PING", "PONG")
	careless.Write("*2\r\n$4\r\nECHO\r\n$9\r\nmalformed..")
	e2e.ExpectError(t, careless.Read(), "Protocol error")
	e2e.ExpectClosed(t, careless)
	converse(t, bystander, "MULTI", "OK", "INCR n", "QUEUED", "EXEC", "[1]")
}
