package backend

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/backend/breaker"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/internal/base/tracking"
)

// Node is one primary: its connections, what it supports, and its breaker.
type Node struct {
	Addr string

	pool    *Pool
	index   int // small and reused, for groups' tables
	ctx     context.Context
	cancel  context.CancelCauseFunc
	breaker *breaker.Breaker
	links   linkSet
	locked  passwordCheck

	// The monitor writes these.
	check       chan struct{}
	known       chan struct{} // closed once the first probe, and the reading of the slots, are done
	facts       atomic.Pointer[facts]
	pressure    atomic.Pointer[Pressure]
	feed        atomic.Pointer[Feed] // nil while Seawall's own connection is down
	incarnation atomic.Uint64
	epochMu     sync.Mutex
	epoch       atomic.Pointer[tracking.Epoch]
	ended       atomic.Pointer[endedEpoch] // nil unless the present epoch began during an outage
	past        atomic.Pointer[PastOutage]

	deletes deletes

	// The monitor and the watcher tell each other through these.
	inDoubt     atomic.Bool  // a link has waited for longer than the timeout
	unblockedAt clock.Atomic // when the node last said that no client of its is blocked or paused
	silent      atomic.Bool  // it answers neither Seawall's own connection nor a new one

	relocating atomic.Bool
}

func newNode(p *Pool, addr string, index int) *Node {
	n := &Node{
		Addr: addr, pool: p, index: index, breaker: breaker.New(clock.System{}),
		check: make(chan struct{}, 1), known: make(chan struct{}),
	}
	n.ctx, n.cancel = context.WithCancelCause(p.ctx)
	n.links.init(n)
	n.facts.Store(&facts{limits: resp.DefaultLimits})
	n.pressure.Store(new(Pressure))
	n.epoch.Store(new(tracking.Epoch))
	n.newIncarnation()
	return n
}

// Capabilities returns what the last probe found.
func (n *Node) Capabilities() *status.Capabilities { return &n.facts.Load().Capabilities }

// Pressure returns what the node last said of its memory.
func (n *Node) Pressure() *Pressure { return n.pressure.Load() }

// Incarnation names the server behind the node. It changes whenever that may have restarted, and is never another node's.
func (n *Node) Incarnation() uint64 { return n.incarnation.Load() }

func (n *Node) newIncarnation() { n.incarnation.Store(n.pool.incarnations.Add(1)) }

// Feed returns Seawall's own connection, or nil while that is down.
func (n *Node) Feed() *Feed { return n.feed.Load() }

// Epoch returns the present epoch.
func (n *Node) Epoch() *tracking.Epoch { return n.epoch.Load() }

type endedEpoch struct {
	by    clock.Time // the outage that began then
	epoch *tracking.Epoch
}

// EpochEndedBy returns the epoch whose copies serve in an outage. The next begins some round trips before that is over.
func (n *Node) EpochEndedBy(outage *breaker.Outage) *tracking.Epoch {
	present := n.Epoch()
	if ended := n.ended.Load(); ended != nil && outage != nil && ended.by == outage.Began {
		return ended.epoch
	}
	return present
}

// renewEpoch disowns every copy from the node.
func (n *Node) renewEpoch() { n.renewEpochAfter(nil) }

// renewEpochAfter does the same, except for the rest of an outage, which may be nil.
func (n *Node) renewEpochAfter(outage *breaker.Outage) {
	n.epochMu.Lock()
	defer n.epochMu.Unlock()
	var ended *endedEpoch
	if outage != nil {
		ended = &endedEpoch{outage.Began, n.EpochEndedBy(outage)}
	}
	n.ended.Store(ended)
	n.epoch.Swap(&tracking.Epoch{Checked: n.facts.Load().showsCalls && n.Capabilities().Tracking}).End()
	n.CheckSoon()
}

// CheckSoon has Seawall's own connection ask the node how it is.
func (n *Node) CheckSoon() {
	select {
	case n.check <- struct{}{}:
	default:
	}
}

// Outage returns nil while the node is up.
func (n *Node) Outage() *breaker.Outage { return n.breaker.Outage() }

// BackAt returns when the last outage ended, or 0.
func (n *Node) BackAt() clock.Time { return n.breaker.BackAt() }

// PastOutage is one that is over.
type PastOutage struct {
	Epoch       *tracking.Epoch // whose copies served in it
	SilentSince clock.Time
	EmptyAt     clock.Time // when the node was found to have come back without its keys, or 0
}

// LastOutage returns the last that is over, or nil once a script may have written what its copies hold.
func (n *Node) LastOutage() *PastOutage { return n.past.Load() }

// UnreachableSince returns when the node stopped answering, or 0 if it answers. Copies need not wait for an outage to
// begin: one is right even if the node is only busy.
func (n *Node) UnreachableSince() clock.Time {
	if o := n.Outage(); o != nil {
		return o.SilentSince
	}
	if n.silent.Load() {
		return n.breaker.AskedAt()
	}
	return 0
}

