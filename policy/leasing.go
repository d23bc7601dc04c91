package policy

// The shell around package lease. It keeps each key's lease under a lock, gives it the facts that its rules need, and
// carries out the effects that do not concern the reader.

import (
	"crypto/sha256"
	"fmt"
	"math"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/callers"
	"seawall/policy/family"
	"seawall/policy/internal/table"
	"seawall/policy/lease"
)

// Arbiter shares leases between proxies. Its methods must not block.
type Arbiter interface {
	// Claim takes the named lease for ttl, unless another proxy holds it. It calls done later, with FleetWon, FleetLost
	// or FleetRefused.
	Claim(name string, ttl time.Duration, done func(status.Outcome))
	// Release ends the named leases.
	Release(names ...string)
}

// leases is safe for concurrent use.
type leases struct {
	records table.Table[lease.Lease]
	callers *callers.Table
	options *Options

	dismissedAt clock.Atomic // see lease.Dismiss
}

// subject is the key or field that an event is about.
type subject struct {
	key    *Key
	field  []byte
	unit   uint64
	family *family.Family
}

func leaseWorth(l *lease.Lease, now clock.Time) clock.Time {
	if worth, mayGo := l.Worth(now); mayGo {
		return worth
	}
	return table.Pinned
}

// step gives the lease an event, and returns the effect for its reader. Without a lease, the reader gets what it found.
func (t *leases) step(of subject, event *lease.Event, reader *Read, now clock.Time) lease.Effect {
	if reader != nil && reader.WouldBlock {
		event.Reader.FullSince, event.Reader.Holds = reader.Conn.FullSince(now), t.isHeldBy(reader.Conn.LastLease, reader.Conn.ID)
	}
	var l *lease.Lease
	answer := lease.Effect{Action: lease.GiveValue, Outcome: status.NoOutcome}
	switch event.Kind {
	case lease.Missed:
		answer = lease.Effect{Action: lease.GiveNil, Outcome: status.LeaseOverflow}
		fallthrough
	case lease.Expiring:
		l = t.records.Ensure(of.unit, now, leaseWorth, nil)
	default:
		l = t.records.Find(of.unit)
	}
	if l == nil {
		return answer
	}
	if reader != nil {
		holder, since := l.HeldBy()
		event.Holder = reader.Conn.Holder(holder, since)
	}
	var few [4]lease.Effect
	effects := l.Step(now, event, few[:0])
	if holder, _ := l.HeldBy(); reader != nil && holder == reader.Conn.ID {
		reader.Conn.LastLease = of.unit
	}
	t.records.Unlock(of.unit)

	for _, effect := range effects {
		switch effect.Action {
		case lease.Wake:
			t.callers.Wake(effect.Conn, of.unit)
		case lease.Claim:
			t.claim(of, effect, now)
		case lease.Release:
			t.options.Arbiter.Release(of.fleetName(lease.FirstRound), of.fleetName(lease.SecondRound), of.fleetName(lease.RecheckRound))
		case lease.Stuck:
			of.key.matched.stuckUntil.Store(effect.Until)
		case lease.Dismiss:
			t.dismissedAt.Store(now)
			if !event.Fleet { // there they may have gone to another proxy's room
				t.options.Outcomes.Add(of.unit, of.key.refilledOutcome(of.family), uint64(effect.Readers))
			}
		case lease.OnePart, lease.Parts:
			of.family.SawParts(effect.Action == lease.Parts)
		default:
			answer = effect
		}
	}
	return answer
}

func (t *leases) claim(of subject, effect lease.Effect, now clock.Time) {
	unit := of.unit
	t.options.Arbiter.Claim(of.fleetName(effect.Round), effect.Until.Sub(now), func(outcome status.Outcome) {
		t.options.Outcomes.Add(unit, outcome, 1)
		event := lease.Event{Kind: lease.Won} // a lease that could not be written is local
		switch isRecheck := effect.Round == lease.RecheckRound; {
		case outcome == status.FleetLost && isRecheck:
			event.Kind = lease.Relieved
		case outcome == status.FleetLost:
			event.Kind = lease.Lost
		case isRecheck:
			return
		}
		t.step(subject{unit: unit}, &event, nil, t.options.Clock.Now())
	})
}

// fleetName is the same on every proxy. It hides the key, which can be a secret.
func (s subject) fleetName(round lease.Round) string {
	name := s.key.Name
	if s.field != nil {
		name = fmt.Appendf(nil, "%d:%s%s", len(name), name, s.field)
	}
	digest := sha256.Sum256(name)
	return fmt.Sprintf("seawall:lease:{%x}:%d:%d", digest[:16], s.key.DB, round)
}

func (t *leases) held(unit uint64, wait time.Duration, sentAt, now clock.Time) bool {
	l := t.records.Find(unit)
	if l == nil {
		return false
	}
	defer t.records.Unlock(unit)
	return l.Held(now, wait) || l.WrittenSince(sentAt)
}

func (t *leases) isHeldBy(unit uint64, conn lease.ConnID) bool {
	l := t.records.Find(unit)
	if l == nil {
		return false
	}
	defer t.records.Unlock(unit)
	holder, _ := l.HeldBy()
	return holder == conn
}

func (t *leases) describe(unit uint64, wait time.Duration, now clock.Time) string {
	l := t.records.Find(unit)
	if l == nil {
		return ""
	}
	defer t.records.Unlock(unit)
	return l.Describe(now, wait)
}

// doubtLasts is how long after a delete its update may still be uncommitted.
const doubtLasts = 10 * time.Second

var tryAgain = &conf.Answer{Error: "TRYAGAIN seawall: another caller is loading this key"}

