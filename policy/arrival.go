package policy

import "seawall/internal/base/command"

// Arrival is one key of a read that has just arrived.
type Arrival struct {
	Key   *Key
	Style command.Miss
	Hot   bool
	Blind bool // its miss will not be seen

	dice dice
}

// BeforeRead takes a read before a copy or Redis is asked.
func (e *Engine) BeforeRead(a *Arrival) {
	rule, now := a.Key.Rule, e.tickedAt.Load()
	if weight := e.countCommand(a.Key, &a.dice); weight > 0 && rule != nil {
		e.families.judge(a.Key).SawRead(!a.Blind, weight)
	}
	if rule != nil && a.Hot && rule.budget.hotAt.Load() != now {
		rule.budget.hotAt.Store(now)
	}
	// An application that is told that a key exists would take a miss of its next read for a row without content.
	if rule != nil && a.Style.Probes() {
		e.seen.probed.Add(a.Key.Hash, now)
	}
}
