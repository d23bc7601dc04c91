package backend

// A script can write keys that it does not name, and Redis can answer it before it pushes their invalidations. A PING
// on the feed, sent after that answer, is a fence: its reply comes after those pushes. The script's client is not
// held up. Until the fence is back, reads do without copies or wait for it.

import (
	"math"
	"sync"
	"time"

	"seawall/internal/backend/link"
	"seawall/internal/clock"
)

// fence keeps at most one PING on its way. All the scripts that end meanwhile share the next.
type fence struct {
	mu   sync.Mutex
	busy bool
	back chan struct{} // made for the first that waits, and closed when the PING is answered
}

// WroteUnnamed records that the node has answered a command which may have written keys that it does not name.
func (n *Node) WroteUnnamed() {
	if n.past.Load() != nil { // nothing tracks the copies of that time
		n.past.Store(nil)
	}
	n.Epoch().WroteUnnamed(clock.Now())
	if f := n.feed.Load(); f != nil {
		f.fence.mu.Lock()
		defer f.fence.mu.Unlock()
		f.sendFence()
	}
}

func (f *Feed) sendFence() {
	if !f.fence.busy {
		f.fence.busy = f.link.Send(ping, (*fenceReceiver)(f), 1, link.Quick) == nil
	}
}

// AwaitFence returns when the writes answered by a time have been heard, or that has taken too long to be worth it.
func (n *Node) AwaitFence(by clock.Time, patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for f := n.feed.Load(); f != nil; {
		f.fence.mu.Lock()
		if n.Epoch().Heard(by) || !f.fence.busy {
			f.fence.mu.Unlock()
			return
		}
		if f.fence.back == nil {
			f.fence.back = make(chan struct{})
		}
		back := f.fence.back
		f.fence.mu.Unlock()
		select {
		case <-back:
		case <-timer.C:
			return
		}
	}
}

type fenceReceiver Feed

func (r *fenceReceiver) Reply(_ []byte, batch *link.Batch) { (*Feed)(r).fenceBack(batch.SentAt) }

func (r *fenceReceiver) Fail(error, bool, *link.Batch) { (*Feed)(r).fenceBack(0) }

func (f *Feed) fenceBack(sentAt clock.Time) {
	f.fence.mu.Lock()
	defer f.fence.mu.Unlock()
	epoch := f.link.node.Epoch()
	epoch.Fenced(sentAt)
	f.fence.busy = false
	if !epoch.Heard(math.MaxInt64) {
		f.sendFence()
	}
	if f.fence.back != nil {
		close(f.fence.back)
		f.fence.back = nil
	}
}
