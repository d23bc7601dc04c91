package policy

// A key is absent when two of its misses have gone unfilled, each while the database was seen to work: some other miss
// of the rule that began just after it was refilled. One is not enough, because it can come in the last moment of an
// outage. The second comes after the database has answered again. A key that has had a value is never absent.

import (
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/family"
)

const (
	// strikeLifetime: misses further apart say nothing of each other, as the key may have come and gone between.
	strikeLifetime = 20 * time.Second
	// strikeSpan is the least time that a loader is given.
	strikeSpan = 900 * time.Millisecond
	logStep    = 50 * time.Millisecond
)

// absence is the record of one key or field.
type absence struct {
	since           clock.Time // the first miss
	missedAt, until clock.Time
	slowFill        time.Duration // the family's at the first miss: quick refills of other keys soon wear that down
	second          bool          // the miss at missedAt is
}

// refillLog has, for each step of the last 51 s, when a rule's last miss began that was later refilled.
type refillLog [1024]clock.Atomic

func step(t clock.Time) int64 { return int64(t) / int64(logStep) }

// sawRefill takes a refill of a key of the rule, which may be nil.
func (r *Rule) sawRefill(f *family.Family, missedAt clock.Time) {
	if r != nil {
		r.refills[step(missedAt)%int64(len(r.refills))].Raise(missedAt)
		r.fitLead(f)
	}
}

func (log *refillLog) databaseWorked(after clock.Time) bool {
	for i := step(after); i <= step(after.Add(strikeSpan)); i++ {
		if missedAt := log[i%int64(len(log))].Load(); missedAt > after && step(missedAt) == i {
			return true
		}
	}
	return false
}

func (r *Read) learnsAbsence() bool {
	rule := r.Key.Rule
	return rule != nil && rule.AbsentTTL > 0 && r.settings.Defences.Gate && r.understands(rule.Placeholder) && r.Part != Attached
}

func rememberAbsent(r *Read) Decision {
	if r.learnsAbsence() && r.isAbsent() {
		return r.refuse(status.GateAbsent, r.Key.Rule.Placeholder)
	}
	return Decision{}
}

func (r *Read) isAbsent() bool {
	e, unit, rule, now := r.engine, r.Unit(), r.Key.Rule, r.Now
	a := e.absences.Find(unit)
	if a == nil {
		return false
	}
	defer e.absences.Unlock(unit)
	switch waited := now.Sub(a.missedAt); {
	case a.since <= e.removedAt(r.Key) || e.seen.value.Has(unit):
		*a = absence{}
	case a.missedAt == 0:
	case waited > strikeLifetime || waited >= 2*strikeSpan && !rule.refills.databaseWorked(a.missedAt):
		*a = absence{}
	case a.second && waited >= max(rule.Wait, strikeSpan, 2*r.family.SlowFill(), 2*a.slowFill) && rule.refills.databaseWorked(a.missedAt):
		*a = absence{since: a.since, until: now.Add(rule.AbsentTTL)}
	}
	return now < a.until
}

func absenceWorth(a *absence, now clock.Time) clock.Time {
	if now < a.until {
		return now.Add(time.Minute)
	}
	return a.missedAt
}

// awaitRefill records that the read is given its miss.
func (r *Read) awaitRefill() {
	unit, now := r.Unit(), r.Now
	a := r.engine.absences.Ensure(unit, now, absenceWorth, nil)
	defer r.engine.absences.Unlock(unit)
	switch {
	case a.missedAt == 0:
		*a = absence{since: now, missedAt: now, slowFill: r.family.SlowFill()}
	case !a.second && r.Key.Rule.refills.databaseWorked(a.missedAt):
		a.second, a.missedAt, a.slowFill = true, now, max(a.slowFill, r.family.SlowFill())
	}
}

func (e *Engine) clearAbsence(unit uint64) {
	if a := e.absences.Find(unit); a != nil {
		*a = absence{}
		e.absences.Unlock(unit)
	}
}

// Purged records a flush, or a search by pattern. An application that purges by pattern sends no DEL for a key that
// is absent, so any key may have been meant.
func (e *Engine) Purged() { e.purgedAt.Raise(e.Clock.Now()) }

// removedAt returns the last time at which the key may have been deleted.
func (e *Engine) removedAt(key *Key) clock.Time {
	return max(e.purgedAt.Load(), e.seen.removed.At(key.Hash).Load())
}
