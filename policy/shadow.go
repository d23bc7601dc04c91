package policy

// In shadow mode every defence runs and counts, and none acts. This file is the boundary: decisions pass through it
// on their way out. What the proxy does without asking, it does under conf.Config.Acting, where it is all switched off.

import (
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/status"
	"seawall/policy/loads"
)

// unlessShadow is the way out for a read's decision.
func (r *Read) unlessShadow(decision Decision) Decision {
	if r.settings.Shadow {
		return Decision{}
	}
	return decision
}

// unlessShadow is the way out for a write's.
func (w *Write) unlessShadow(e *Engine, key *Key, rewrite Rewrite) Rewrite {
	settings := e.settings.Load()
	if !settings.Shadow {
		return rewrite
	}
	e.seen.unchanged.Remove(key.Hash)
	if w.Spec == command.Del && settings.Defences.Unlink && w.Position == 1 {
		e.count(key, status.Unlinked)
	}
	return Rewrite{}
}

// shadowHit counts a read that a copy would have answered.
func (r *Read) shadowHit() {
	if !r.settings.Shadow || r.Key.Rule == nil || !r.settings.Defences.Replica || r.Keeps || r.Part == Attached {
		return
	}
	if r.engine.seen.unchanged.Has(r.Key.Hash) {
		r.count(status.ReplicaHit)
	}
	r.engine.seen.unchanged.Add(r.Key.Hash)
}

// shadowMiss stands in for the copy that the key would have had.
func (r *Read) shadowMiss() {
	if !r.settings.Shadow {
		return
	}
	e, rule, now := r.engine, r.Key.Rule, r.Now
	if rule == nil || !r.settings.Defences.Replica {
		return
	}
	r.HasValue = rule.Stale > 0 && e.seen.read.Has(r.Key.Hash, now, rule.Stale)
	if e.seen.unchanged.Has(r.Key.Hash) && e.seen.read.Has(r.Key.Hash, now, 2*r.family.SlowFill()+100*time.Millisecond) && r.refreshesEarly() {
		r.count(status.RefreshedEarly)
	}
	e.seen.unchanged.Remove(r.Key.Hash)
}

// shadowLease returns what would have become of a miss: the first since a write leads, and the others wait.
func (r *Read) shadowLease() status.Outcome {
	switch {
	case r.settings.wait(r.Key.Rule) == 0:
		return status.NoOutcome
	case r.engine.Loads.Unanswered(r.Unit(), r.Now).Since == 0:
		return status.LeaseLed
	}
	return status.LeaseParked
}

// shadowWrote counts the readers that would have got a refill, and the TTL that it would have had.
func (e *Engine) shadowWrote(key *Key, w *Write, missed loads.Unanswered) {
	settings := e.settings.Load()
	if !settings.Shadow {
		return
	}
	if missed.Misses > 1 && w.Now.Sub(missed.Since) <= settings.wait(key.Rule) {
		e.Outcomes.Add(key.Hash, key.refilledOutcome(e.families.judge(key)), uint64(missed.Misses-1))
	}
	if w.givenTTL > 0 && w.Changed {
		e.Expiries.WouldSet(key.forecast(), w.givenTTL, w.Now)
	}
}