// Refusal returns why the node takes no requests now, or nil.
func (n *Node) Refusal() error {
	if o := n.Outage(); o != nil && (n.usesBreaker() || n.ctx.Err() != nil) {
		return o.Cause
	}
	if n.ctx.Err() != nil {
		return context.Cause(n.ctx)
	}
	return nil
}

func (n *Node) usesBreaker() bool { return n.pool.config.Load().Defences.Breaker }

func (n *Node) trip(cause error) {
	if n.breaker.Trip(cause) {
		n.wentDown(cause)
	}
}

func (n *Node) wentDown(cause error) {
	if n.ctx.Err() != nil {
		return
	}
	n.pool.Log.Warn("Redis is down", "node", n.Addr, "cause", cause)
	n.pool.topology.Refresh()
	n.pool.announce()
	if feed := n.feed.Load(); feed != nil {
		feed.link.Fail(cause)
	}
}

func (n *Node) restore() {
	n.breaker.Answered()
	outage := n.Outage()
	if outage == nil {
		return
	}
	if past := n.past.Load(); past == nil || past.EmptyAt < outage.Began {
		n.past.Store(&PastOutage{Epoch: n.EpochEndedBy(outage), SilentSince: outage.SilentSince})
	}
	n.newIncarnation()
	n.pool.Events.Recovered()
	if ended := n.breaker.Restore(); ended != nil {
		n.pool.Log.Info("Redis is back", "node", n.Addr, "after", clock.Now().Sub(ended.SilentSince).Round(time.Millisecond))
		n.pool.announce()
	}
}

// IsOutOfService reports whether an error says that the node answers, but serves no data for now.
func IsOutOfService(frame []byte) bool {
	return resp.HasPrefix(frame, "-LOADING") || resp.HasPrefix(frame, "-CLUSTERDOWN") || resp.HasPrefix(frame, "-MASTERDOWN")
}

// sawError looks at an error reply for news of the node. A script can return any text, so the node is asked first.
func (n *Node) sawError(frame []byte) {
	switch {
	case resp.HasPrefix(frame, "-LOADING"):
		n.CheckSoon()
	case resp.HasPrefix(frame, "-READONLY") || resp.HasPrefix(frame, "-MASTERDOWN"):
		n.relocate()
	}
}

// relocateInterval bounds the look-ups that a stream of READONLY errors causes.
const relocateInterval = 200 * time.Millisecond

var errMoved = errors.New("the address now leads to another server")

// relocate follows a DNS name or a load balancer to a new primary, when the old one has turned replica without
// hanging up. It ends only Seawall's own connection: the monitor then finds the new server, and ends the links to the
// old. Whoever points Seawall at a replica on purpose loses no connection by it.
func (n *Node) relocate() {
	n.pool.topology.Refresh()
	if n.Capabilities().Cluster || !n.relocating.CompareAndSwap(false, true) {
		return
	}
	n.pool.tasks.Go(func() {
		defer n.relocating.Store(false)
		defer sleep(n.ctx, relocateInterval)
		ctx, cancel := context.WithTimeout(n.ctx, n.pool.dialer.Settings.Timeout)
		defer cancel()
		feed := n.Feed()
		w, found, err := probe(ctx, &n.pool.dialer, n.Addr, func() {})
		if err != nil {
			return
		}
		_ = w.Close()
		if known := n.facts.Load(); feed != nil && !known.sameServer(found) && (found.isPrimary || !found.Info) {
			n.pool.Log.Info("the backend address leads to a new primary", "node", n.Addr, "now", found.remoteAddr)
			feed.link.Fail(errMoved)
		}
	})
}

// awaitProbe waits for the first probe of a node that has just answered a client, so that no defence is left out for
// want of it.
func (n *Node) awaitProbe(ctx context.Context) {
	if n.isKnown() {
		return
	}
	n.CheckSoon()
	select {
	case <-n.known:
	case <-ctx.Done():
	case <-time.After(n.pool.dialer.Settings.Timeout):
	}
}

func (n *Node) isKnown() bool {
	select {
	case <-n.known:
		return true
	default:
		return false
	}
}

// whileUp bounds work that a command waits for before it is sent, so that the command is not held past an outage's
// beginning.
func (n *Node) whileUp() context.Context {
	if !n.usesBreaker() {
		return n.ctx
	}
	return n.breaker.WhileUp()
}

func (n *Node) status(slots int) status.Node {
	s := status.Node{Network: n.pool.dialer.Network(n.Addr), Addr: n.Addr, Up: true, Slots: slots, Capabilities: *n.Capabilities()}
	s.Capabilities.NeedsPassword = s.Capabilities.NeedsPassword || n.locked.refused.Load()
	s.Trips, s.Since = n.breaker.History()
	if o := n.Outage(); o != nil {
		s.Up, s.Problem = false, o.Cause.Error()
	}
	return s
}
