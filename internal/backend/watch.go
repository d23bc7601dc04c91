package backend

// A frozen node looks just like a busy one, so silence opens the breaker only when all of this holds for the timeout:
// a client's command waits, Seawall's own PING waits too, Redis cannot have been at work on a command that may be
// slow, and it is not under CLIENT PAUSE.

import (
	"context"
	"errors"
	"time"

	"seawall/internal/clock"
	"seawall/internal/resp"
)

// watchInterval is the watcher's step. It counts steps, not time, so a pause of Seawall itself is not blamed on Redis.
const watchInterval = 50 * time.Millisecond

// togetherWithin is how far apart two commands can be sent and still reach Redis in one read.
const togetherWithin = 20 * time.Millisecond

var errStuck = errors.New("a connection stopped answering")

// vigil is what the watcher remembers of a link.
type vigil struct {
	reads       uint64
	busy        bool
	waited      time.Duration // with a request pending and nothing read
	unexplained time.Duration // of that, while the node answered others and held nobody back
	idle        time.Duration
}

// observe returns when the link last read anything, and whether and since when it waits for a reply that is due.
func (l *Link) observe() (readAt, since clock.Time, waits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v, pending := &l.vigil, l.pending[l.head:]
	switch {
	case l.reads != v.reads || v.busy != (len(pending) > 0):
		*v = vigil{reads: l.reads, busy: len(pending) > 0}
	case v.busy:
		v.waited += watchInterval
	default:
		if v.idle += watchInterval; v.idle == bulkyFor {
			l.shrink()
		}
	}
	if v.waited == 0 || pending[0].patience == Forever {
		return l.readAt, 0, false
	}
	return l.readAt, pending[0].sentAt, true
}

// patienceUntil returns the patience that the unanswered requests sent by then deserve.
func (l *Link) patienceUntil(moment clock.Time) Patience {
	l.mu.Lock()
	defer l.mu.Unlock()
	patience := Quick
	for _, r := range l.pending[l.head:l.written] {
		if r.sentAt > moment {
			break
		}
		patience = max(patience, r.patience)
	}
	return patience
}

func (n *Node) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	timeout := n.pool.dialer.settings.Timeout
	var silence time.Duration
	var lastAsked, lastPaused int64
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
		}
		if asked, paused := n.askedAt.Load(), n.pausedAt.Load(); asked == 0 || asked != lastAsked || paused != lastPaused {
			silence, lastAsked, lastPaused = 0, asked, paused
		}
		silence += watchInterval
		waited, patience := n.watchLinks()
		if n.inDoubt.Store(waited >= timeout); waited > 0 {
			n.checkSoon()
		}
		switch quiet := min(waited, silence); {
		case lastAsked == 0 || !n.pool.breaker.Load():
		case quiet >= time.Duration(patience)*timeout:
			n.trip(errSilent)
		case quiet >= timeout/4:
			n.knock()
		}
	}
}

// watchLinks closes idle and stuck links, and returns the longest wait and the patience that it deserves.
func (n *Node) watchLinks() (longest time.Duration, patience Patience) {
	var waiting []*Link
	var first, lastRead clock.Time
	own := n.own.Load()
	for _, l := range n.allLinks() {
		readAt, since, waits := l.observe()
		switch lastRead = max(lastRead, readAt); {
		case l == own:
		case l.vigil.idle > idleLifetime || l.private && l.vigil.idle > spareLifetime && l.owner.Load() == nil:
			l.closeIfUnused()
		case !waits:
		case l.group != nil && n.hasLost(l):
			l.fail(errStuck)
		default:
			longest, waiting = max(longest, l.vigil.waited), append(waiting, l)
			if since != 0 && (first == 0 || since < first) {
				first = since
			}
		}
	}
	// Redis may be at work on anything that it could read when it last spoke, or with the first command after that.
	patience = Quick
	for _, l := range waiting {
		patience = max(patience, l.patienceUntil(max(first, lastRead).Add(togetherWithin)))
	}
	return longest, patience
}

// hasLost reports whether a waiting link no longer reaches the node, as when a firewall has forgotten it. Where the
// node cannot rule out that it holds the commands back, only a very long wait shows that.
func (n *Node) hasLost(l *Link) bool {
	now, limit := clock.Now(), 2*n.pool.dialer.settings.Timeout
	if now.Sub(clock.Time(n.unblockedAt.Load())) < 4*watchInterval {
		l.vigil.unexplained += watchInterval
	}
	return l.vigil.waited > time.Duration(VerySlow)*limit ||
		l.vigil.unexplained > limit && l.vigil.unexplained > time.Duration(l.patienceUntil(now))*limit
}

// knock tells CLIENT PAUSE from a freeze: a paused Redis still refuses a malformed command, and holds the next back.
func (n *Node) knock() {
	if c := n.Capabilities(); !c.Reset || c.VendorProxy || !n.knocking.CompareAndSwap(false, true) {
		return
	}
	n.pool.tasks.Go(func() {
		defer n.knocking.Store(false)
		ctx, cancel := context.WithTimeout(n.ctx, n.pool.dialer.settings.Timeout)
		defer cancel()
		w, err := n.pool.dialer.dial(ctx, n.Addr)
		if err != nil {
			return
		}
		defer func() { _ = w.Close() }()
		// To exchange the two are one request, so it waits for one reply.
		replies, err := w.exchange(ctx, append(resp.Command("ECHO"), resp.Command("RESET")...))
		if err == nil && isArityError(replies[0]) && w.in.Len() == 0 {
			n.pausedAt.Store(int64(clock.Now()))
		}
	})
}

func (l *Link) closeIfUnused() {
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owner.Load() == nil && (l.group == nil || l.group.users.Load() == 0) && len(l.pending) == l.head {
		l.Close()
	}
}
