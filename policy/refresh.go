package policy

// Shortly before a declared string expires, one reader gets a miss and refills it. The others still get the value. That
// reader holds the key's lease, so package lease decides who it is, and whether the key is read often enough.
//
// That is safe only where one plain SET replaces the value. A collection's refill would add to what is there, so a
// collection expires when Redis says so, and its last value bridges the reload.

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/policy/family"
	"seawall/policy/lease"
)

const (
	leadFills    = 3
	shortestLead = 250 * time.Millisecond
	// probeMemory is how long after EXISTS or TTL a read may rely on its answer. An application that asks first does so
	// every time, and an operator's one TTL must not switch a key's refresh off.
	probeMemory = 2 * time.Second
)

func lead(f *family.Family) time.Duration { return max(leadFills*f.SlowFill(), shortestLead) }

func (r *Rule) fitLead(f *family.Family) {
	longest := r.lead.Load()
	r.lead.Store(max(int64(lead(f)), longest-longest/64))
}

// NearsExpiry reports whether a read of a key that expires then, or never for 0, is one for Expiring.
func (r *Rule) NearsExpiry(expiresAt, now clock.Time) bool {
	return r != nil && expiresAt != 0 && int64(expiresAt.Sub(now)) < r.lead.Load()
}

// noteProbe remembers the keys for which the application asks before it reads them. Told that such a key is there, it
// would take a miss of the read for a row without content. A TTL that follows a refill is the loader's own: MyBatis
// asks whether the hash still needs an EXPIRE.
func noteProbe(a *Arrival) error {
	if e := a.engine; a.Style.Probes() && a.Key.Rule != nil && (a.Style != command.MissTTL || !e.JustRefilled(a.Key, e.Clock.Now())) {
		e.seen.probed.Add(a.Key.Hash, e.tickedAt.Load())
	}
	return nil
}

func (r *Read) followsProbe() bool {
	return !r.Style.Probes() && r.engine.seen.probed.Has(r.Key.Hash, r.engine.tickedAt.Load(), probeMemory)
}

// Vouched records that a probe has been told, in Redis's absence, that the key is there.
func (e *Engine) Vouched(key *Key, now clock.Time) { e.seen.vouched.Add(key.Hash, now) }

// IsVouchedFor reports whether that was less than so long ago.
func (e *Engine) IsVouchedFor(key *Key, now clock.Time, within time.Duration) bool {
	return e.seen.vouched.Has(key.Hash, now, within)
}

func (r *Read) refreshesEarly() bool {
	rule, f := r.Key.Rule, r.family
	return rule != nil && rule.EarlyRefresh && r.settings.Defences.EarlyRefresh && f.LoadsAfter(r.Style) && !r.followsProbe() &&
		f.Refresh.Pays(r.Reader.Now) && !rule.keepsOut(r.Key) && r.Field == nil && !r.Style.IsOfCollection()
}

// BridgesExpiry reports whether the key's last value may answer readers while one of them reloads it.
func (e *Engine) BridgesExpiry(key *Key) bool {
	return key.Rule.EarlyRefresh && e.settings.Load().Defences.EarlyRefresh && e.familyOf(key).Refills.Load() > 0 && key.Rule != nil
}

// Expiring takes a read that has a value at hand, of a key that nears its expiry. lifetime is about the TTL that it was
// given. The verdict is Refresh or Proceed.
func (e *Engine) Expiring(r *Read, expiresAt clock.Time, lifetime time.Duration) Decision {
	r.engine, r.settings, r.family = e, e.settings.Load(), e.familyOf(r.Key)
	if left := expiresAt.Sub(r.Reader.Now); left <= 0 || left > min(lead(r.family), lifetime/2) || r.Keeps || !r.refreshesEarly() {
		return Decision{}
	}
	terms := r.leaseTerms()
	terms.ExpiresAt = expiresAt
	r.Reader.HasValue, r.Reader.Parker = true, nil
	if verdict := e.Leases.Miss(terms, r.Reader); verdict == lease.Load {
		return r.unlessShadow(Decision{Verdict: Refresh})
	}
	return Decision{}
}

// entry is the life of a field that a framework's script stores, and times by itself.
type entry struct{ storedAt, expiresAt clock.Time }

func (e *Engine) storeEntry(unit uint64, w *Write) {
	stored := e.entries.Ensure(unit, w.Now, func(e *entry, _ clock.Time) clock.Time { return e.storedAt }, nil)
	defer e.entries.Unlock(unit)
	switch lifetime := w.EntryLifetime(); {
	case w.RemovesFields() || !w.Changed:
		*stored = entry{}
	case lifetime > 0:
		*stored = entry{w.Now, w.Now.Add(lifetime)}
	default:
		*stored = entry{storedAt: w.Now}
	}
}

// EntryExpiry returns when a field that a framework's script has stored through this proxy expires, or 0 for never.
func (e *Engine) EntryExpiry(unit uint64) (expiresAt clock.Time, known bool) {
	stored := e.entries.Find(unit)
	if stored == nil {
		return 0, false
	}
	defer e.entries.Unlock(unit)
	return stored.expiresAt, stored.storedAt != 0
}
