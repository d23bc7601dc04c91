package policy

// A placeholder or a fallback saves a query only if the application believes it. Laravel reads its own null as a miss,
// and Rails an error. Those load the row all the same, and give themselves away by refilling the key. So a refusal
// counts as a load avoided once no refill has followed it, and as a load if one does.

import (
	"time"

	"seawall/conf"
	"seawall/internal/clock"
	"seawall/internal/status"
	"seawall/policy/family"
	"seawall/policy/lease"
)

// refillAfterRefusal is the least time for which such a refill is awaited.
const refillAfterRefusal = time.Second

// refusals are those of one key that may yet be followed by a refill, in two generations.
type refusals struct {
	family     *family.Family
	since      clock.Time // when the young ones began
	young, old uint32
	spared     status.Outcome
}

// understands reports whether an answer has a form that the read can take. No value can stand for a collection.
func (r *Read) understands(answer *conf.Answer) bool {
	return answer != nil && (answer.Error != "" || !r.Style.IsOfCollection())
}

// refuse gives a read that missed an answer of its rule's.
func (r *Read) refuse(outcome status.Outcome, answer *conf.Answer) Decision {
	spared := status.BudgetSpared
	if answer == r.Key.Rule.Placeholder {
		spared = status.GateSpared
	}
	r.count(outcome)
	switch {
	case r.Part == Attached || r.Style.Probes() && answer.Error == "": // the read that follows a probe is refused too
	case r.spares():
		r.count(spared)
	default:
		e, unit := r.engine, r.unit()
		pending := e.refusals.Ensure(unit, r.Reader.Now, func(r *refusals, _ clock.Time) clock.Time { return r.since }, e.evictRefusals)
		if pending.young+pending.old == 0 {
			pending.since = r.Reader.Now
		}
		pending.family, pending.spared, pending.young = r.family, spared, pending.young+1
		e.refusals.Mark(unit)
		e.refusals.Unlock(unit)
		r.family.Refusals.Add(1)
	}
	return Decision{Refuse, answer}
}

func (e *Engine) evictRefusals(r *refusals) { e.countSpared(uint64(r.since), r, r.young+r.old) }

func (e *Engine) countSpared(stripe uint64, r *refusals, n uint32) {
	if n > 0 && !r.family.IgnoresRefusals() {
		e.Outcomes.Add(stripe, r.spared, uint64(n))
	}
}

// ageRefusals counts those that no refill has followed in time, and reports whether any are left.
func (e *Engine) ageRefusals(unit uint64, r *refusals, now clock.Time) bool {
	if r.young+r.old > 0 && now.Sub(r.since) >= max(refillAfterRefusal, 2*r.family.SlowFill()) {
		e.countSpared(unit, r, r.old)
		r.since, r.young, r.old = now, 0, r.young
	}
	return r.young+r.old > 0
}

// refilledAfterRefusal takes a write that answers no miss, and reports whether it shows a load.
func (e *Engine) refilledAfterRefusal(unit uint64, writer *lease.Conn) bool {
	r := e.refusals.Find(unit)
	if r == nil {
		return false
	}
	defer e.refusals.Unlock(unit)
	switch {
	case r.old > 0:
		r.old--
	case r.young > 0:
		r.young--
	default:
		return false
	}
	writer.CountLoad(&e.Loads, unit)
	e.Outcomes.Add(unit, status.PlaceholderIgnored, 1)
	if f := r.family; f.IgnoredRefusal() {
		e.Log.Warn("the application loads rows for which it got the placeholder or the fallback, so these spare the database nothing; "+
			"set the rule's preset, or a value that it reads as no such row", "rule", f.Rule, "family", f.Shape)
	}
	return true
}
