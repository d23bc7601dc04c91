// Package loads counts an application's database queries from its misses and writes. It decides nothing.
//
// A miss is not always a query: a loader may read twice, and the callers behind its lock never load. But every loader
// writes, unless it finds no row. So a key costs one load for each write that answers a miss or, if nobody writes it,
// one for each miss. Either way the first miss is a load, so that one is counted at once.
package loads

import (
	"cmp"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/callers"
	"seawall/policy/family"
	"seawall/policy/internal/table"
)

const (
	// RefillWithin is how long after a miss a write is taken to answer it.
	RefillWithin = time.Minute
	// unwrittenAfter is the least time for which a write is awaited before the misses themselves are counted.
	unwrittenAfter = 1500 * time.Millisecond
	lockedFor      = 10 * time.Second
	maxMisses      = 1 << 15
)

// Counting says how a miss counts.
type Counting uint8

// The ways.
const (
	Always    Counting = iota
	IfWritten          // nothing else shows that a database is behind the key
	Never              // it is loaded together with another, or is state
)

// Miss is a nil that a client gets.
type Miss struct {
	Conn     *callers.Conn
	Counting Counting
	Family   *family.Family
}

// Unanswered is the misses of a key that no write has answered.
type Unanswered struct {
	Misses               int
	Since                clock.Time // the first miss since the key was last written or deleted, or 0
	Oldest, Last         clock.Time
	OldestConn, LastConn uint32       // enough of their ids
	App                  *callers.App // of the last
	// Unsure is set if a write that was taken for a refill may have been an update, so that the refill is yet to come.
	Unsure bool
}

type record struct {
	since, oldest, lastMiss clock.Time
	family                  *family.Family
	app                     *callers.App
	oldestConn, lastConn    uint32
	unsure                  bool
	counting                Counting

	unanswered       uint16
	counted, pending uint16 // of those: the ones that are counted already, and that will be if no write comes
}

// patience is how long a write is awaited.
func patience(f *family.Family) time.Duration { return max(unwrittenAfter, 2*f.SlowFill()) }

// isUnwritten reports whether the key's misses are themselves to be counted. Where loaders read twice, most of them wait
// behind the application's own lock, and a slow query must not count them all.
func (r *record) isUnwritten(now clock.Time) bool {
	waited := now.Sub(cmp.Or(r.since, r.lastMiss))
	return waited >= patience(r.family) && (waited >= lockedFor || !r.family.ReadsTwice())
}

// Ledger has the recent misses of each key. The zero value is empty, and it is safe for concurrent use.
type Ledger struct {
	Total   status.Counter
	records table.Table[record]
}

// Count adds loads that the caller has seen in some other way.
func (l *Ledger) Count(app *callers.App, f *family.Family, unit uint64, n uint16) {
	if n == 0 {
		return
	}
	f.Loads.Add(uint64(n))
	l.Total.Add(unit, uint64(n))
	app.CountLoads(uint64(n))
}

// Missed records a miss, and reports whether it is the first since the key was last written.
func (l *Ledger) Missed(unit uint64, m Miss, now clock.Time) (first bool) {
	r := l.records.Ensure(unit, now, func(r *record, _ clock.Time) clock.Time { return r.lastMiss }, func(r *record) { l.countPending(unit, r) })
	defer l.records.Unlock(unit)
	if now.Sub(r.lastMiss) > RefillWithin {
		*r = record{}
	}
	isAfterPause := now.Sub(r.lastMiss) > 4*patience(m.Family)
	if isAfterPause && r.unanswered > 0 { // their loaders have most likely failed, or had read twice
		l.countPending(unit, r)
		r.unanswered, r.counted, r.unsure = 0, 0, true
	}
	if first = r.since == 0 || isAfterPause; first {
		r.since = now
	}
	if r.unanswered == 0 {
		r.oldest, r.oldestConn = now, uint32(m.Conn.ID)
	}
	r.lastMiss, r.lastConn, r.app, r.family, r.counting = now, uint32(m.Conn.ID), m.Conn.App(), m.Family, m.Counting
	if r.unanswered == maxMisses {
		l.countPending(unit, r)
		r.unanswered, r.counted = maxMisses/2, min(r.counted, maxMisses/2)
	}
	r.unanswered++
	switch {
	case m.Counting != Always:
	case first:
		r.counted++
		l.Count(r.app, r.family, unit, 1)
	case r.isUnwritten(now): // nobody writes it, so each miss is counted as it comes
		r.pending++
		l.countPending(unit, r)
	default:
		r.pending++
		l.records.Mark(unit)
	}
	return first
}

func (l *Ledger) countPending(unit uint64, r *record) {
	l.Count(r.app, r.family, unit, r.pending)
	r.counted, r.pending = r.counted+r.pending, 0
}

// Tick counts the misses of keys that nobody has written in time.
func (l *Ledger) Tick(now clock.Time) {
	l.records.Visit(func(unit uint64, r *record) bool {
		if r.pending > 0 && r.isUnwritten(now) {
			l.countPending(unit, r)
		}
		return r.pending > 0
	})
}

func (r *record) describe(now clock.Time) Unanswered {
	if now.Sub(r.lastMiss) > RefillWithin {
		return Unanswered{}
	}
	return Unanswered{int(r.unanswered), r.since, r.oldest, r.lastMiss, r.oldestConn, r.lastConn, r.app, r.unsure}
}

// Unanswered returns the key's misses that a write could answer.
func (l *Ledger) Unanswered(unit uint64, now clock.Time) Unanswered {
	r := l.records.Find(unit)
	if r == nil {
		return Unanswered{}
	}
	defer l.records.Unlock(unit)
	return r.describe(now)
}

// Wrote records a write of a value, and returns the misses as they were before it. It answers one of them, if any.
func (l *Ledger) Wrote(unit uint64, now clock.Time) (before Unanswered) {
	r := l.records.Find(unit)
	if r == nil {
		return before
	}
	defer l.records.Unlock(unit)
	before = r.describe(now)
	r.since, r.pending = 0, 0
	switch {
	case before.Misses == 0:
		return before
	case r.counted > 0:
		r.counted--
	case r.counting != Never:
		l.Count(r.app, r.family, unit, 1)
	}
	r.unanswered--
	return before
}

// Removed records a delete. The next miss is then a first one.
func (l *Ledger) Removed(unit uint64) {
	if r := l.records.Find(unit); r != nil {
		r.since = 0
		l.records.Unlock(unit)
	}
}

// Doubt records that a write which answered a miss may have been an update.
func (l *Ledger) Doubt(unit uint64) {
	if r := l.records.Find(unit); r != nil {
		r.unsure = true
		l.records.Unlock(unit)
	}
}
