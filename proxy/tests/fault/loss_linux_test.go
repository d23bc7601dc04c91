package fault_test

import (
	"bytes"
	"sync/atomic"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestAWriteThatWasGivenUpOnNeverLandsLate(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	var link atomic.Pointer[e2e.Pipe]
	relay.SetFilter(func(pipe *e2e.Pipe, _ bool, chunk []byte) []byte {
		if bytes.Contains(chunk, []byte("created")) {
			link.Store(pipe)
		}
		return chunk
	})
	wall := e2e.Start(t, relay.URL(), "timeout: 300ms")
	conn := wall.Dial()
	awaitReply(t, conn, "SET order created", "OK")
	mend := relay.LosePackets(t)
	if reply, err := conn.TryDo("SET", "order", "pending"); err == nil && !reply.IsError() {
		t.Fatalf("got %s while every packet was lost", reply)
	}
	mend()
	testenv.Eventually(t, "a later write", func() bool {
		reply, _ := wall.Dial().TryDo("SET", "order", "paid")
		return reply.Text == "OK"
	})
	link.Load().Drain()
	expect(t, testenv.Dial(t, server.Addr).Do("GET", "order"), "paid")
}
