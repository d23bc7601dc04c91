package fault_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// witness is a client whose every reply names it, and whose every write has a field of its own.
type witness struct {
	name   string
	addr   string
	clean  atomic.Int64    // pipelines without an error
	ran    map[string]bool // by field, where the reply says whether the write ran
	conn   *testenv.Conn
	serial int
}

// exchange is a command and the only reply, beside an error, that it may get.
type exchange struct{ command, want, field string }

func (w *witness) compose(kind int) []exchange {
	w.serial++
	token := fmt.Sprint(w.name, "-", w.serial)
	increment := "HINCRBY writes " + token + " 1"
	switch kind {
	case 0:
		return []exchange{{"MULTI", "OK", ""}, {increment, "QUEUED", ""}, {"ECHO " + token, "QUEUED", ""}, {"EXEC", "[1 " + token + "]", ""}}
	case 1:
		return []exchange{{"RPUSH " + token + " job", "1", ""}, {"EVAL return(ARGV[1]) 0 " + token, token, ""}, {"DEL " + token + "x", "0", ""}}
	case 2:
		return []exchange{{"GET shared", "shared", ""}, {"MGET cached:1 cached:2", "[1 2]", ""}}
	}
	return []exchange{{increment, "1", token}, {"ECHO " + token, token, ""}}
}

var errDisconnected = errors.New("disconnected")

func (w *witness) pipeline(exchanges []exchange) error {
	var wire strings.Builder
	for _, x := range exchanges {
		wire.WriteString(testenv.Encode(strings.Fields(x.command)...))
	}
	if w.conn.TryWrite(wire.String()) != nil {
		return errDisconnected
	}
	clean := true
	for _, x := range exchanges {
		reply, err := w.conn.TryRead(testenv.Patience)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("%s hangs", x.command)
		case err != nil:
			return errDisconnected
		case !reply.IsError() && reply.String() != x.want:
			return fmt.Errorf("%s gave %s", x.command, reply)
		case x.field != "" && !strings.Contains(reply.Text, "may have run"):
			w.ran[x.field] = !reply.IsError()
		}
		clean = clean && !reply.IsError()
	}
	if clean {
		w.clean.Add(1)
	} else {
		time.Sleep(5 * time.Millisecond) // as an application backs off
	}
	return nil
}

func (w *witness) run(t *testing.T, id int, transactions bool, done *atomic.Bool) {
	for choices := random(id); !done.Load(); {
		var exchanges []exchange
		for range 1 + choices.IntN(8) {
			if kind := choices.IntN(6); kind > 0 || transactions {
				exchanges = append(exchanges, w.compose(kind)...)
			}
		}
		switch err := w.pipeline(exchanges); {
		case errors.Is(err, errDisconnected):
			w.conn.Close()
			w.conn = testenv.Dial(t, w.addr)
		case err != nil:
			t.Errorf("%s: %v", w.name, err)
			return
		}
	}
}

func faults(t *testing.T, server *testenv.RedisServer, relay *e2e.Relay, wall *e2e.Wall) []func() {
	// during keeps a filter on until it has seen that many chunks of replies.
	during := func(chunks int64, filter func(*e2e.Pipe, []byte) []byte) {
		var seen atomic.Int64
		relay.SetFilter(func(pipe *e2e.Pipe, toServer bool, chunk []byte) []byte {
			if toServer || seen.Add(1) > chunks {
				return chunk
			}
			return filter(pipe, chunk)
		})
		testenv.Eventually(t, "traffic", func() bool { return seen.Load() >= chunks })
	}
	return []func(){
		relay.CutAll,
		func() { // replies are lost after their commands have run
			during(3, func(pipe *e2e.Pipe, _ []byte) []byte { pipe.Cut(); return nil })
		},
		func() { // a slow network
			during(20, func(_ *e2e.Pipe, chunk []byte) []byte { time.Sleep(30 * time.Millisecond); return chunk })
		},
		func() { // a network that holds everything, and then delivers it
			held := make(chan struct{})
			defer close(held)
			relay.SetFilter(func(_ *e2e.Pipe, _ bool, chunk []byte) []byte { <-held; return chunk })
			awaitDown(t, wall)
		},
		func() { server.Freeze(); defer server.Thaw(); awaitDown(t, wall) },
		server.Restart,
	}
}

func TestFaultsUnderLoadMisdeliverRepeatAndLeakNothing(t *testing.T) {
	descriptors := func() int {
		open, err := os.ReadDir("/dev/fd")
		must(t, err)
		return len(open)
	}
	running, before := goleak.IgnoreCurrent(), descriptors()
	t.Run("load", runFaults)
	goleak.VerifyNone(t, running)
	if after := descriptors(); after > before+2 { // the runtime's poller opens two at its first use
		t.Errorf("%d descriptors before, %d after", before, after)
	}
}

func runFaults(t *testing.T) {
	server := testenv.Redis(t, "--appendonly", "yes", "--appendfsync", "no")
	must(t, server.Client.MSet(ctx, "shared", "shared", "cached:1", 1, "cached:2", 2).Err())
	relay := e2e.NewRelay(t, server.Addr)
	wall := e2e.Start(t, relay.URL(), "timeout: 400ms", "hold: 0", e2e.EasilyHot, `rules: [{match: "cached:*", outage: 0}]`)
	var witnesses []*witness
	var clients sync.WaitGroup
	var done atomic.Bool
	stop := func() { done.Store(true); clients.Wait() }
	defer stop()
	for i := range 8 {
		w := &witness{name: fmt.Sprint("client", i), addr: wall.Addr, conn: wall.Dial(), ran: map[string]bool{}}
		witnesses = append(witnesses, w)
		clients.Go(func() { w.run(t, i, i%2 == 0, &done) })
	}
	awaitRecovery := func() {
		for _, w := range witnesses {
			goal := w.clean.Load() + 3
			testenv.Eventually(t, w.name+" to be served again", func() bool { return w.clean.Load() >= goal || t.Failed() })
		}
	}
	all, choices := faults(t, server, relay, wall), random(len(witnesses))
	for round := 0; round < rounds(1) && !t.Failed(); round++ {
		for _, i := range choices.Perm(len(all)) {
			awaitRecovery()
			all[i]()
		}
	}
	awaitRecovery()
	stop()

	writes, err := server.Client.HGetAll(ctx, "writes").Result()
	must(t, err)
	for field, times := range writes {
		if times != "1" {
			t.Fatalf("%s ran %s times", field, times)
		}
	}
	for _, w := range witnesses {
		for field, ran := range w.ran {
			if _, found := writes[field]; found != ran {
				t.Fatalf("%s: the client was told %t, and Redis says %t", field, ran, found)
			}
		}
		w.conn.Close()
	}
	testenv.Eventually(t, "the clients' memory to be freed", func() bool {
		totals := wall.Totals()
		return totals.Clients == 0 && totals.BufferedBytes == 0 && totals.PrivateLinks <= len(witnesses)
	})
	t.Logf("%d writes, %d errors, %d trips", len(writes), wall.Totals().Errors, wall.Backend().Nodes[0].Trips)
}
