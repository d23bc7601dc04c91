package policy

// A rule's budget caps the misses that it hands out at loads_per_second. Without that setting, only keys that have a
// stale value are paced, at a few times the usual rate and only after an outage, in case Redis has come back empty.

import (
	"math"
	"sync/atomic"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/loads"
)

// overBudget is the answer of a rule without a fallback.
var overBudget = &conf.Answer{Error: "ERR seawall: over the rule's loads_per_second; try again later"}

const (
	outageFactor    = 4
	leastOutageRate = 50
	// usualOver is the number of seconds over which the usual rate is averaged.
	usualOver = 60
)

type budgetState struct {
	loads   allowance
	hotAt   clock.Atomic  // when a hot key was last read
	lately  atomic.Int64  // loads with Redis up, since the last second
	usual   atomic.Uint64 // their rate, as the bits of a float64
	seconds int           // averaged so far; belongs to Tick
}

func (b *budgetState) usualRate() float64 { return math.Float64frombits(b.usual.Load()) }

func (b *budgetState) eachSecond() {
	usual, lately := b.usualRate(), float64(b.lately.Swap(0))
	if lately < 0 { // Redis was away, or had just returned
		return
	}
	b.seconds = min(b.seconds+1, usualOver)
	b.usual.Store(math.Float64bits(usual + (lately-usual)/float64(b.seconds)))
}

// rate returns the loads a second that the read comes under, or 0 for no limit.
func (r *Read) rate() float64 {
	rule := r.Key.Rule
	switch {
	case !r.settings.Defences.Budget:
	case rule.LoadsPerSecond > 0:
		return rule.LoadsPerSecond
	case r.isRecovering():
		return max(outageFactor*rule.budget.usualRate(), leastOutageRate)
	}
	return 0
}

// isRecovering reports whether the read has a stale value that may be from before an outage.
func (r *Read) isRecovering() bool {
	recoveredAt := r.engine.recoveredAt.Load()
	return r.HasValue && recoveredAt != 0 && r.Now.Sub(recoveredAt) < r.Key.Rule.Stale
}

// afford takes one load from the budget. Keys not known to exist cannot take the last quarter of it, so however many
// of them there are, those known to exist get their loads first. While the rule has hot keys, the last tenth is theirs.
func (r *Read) afford() bool {
	state, reserve := &r.Key.Rule.budget, 0.25
	known := r.HasValue || r.engine.seen.value.Has(r.Unit()) || r.Field == nil && r.Key.Rule.vouchesFor(r.Key, r.Now)
	switch {
	case !known:
	case r.Hot || r.Now.Sub(state.hotAt.Load()) > time.Second:
		reserve = 0
	default:
		reserve = 0.1
	}
	if rate := r.rate(); rate > 0 && !state.loads.take(r.Now, rate, reserve) {
		return false
	}
	if r.Outage || r.isRecovering() { // taken for the usual rate, these loads would raise their own budget
		state.lately.Store(math.MinInt32)
	} else {
		state.lately.Add(1)
	}
	return true
}

func (r *Read) giveBack() {
	if rate := r.rate(); rate > 0 {
		r.Key.Rule.budget.loads.giveBack(rate)
	}
}

func (r *Read) overBudget() Decision {
	fallback := r.Key.Rule.Fallback
	switch {
	case r.HasValue:
		r.count(status.ServedStale)
		return Decision{Verdict: Stale}
	case r.understands(fallback) && !r.Keeps && r.Outage:
		return r.refuse(status.OutageFallback, fallback)
	case r.understands(fallback) && !r.Keeps:
		return r.refuse(status.BudgetRefused, fallback)
	case r.Outage:
		return Decision{Verdict: Hold}
	}
	return r.refuse(status.BudgetRefused, overBudget)
}

// ServedInOutage counts a read that a copy has answered while Redis is away. Most applications would have waited or
// failed, so it is a load avoided only where the framework is known to load on an error.
func (e *Engine) ServedInOutage(key *Key) {
	e.count(key, status.OutageServed)
	if p := key.frameworkIn(e.families.judge(key)); p != nil && p.LoadsOnError {
		e.count(key, status.OutageSpared)
	}
}

// Recovered records the end of an outage.
func (e *Engine) Recovered() { e.recoveredAt.Store(e.Clock.Now()) }

// allowance hands out so many turns a second, and one second's at once. It takes no lock, and callers whose clocks
// are a little apart cannot make it hand out more.
type allowance struct{ paidUntil clock.Atomic }

func turn(perSecond float64) time.Duration {
	return max(time.Duration(min(float64(time.Second)/perSecond, float64(longestTTL))), 1)
}

// take takes a turn, unless that would leave less than a share of them in reserve.
func (a *allowance) take(now clock.Time, perSecond, reserve float64) bool {
	each, atOnce := turn(perSecond), math.Ceil(perSecond)
	ahead := time.Duration(max(atOnce-math.Ceil(atOnce*reserve), 1)) * each
	for {
		before := a.paidUntil.Load()
		// What was taken at a lower rate, before a reload, is not owed for longer than this one could have run up.
		after := min(max(before, now), now.Add(time.Duration(atOnce)*each+time.Second)).Add(each)
		if after.Sub(now) > ahead {
			if before > after {
				a.paidUntil.CompareAndSwap(before, after)
			}
			return false
		}
		if a.paidUntil.CompareAndSwap(before, after) {
			return true
		}
	}
}

func (a *allowance) giveBack(perSecond float64) {
	before := a.paidUntil.Load()
	a.paidUntil.CompareAndSwap(before, before.Add(-turn(perSecond)))
}

// MissesInOutage reports whether the key's rule asks for misses while Redis is away. Only it can say that the
// application is able to load the key, and how often the database can take that.
func (e *Engine) MissesInOutage(key *Key) bool {
	return key.Rule.LoadsPerSecond > 0 && e.settings.Load().Defences.Budget
}

// AnswersInventedMiss reports whether the write is a plain SET that answers such a miss.
func (e *Engine) AnswersInventedMiss(key *Key, w *Write) bool {
	return w.isPlainSet() && w.Store.Open && !w.Store.Get && e.seen.invented.Has(key.Hash, w.Now, loads.RefillWithin) && e.AwaitsRefill(key, w)
}
