package policy

// A key is absent when two of its misses have gone unfilled, each while the database was seen to work: some other miss
// of the rule that began just after it was refilled. One is not enough, because it can come in the last moment of an
// outage. The second comes after the database has answered again.

import (
	"sync/atomic"
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy/family"
	"seawall/policy/lease"
)

const (
	// strikeLifetime: misses further apart say nothing of each other, as the key may have come and gone between.
	strikeLifetime = 20 * time.Second
	// A loader is given strikeSpan at least. If its connection has gone on to other things, and the key is not known to
	// have had a value, it is given only busyFills of the family's slow refills and at least busySpan; and while floodKeys
	// keys a second go unfilled, floodFills and floodSpan.
	strikeSpan            = 900 * time.Millisecond
	busyFills, busySpan   = 8, 200 * time.Millisecond
	floodFills, floodSpan = 4, 50 * time.Millisecond
	floodKeys             = 16
	logStep               = 50 * time.Millisecond
)

// absence is the record of one key or field.
type absence struct {
	missedAt, until clock.Time
	loader          *lease.Conn
	slowFill        time.Duration // the family's at the first miss: quick refills of other keys soon wear that down
	second          bool          // the miss at missedAt is
	overdue         bool          // it has been counted towards a flood
}

// absenceState is that of one rule.
type absenceState struct {
	overdue atomic.Int32 // keys, lately
	// refilled has, for each step of the last 51 s, when its last miss began that was later refilled.
	refilled [1024]clock.Atomic
}

func (s *absenceState) eachSecond() { s.overdue.Store(s.overdue.Load() / 2) }

func step(t clock.Time) int64 { return int64(t) / int64(logStep) }

// sawRefill takes a refill of a key of the rule, which may be nil.
func (r *Rule) sawRefill(f *family.Family, missedAt clock.Time) {
	if r != nil {
		r.absence.refilled[step(missedAt)%int64(len(r.absence.refilled))].Raise(missedAt)
		r.fitLead(f)
	}
}

func (s *absenceState) databaseWorked(after clock.Time) bool {
	for i := step(after); i <= step(after.Add(strikeSpan)); i++ {
		if missedAt := s.refilled[i%int64(len(s.refilled))].Load(); missedAt > after && step(missedAt) == i {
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
	unit, rule, now := r.unit(), r.Key.Rule, r.Reader.Now
	a := r.engine.absences.Find(unit)
	if a == nil {
		return false
	}
	defer r.engine.absences.Unlock(unit)
	switch waited := now.Sub(a.missedAt); {
	case a.missedAt == 0:
	case waited > strikeLifetime || waited >= 2*strikeSpan && !rule.absence.databaseWorked(a.missedAt):
		*a = absence{}
	case a.second && waited >= r.refillSpan(a) && rule.absence.databaseWorked(a.missedAt):
		*a = absence{until: now.Add(rule.AbsentTTL)}
	}
	return now < a.until
}

// refillSpan returns how long the key's loader is given.
func (r *Read) refillSpan(a *absence) time.Duration {
	rule, slowFill := r.Key.Rule, max(r.family.SlowFill(), a.slowFill)
	short := max(floodFills*slowFill, floodSpan)
	if r.Reader.Now.Sub(a.missedAt) < short || slowFill == 0 || a.loader.SilentSince(a.missedAt) || r.engine.seen.value.Has(r.unit()) {
		return max(r.settings.wait(rule), strikeSpan, 2*slowFill)
	}
	if !a.overdue {
		a.overdue = true
		rule.absence.overdue.Add(1)
	}
	if rule.absence.overdue.Load() >= floodKeys {
		return short
	}
	return max(busyFills*slowFill, busySpan)
}

func absenceWorth(a *absence, now clock.Time) clock.Time {
	if now < a.until {
		return now.Add(time.Minute)
	}
	return a.missedAt
}

// firstMissIsOver is false while its loader may be at work: two loads that the same outage cuts off are one sign.
func (r *Read) firstMissIsOver(a *absence) bool {
	return r.Key.Rule.absence.databaseWorked(a.missedAt) && (!a.loader.SilentSince(a.missedAt) || r.Reader.Now.Sub(a.missedAt) >= strikeSpan)
}

// awaitRefill records that the read is given its miss.
func (r *Read) awaitRefill() {
	unit := r.unit()
	a := r.engine.absences.Ensure(unit, r.Reader.Now, absenceWorth, nil)
	defer r.engine.absences.Unlock(unit)
	if a.missedAt == 0 || !a.second && r.firstMissIsOver(a) {
		a.slowFill = max(a.slowFill, r.family.SlowFill())
		a.second, a.missedAt, a.loader = a.missedAt != 0, r.Reader.Now, r.Reader.Conn
	}
}

// placeholderFor returns what a write is to store in place of its own value, or nil. Laravel stores a null for a missing
// row, and reads it as a miss. As the key is then there, nothing else could keep its readers from the database.
func (e *Engine) placeholderFor(key *Key, w *Write) []byte {
	rule := key.Rule
	if rule.AbsentTTL == 0 || rule.Placeholder.Error != "" || !rule.Preset.Ignores(w.Value()) || !w.Store.Open || w.Spec != command.Set && w.Spec != command.SetEx ||
		!e.settings.Load().Defences.Gate {
		return nil
	}
	return rule.Placeholder.Value
}

func (e *Engine) clearAbsence(unit uint64) {
	if a := e.absences.Find(unit); a != nil {
		*a = absence{}
		e.absences.Unlock(unit)
	}
}
