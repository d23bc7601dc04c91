// Package family learns how an application treats the keys of one shape, such as product:*.
//
// From misses and the writes that answer them, a family knows how long a refill takes and what it looks like. From its
// other writes it knows whether its keys are cache at all.
//
// Its fields are updated without a lock, and an update that loses a race is lost: they are estimates.
package family

import (
	"cmp"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/policy/preset"
)

// Family is what was learned of the keys of one shape under one rule.
type Family struct {
	Shape string
	Rule  string // the glob that declares its keys, or nothing
	// Named is set if the rule names this very family, and does not merely cover it.
	Named bool

	Hits, Misses    atomic.Uint64
	Unparkable      atomic.Uint64 // of the misses
	Leases, Refills atomic.Uint64 // first misses of a key, and those that a write answered
	Loads, Reloads  atomic.Uint64 // the latter followed a hit
	// When a reader was last let go because its pool had run out: with nil, and with TRYAGAIN.
	PoolRanOutAt, RetriedAt clock.Atomic
	Evidence
	raceLog
	marks marks

	// Of a declared family's reads, those whose miss Seawall could see, and the rest.
	plainReads, blindReads atomic.Uint64

	sample    string      // one of its keys
	wide      atomic.Bool // it takes in keys of other shapes
	framework atomic.Pointer[preset.Preset]

	largestID, strayMisses atomic.Uint64

	doubleReads atomic.Int32 // refills in a row that followed two misses

	usualFill, slowFill   atomic.Int64
	probed                atomic.Bool // its last first miss was that of EXISTS or the like
	plainSet              atomic.Bool // its last refill was one write that replaces the value
	onePart, severalParts atomic.Bool // some collection was refilled so
}

// slowestFill: a write that comes later than this after its miss says nothing of how long a refill takes.
const slowestFill = 10 * time.Second

// SawFirstMiss takes the first miss of a key since it was last written.
func (f *Family) SawFirstMiss(style command.Miss) {
	f.Leases.Add(1)
	f.probed.Store(style.Probes())
}

// AsksFirst reports whether the family's keys are missed by a probe, such as EXISTS, and not by the read that follows it.
func (f *Family) AsksFirst() bool { return f.probed.Load() }

// SawFill takes the first write after such a miss, and reports whether the time between them shows that of a load.
func (f *Family) SawFill(took time.Duration, plainSet bool) bool {
	if took > slowestFill {
		return false
	}
	f.Refills.Add(1)
	f.plainSet.Store(plainSet)
	fill, usual, slow := max(int64(took), 1), f.usualFill.Load(), f.slowFill.Load()
	f.usualFill.Store(cmp.Or(usual, fill) + (fill-cmp.Or(usual, fill))/8)
	f.slowFill.Store(max(fill, slow-slow/16))
	return true
}

// SawAnswer takes a refill, with the misses of its key that were unanswered, and whether they came close together. A loader
// that checks again under its own lock leaves two misses for each write. Two loaders do too, but the second one's write
// then finds one miss, and so does any other loader that reads once.
func (f *Family) SawAnswer(misses int, together bool) {
	switch {
	case misses == 1:
		f.doubleReads.Store(0)
	case misses == 2 && together && !f.ReadsTwice():
		f.doubleReads.Add(1)
	}
}

// ReadsTwice reports whether its loaders read a missing key again before they load it.
func (f *Family) ReadsTwice() bool { return f.doubleReads.Load() >= enoughEvidence }

// strayFactor is how far above the largest real id a miss is taken to be a crawler's.
const strayFactor = 10

// SawMissedID takes the last number of a key that was missed.
func (f *Family) SawMissedID(id uint64) {
	if id/strayFactor > f.largestID.Load() {
		f.strayMisses.Add(1)
	}
}

// SawRefilledID takes that of a key that has a row.
func (f *Family) SawRefilledID(id uint64) {
	if largest := f.largestID.Load(); id > largest {
		f.largestID.Store(id)
		if id/strayFactor > largest {
			f.strayMisses.Store(0)
		}
	}
}

// SlowFill returns a recent peak of the time that a refill takes, or 0.
func (f *Family) SlowFill() time.Duration { return time.Duration(f.slowFill.Load()) }

// RefreshesAfter reports whether an early miss of that form would have the application replace the value. Where it asks
// whether a key exists before it reads it, only that question makes it load.
func (f *Family) RefreshesAfter(style command.Miss) bool {
	return f.plainSet.Load() && f.probed.Load() == style.Probes() && !style.IsOfCollection()
}

// SawParts takes the end of a collection's refill.
func (f *Family) SawParts(several bool) {
	if several {
		f.severalParts.Store(true)
	} else {
		f.onePart.Store(true)
	}
}

// RefillsInOnePart reports whether its collections have always been whole after their first write.
func (f *Family) RefillsInOnePart() bool { return f.onePart.Load() && !f.severalParts.Load() }

// SawRead counts reads as they arrive.
func (f *Family) SawRead(showsMiss bool, weight uint64) {
	if showsMiss {
		f.plainReads.Add(weight)
	} else {
		f.blindReads.Add(weight)
	}
}

// Recognise records the framework that a value or a script shows, if p is not nil.
func (f *Family) Recognise(p *preset.Preset) {
	if p != nil && f.framework.Load() != p {
		f.framework.Store(p)
	}
}

// Framework returns the preset that was recognised, or nil.
func (f *Family) Framework() *preset.Preset { return f.framework.Load() }
