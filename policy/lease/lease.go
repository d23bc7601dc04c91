// Package lease lets one reader of a missing key load it, while the others wait for its refill.
//
// The first reader to miss gets nil and holds the lease. A waiter is never given a value or a nil by another: it is
// woken, reads again, and comes back through Miss. So all the rules are in decide.go, and a wake-up that comes early,
// late or twice is harmless. Whether to wait is decided by where the holder is, in holder.go.
//
//	idle → (claiming → vacant →) loading → (filling →) idle
//	                                ↓                    ↑
//	                             released ───────────────┘
//
// A lease ends with one family.Ending, from which its family learns.
package lease

import (
	"fmt"
	"sync/atomic"
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy/family"
	"seawall/policy/internal/table"
)

type phase uint8

const (
	idle     phase = iota // nobody is expected to refill the key
	claiming              // the fleet has been asked whose turn it is
	vacant                // it is this proxy's: the next reader gets the nil
	loading               // the holder, here or on another proxy, is at its database
	filling               // the first part of a collection has been written
	released              // the waiters have been let go, and the refill may still come
)

const (
	// quietFor is how long a key is left alone after waiting for it did not pay, and quietAgainFor after the next time.
	quietFor      = 30 * time.Second
	quietAgainFor = 10 * time.Minute
	// slowestFill: a write that takes longer than this says nothing of how long a fill takes.
	slowestFill = 10 * time.Second
)

// lease is the state of one key, or one field of a hash, that was missed. Its table's lock guards it.
type lease struct {
	phase           phase
	kind            kind
	family          *family.Family
	began, deadline clock.Time
	holder          holder
	contest         *contest // nil until a second reader meets the lease
	queue           *queue   // nil unless somebody waits
	parts           parts
	tally           tally
	past            past
}

// kind is what a lease was begun for.
type kind struct {
	wait             time.Duration
	style            command.Miss
	declared, known  bool
	early            bool // the key still has its value
	doubted, bridged bool
	fleetName        string // empty unless the fleet was asked for it
}

// past is what outlasts a lease.
type past struct {
	writtenAt    clock.Time
	refreshedFor clock.Time // the expiry for which an early miss was last handed out
	quietUntil   clock.Time
	waitedInVain bool // since the last write
	earlyInVain  bool
	ownLock      bool
	owesNil      bool // the refill may hold an old row, and readers were kept from loading a newer one
}

// Options are what a Table needs from outside.
type Options struct {
	Clock    clock.Clock
	Outcomes *status.OutcomeCounter
	Loads    *status.Counter
	FillTime *status.Timer
	Arbiter  Arbiter
	// Patience is how long readers wait, without evidence that it pays, for a holder whose connection is busy.
	Patience time.Duration
}

// DefaultPatience leaves room under the 300 ms by which a defence may delay a caller in vain.
const DefaultPatience = 200 * time.Millisecond

// Table is every lease. It is safe for concurrent use.
type Table struct {
	Options
	leases     table.Table[lease]
	evicted    func(*lease)
	parked     atomic.Int64
	maxWaiters atomic.Int64
	lastBegan  clock.Atomic // to the second
}

// NewTable returns an empty table.
func NewTable(options Options) *Table {
	t := &Table{Options: options}
	t.evicted = func(l *lease) { t.closeTally(0, l) }
	return t
}

// SetMaxWaiters bounds the parked reads.
func (t *Table) SetMaxWaiters(n int) { t.maxWaiters.Store(int64(n)) }

// Parked returns the number of reads that wait for a refill.
func (t *Table) Parked() int { return int(t.parked.Load()) }

// LastBegan returns about when a lease last began.
func (t *Table) LastBegan() clock.Time { return t.lastBegan.Load() }

// worth ranks leases by their last use, with a head start for those that a crawler's flood must not push out.
func worth(l *lease, now clock.Time) clock.Time {
	switch last := max(l.tally.lastNil, l.began); {
	case l.queue != nil:
		return table.Pinned
	case now < l.past.quietUntil || l.kind.known && l.tally.unanswered > 0:
		return last.Add(time.Minute)
	default:
		return last
	}
}

