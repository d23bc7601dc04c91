package policy

// In shadow mode every defence runs and counts, and none acts. This file is the boundary: decisions pass through it
// on their way out. What the proxy does without asking, it does under conf.Config.Acting, where it is all switched off.

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy/lease"
	"seawall/policy/redelete"
)

// unlessShadow is the way out for the refusal of a read that has just arrived.
func (a *Arrival) unlessShadow(refusal error) error {
	if a.engine.settings.Load().Shadow {
		return nil
	}
	return refusal
}

// unlessShadow is the way out for a read's decision.
func (r *Read) unlessShadow(decision Decision) Decision {
	if !r.settings.Shadow {
		return decision
	}
	if r.Part != Attached { // the application gets the miss after all
		r.Reader.Conn.CountLoad(&r.engine.Loads, r.Key.Hash)
	}
	return Decision{}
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

// queueDelete is the way out for a delete of Seawall's own.
func (e *Engine) queueDelete(key *Key, owner redelete.Owner, due clock.Time, outcome status.Outcome) {
	e.count(key, outcome)
	if !e.settings.Load().Shadow {
		e.Deletes.Add(key.Hash, redelete.Deletion{Key: string(key.Name), Owner: owner}, due, outcome == status.DeleteSuspect)
	}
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

// shadowMiss keeps the read from waiting, and stands in for the copy that the key would have had.
func (r *Read) shadowMiss() {
	if !r.settings.Shadow {
		return
	}
	e, rule, now := r.engine, r.Key.Rule, r.Reader.Now
	r.Reader.Parker = nil
	if rule == nil || !r.settings.Defences.Replica {
		return
	}
	r.Reader.HasValue = rule.Stale > 0 && e.seen.read.Has(r.Key.Hash, now, rule.Stale)
	if e.seen.unchanged.Has(r.Key.Hash) && e.seen.read.Has(r.Key.Hash, now, 2*r.family.SlowFill()+100*time.Millisecond) && r.refreshesEarly() {
		r.count(status.RefreshedEarly)
	}
	e.seen.unchanged.Remove(r.Key.Hash)
}

// couldNotPark takes a reader that got the miss only because it cannot wait.
func (r *Read) couldNotPark() {
	switch {
	case r.settings.Shadow:
		r.count(status.LeaseParked)
	case r.Part == Only:
		r.family.Unparkable.Add(1)
	}
}

// shadowWrote counts the readers that would have waited for a refill, and the TTL that it would have had.
func (e *Engine) shadowWrote(key *Key, w *Write, refill lease.Refill) {
	if !e.settings.Load().Shadow {
		return
	}
	if refill.Unparked > 0 {
		e.Outcomes.Add(key.Hash, key.refilledOutcome(e.familyOf(key)), uint64(refill.Unparked))
	}
	if w.givenTTL > 0 && w.Changed {
		e.Expiries.WouldSet(key.forecast(), w.givenTTL, w.Now)
	}
}

// spares reports whether a refusal is to be counted as a load avoided at once: in shadow mode a refill follows anyway.
func (r *Read) spares() bool { return r.settings.Shadow }
