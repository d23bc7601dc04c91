package policy

// People type --cache '*'. So declaring only permits, and evidence can veto: a key that is counted, holds a number, is
// taken with NX, renewed with XX or written under WATCH is state. So is each key of a family that is named or behaves as
// logins, locks, throttles or counters. A vetoed key has no Rule, so every defence leaves it alone. A rule that names
// the very family is taken at its word, except for the keys that its preset knows to be state.
//
// No sign is forgotten to make room: if one cannot be remembered, the key's whole family is state.
//
// A key's family is too costly to find for each command. It is looked at wherever a defence is about to act, and a key
// that is found to be state is noted, so that Resolve knows to look. Losing that note does no harm.

import (
	"bytes"
	"log/slog"
	"slices"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/status"
	"seawall/policy/family"
	"seawall/policy/internal/table"
)

const (
	// stateMemory is how long a key stays state after its last sign.
	stateMemory = time.Hour
	// writeBackWithin: a write that follows a hit this closely belongs to the same request.
	writeBackWithin = 10 * time.Second
)

// families finds each key's family, and remembers the keys that are state.
type families struct {
	*family.Table
	signs  table.Marks  // keys that showed a sign of state
	vetoed table.Recent // keys found to be state, for whatever reason
	now    *clock.Atomic
	log    *slog.Logger
}

// rememberState takes a key that has shown a sign of state. The keys of a family that is state would only fill the table.
func (t *families) rememberState(key *Key) {
	if !key.covered() {
		return
	}
	f := t.Of(key.Hash, key.glob(), key.Text, key.Memos)
	if !f.NamesKey(key.Text) && (!f.Named && f.LooksLikeState() || !t.signs.Add(key.Hash, t.now.Load(), stateMemory)) {
		f.SawUnlistedState()
	}
}

func (t *families) isState(key *Key, f *family.Family) bool {
	return !f.Named && f.IsState() || f.NameSuggests(key.Text) != "" || key.covered() && key.matched.Preset.IsState(key.Text) ||
		!f.NamesEveryKey() && (t.signs.Has(key.Hash, t.now.Load(), stateMemory) || f.HasUnlistedState()) && !f.NamesKey(key.Text)
}

// judge returns the key's family, and takes its Rule away if it is state.
func (t *families) judge(key *Key) *family.Family {
	f := t.Of(key.Hash, key.glob(), key.Text, key.Memos)
	if key.Rule == nil || !t.isState(key, f) {
		return f
	}
	key.Rule = nil
	t.vetoed.Add(key.Hash, t.now.Load())
	if !key.matched.coversState.Load() {
		key.matched.coversState.Store(true)
	}
	if f.FirstVeto() {
		t.log.Info("a rule covers keys that are state, and they are left alone; seawall explain KEY says why",
			"rule", f.Rule, "family", f.Shape)
	}
	return f
}

// stateReason says why a key is state, or nothing.
func (t *families) stateReason(key *Key, f *family.Family) string {
	switch _, evidence := f.StateEvidence(); {
	case !t.isState(key, f):
		return ""
	case key.Framework().IsState(key.Text):
		return key.matched.Preset.Title + " keeps state under that name"
	case f.NameSuggests(key.Text) != "":
		return "its name suggests " + f.NameSuggests(key.Text)
	case len(evidence) > 0:
		return evidence[0]
	}
	return "it holds a number, or was counted, taken with NX, renewed with XX or written under WATCH"
}

// SawValue takes a string that Redis holds under a declared key, before a defence acts on it.
func (e *Engine) SawValue(key *Key, value []byte) {
	if isNumber(value) {
		e.families.rememberState(key)
	}
}

// isNumber reports whether a value is what a counter or a version would hold.
func isNumber(value []byte) bool {
	digits := bytes.TrimPrefix(value, []byte("-"))
	return len(digits) > 0 && len(digits) <= len("18446744073709551615") && !slices.ContainsFunc(digits, func(c byte) bool { return !isDigit(c) })
}

// IsCache reports whether a declared key has escaped the veto.
func (e *Engine) IsCache(key *Key) bool {
	e.families.judge(key)
	return key.Rule != nil
}

// vetoWrite looks for a sign of state in a write that is about to be sent. It returns the family of a declared key.
func (e *Engine) vetoWrite(key *Key, w *Write) (f *family.Family) {
	if w.counts() || w.Store.XX || w.Watched || w.Store.NX && !e.AwaitsRefill(key, w) {
		e.families.rememberState(key)
	}
	if key.Rule != nil {
		f = e.families.judge(key)
	}
	if key.Rule == nil && key.covered() {
		e.count(key, status.Vetoed)
	}
	return f
}

func (w *Write) counts() bool { return w.Spec.Has(command.Counter) || isNumber(w.Value()) }

// sign returns what a write that answers no miss suggests of its family.
func (w *Write) sign(afterHit bool) family.Sign {
	switch {
	case w.counts():
		return family.Counted
	case w.Store.NX:
		return family.Locked
	case w.Store.XX || w.Watched || afterHit && !w.Spec.Has(command.Remove):
		return family.WroteBack
	case w.Spec.Has(command.Remove):
		return family.Deleted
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
	return e.families.isState(&key, f)
}
