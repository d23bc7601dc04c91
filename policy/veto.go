package policy

// People type --cache '*'. So declaring only permits, and evidence can veto: a key that is counted, taken with NX,
// renewed with XX or written under WATCH is state, and so is each key of a family that behaves as logins, locks,
// throttles or counters. A vetoed key has no Rule, so every defence leaves it alone. A rule that names the very family
// is taken at its word, except for the keys that its preset knows to be state.
//
// A key's family is too costly to find for each command. It is looked at wherever a defence is about to act, and a key
// that is found to be state is remembered, so that Resolve knows to look.

import (
	"time"

	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy/family"
)

const (
	// stateMemory is how long a key stays state after its last sign.
	stateMemory = time.Hour
	// writeBackWithin: a write that follows a hit this closely belongs to the same request.
	writeBackWithin = 10 * time.Second
)

func (e *Engine) showedState(key *Key) bool {
	return e.seen.state.Has(key.Hash, e.tickedAt.Load(), stateMemory)
}

func (e *Engine) rememberState(key *Key) {
	e.seen.state.Add(key.Hash, e.tickedAt.Load())
	if key.covered() && !key.matched.coversState.Load() {
		key.matched.coversState.Store(true)
	}
}

func (e *Engine) isState(key *Key, f *family.Family) bool {
	return !f.Named && f.IsState() || e.showedState(key) && !f.NamesKey(key.Text) ||
		key.covered() && key.matched.Preset.IsState(key.Text)
}

// familyOf returns the key's family, and takes its Rule away if it is state.
func (e *Engine) familyOf(key *Key) *family.Family {
	f := e.families.Of(key.Hash, key.glob(), key.Text)
	if key.Rule == nil || !e.isState(key, f) {
		return f
	}
	key.Rule = nil
	if !e.showedState(key) {
		e.rememberState(key)
	}
	if f.FirstVeto() {
		e.Log.Info("a rule covers keys that are state, and they are left alone; seawall explain KEY says why",
			"rule", f.Rule, "family", f.Shape)
	}
	return f
}

// IsCache reports whether a declared key has escaped the veto.
func (e *Engine) IsCache(key *Key) bool {
	e.familyOf(key)
	return key.Rule != nil
}

// vetoWrite looks for a sign of state in a write that is about to be sent. It returns the family of a declared key.
func (e *Engine) vetoWrite(key *Key, w *Write) (f *family.Family) {
	if w.Spec.Has(command.Counter) || w.Store.XX || w.Watched || w.Store.NX && !e.AwaitsRefill(key, w) {
		e.rememberState(key)
	}
	if key.Rule != nil {
		f = e.familyOf(key)
	}
	if key.Rule == nil && key.covered() {
		e.count(key, status.Vetoed)
	}
	return f
}

// sign returns what a write that answers no miss suggests of its family.
func (w *Write) sign(afterHit bool) family.Sign {
	switch {
	case w.Spec.Has(command.Counter):
		return family.Counted
	case w.Store.NX:
		return family.Locked
	case w.Store.XX || w.Watched || afterHit && !w.Spec.Has(command.Remove):
		return family.WroteBack
	}
	return family.NoSign
}

// Vetoes reports whether a rule covers the key, and it is left alone as state. It changes nothing.
func (e *Engine) Vetoes(db int, name []byte) bool {
	var key Key
	e.settings.Load().identify(&key, db, name, nil)
	if !key.covered() {
		return false
	}
	f, _ := e.families.Find(key.glob(), key.Text)
	return e.isState(&key, f)
}

// vetoReason says why a covered key is state, or nothing.
func (e *Engine) vetoReason(key *Key, f *family.Family) string {
	switch _, evidence := f.StateEvidence(); {
	case !key.covered() || !e.isState(key, f):
		return ""
	case key.matched.Preset.IsState(key.Text):
		return key.matched.Preset.Title + " keeps state under that name"
	case len(evidence) > 0:
		return evidence[0]
	}
	return "it was counted, taken with NX, renewed with XX or written under WATCH"
}
