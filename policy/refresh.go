package policy

// Shortly before a declared string expires, one reader gets a miss and refills it. The others still get the value. That
// reader holds the key's lease, so package lease decides who it is, and whether the key is read often enough.
//
// That is safe only where one plain SET replaces the value. A collection's refill would add to what is there, so a
// collection expires when Redis says so, and its last value bridges the reload.

import (
	"time"

	"seawall/internal/base/clock"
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

func (r *Read) followsProbe() bool {
	return !r.Style.Probes() && r.engine.seen.probed.Has(r.Key.Hash, r.engine.tickedAt.Load(), probeMemory)
}

// Vouched records that a probe has been told that the key is there, though Redis has not said so. The application would
// take a miss of its next read for a row without content.
func (e *Engine) Vouched(key *Key, now clock.Time) { e.seen.vouched.Add(key.Hash, now) }

// IsVouchedFor reports whether that read may still be to come.
func (e *Engine) IsVouchedFor(key *Key, now clock.Time) bool {
	const within = 800 * time.Millisecond // under a second, though it is measured in tenths
	return e.seen.vouched.Has(key.Hash, now, within)
}

func (r *Read) refreshesEarly() bool {
	rule := r.Key.Rule
	return rule != nil && rule.EarlyRefresh && r.settings.Defences.EarlyRefresh && r.Field == nil && r.family.RefreshesAfter(r.Style) &&
		!r.followsProbe() && !rule.keepsOut(r.Key) && r.Now.Sub(r.engine.Races.updates.Bound(r.Key.Hash)) > rule.DeleteAgain
}

// BridgesExpiry reports whether the key's last value may answer readers while one of them reloads it.
func (e *Engine) BridgesExpiry(key *Key) bool {
	return key.Rule.EarlyRefresh && e.settings.Load().Defences.EarlyRefresh && e.families.judge(key).Refills.Load() > 0 && key.Rule != nil
}

// Expiring takes a read that a copy could answer, of a key that nears its expiry. lifetime is about the TTL that it was
// given. The verdict is Refresh or Proceed.
func (e *Engine) Expiring(r *Read, expiresAt clock.Time, lifetime time.Duration) Decision {
	r.begin(e)
	if left := expiresAt.Sub(r.Now); left <= 0 || left > min(lead(r.family), lifetime/2) || r.Keeps || !r.refreshesEarly() {
		return Decision{}
	}
	r.HasValue = true
	return r.obey(r.stepLease(lease.Expiring, expiresAt), Refresh, Proceed)
}
