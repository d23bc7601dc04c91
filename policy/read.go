package policy

import (
	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/status"
	"seawall/policy/callers"
	"seawall/policy/family"
	"seawall/policy/lease"
	"seawall/policy/loads"
	"seawall/policy/pace"
	"seawall/policy/preset"
)

// afterMiss are the defences that see each key or field that was not there, in their order. They see it again whenever
// a waiting read comes back. The first verdict other than Proceed is the outcome.
var afterMiss = []func(*Read) Decision{gate, rememberAbsent, takeLease}

// Verdict is what a reader gets.
type Verdict uint8

// The verdicts.
const (
	Proceed  Verdict = iota // what it has found. After a miss, the application goes to its database
	Park                    // nothing yet: it comes back at the decision's Until, or when it is woken
	Reread                  // nothing yet: Redis is to be asked again
	Redirect                // a redirection to the waiting room
	Hold                    // nothing yet: Redis is away, and the database has all the loads that it may take
	Stale                   // the key's last value
	Refresh                 // a miss in place of the value, so that it loads the key again
	Refuse                  // the decision's Answer
)

// Decision is the outcome of a read.
type Decision struct {
	Verdict Verdict
	LetGo   bool // callers may be queueing for the reader's connection
	Leads   bool // the reader has taken the key's lease
	Answer  *conf.Answer
	Until   clock.Time
}

// Part is the place of a key or field in its command.
type Part uint8

// The parts.
const (
	Only     Part = iota
	Several       // it is one of several, each of which is loaded by itself
	Attached      // it is loaded together with another
)

// Read is one key, or one field of a hash, that a client asks for.
type Read struct {
	Key    *Key
	Field  []byte // nil for the whole key
	Style  command.Miss
	Part   Part
	Hot    bool
	Preset *preset.Preset // whose script the read is, if any

	lease.Reader
	Conn *callers.Conn
	Now  clock.Time

	Admitted bool // the read has waited for this very key, so the gate has let it pass
	Missed   bool // an earlier attempt of this read found nothing
	Keeps    bool // the client may store what it reads: in a client-side cache, or back under WATCH
	Outage   bool // it is Seawall that has no value, as Redis is away
	Emptied  bool // Redis has lately come back without its keys
	Appends  bool // the key is a list, which a second refill would make longer
	Expired  bool // the key is known to have lasted until its TTL ran out

	ForeignDeleteAt clock.Time // the last time that any key may have been deleted by another route

	engine   *Engine
	settings *settings
	family   *family.Family // nil before a miss
	dice     dice
}

// Unit names the key or its field in every table.
func (r *Read) Unit() uint64 {
	if r.Field != nil {
		return keyhash.Field(r.Key.Hash, r.Field)
	}
	return r.Key.Hash
}

func (r *Read) count(outcome status.Outcome) {
	if outcome != status.NoOutcome {
		r.engine.count(r.Key, outcome)
	}
}

func (r *Read) begin(e *Engine) {
	r.engine, r.settings, r.family = e, e.settings.Load(), e.families.judge(r.Key)
}

// Miss decides what becomes of a read that found no value. If the client gets a miss, GaveMiss must follow.
func (e *Engine) Miss(r *Read) Decision {
	r.begin(e)
	r.family.Recognise(r.Preset)
	if !r.Missed {
		r.family.Misses.Add(1)
		if r.Keeps {
			r.family.Unparkable.Add(1)
		}
	}
	r.shadowMiss()
	for _, defend := range afterMiss {
		decision := defend(r)
		if decision.Verdict == Stale && r.Style.Probes() {
			e.Vouched(r.Key, r.Now)
		}
		if decision.Verdict != Refuse || r.understands(decision.Answer) {
			if decision != (Decision{}) {
				return r.unlessShadow(decision)
			}
		}
	}
	return Decision{}
}

// GaveMiss records that the client gets a miss, and so may go to its database.
func (e *Engine) GaveMiss(r *Read) {
	r.begin(e)
	rule, miss := r.Key.Rule, loads.Miss{Conn: r.Conn, Family: r.family}
	switch {
	case r.Part == Attached || rule == nil && e.families.isState(r.Key, r.family):
		miss.Counting = loads.Never
	case rule == nil && r.family.Refills.Load() == 0 || rule != nil && r.isOptional():
		miss.Counting = loads.IfWritten
	}
	if e.Loads.Missed(r.Unit(), miss, r.Now) {
		r.family.SawFirstMiss(r.Style)
		r.family.SawMissedID(r.Key.id())
	}
	if miss.Counting == loads.Always && e.Recovery.within(recoveryLasts, r.Now) {
		e.Recovery.loads.Admit(pace.Request{}, r.Now)
	}
	if r.Field == nil {
		e.seen.refilled.Remove(r.Key.Hash)
	}
	if r.Outage {
		e.seen.invented.Add(r.Key.Hash, r.Now)
	}
	if r.learnsAbsence() {
		r.awaitRefill()
	}
}

// Withdraw takes back a miss that Miss gave one of several keys, and that will not be delivered.
func (e *Engine) Withdraw(r *Read) {
	if r.begin(e); r.Key.Rule != nil && r.Part != Attached {
		r.giveBack()
		r.Key.Rule.budget.pace.Withdraw(r.Now)
		r.stepLease(lease.Withdrawn, 0)
	}
}

// Held reports whether some reader is still expected to refill what the read asks for, or has just done so.
func (e *Engine) Held(r *Read) bool {
	return r.Key.Rule != nil && e.leases.held(r.Unit(), r.Key.Rule.Wait, r.SentAt, r.Now)
}

// Hit takes a read for which Redis had a value. The verdict is Proceed, unless the value is only a part of a refill
// that the read has waited for, or that refill is to be checked by one more load.
func (e *Engine) Hit(r *Read) Decision {
	r.engine, r.settings = e, e.settings.Load()
	if rule := r.Key.Rule; rule != nil && (r.Missed || rule.Stale > 0 && r.Part == Only && !r.Keeps && !r.followsProbe()) {
		r.family = e.families.judge(r.Key)
		if decision := r.obey(r.stepLease(lease.Found, 0), Refresh, Proceed); decision.Verdict != Proceed {
			return decision
		}
		if r.Missed && r.Part != Attached {
			r.count(r.Key.refilledOutcome(r.family))
		}
	}
	if r.learnsAbsence() {
		e.seen.value.Add(r.Unit())
	}
	r.shadowHit()
	e.HitCopy(r)
	return Decision{}
}

// HitCopy takes a read that a copy answered, which says nothing of any refill.
func (e *Engine) HitCopy(r *Read) {
	// The set is too large for the processor's cache. Under load, a key that matters is read often enough to get in.
	if e.sampler.oneIn(8, &r.dice) {
		e.seen.value.Add(r.Unit())
	}
	e.seen.read.Add(r.Key.Hash, r.Now)
	if weight := e.sampler.weight(&r.dice); weight > 0 && r.Part != Attached {
		e.families.judge(r.Key).Hits.Add(weight)
	}
}
