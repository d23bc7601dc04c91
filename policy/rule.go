package policy

import (
	"sync/atomic"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// Rule is a rule in force, with the state of its defences.
type Rule struct {
	conf.Rule
	*ruleState
	filter Filter // nil without one
}

// ruleState outlives a reload, for a rule whose glob stays the same.
type ruleState struct {
	matched     atomic.Bool
	commands    atomic.Uint64
	coversState atomic.Bool  // some key of it has shown a sign of that
	stuckUntil  clock.Atomic // see lease.Stuck
	lead        atomic.Int64 // the longest before their expiry that its keys are refreshed

	// Pipelined is set once a library whose pipelines fail on a redirection has had one of its keys in a pipeline.
	Pipelined atomic.Bool

	gate    gateState
	refills refillLog
	budget  budgetState
}

// countCommand counts a command for the rule that matches its key, and returns its weight in the sample.
func (e *Engine) countCommand(key *Key, d *dice) (weight uint64) {
	rule := key.matched
	if rule == nil {
		return 0
	}
	if !rule.matched.Load() {
		rule.matched.Store(true)
	}
	weight = e.sampler.weight(d)
	if weight > 0 {
		rule.commands.Add(weight)
	}
	return weight
}

func (r *Rule) status() status.Rule {
	return status.Rule{
		Match: r.Match.String(), Cache: r.Cache, Matched: r.matched.Load(), Commands: r.commands.Load(), Settings: r.Settings(),
	}
}

type settings struct {
	*conf.Config
	rules []*Rule
	index *glob.Index
	// outage is the longest for which any rule's keys are served without Redis.
	outage time.Duration
}

func (s *settings) match(text []byte) *Rule {
	if i := s.index.First(text); i >= 0 {
		return s.rules[i]
	}
	return nil
}

// declaring returns the rule with a glob, if that declares its keys.
func (s *settings) declaring(match string) *Rule {
	for _, rule := range s.rules {
		if rule.Cache && rule.Match.String() == match {
			return rule
		}
	}
	return nil
}

// Reload puts a configuration in force. What was learned from traffic stays.
func (e *Engine) Reload(cfg *conf.Config) {
	before := map[string]*ruleState{}
	if s := e.settings.Load(); s != nil {
		for _, rule := range s.rules {
			before[rule.Match.String()] = rule.ruleState
		}
	}
	next := &settings{Config: cfg}
	var patterns []glob.Pattern
	for i := range cfg.Rules {
		rule := &Rule{Rule: cfg.Rules[i], ruleState: before[cfg.Rules[i].Match.String()]}
		if rule.ruleState == nil {
			rule.ruleState = new(ruleState)
			rule.lead.Store(int64(shortestLead))
		}
		if rule.Bloom != nil && e.Filters != nil && cfg.Defences.Gate {
			rule.filter = e.Filters(&cfg.Rules[i])
		}
		next.rules, patterns, next.outage = append(next.rules, rule), append(patterns, rule.Match), max(next.outage, rule.Outage)
	}
	next.index = glob.NewIndex(patterns)
	e.settings.Store(next)
	e.families.Keep(func(text []byte) string { return (&Key{matched: next.match(text)}).glob() })
}

// LongestOutage returns for how long some declared key is served without Redis.
func (e *Engine) LongestOutage() time.Duration { return e.settings.Load().outage }

// DeclaredBy returns the glob that declares a key as cache, or nothing.
func (e *Engine) DeclaredBy(name []byte) string {
	return (&Key{matched: e.settings.Load().match(keyname.Decode(name, nil))}).glob()
}

// Rules lists the rules in matching order.
func (e *Engine) Rules() []status.Rule {
	var rules []status.Rule
	for _, rule := range e.settings.Load().rules {
		rules = append(rules, rule.status())
	}
	return rules
}
