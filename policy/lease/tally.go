package lease

// A miss is not always a database query: a loader may read twice, and callers behind its lock never load. Each loader
// does write, unless it finds no row. So the loads of a key are its refills or, if none comes, its misses. The first
// miss is counted at once, and the rest when their refills come or have had time to.

import (
	"cmp"
	"time"

	"seawall/internal/clock"
	"seawall/policy/family"
)

// Counting says how a miss counts as a load.
type Counting uint8

// The ways.
const (
	CountsNow        Counting = iota
	CountsLater               // it may yet be withdrawn
	CountsIfRefilled          // nothing else shows that it is a load
	CountsNever               // it is no load of its own
)

const (
	// RefillWithin is how long after a nil a write is taken to answer it.
	RefillWithin = time.Minute
	// unfilledAfter is when misses that nobody has refilled are counted, unless refills have been taking longer.
	unfilledAfter = 1500 * time.Millisecond
	// After a refill, others are expected for one more fill time, within these bounds.
	shortestSettling, longestSettling = 100 * time.Millisecond, time.Second
	maxTallied                        = 1 << 15
	// Where the loader reads again, most unanswered nils were second reads. So many are still taken to be slow loaders in
	// other processes, as a delete must know of those.
	maxStragglers = 2
)

// tally counts a key's misses and refills.
type tally struct {
	firstNil, lastNil clock.Time // firstNil is 0 once the key is written
	secondArrival     clock.Time
	closeAt           clock.Time // 0 if nothing is left to count
	gap               time.Duration
	app               *App

	unanswered         uint16 // nils that no write has followed
	counted, uncounted uint16 // of those
	nils, refills      uint16 // since the tally was last closed
	unparked           uint16 // readers that would have waited if they could
	counting           Counting
	loneWaiter         bool
	byReader           bool // the application that missed has written. Another's write may be a new row, and shows no habit
}

func (m *miss) tallyNil() {
	t := &m.lease.tally
	if m.now.Sub(t.lastNil) > RefillWithin {
		*t = tally{}
	} else if t.firstNil == 0 { // the misses before the last write were another occasion
		m.table.closeTally(m.Unit, m.lease)
		t.counted = 0
	}
	if t.firstNil == 0 || m.lease.began == m.now && m.now.Sub(t.firstNil) > slowestFill {
		t.firstNil, t.secondArrival, t.nils = m.now, 0, 0
	}
	if t.nils == 1 {
		t.gap = max(cmp.Or(t.secondArrival, m.reader.ArrivedAt).Sub(t.lastNil), 0)
	}
	t.lastNil, t.app, t.counting = m.now, m.reader.Conn.app.Load(), m.Counting
	t.unanswered, t.nils = min(t.unanswered+1, maxTallied), min(t.nils+1, maxTallied)
	switch {
	case t.counting >= CountsIfRefilled:
	case t.counted+t.uncounted == 0 && m.Counting == CountsNow || t.uncounted == maxTallied:
		t.counted = min(t.counted+1, maxTallied)
		t.app.countLoads(m.table.Loads, m.Unit, 1)
	default:
		t.uncounted++
		if t.closeAt == 0 {
			t.closeAt = m.now.Add(max(unfilledAfter, 2*m.Family.SlowFill()))
			m.table.leases.Mark(m.Unit)
		}
	}
}

// tallyRefill reports whether the write answers a nil.
func (t *Table) tallyRefill(unit uint64, l *lease, w Write) bool {
	tally, now := &l.tally, w.Now
	if tally.unanswered == 0 || now.Sub(tally.lastNil) > RefillWithin {
		return false
	}
	tally.byReader = tally.byReader || w.Conn != nil && w.Conn.app.Load() == tally.app
	tally.unanswered, tally.refills = tally.unanswered-1, min(tally.refills+1, maxTallied)
	switch {
	case tally.counted > 0:
		tally.counted--
	case tally.counting != CountsNever:
		tally.uncounted -= min(tally.uncounted, 1)
		tally.app.countLoads(t.Loads, unit, 1)
	}
	if tally.unanswered == 0 {
		t.closeTally(unit, l)
	} else {
		tally.closeAt = now.Add(min(max(l.family.SlowFill(), now.Sub(l.began), shortestSettling), longestSettling))
		t.leases.Mark(unit)
	}
	return true
}

func (t *Table) closeTally(unit uint64, l *lease) {
	tally := &l.tally
	switch {
	case tally.nils == 0 || tally.refills > 0 && !tally.byReader:
	case tally.refills > 0:
		seen := family.Tally{Nils: int(tally.nils), Refills: int(tally.refills), Gap: tally.gap, LoneWaiter: tally.loneWaiter && tally.nils == 2}
		tally.app.rereads.Learn(seen)
		if l.family.Rereads.Learn(seen) && l.family.Rereads.Yes() {
			tally.unanswered = min(tally.unanswered, maxStragglers)
			tally.counted = tally.unanswered
		}
	case tally.uncounted > 0:
		loads := tally.uncounted
		if l.past.ownLock || l.rereads() {
			loads /= 2
		}
		tally.app.countLoads(t.Loads, unit, uint64(loads))
		tally.counted = min(tally.counted+loads, maxTallied)
	}
	tally.closeAt, tally.uncounted = 0, 0
	if tally.refills > 0 {
		tally.nils, tally.refills, tally.loneWaiter, tally.byReader = 0, 0, false, false
	}
}

func (l *lease) rereads() bool { return l.family.Rereads.Or(&l.tally.app.rereads).Yes() }

// queuesForLock reports whether the key's callers may have yet to load: Spring 2.7 has one lock for a whole cache, and
// loaders of other keys are still coming out of it.
func (l *lease) queuesForLock(now clock.Time) bool {
	t := &l.tally
	return t.refills == 0 && t.uncounted > 0 && l.rereads() && now.Sub(t.lastNil) < slowestFill && now.Sub(l.family.RefilledAt()) < unfilledAfter
}

// Withdraw takes back a nil that Miss gave the connection with CountsLater, and that will not be delivered.
func (t *Table) Withdraw(unit uint64, conn *Conn) {
	l := t.leases.Find(unit)
	if l == nil {
		return
	}
	defer t.leases.Unlock(unit)
	tally := &l.tally
	tally.unanswered, tally.uncounted, tally.nils = tally.unanswered-min(tally.unanswered, 1), tally.uncounted-min(tally.uncounted, 1), tally.nils-min(tally.nils, 1)
	if tally.unanswered == 0 && l.holder.conn == conn {
		tally.firstNil = 0
		l.stop()
	}
}

// Outstanding is the nils of a key that no write has followed.
type Outstanding struct {
	Nils   int
	Holder *Conn
}

// Outstanding returns the unit's unanswered nils.
func (t *Table) Outstanding(unit uint64, now clock.Time) Outstanding {
	l := t.leases.Find(unit)
	if l == nil {
		return Outstanding{}
	}
	defer t.leases.Unlock(unit)
	if now.Sub(l.tally.lastNil) > RefillWithin {
		return Outstanding{}
	}
	return Outstanding{int(l.tally.unanswered), l.holder.conn}
}
