package policy

import (
	"seawall/conf"
	"seawall/internal/command"
	"seawall/internal/keyhash"
	"seawall/internal/status"
	"seawall/policy/family"
	"seawall/policy/lease"
	"seawall/policy/preset"
)

// afterMiss are the defences that see each key or field that was not there, and again whenever a parked read has missed
// again, in their order. Unless a verdict is Proceed, that is the outcome, and later defences do not see the read.
var afterMiss = []func(*Read) Decision{gate, rememberAbsent, takeLease}

// Verdict is what a reader gets.
type Verdict uint8

// The verdicts.
const (
	Proceed Verdict = iota // what it has found, or is about to. For a miss, the application goes to its database
	Park                   // nothing yet: its Waiter will be woken
	Reread                 // nothing yet: the key was written after Redis answered
	Hold                   // nothing yet: Redis is away, and the database has all that it may take
	Stale                  // the key's last value
	Refresh                // a miss in place of the value, so that it loads the key again
	Refuse                 // the decision's Answer
)

// Decision is the outcome of a read.
type Decision struct {
	Verdict Verdict
	Answer  *conf.Answer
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

	Reader  *lease.Reader
	Missed  bool // an earlier attempt of this read found nothing
	Keeps   bool // the client may store what it reads: in a client-side cache, or back under WATCH
	Outage  bool // it is Seawall that has no value, as Redis is away
	Appends bool // the key is a list, which a second refill would make longer
	Expired bool // the key is known to have lasted until its TTL ran out

	engine   *Engine
	settings *settings
	family   *family.Family // nil before a miss
	terms    lease.Terms
	dice     dice
}

// unit names the key or its field in every table.
func (r *Read) unit() uint64 {
	if r.Field != nil {
		return keyhash.Field(r.Key.Hash, r.Field)
	}
	return r.Key.Hash
}

func (r *Read) count(outcome status.Outcome) { r.engine.count(r.Key, outcome) }

// Miss decides what becomes of a read that found no value.
func (e *Engine) Miss(r *Read) Decision {
	r.engine, r.settings, r.family = e, e.settings.Load(), e.familyOf(r.Key)
	r.family.Recognise(r.Preset)
	if !r.Missed {
		r.family.Misses.Add(1)
	}
	r.shadowMiss()
	for _, defend := range afterMiss {
		decision := defend(r)
		if decision.Verdict != Proceed && (decision.Verdict != Refuse || r.understands(decision.Answer)) {
			return r.unlessShadow(decision)
		}
	}
	return Decision{}
}

// Hit takes a read for which Redis had a value. The verdict is Proceed, unless the value is only a part of a refill
// that the read has waited for, or that refill is to be checked by one more load.
func (e *Engine) Hit(r *Read) Decision {
	r.engine, r.settings = e, e.settings.Load()
	if r.Missed || r.Key.Rule != nil && r.Key.Rule.Stale > 0 && r.Part == Only && !r.Keeps && !r.followsProbe() {
		if decision := r.foundRefill(); decision.Verdict != Proceed {
			return decision
		}
	}
	if r.learnsAbsence() {
		e.seen.value.Add(r.unit())
	}
	r.shadowHit()
	e.HitCopy(r)
	return Decision{}
}

// HitCopy takes a read that a copy answered, which says nothing of any refill.
func (e *Engine) HitCopy(r *Read) {
	// The set is too large for the processor's cache. Under load, a key that matters is read often enough to get in.
	if e.sampler.oneIn(8, &r.dice) {
		e.seen.value.Add(r.unit())
	}
	e.seen.read.Add(r.Key.Hash, r.Reader.Now)
	if weight := e.sampler.weight(&r.dice); weight > 0 && r.Part != Attached {
		e.familyOf(r.Key).Hits.Add(weight)
	}
}
