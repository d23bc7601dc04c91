package races

import (
	"slices"
	"sync"
	"sync/atomic"

	"seawall/internal/base/clock"
	"seawall/internal/base/glob"
	"seawall/policy/callers"
	"seawall/policy/internal/table"
	"seawall/policy/loads"
)

// Update is a write that shows that a row has changed.
type Update struct {
	At       clock.Time
	By       *callers.App // nil if it was no client of this proxy
	Follower bool         // the database itself reported it
}

// Later returns the later of two.
func (u Update) Later(other Update) Update {
	if other.At > u.At {
		return other
	}
	return u
}

// Fate is what was last done to a key's refill. Its further parts, and its EXPIRE, share that.
type Fate struct {
	Dropped     bool
	CappedUntil clock.Time
}

type record struct {
	Update
	Fate
}

// Updates has the last update of each key or field, in fixed memory. It is safe for concurrent use.
type Updates struct {
	records table.Table[record]
	times   table.Times // which forgets nothing, but may be late
	purges  atomic.Pointer[[]purge]
	mu      sync.Mutex // orders changes of purges
}

// Init prepares the zero value.
func (t *Updates) Init() {
	t.times = make(table.Times, 1<<16)
	t.purges.Store(new([]purge))
}

func (t *Updates) ensure(unit uint64, now clock.Time) *record {
	return t.records.Ensure(unit, now, func(r *record, _ clock.Time) clock.Time { return max(r.At, r.CappedUntil) }, nil)
}

// Add records an update.
func (t *Updates) Add(unit uint64, u Update) {
	t.times.At(unit).Raise(u.At)
	r := t.ensure(unit, u.At)
	defer t.records.Unlock(unit)
	r.Update = r.Later(u)
}

// Last returns the last update that is remembered.
func (t *Updates) Last(unit uint64) (u Update, fate Fate) {
	if r := t.records.Find(unit); r != nil {
		u, fate = r.Update, r.Fate
		t.records.Unlock(unit)
	}
	return u, fate
}

// Bound returns a time after which there has been no update.
func (t *Updates) Bound(unit uint64) clock.Time { return t.times.At(unit).Load() }

// SetFate records what has been done to a refill.
func (t *Updates) SetFate(unit uint64, fate Fate, now clock.Time) {
	if fate != (Fate{}) || t.records.Has(unit) {
		t.ensure(unit, now).Fate = fate
		t.records.Unlock(unit)
	}
}

type purge struct {
	Update
	pattern *glob.Pattern // nil for all keys
	db      int
}

// maxPurges is more than an application has caches. Past it, the oldest counts as one of all keys.
const maxPurges = 64

// Purge records an update of all the keys that match in a database, or of all keys for nil.
func (t *Updates) Purge(pattern *glob.Pattern, db int, u Update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	purges := slices.DeleteFunc(slices.Clone(*t.purges.Load()), func(p purge) bool {
		isSame := p.pattern != nil && pattern != nil && p.db == db && p.pattern.String() == pattern.String()
		return (isSame || pattern == nil) && p.At <= u.At || u.At.Sub(p.At) > 2*loads.RefillWithin
	})
	if len(purges) == maxPurges {
		purges = purges[1:]
		purges[0].pattern = nil
	}
	t.purges.Store(new(append(purges, purge{u, pattern, db})))
}

// LastPurge returns the last that concerns a key, if it came after a time.
func (t *Updates) LastPurge(text []byte, db int, after clock.Time) (u Update) {
	for _, p := range *t.purges.Load() {
		if p.At >= after && (p.pattern == nil || p.db == db && p.pattern.Match(text)) {
			u = u.Later(p.Update)
		}
	}
	return u
}
