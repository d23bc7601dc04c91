package fault_test

import (
	"bytes"
	"strconv"
	"sync"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestAllConnectionsFollowAnAddressToANewPrimary(t *testing.T) {
	t.Parallel()
	old, next := testenv.Redis(t), testenv.Redis(t)
	balancer := e2e.NewRelay(t, old.Addr)
	wall := e2e.Start(t, balancer.URL(), patient, holding)
	conn, subscriber := wall.Dial(), wall.Dial()
	expect(t, subscriber.Do("SUBSCRIBE", "news"), "[subscribe news 1]")
	expect(t, conn.Do("SET", "k", "old"), "OK")

	balancer.Retarget(next.Addr)
	expect(t, testenv.Dial(t, old.Addr).Do("REPLICAOF", "127.0.0.1", strconv.Itoa(next.Port)), "OK")
	expectError(t, conn.Do("SET", "k", "new"), "READONLY")
	expectClosed(t, subscriber)
	awaitReply(t, conn, "CONFIG GET port", "[port "+strconv.Itoa(next.Port)+"]")
	expect(t, conn.Do("SET", "k", "new"), "OK")
	expect(t, testenv.Dial(t, next.Addr).Do("GET", "k"), "new")
}

// Redis restarts → a client's write goes to the new server → Seawall's own probe finds that it is new.
func TestAWriteToANewServerOutlivesTheNewsOfIt(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	wall := e2e.Start(t, relay.URL(), patient, holding, "defences: {breaker: false}")
	conn := wall.Dial()
	expect(t, conn.Do("PING"), "PONG")
	server.Kill()
	awaitDown(t, wall)

	written, probed := make(chan struct{}), make(chan struct{})
	markWritten, markProbed := sync.OnceFunc(func() { close(written) }), sync.OnceFunc(func() { close(probed) })
	defer markWritten()
	defer markProbed()
	relay.SetFilter(func(_ *e2e.Pipe, _ bool, chunk []byte) []byte {
		switch {
		case bytes.Contains(chunk, []byte("visits")):
			markWritten()
			<-probed
		case bytes.Contains(chunk, []byte("seawall:probe")):
			<-written
		}
		return chunk
	})
	server.Restart()
	conn.Send("INCR", "visits")
	testenv.Eventually(t, "the new server to be checked", func() bool { return wall.Backend().Nodes[0].Up && server.Calls("ping") >= 4 })
	markProbed()
	expect(t, conn.Read(), "1")
}
