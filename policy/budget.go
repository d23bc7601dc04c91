package policy

// A rule's budget caps the misses that it hands out at loads_per_second. With auto, package pace finds the limit. That
// also paces the reloads after Redis has come back empty, of the keys whose last values can answer meanwhile.

import (
	"cmp"
	"math"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/loads"
	"seawall/policy/pace"
)

// overBudget is the answer of a rule without a fallback.
var overBudget = &conf.Answer{Error: "ERR seawall: over the rule's loads_per_second; try again later"}

type budgetState struct {
	loads allowance
	pace  pace.Limiter
	hotAt clock.Atomic // when a hot key was last read
}

// isPaced reports whether the rule's loads are counted by its limiter.
func (r *Rule) isPaced(recovery *Recovery, now clock.Time) bool {
	return r.AutoLoads || recovery.within(max(r.Outage, r.Stale), now)
}

// patience is how long the rule's clients are known to wait.
func (r *Rule) patience() time.Duration { return cmp.Or(r.Wait, conf.DefaultWait) }

// afford takes one load from the budget. Keys not known to exist cannot take the last quarter of it, so however many
// of them there are, those known to exist get their loads first. While the rule has hot keys, the last tenth is theirs.
func (r *Read) afford(isFirst bool) bool {
	state, reserve := &r.Key.Rule.budget, 0.25
	known := r.HasValue || r.engine.seen.value.Has(r.Unit()) || r.Field == nil && r.Key.Rule.vouchesFor(r.Key, r.Now)
	switch {
	case !known:
	case r.Hot || r.Now.Sub(state.hotAt.Load()) > time.Second:
		reserve = 0
	default:
		reserve = 0.1
	}
	rule, limits := r.Key.Rule, r.settings.Defences.Budget
	if limits && rule.LoadsPerSecond > 0 && !state.loads.take(r.Now, rule.LoadsPerSecond, reserve) {
		return false
	}
	// The row of a key that was just deleted may be gone too, and then no refill follows.
	isDeleted := r.Now.Sub(r.engine.seen.removed.At(r.Key.Hash).Load()) < doubtLasts
	load := pace.Request{Known: known && isFirst && !isDeleted, Reserve: reserve, Optional: r.HasValue && r.Emptied, Refusable: limits && rule.AutoLoads}
	if rule.isPaced(&r.engine.Recovery, r.Now) && !state.pace.Admit(load, r.Now) {
		r.giveBack()
		return false
	}
	return true
}

func (r *Read) giveBack() {
	if rate := r.Key.Rule.LoadsPerSecond; rate > 0 {
		r.Key.Rule.budget.loads.giveBack(rate)
	}
}

func (r *Read) overBudget() Decision {
	fallback := r.Key.Rule.Fallback
	switch {
	case r.HasValue && r.Emptied: // directly, the key might have been reloaded by now
		r.count(status.OutageServed)
		return Decision{Verdict: Stale}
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
	return w.isPlainSet() && !w.fenced && w.Store.Open && !w.Store.Get && e.seen.invented.Has(key.Hash, w.Now, loads.RefillWithin) && e.AwaitsRefill(key, w)
}
