package lease

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/status"
	"seawall/policy/family"
)

// Effect is what a write does to a unit.
type Effect uint8

// The effects.
const (
	Fills    Effect = iota
	Declines        // it would have filled, and its NX found a value
	Adds            // to a collection; more may follow
	Expires         // it sets the TTL, which usually completes a collection
	Removes
)

// Write is a write as leases see it.
type Write struct {
	Effect   Effect
	Conn     *Conn
	OnlyAdds bool // it has NX, so a second refill could not replace it
	Now      clock.Time
}

// Refill is what a write turned out to be.
type Refill struct {
	Answers     bool       // a nil
	MissedAt    clock.Time // the first nil, if the write is the first to answer it
	Outstanding Outstanding
	Unparked    int // readers that would have waited for it if they could
}

// parts is the progress of a collection's refill.
type parts struct {
	firstAt, completeAt clock.Time
	count               uint16
}

// onePartGap is how long a family whose refills have been one command is given to show otherwise.
const onePartGap = 5 * time.Millisecond

func (p parts) ending(l *lease) family.Ending {
	e := l.ending(family.Refilled)
	e.Finish = family.SeveralParts
	if p.count <= 1 {
		e.Finish = family.OnePart
	}
	return e
}

// Adding is told of a write with the effect Adds before it is sent. From then on a poll could find that part alone.
func (t *Table) Adding(unit uint64, writer *Conn, now clock.Time) {
	if l := t.leases.Find(unit); l != nil {
		defer t.leases.Unlock(unit)
		t.extendFilling(unit, l, writer, now)
	}
}

// extendFilling sets the time at which the refill is taken to be complete. No EXPIRE is awaited from a connection that
// is parked: the writer may send it only once it has the reply to this part, which is behind the parked read.
func (t *Table) extendFilling(unit uint64, l *lease, writer *Conn, now clock.Time) bool {
	if !l.runs(now) && l.phase != filling || l.phase == released {
		return false
	}
	finish := l.family.Finish()
	l.phase, l.parts.completeAt = filling, now.Add(t.Patience)
	switch {
	case (finish == family.ByExpire || finish == family.OnePartByExpire) && (writer == nil || !writer.parked.Load()):
		l.parts.completeAt = max(l.parts.completeAt, l.deadline)
	case finish.IsOnePart() && l.parts.count == 1:
		l.parts.completeAt = now.Add(onePartGap)
	}
	t.leases.Mark(unit)
	return true
}

// Wrote takes a write that Redis has accepted, or that may have run.
func (t *Table) Wrote(unit uint64, w Write) (refill Refill) {
	l := t.leases.Find(unit)
	if l == nil {
		return refill
	}
	defer t.leases.Unlock(unit)
	t.advance(unit, l, min(w.Now, l.deadline-1))
	holder, missedAt, unparked := l.holder.conn, l.tally.firstNil, int(l.tally.unparked)
	switch {
	case w.Effect == Removes: // its holder may be loading the row as it was before
		t.releaseFleet(l)
		l.forget()
		return refill
	case w.Effect == Expires && l.phase == filling:
		e := l.parts.ending(l)
		e.Finish = family.ByExpire
		if l.parts.count <= 1 {
			e.Finish = family.OnePartByExpire
		}
		t.refilled(l, e, w.Now)
		return refill
	case w.Effect == Expires:
		return refill
	case w.Effect == Adds && l.parts.count > 0:
		if !t.tallyRefill(unit, l, w) { // or else it may be the first part of another loader's
			l.parts.count++
		}
		t.extendFilling(unit, l, w.Conn, w.Now)
		return refill
	}
	e := l.ending(family.Refilled)
	l.kind.doubted = l.kind.doubted && !w.OnlyAdds
	refill.Answers = t.tallyRefill(unit, l, w)
	if refill.Answers {
		refill.Outstanding = Outstanding{Nils: int(l.tally.unanswered), Holder: holder}
	}
	if holder != nil && w.Conn == holder && holder.activeBefore <= l.holder.since {
		l.family.SawStraightRefill()
	}
	if w.Now.Sub(missedAt) <= slowestFill {
		refill.MissedAt, refill.Unparked = missedAt, unparked
	}
	if w.Effect == Adds {
		l.parts = (parts{firstAt: w.Now, count: 1})
		if t.extendFilling(unit, l, w.Conn, w.Now) {
			return refill
		}
	}
	if w.Effect == Declines && e.Early {
		e.Result = family.Declined
	}
	t.refilled(l, e, w.Now)
	return refill
}

