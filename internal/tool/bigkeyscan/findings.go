package bigkeyscan

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"seawall/bigkey"
	"seawall/conf"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// findings gathers what the scanners of all primaries see. It holds at most twice top keys.
type findings struct {
	limits conf.BigKeys
	top    int

	mu                     sync.Mutex
	keys                   map[place]status.BigKey // SCAN may return a key twice
	measured, big, skipped int
	refusal                string // the first reason for a skip
	notes                  []string
}

type place struct {
	db  int
	key string
}

func newFindings(limits conf.BigKeys, top int) *findings {
	return &findings{limits: limits, top: top, keys: map[place]status.BigKey{}}
}

func (f *findings) isBig(key status.BigKey) bool { return bigkey.Excess(key, f.limits) > 1 }

func (f *findings) add(key status.BigKey) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.measured++
	at := place{key.DB, key.Key}
	if _, again := f.keys[at]; again || !f.isBig(key) {
		return
	}
	f.big++
	f.keys[at] = key
	if len(f.keys) >= 2*f.top {
		for _, lesser := range f.sorted()[f.top:] {
			delete(f.keys, place{lesser.DB, lesser.Key})
		}
	}
}

// skip counts a key that could not be measured. refusal is nil for a module's type.
func (f *findings) skip(refusal error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.skipped++
	if refusal != nil && f.refusal == "" {
		f.refusal = refusal.Error()
	}
}

func (f *findings) note(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.notes, text) {
		f.notes = append(f.notes, text)
	}
}

func (f *findings) sorted() []status.BigKey {
	keys := slices.Collect(maps.Values(f.keys))
	bigkey.SortWorstFirst(keys, f.limits)
	return keys
}

// worst returns the keys to report, once the scanners have ended.
func (f *findings) worst() []status.BigKey { return f.sorted()[:min(len(f.keys), f.top)] }

func (f *findings) writeSummary(out io.Writer) error {
	lines := []string{fmt.Sprintf("Keys measured: %d. Big (a string over %s or a collection over %s or %d elements): %d.",
		f.measured, formatBytes(f.limits.StringSize), formatBytes(bigkey.CollectionSize(f.limits)), f.limits.Elements, f.big)}
	if f.big > f.top {
		lines = append(lines, fmt.Sprintf("The worst %d are shown; --top shows more.", f.top))
	}
	switch {
	case f.refusal != "":
		lines = append(lines, fmt.Sprintf("Keys not measured: %d. The first refusal was: %.200s", f.skipped, keyname.Escape(f.refusal)))
	case f.skipped > 0:
		lines = append(lines, fmt.Sprintf("Keys not measured, since a module defines their type: %d.", f.skipped))
	}
	_, err := fmt.Fprintln(out, strings.Join(append(lines, f.notes...), "\n"))
	return err
}