// wait returns the longest that a reader of the rule's keys may wait. The rule is nil for undeclared keys.
func (s *settings) wait(rule *Rule) time.Duration {
	if rule == nil || !s.Defences.Leases {
		return 0
	}
	return rule.Wait
}

// TriesAgain reports whether the rule's framework answers TRYAGAIN and LOADING by freeing its connection and asking again.
func (r *Rule) TriesAgain() bool { return r.Preset != nil && r.Preset.TryAgain }

// stepLease gives the lease of a declared key an event about the read.
func (r *Read) stepLease(kind lease.Kind, expiresAt clock.Time) lease.Effect {
	e, rule, unit := r.engine, r.Key.matched, r.Unit()
	event := lease.Event{Kind: kind, Reader: r.Reader, Terms: lease.Terms{
		Wait: r.settings.wait(rule), SlowFill: r.family.SlowFill(), ExpiresAt: expiresAt, StuckUntil: rule.stuckUntil.Load(), DismissedAt: e.leases.dismissedAt.Load(),
		Fleet: r.settings.Fleet && !r.Outage && e.Arbiter != nil, TryAgain: rule.TriesAgain(),
		Doubted: kind == lease.Missed && r.mayBeDeleted(), Collection: r.Style.IsOfCollection(), OnePart: r.family.RefillsInOnePart(),
		Stale: rule.Stale > 0,
	}}
	event.Reader.OnlyLooks = r.Style.Probes() && !r.family.AsksFirst()
	if r.family.ReadsTwice() { // the loader's second read is one of the waiters, so only their leaving lets it load
		event.StuckUntil, event.TryAgain, event.ReadsTwice = math.MaxInt64, false, true
	}
	return e.leases.step(subject{r.Key, r.Field, unit, r.family}, &event, r, r.Now)
}

// mayBeDeleted reports whether the missing key may have been deleted lately. A delete of a key that has just expired, or
// that is new to this proxy, shows only in Redis's count.
func (r *Read) mayBeDeleted() bool {
	switch e := r.engine; {
	case r.Appends: // a second refill would make a list longer, unless its loader is seen to delete it first
		return false
	case r.Now.Sub(e.removedAt(r.Key)) < doubtLasts:
		return true
	case r.Outage:
		return false
	case e.seen.value.Has(r.Unit()) && !r.Expired && !r.Emptied && !e.Expiries.JustExpired(r.Key.forecast(), r.Now): // it has vanished early
		return true
	}
	return r.Now.Sub(r.ForeignDeleteAt) < doubtLasts
}

// takeLease is the last of the defences. It decides whether the reader loads, and the budget has the final word on that.
func takeLease(r *Read) Decision {
	switch {
	case r.Key.Rule == nil || r.isOptional():
		return Decision{}
	case r.HasValue && !r.Style.Probes() && (r.family.AsksFirst() || r.engine.IsVouchedFor(r.Key, r.Now)):
		// The application has been told that the key is there, and would take a nil for a row without content.
		return Decision{Verdict: Stale}
	case r.Part == Attached:
		return Decision{}
	case r.settings.Shadow:
		return r.load(lease.Effect{Outcome: r.shadowLease()}, Proceed)
	}
	return r.obey(r.stepLease(lease.Missed, 0), Proceed, Stale)
}

// obey turns the lease's effect into a decision, with the given verdicts for a nil and for a value.
func (r *Read) obey(effect lease.Effect, forNil, forValue Verdict) Decision {
	switch effect.Action {
	case lease.Wait:
		return Decision{Verdict: Park, Until: effect.Until}
	case lease.Reread:
		return Decision{Verdict: Reread}
	case lease.Move:
		r.count(effect.Outcome)
		return Decision{Verdict: Redirect}
	case lease.GiveNil:
		return r.load(effect, forNil)
	case lease.GiveError:
		r.count(effect.Outcome)
		r.family.RetriedAt.Store(r.Now)
		return Decision{Verdict: Refuse, Answer: tryAgain, LetGo: true}
	}
	if effect.Outcome != status.RefreshBridged || !r.Key.hasOwnLock(r.family) {
		r.count(effect.Outcome)
	}
	return Decision{Verdict: forValue}
}

func (r *Read) load(effect lease.Effect, verdict Verdict) Decision {
	if effect.SameLoad || r.afford(effect.Outcome == status.LeaseLed) {
		r.count(effect.Outcome)
		if effect.Outcome == status.LeasePoolRanOut && !r.Waited { // it was queueing for the connection
			r.family.PoolRanOutAt.Store(r.Now)
		}
		return Decision{Verdict: verdict, LetGo: effect.LetGo, Leads: effect.Outcome == status.LeaseLed}
	}
	r.stepLease(lease.Withdrawn, 0)
	if verdict == Refresh { // it has a value
		return Decision{}
	}
	return r.overBudget()
}

// isOptional reports whether the framework asks for the key all the time, without meaning to load it.
func (r *Read) isOptional() bool {
	return r.Key.Rule.Preset.IsOptional(r.Key.Text) && !r.engine.seen.value.Has(r.Unit())
}

// hasOwnLock reports whether the key's application lets only one caller load. Seawall then claims no load as avoided.
func (key *Key) hasOwnLock(f *family.Family) bool {
	p := key.frameworkIn(f)
	return p != nil && p.OwnLock || f.ReadsTwice()
}

func (key *Key) refilledOutcome(f *family.Family) status.Outcome {
	if key.hasOwnLock(f) {
		return status.LeaseRefilledBehindLock
	}
	return status.LeaseRefilled
}