// refilled ends the lease, or takes a refill that comes after its end.
func (t *Table) refilled(l *lease, e family.Ending, now clock.Time) {
	since, filledAt := l.tally.firstNil, now
	if since == 0 && l.kind.fleetName != "" && l.phase != idle {
		since = l.began
	}
	if l.parts.firstAt != 0 {
		filledAt = l.parts.firstAt
	}
	if fill := max(filledAt.Sub(since), 1); since != 0 && fill <= slowestFill {
		t.FillTime.Observe(fill, 1)
		if !l.tally.loneWaiter { // or the loader may have waited for itself
			e.Fill = fill
		}
		l.family.Learn(&e, now)
	}
	if l.past.earlyInVain && l.tally.unanswered == 0 { // the early refill was only slow
		l.family.Refresh.Resume()
	}
	t.releaseFleet(l)
	earlyInVain := l.past.earlyInVain && l.tally.unanswered > 0
	owesNil := l.phase == idle && l.past.owesNil || l.phase != idle && l.kind.doubted && (l.kind.bridged || l.contest != nil && l.contest.waiters > 0)
	l.forget()
	l.past.writtenAt, l.past.earlyInVain, l.past.owesNil = now, earlyInVain, owesNil
}

// forget ends the lease, and what was learned of the key while it was missing.
func (l *lease) forget() {
	l.stop()
	l.tally.firstNil, l.tally.unparked = 0, 0
	l.past = past{writtenAt: l.past.writtenAt, refreshedFor: l.past.refreshedFor}
}

// Hit takes a read that found a value after it had waited. The verdict is Bridge if it may have that value, and Park
// or Reread if it is only a part of the refill. missedAt is set if the value shows a refill by another route.
func (t *Table) Hit(terms *Terms, r *Reader) (_ Verdict, missedAt clock.Time) {
	l := t.leases.Find(terms.Unit)
	if l == nil {
		return Bridge, 0
	}
	defer t.leases.Unlock(terms.Unit)
	m := miss{table: t, Terms: terms, reader: r, lease: l, now: r.Now}
	switch {
	case l.phase == filling:
		if r.Now < l.parts.completeAt && t.parked.Load() < t.maxWaiters.Load() && m.canWait() && m.park() == Park {
			return Park, 0
		}
	case l.past.writtenAt > r.SentAt && l.family.Finish() != family.UnknownFinish && m.canWait():
		return Reread, 0
	case l.phase != idle && !l.kind.early && r.SentAt >= l.began: // a read from before the lease saw the old value
		missedAt = t.filledElsewhere(l, r.Now)
	}
	if l.past.owesNil && (r.Waited() || l.kind.bridged && r.Now.Sub(l.past.writtenAt) < RefillWithin) && m.handOut(status.LeaseSecondReader) == Load {
		l.past.owesNil = false
		return Load, 0
	}
	return Bridge, missedAt
}

func (t *Table) filledElsewhere(l *lease, now clock.Time) (missedAt clock.Time) {
	e, missedAt := l.ending(family.Refilled), l.tally.firstNil
	t.refilled(l, e, now)
	return missedAt
}

// LivesUntil records that a key is there until a time. That is how an early refill shows when it took another route,
// or was another proxy's to ask for.
func (t *Table) LivesUntil(unit uint64, until, now clock.Time) {
	l := t.leases.Find(unit)
	if l == nil {
		return
	}
	defer t.leases.Unlock(unit)
	if l.kind.early && l.phase != idle && l.phase != filling && until.Sub(l.deadline) > l.deadline.Sub(l.began)/2+shortestSettling/2 {
		t.filledElsewhere(l, now)
	}
}

// OwnLock ends parking for a key for which the application has taken a lock of its own.
func (t *Table) OwnLock(unit uint64, now clock.Time) {
	l := t.leases.Find(unit)
	if l == nil {
		return
	}
	defer t.leases.Unlock(unit)
	if l.phase != idle && !l.past.ownLock {
		l.past.ownLock, l.past.quietUntil = true, now.Add(quietFor)
		l.family.OwnLocks.Add(1)
		l.queue.wakeAll()
	}
}
