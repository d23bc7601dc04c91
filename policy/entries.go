package policy

import (
	"seawall/internal/base/clock"
	"seawall/policy/internal/table"
)

// Entries has the lives of the fields that a framework's script stores, and times by itself.
type Entries struct{ records table.Table[entry] }

type entry struct{ storedAt, expiresAt clock.Time }

func (t *Entries) store(unit uint64, w *Write) {
	stored := t.records.Ensure(unit, w.Now, func(e *entry, _ clock.Time) clock.Time { return e.storedAt }, nil)
	defer t.records.Unlock(unit)
	switch lifetime := w.EntryLifetime(); {
	case w.RemovesFields() || !w.Changed:
		*stored = entry{}
	case lifetime > 0:
		*stored = entry{w.Now, w.Now.Add(lifetime)}
	default:
		*stored = entry{storedAt: w.Now}
	}
}

// Expiry returns when a field that was stored through this proxy expires, or 0 for never.
func (t *Entries) Expiry(unit uint64) (expiresAt clock.Time, known bool) {
	stored := t.records.Find(unit)
	if stored == nil {
		return 0, false
	}
	defer t.records.Unlock(unit)
	return stored.expiresAt, stored.storedAt != 0
}
