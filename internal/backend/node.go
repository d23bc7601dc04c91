package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/clock"
	"seawall/internal/netio"
	"seawall/internal/status"
)

const (
	// idleLifetime is how long a connection that no client needs stays open.
	idleLifetime = 30 * time.Second
	// spareLifetime is that of a pooled private link. It takes one of Redis's maxclients from others.
	spareLifetime = time.Second
	// maxIdlePrivate bounds the pooled private links of one identity on one node.
	maxIdlePrivate = 256
)

// Node is one primary: its connections, what it supports, and its breaker.
type Node struct {
	Addr string

	pool   *Pool
	index  int // small and reused, for groups' tables
	ctx    context.Context
	cancel context.CancelCauseFunc
	check  chan struct{}
	known  chan struct{} // closed once the first probe, and the reading of the slots, are done

	facts        atomic.Pointer[facts]
	outage       atomic.Pointer[outage] // nil while the node is up
	own          atomic.Pointer[Link]   // nil while Seawall's own connection is down
	askedAt      atomic.Int64           // when Seawall's own unanswered request was sent; 0 if there is none
	life         atomic.Uint64
	lowOnMemory  atomic.Bool
	locked       atomic.Bool  // the default user needs a password
	lockedSeenAt atomic.Int64 // when a new connection last showed that
	relocating   atomic.Bool
	knocking     atomic.Bool
	pausedAt     atomic.Int64 // when the node was last seen to hold commands back on purpose
	inDoubt      atomic.Bool  // a shared link has waited for longer than the timeout
	unblockedAt  atomic.Int64 // when the node last said that no client of its is blocked or paused
	doubtedAt    atomic.Int64 // when a command last waited for the node to wake
	wantedAt     atomic.Int64 // when a route or a redirection last named the node

	mu        sync.Mutex
	links     map[*Link]struct{}
	idle      map[Identity][]*Link
	changedAt time.Time
	trips     uint64
}

type outage struct {
	cause error
	since clock.Time
	over  chan struct{}
}

var errLeft = errors.New("no longer a primary")

func (p *Pool) newNode(addr string, index int) *Node {
	n := &Node{
		Addr: addr, pool: p, index: index, check: make(chan struct{}, 1), known: make(chan struct{}),
		links: map[*Link]struct{}{}, idle: map[Identity][]*Link{}, changedAt: time.Now(),
	}
	n.ctx, n.cancel = context.WithCancelCause(p.ctx)
	n.facts.Store(&facts{limits: defaultLimits})
	n.beginLife()
	return n
}

// Capabilities returns what the last probe found.
func (n *Node) Capabilities() *status.Capabilities { return &n.facts.Load().Capabilities }

// Life names the server behind the node. It changes whenever that may have restarted, and is never another node's.
func (n *Node) Life() uint64 { return n.life.Load() }

func (n *Node) beginLife() { n.life.Store(n.pool.lives.Add(1)) }

// LowOnMemory reports whether the node refuses writes when full, and is nearly so.
func (n *Node) LowOnMemory() bool { return n.lowOnMemory.Load() }

// DownSince returns when the node was last known to answer, or 0 while it is up.
func (n *Node) DownSince() clock.Time {
	if o := n.outage.Load(); o != nil {
		return o.since
	}
	return 0
}

// SilentAfter is how long Seawall's own question goes unanswered before the node counts as unreachable for copies.
// The breaker waits much longer, as it fails commands; a copy is right even if the node is only busy.
const SilentAfter = 250 * time.Millisecond

// SilentSince returns when the node stopped answering, or 0 if it has not been silent for long.
func (n *Node) SilentSince(now clock.Time) clock.Time {
	if asked := clock.Time(n.askedAt.Load()); now.Sub(asked) >= SilentAfter {
		return asked
	}
	return 0
}

// Refusal returns why the node takes no requests now, or nil.
func (n *Node) Refusal() error {
	if o := n.outage.Load(); o != nil && n.pool.breaker.Load() {
		return o.cause
	}
	return context.Cause(n.ctx)
}

func (n *Node) newLink(identity Identity) *Link {
	l := &Link{node: n, identity: identity, born: clock.Now(), wake: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(n.ctx)
	return l
}

func (n *Node) start(l *Link, conn *netio.Conn) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return context.Cause(n.ctx)
	}
	n.links[l] = struct{}{}
	n.pool.tasks.Go(func() { l.run(conn) })
	return nil
}

func (n *Node) forget(l *Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.links, l)
	if l.private {
		n.pool.private.Add(-1)
		n.setIdle(l.identity, slices.DeleteFunc(n.idle[l.identity], func(other *Link) bool { return other == l }))
	}
}

func (n *Node) setIdle(identity Identity, links []*Link) {
	if n.idle[identity] = links; len(links) == 0 {
		delete(n.idle, identity)
	}
}

func (n *Node) allLinks() []*Link {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.links))
}

// close ends the node. No request is written to it afterwards.
func (n *Node) close(cause error) {
	n.mu.Lock()
	n.cancel(cause)
	n.mu.Unlock()
	for _, l := range n.allLinks() {
		l.fail(cause)
	}
}

// Acquire returns a link for the owner alone: a clean one from the pool, or a new one. With the role
// Single the owner may be nil.
func (n *Node) Acquire(identity Identity, owner Owner) (*Link, error) {
	if err := n.Refusal(); err != nil {
		return nil, err
	}
	if l := n.takeIdle(identity, &owner); l != nil {
		return l, nil
	}
	l := n.newLink(identity)
	l.private = true
	if owner != nil {
		l.owner.Store(&owner)
	}
	var err error
	if limit := n.pool.maxPrivate.Load(); n.pool.private.Add(1) > limit {
		err = &LimitError{fmt.Sprintf("all %d private connections are in use; see limits.private_connections", limit)}
	} else {
		err = n.start(l, nil)
	}
	if err != nil {
		n.pool.private.Add(-1)
		l.Close()
		return nil, err
	}
	return l, nil
}

// LimitError is a refusal by Seawall itself, with Redis in good health.
type LimitError struct{ text string }

func (e *LimitError) Error() string { return e.text }

func (n *Node) takeIdle(identity Identity, owner *Owner) *Link {
	n.mu.Lock()
	defer n.mu.Unlock()
	for links := n.idle[identity]; len(links) > 0; {
		l := links[len(links)-1]
		links = links[:len(links)-1]
		n.setIdle(identity, links)
		if l.spoiled.Load() {
			l.Close()
		}
		if !l.dead.Load() {
			l.owner.Store(owner)
			return l
		}
	}
	return nil
}

// Release gives up a private link. The caller vouches that, unless it was spoiled, it is as it was acquired.
func (l *Link) Release() {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	l.owner.Store(nil)
	if l.spoiled.Load() || l.dead.Load() || l.identity.Role != Data || len(n.idle[l.identity]) >= maxIdlePrivate {
		l.Close()
		return
	}
	n.idle[l.identity] = append(n.idle[l.identity], l)
}

func (n *Node) status(slots int) status.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := status.Node{
		Network: n.pool.dialer.network(n.Addr), Addr: n.Addr, Up: true, Since: n.changedAt,
		Trips: n.trips, Slots: slots, Capabilities: *n.Capabilities(),
	}
	if o := n.outage.Load(); o != nil {
		s.Up, s.Problem = false, o.cause.Error()
	}
	return s
}
