package policy

import (
	"seawall/internal/command"
)

// beforeRead are the defences that see a read before a copy or Redis is asked, in their order. An error refuses the
// whole command, and later defences do not see it.
var beforeRead = []func(*Arrival) error{noteProbe, noteHot}

// Arrival is one key of a read that has just arrived.
type Arrival struct {
	Key   *Key
	Style command.Miss
	Hot   bool
	Blind bool // its miss will not be seen

	engine *Engine
	dice   dice
}

// BeforeRead returns why the read is refused, or nil.
func (e *Engine) BeforeRead(a *Arrival) error {
	a.engine = e
	if weight := e.countCommand(a.Key, &a.dice); weight > 0 && a.Key.Rule != nil {
		e.familyOf(a.Key).SawRead(!a.Blind, weight)
	}
	for _, defend := range beforeRead {
		if refusal := defend(a); refusal != nil {
			return a.unlessShadow(refusal)
		}
	}
	return nil
}
