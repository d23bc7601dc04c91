package topology_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// counters is a load that shows a repeated, reordered or misdelivered write. Each client counts in keys of its own,
// in steps that no other client or key uses.
type counters struct {
	t      *testing.T
	clean  []atomic.Int64 // by client, the pipelines without an error
	errors atomic.Int64
	stop   func()
}

const counterClients = 4

// startCounters counts in keys with the hash tags. With mayLose, a failover may take back acknowledged writes,
// and close a client whose writes it has lost.
func startCounters(t *testing.T, wall *e2e.Wall, tags []string, mayLose bool) *counters {
	load := &counters{t: t, clean: make([]atomic.Int64, counterClients)}
	running, cancel := context.WithCancel(ctx)
	var clients sync.WaitGroup
	for client := range counterClients {
		clients.Go(func() {
			if err := load.count(running, wall, client, tags, mayLose); err != nil {
				t.Error(err)
			}
		})
	}
	load.stop = func() { cancel(); clients.Wait() }
	t.Cleanup(load.stop)
	load.awaitProgress()
	return load
}

func (load *counters) count(running context.Context, wall *e2e.Wall, client int, tags []string, mayLose bool) error {
	const repeats = 3
	// A key's first write moves it to a range of its own, and a value is base plus the number of increments.
	base := func(i int) int64 { return int64(client*len(tags)+i+1) << 32 }
	var pipeline strings.Builder
	for i, tag := range tags {
		key := fmt.Sprintf("{%s}%d", tag, client)
		pipeline.WriteString(testenv.Encode("SETNX", key, fmt.Sprint(base(i))) + strings.Repeat(testenv.Encode("INCR", key), repeats))
	}
	last, unsure := make([]int64, len(tags)), make([]int64, len(tags))
	for conn := wall.Dial(); running.Err() == nil; {
		clean, lost := true, conn.TryWrite(pipeline.String())
		for n := range len(tags) * (1 + repeats) {
			var reply testenv.Reply
			if lost == nil {
				reply, lost = conn.TryRead(testenv.Patience)
			}
			i := n / (1 + repeats)
			switch count := reply.Int - base(i); {
			case errors.Is(lost, net.ErrClosed): // by the test's cleanup
				return nil
			case lost != nil && (!mayLose || errors.Is(lost, os.ErrDeadlineExceeded)):
				return lost
			case lost != nil:
				clean = false
				unsure[i]++
			case reply.IsError():
				if clean = false; strings.Contains(reply.Text, "may have run") {
					unsure[i]++
				}
				load.errors.Add(1)
			case n%(1+repeats) == 0:
			case count < 1 || count > last[i]+unsure[i]+1 || count <= last[i] && !mayLose:
				return fmt.Errorf("client %d, tag %s: count %d after %d and %d unconfirmed", client, tags[i], count, last[i], unsure[i])
			default:
				last[i], unsure[i] = count, 0
			}
		}
		if clean {
			load.clean[client].Add(1)
		} else if lost != nil {
			conn.Close()
			conn = wall.Dial()
		}
	}
	return nil
}

// awaitProgress returns once every client has begun and finished a pipeline without an error.
func (load *counters) awaitProgress() {
	load.t.Helper()
	goals := make([]int64, len(load.clean))
	for i := range goals {
		goals[i] = load.clean[i].Load() + 2
	}
	for i, goal := range goals {
		testenv.Eventually(load.t, "the counters to go on", func() bool { return load.clean[i].Load() >= goal || load.t.Failed() })
	}
}
