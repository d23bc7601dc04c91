package policy

// The terms on which a read meets its key's lease. The rules of waiting are package lease's.

import (
	"crypto/sha256"
	"fmt"
	"time"

	"seawall/conf"
	"seawall/internal/status"
	"seawall/policy/family"
	"seawall/policy/lease"
)

// doubtLasts is how long after a delete its update may still be uncommitted.
const doubtLasts = 10 * time.Second

var tryAgain = &conf.Answer{Error: "TRYAGAIN seawall: another caller is loading this key"}

// wait returns the longest that a reader of the rule's keys may be parked. The rule is nil for undeclared keys.
func (s *settings) wait(rule *Rule) time.Duration {
	if rule == nil || !s.Defences.Leases {
		return 0
	}
	return rule.Wait
}

func (r *Read) leaseTerms() *lease.Terms {
	e, rule, unit := r.engine, r.Key.Rule, r.unit()
	r.terms = lease.Terms{
		Unit: unit, Family: r.family, Style: r.Style, Wait: r.settings.wait(rule), Declared: rule != nil,
		Known:    e.seen.value.Has(unit) || r.Field == nil && rule.vouchesFor(r.Key, r.Reader.Now),
		TryAgain: rule != nil && rule.Preset != nil && rule.Preset.TryAgain, OwnLock: r.Key.hasOwnLock(r.family),
	}
	t := &r.terms
	t.Doubted = !r.Appends && !r.Expired && (e.seen.value.Has(unit) || r.Reader.Now.Sub(e.removedAt(r.Key)) < doubtLasts)
	switch {
	case rule == nil && e.isState(r.Key, r.family):
		t.Wait, t.Counting = 0, lease.CountsNever
	case r.Part == Attached:
		t.Counting = lease.CountsNever
	case rule != nil && !t.Known && rule.Preset.IsOptional(r.Key.Text):
		t.Wait, t.Counting = 0, lease.CountsIfRefilled
	case rule == nil && r.family.Refills.Load() == 0: // nothing yet says that there is a database behind it
		t.Counting = lease.CountsIfRefilled
	case r.Part == Several:
		t.Counting = lease.CountsLater
	}
	if rule != nil && t.Counting < lease.CountsIfRefilled {
		t.Budget = (*budget)(r)
	}
	if r.settings.acting.Fleet && !r.Outage && e.Arbiter != nil {
		t.Fleet = (*fleetName)(r)
	}
	return t
}

func takeLease(r *Read) Decision {
	e := r.engine
	if r.Reader.HasValue && r.followsProbe() { // it was told that the key is there
		return Decision{Verdict: Stale}
	}
	if len(r.Key.Text) != len(r.Key.Name) && !e.sawJavaKeys.Load() {
		e.sawJavaKeys.Store(true)
	}
	switch e.Leases.Miss(r.leaseTerms(), r.Reader) {
	case lease.Park:
		return Decision{Verdict: Park}
	case lease.Reread:
		return Decision{Verdict: Reread}
	case lease.Bridge:
		return Decision{Verdict: Stale}
	case lease.TryAgain:
		return Decision{Refuse, tryAgain}
	case lease.OverBudget:
		return r.overBudget()
	case lease.WouldPark:
		r.couldNotPark()
	}
	if r.Outage {
		e.seen.invented.Add(r.Key.Hash, r.Reader.Now)
	}
	if r.learnsAbsence() {
		r.awaitRefill()
	}
	return Decision{}
}

// foundRefill takes a read that has missed, and now has a value.
func (r *Read) foundRefill() Decision {
	r.family = r.engine.familyOf(r.Key)
	verdict, missedAt := r.engine.Leases.Hit(r.leaseTerms(), r.Reader)
	switch verdict {
	case lease.Park:
		return Decision{Verdict: Park}
	case lease.Reread:
		return Decision{Verdict: Reread}
	case lease.Load:
		return Decision{Verdict: Refresh}
	}
	if !r.Missed {
		return Decision{}
	}
	if missedAt != 0 {
		r.Key.Rule.sawRefill(r.family, missedAt)
	}
	if r.terms.Counting != lease.CountsNever {
		r.count(r.Key.refilledOutcome(r.family))
	}
	return Decision{}
}

func (key *Key) hasOwnLock(f *family.Family) bool {
	p := key.frameworkIn(f)
	return p != nil && p.OwnLock
}

// refilledOutcome is that of a reader that has waited for the refill. It claims no load that a framework's own lock may
// have avoided.
func (key *Key) refilledOutcome(f *family.Family) status.Outcome {
	if key.hasOwnLock(f) {
		return status.LeaseRefilledBehindLock
	}
	return status.LeaseRefilled
}

// Held reports whether some reader is still expected to refill what the read asks for.
func (e *Engine) Held(r *Read) bool { return e.Leases.Held(r.unit(), r.Reader.Now) }

// Withdraw takes back a miss that Miss gave one of several keys, and that will not be delivered.
func (e *Engine) Withdraw(r *Read) {
	if rule := r.Key.Rule; rule != nil && r.Part != Attached && rule.LoadsPerSecond > 0 && e.settings.Load().Defences.Budget {
		rule.budget.loads.giveBack(rule.LoadsPerSecond)
	}
	e.Leases.Withdraw(r.unit(), r.Reader.Conn)
}

type fleetName Read

// FleetName implements lease.Namer. It hides the key, which can be a secret.
func (r *fleetName) FleetName() string {
	name := r.Key.Name
	if r.Field != nil {
		name = fmt.Appendf(nil, "%d:%s%s", len(name), name, r.Field)
	}
	digest := sha256.Sum256(name)
	return fmt.Sprintf("seawall:lease:{%x}:%d", digest[:16], r.Key.DB)
}
