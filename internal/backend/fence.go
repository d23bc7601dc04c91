package backend

// A client can learn of a write before Seawall gets its invalidation: from a message, a popped job, a lock that it has
// won, or the reply to a script. It must not then read an older copy. A PING on the feed, sent after that news, is a
// fence: its reply comes after the invalidations. The news is not held up. Until the fence is back, reads do without
// copies or wait for it.

import (
	"math"
	"sync"
	"time"

	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
)

// fenceEvery is how long news collects behind a PING that is on its way, unless that is answered first. Across a network,
// waiting for the answer would cost the reads a second round trip.
const fenceEvery = 200 * time.Microsecond

// fence is the PINGs on their way.
type fence struct {
	mu     sync.Mutex
	flying int
	sentAt clock.Atomic  // 0 while there is none; changed only under the lock
	back   chan struct{} // made for the first that waits, and closed when a PING is answered
}

// RanScript records that the node has answered a command which may have written keys that it does not name.
func (n *Node) RanScript(now clock.Time) {
	if n.past.Load() != nil { // nothing tracks the copies of that time
		n.past.Store(nil)
	}
	n.EpochEndedBy(n.Outage()).RanScript(now)
}

// Fence records that a client is about to get news of writes, which may have gone to any node.
func (r *Routes) Fence(now clock.Time) {
	for _, n := range r.Nodes {
		n.Epoch().Unsettle(now)
		if f := n.feed.Load(); f != nil && f.Tracks && now.Sub(f.fence.sentAt.Load()) >= fenceEvery {
			f.fence.mu.Lock()
			f.sendFence()
			f.fence.mu.Unlock()
		}
	}
}

func (f *Feed) sendFence() {
	if now := clock.Now(); now.Sub(f.fence.sentAt.Load()) >= fenceEvery && f.link.Send(ping, (*fenceReceiver)(f), 1, link.Quick) == nil {
		f.fence.flying++
		f.fence.sentAt.Store(now)
	}
}

// AwaitFence returns when the writes answered by a time have been heard, or that has taken too long to be worth it.
func (n *Node) AwaitFence(by clock.Time, patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for f := n.feed.Load(); f != nil; {
		f.fence.mu.Lock()
		if n.Epoch().Heard(by) || f.fence.flying == 0 {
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
	if f.fence.flying--; f.fence.flying == 0 {
		f.fence.sentAt.Store(0)
	}
	if !epoch.Heard(math.MaxInt64) && epoch.UnsettledAt() > f.fence.sentAt.Load() {
		f.sendFence()
	}
	if f.fence.back != nil {
		close(f.fence.back)
		f.fence.back = nil
	}
}
