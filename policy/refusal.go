package policy

// A placeholder or a fallback saves a query only if the application believes it. Laravel reads its own null as a miss,
// and Rails an error. Those load the row all the same, and give themselves away by refilling the key. So a refusal
// counts as a load avoided once no refill has followed it, and as a load if one does.

import (
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/family"
	"seawall/policy/internal/table"
)

// refillAfterRefusal is the least time for which such a refill is awaited.
const refillAfterRefusal = time.Second

// refusals are those that may yet be followed by a refill.
type refusals struct {
	records table.Table[refused]
	options *Options
}

// refused is those of one key, in two generations.
type refused struct {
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
	case r.settings.Shadow: // a refill follows anyway
		r.count(spared)
	default:
		r.engine.refusals.add(r.Unit(), r.family, spared, r.Now)
		r.family.Refusals.Add(1)
	}
	return Decision{Verdict: Refuse, Answer: answer}
}

func (t *refusals) add(unit uint64, f *family.Family, spared status.Outcome, now clock.Time) {
	r := t.records.Ensure(unit, now, func(r *refused, _ clock.Time) clock.Time { return r.since }, func(r *refused) { t.countSpared(unit, r, r.young+r.old) })
	defer t.records.Unlock(unit)
	if r.young+r.old == 0 {
		r.since = now
	}
	r.family, r.spared, r.young = f, spared, r.young+1
	t.records.Mark(unit)
}

func (t *refusals) countSpared(unit uint64, r *refused, n uint32) {
	if n > 0 && !r.family.IgnoresRefusals() {
		t.options.Outcomes.Add(unit, r.spared, uint64(n))
	}
}

// tick counts those that no refill has followed in time.
func (t *refusals) tick(now clock.Time) {
	t.records.Visit(func(unit uint64, r *refused) bool {
		if r.young+r.old > 0 && now.Sub(r.since) >= max(refillAfterRefusal, 2*r.family.SlowFill()) {
			t.countSpared(unit, r, r.old)
			r.since, r.young, r.old = now, 0, r.young
		}
		return r.young+r.old > 0
	})
}

// refilled takes a write that answers no miss, and reports whether it follows a refusal, and so shows a load.
func (t *refusals) refilled(unit uint64) bool {
	r := t.records.Find(unit)
	if r == nil {
		return false
	}
	defer t.records.Unlock(unit)
	switch {
	case r.old > 0:
		r.old--
	case r.young > 0:
		r.young--
	default:
		return false
	}
	t.options.Outcomes.Add(unit, status.PlaceholderIgnored, 1)
	if f := r.family; f.IgnoredRefusal() {
		t.options.Log.Warn("the application loads rows for which it got the placeholder or the fallback, so these spare the database nothing; "+
			"set the rule's preset, or a value that it reads as no such row", "rule", f.Rule, "family", f.Shape)
	}
	return true
}
