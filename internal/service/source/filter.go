package source

import (
	"bytes"
	"sync/atomic"

	"seawall/internal/service/source/table"
	"seawall/policy/bloom"
)

// Filter is one rule's Bloom filter, as the path of a command sees it. Admits and Add take the whole decoded key, and
// neither lock nor allocate. A nil Filter admits everything.
type Filter struct {
	affixes
	ids   *bloom.Filter
	stale atomic.Bool
}

// Admits reports whether the key's row may exist. So may any key that lacks the rule's prefix or suffix.
func (f *Filter) Admits(key []byte) bool {
	if f == nil || f.stale.Load() {
		return true
	}
	id, ok := f.idOf(key)
	return !ok || f.ids.Admits(id)
}

// Add admits the key from now on.
func (f *Filter) Add(key []byte) {
	if f == nil {
		return
	}
	if id, ok := f.idOf(key); ok {
		f.ids.Add(id)
	}
}

// keep admits an id that the source's snapshots may not hold yet.
func (f *Filter) keep(id []byte) { f.spellings(id, f.ids.Keep) }

// affixes are what stands around the id in a key.
type affixes struct{ prefix, suffix []byte }

func (a affixes) idOf(key []byte) (id []byte, ok bool) {
	if id, ok = bytes.CutPrefix(key, a.prefix); !ok {
		return nil, false
	}
	return bytes.CutSuffix(id, a.suffix)
}

// spellings calls add with an id as its source gave it, and with whatever else the application may call it: without
// padding, without the rest of the key, and without a number format. Where a source is ambiguous, admitting every
// reading costs a few bits, and choosing wrongly would refuse a row that exists.
func (a affixes) spellings(id []byte, add func(id []byte)) {
	add(id)
	if trimmed := bytes.TrimSpace(bytes.TrimPrefix(id, []byte("\ufeff"))); len(trimmed) < len(id) {
		id = trimmed
		add(id)
	}
	if inner, ok := a.idOf(id); ok && len(inner) < len(id) {
		add(inner)
	}
	for _, form := range table.PlainForms(id) {
		add(form)
	}
}