func (l *lease) runs(now clock.Time) bool { return l.phase != idle && now < l.deadline }

// ending describes the lease as far as that does not depend on how it ended.
func (l *lease) ending(result family.Result) family.Ending {
	e := family.Ending{
		Result: result, Declared: l.kind.declared, Known: l.kind.known, Early: l.kind.early && l.phase != idle,
		Style: l.kind.style, Wait: l.kind.wait, Nils: int(l.tally.unanswered),
	}
	if c := l.contest; c != nil {
		e.Waited, e.HolderWasBusy, e.Release, e.ReleasedAfter = c.waiters > 0, l.holder.busySince != 0, c.release, c.releasedAt.Sub(l.began)
	}
	if l.past.waitedInVain && e.Release == family.NotReleased && !e.Waited {
		e.Release = family.AtDeadline
	}
	return e
}

// lapse ends a lease that nobody has filled by its deadline.
func (t *Table) lapse(l *lease, now clock.Time) {
	e := l.ending(family.Unfilled)
	switch {
	case l.kind.early && l.holder.conn == nil: // the early miss was another proxy's to hand out
		e.Early = false
	case l.kind.early:
		l.past.earlyInVain = true
		t.Outcomes.Add(0, status.RefreshUnanswered, 1)
	case !e.Waited || l.past.ownLock:
		e.Waited = false
	case l.past.waitedInVain:
		l.past.quietUntil, e.Waited = l.deadline.Add(quietAgainFor), false // the family has heard of this key
	default:
		l.past.quietUntil, l.past.waitedInVain = l.deadline.Add(quietFor), true
	}
	l.family.Learn(&e, now)
	l.stop()
}

// stop makes the lease idle. Whoever waits reads again.
func (l *lease) stop() {
	l.phase, l.holder, l.contest, l.parts = idle, holder{}, nil, parts{}
	l.queue.wakeAll()
}

// Tick ends the leases and closes the tallies that no reader has come back to. It is called ten times a second.
func (t *Table) Tick() {
	now := t.Clock.Now()
	t.leases.Visit(func(unit uint64, l *lease) bool {
		t.advance(unit, l, now)
		return l.tally.closeAt != 0 || l.phase != idle && (l.contest != nil || l.kind.early || l.phase == filling)
	})
}

// advance does what is due by now.
func (t *Table) advance(unit uint64, l *lease, now clock.Time) {
	switch {
	case l.phase == filling && now >= l.parts.completeAt:
		t.refilled(l, l.parts.ending(l), now)
	case l.phase != idle && l.phase != filling && now >= l.deadline:
		t.lapse(l, now)
	}
	if l.tally.closeAt != 0 && now >= l.tally.closeAt && !l.queuesForLock(now) {
		t.closeTally(unit, l)
	}
}

// Held reports whether some reader is still expected to refill the unit.
func (t *Table) Held(unit uint64, now clock.Time) bool {
	l := t.leases.Find(unit)
	if l == nil {
		return false
	}
	defer t.leases.Unlock(unit)
	return l.runs(now) && l.phase != released
}

// Describe says in words what state a key's lease is in, or nothing.
func (t *Table) Describe(unit uint64, now clock.Time) string {
	l := t.leases.Find(unit)
	if l == nil {
		return ""
	}
	defer t.leases.Unlock(unit)
	left := func(until clock.Time) time.Duration { return until.Sub(now).Round(time.Millisecond) }
	switch {
	case now < l.past.quietUntil && l.past.ownLock:
		return "not parked: the application holds its own lock"
	case now < l.past.quietUntil:
		return fmt.Sprintf("not parked for another %v: waiting for it did not pay", left(l.past.quietUntil))
	case !l.runs(now):
		return ""
	case l.kind.early:
		return "being refreshed early"
	case l.phase == released:
		return "being loaded; its waiters have been let go"
	}
	return fmt.Sprintf("held for another %v, with %d waiting", left(l.deadline), l.queue.len())
}
