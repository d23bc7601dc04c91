package backend

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

const (
	// togetherWithin is how far apart two commands can be sent and still reach Redis in one read.
	togetherWithin = 20 * time.Millisecond
	// A node that has left Seawall's own question unanswered for recheckAfter is asked on a new connection too. If
	// neither is answered for silentAfter, it is unreachable. With the heartbeat, this is within tracking.Bound. Reads on
	// clients' links prove nothing, as a slow client drains the kernel's buffers long after a freeze.
	recheckAfter = 150 * time.Millisecond
	silentAfter  = 400 * time.Millisecond
	// stalledAfter is how long a shared link waits, while the node answers Seawall, before clients go round it.
	stalledAfter = 100 * time.Millisecond
	// repeatEvery is how often the proxy is told that a node is unreachable.
	repeatEvery = 250 * time.Millisecond
)

var errStuck = errors.New("a connection stopped answering")

// watcher looks at a node's links in steps. It begins an outage when the node is silent, and closes the links that
// are idle or lead nowhere.
type watcher struct {
	node    *Node
	silence breaker.Silence // of Seawall's own connection
	unheard breaker.Silence // of that and new ones
	toldAt  clock.Time

	rechecking atomic.Bool
	answeredAt clock.Atomic // when a new connection last got an answer
	pausedAt   clock.Atomic // when that showed a CLIENT PAUSE
}

func (w *watcher) run() {
	ticker := time.NewTicker(breaker.Step)
	defer ticker.Stop()
	for {
		select {
		case <-w.node.ctx.Done():
			return
		case <-ticker.C:
			w.step(clock.Now())
		}
	}
}

func (w *watcher) step(now clock.Time) {
	n, timeout := w.node, w.node.pool.dialer.Settings.Timeout
	askedAt := n.breaker.AskedAt()
	silence := w.silence.Observe(askedAt, w.pausedAt.Load())
	waited, patience := w.watchLinks(now, silence)
	n.inDoubt.Store(waited >= timeout)
	if waited > 0 {
		n.CheckSoon()
	}
	if silence >= recheckAfter && n.Outage() == nil {
		w.recheck()
	}
	n.silent.Store(w.unheard.Observe(askedAt, w.answeredAt.Load()) >= silentAfter)
	if min(waited, silence) >= time.Duration(patience)*timeout && n.usesBreaker() && !w.hasJustSpoken(now) && n.breaker.TripIfUnanswered(askedAt) {
		n.wentDown(breaker.ErrSilent)
	}
	if n.UnreachableSince() != 0 && now.Sub(w.toldAt) >= repeatEvery {
		w.toldAt = now
		n.pool.Events.Unreachable()
	}
}

// hasJustSpoken keeps this order from beginning an outage:
//
//	a slow command's reply is read → the watcher looks → the replies that it has held up are read
func (w *watcher) hasJustSpoken(now clock.Time) bool {
	return slices.ContainsFunc(w.node.links.all(), func(l *Link) bool { return now.Sub(l.Activity().ReadAt) < 5*breaker.Step })
}

// watchLinks returns the longest wait for a reply, and the patience that it deserves.
func (w *watcher) watchLinks(now clock.Time, silence time.Duration) (longest time.Duration, patience link.Patience) {
	n := w.node
	var waiting []*Link
	var first, lastRead clock.Time
	unblocked := now.Sub(n.unblockedAt.Load()) < 4*breaker.Step
	for _, l := range n.links.all() {
		activity := l.Activity()
		l.times.Observe(activity, unblocked)
		l.stalled.Store(l.times.Waited >= stalledAfter && silence < stalledAfter && activity.SentAt != 0)
		lastRead = max(lastRead, activity.ReadAt)
		switch {
		case l.key.use == forSeawall:
		case l.times.Waited == 0:
			n.links.closeIfUnused(l, l.times.Idle)
		case l.group != nil && l.times.Lost(n.pool.dialer.Settings.Timeout, l.PatienceUntil(now)):
			l.Fail(errStuck)
		default:
			longest, waiting = max(longest, l.times.Waited), append(waiting, l)
			if activity.SentAt != 0 && (first == 0 || activity.SentAt < first) {
				first = activity.SentAt
			}
		}
	}
	// Redis may be at work on anything that it could read when it last spoke, or with the first command after that.
	patience = link.Quick
	for _, l := range waiting {
		patience = max(patience, l.PatienceUntil(max(first, lastRead).Add(togetherWithin)))
	}
	return longest, patience
}

// recheck tells one stuck connection from a silent node, and CLIENT PAUSE from a freeze: a paused Redis still refuses
// a malformed command, and holds the next back.
func (w *watcher) recheck() {
	n := w.node
	if !w.rechecking.CompareAndSwap(false, true) {
		return
	}
	n.pool.tasks.Go(func() {
		defer w.rechecking.Store(false)
		ctx, cancel := context.WithTimeout(n.ctx, n.pool.dialer.Settings.Timeout)
		defer cancel()
		wire, err := n.pool.dialer.Dial(ctx, n.Addr)
		if err != nil {
			return
		}
		defer func() { _ = wire.Close() }()
		request, showsPause := ping, n.Capabilities().Reset && !n.Capabilities().VendorProxy
		if showsPause { // to Exchange the two are one request, so it waits for one reply
			request = append(resp.Command("ECHO"), resp.Command("RESET")...)
		}
		reply, err := link.First(wire.Exchange(ctx, request))
		if err != nil {
			return
		}
		w.answeredAt.Store(clock.Now())
		if showsPause && isArityError(reply) && !wire.HasMore() {
			w.pausedAt.Store(clock.Now())
		}
	})
}
