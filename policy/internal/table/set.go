package table

import (
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
)

// Set remembers keys by fingerprint, without a lock. A newer key pushes out whichever shares its cell. Its length is
// a power of two.
type Set []atomic.Uint32

func (s Set) cell(hash uint64) (*atomic.Uint32, uint32) {
	return &s[hash&uint64(len(s)-1)], uint32(hash>>32) | 1
}

// Has reports whether the key is remembered.
func (s Set) Has(hash uint64) bool {
	cell, mark := s.cell(hash)
	return cell.Load() == mark
}

// Add remembers the key.
func (s Set) Add(hash uint64) {
	if cell, mark := s.cell(hash); cell.Load() != mark {
		cell.Store(mark)
	}
}

// Remove forgets the key.
func (s Set) Remove(hash uint64) {
	if cell, mark := s.cell(hash); cell.Load() == mark {
		cell.Store(0)
	}
}

// Prefetch brings the key's cell into the processor's cache.
func (s Set) Prefetch(hash uint64) { s[hash&uint64(len(s)-1)].Load() }

// Recent is a Set that also remembers when, to a tenth of a second.
type Recent []atomic.Uint64

const recentStep = 100 * time.Millisecond

func stamp(hash uint64, at clock.Time) uint64 {
	return hash>>32<<32 | uint64(uint32(at/clock.Time(recentStep)))
}

// Add remembers the key.
func (r Recent) Add(hash uint64, now clock.Time) {
	if cell, value := &r[hash&uint64(len(r)-1)], stamp(hash, now); cell.Load() != value {
		cell.Store(value)
	}
}

// Has reports whether the key was added less than about so long ago.
func (r Recent) Has(hash uint64, now clock.Time, within time.Duration) bool {
	value := r[hash&uint64(len(r)-1)].Load()
	return value>>32 == hash>>32 && isWithin(value, now, within)
}

// Remove forgets the key.
func (r Recent) Remove(hash uint64) {
	if cell := &r[hash&uint64(len(r)-1)]; cell.Load()>>32 == hash>>32 {
		cell.Store(0)
	}
}

// Prefetch brings the key's cell into the processor's cache.
func (r Recent) Prefetch(hash uint64) { r[hash&uint64(len(r)-1)].Load() }

// Times has a time for each key. Keys share them, so a key's may be later than its own, but never earlier. Its length
// is a power of two.
type Times []clock.Atomic

// At returns the key's time.
func (t Times) At(hash uint64) *clock.Atomic { return &t[hash&uint64(len(t)-1)] }

// Marks is a Recent that forgets no key before its time. Its length is a power of two.
type Marks []atomic.Uint64

func (m Marks) cells(hash uint64) []atomic.Uint64 { return m[hash&uint64(len(m)-SetSize):][:SetSize] }

// Add remembers the key for a lifetime, and reports whether there was room for it.
func (m Marks) Add(hash uint64, now clock.Time, lifetime time.Duration) bool {
	for i, cells := 0, m.cells(hash); i < len(cells); i++ {
		old := cells[i].Load()
		if (old == 0 || old>>32 == hash>>32 || !isWithin(old, now, lifetime)) && cells[i].CompareAndSwap(old, stamp(hash, now)) {
			return true
		}
		if cells[i].Load()>>32 == hash>>32 { // another goroutine has just added it
			return true
		}
	}
	return false
}

// Has reports whether the key was added within its lifetime.
func (m Marks) Has(hash uint64, now clock.Time, lifetime time.Duration) bool {
	for i, cells := 0, m.cells(hash); i < len(cells); i++ {
		if value := cells[i].Load(); value>>32 == hash>>32 && isWithin(value, now, lifetime) {
			return true
		}
	}
	return false
}

func isWithin(value uint64, now clock.Time, span time.Duration) bool {
	return int32(stamp(0, now)-value) <= int32(span/recentStep)
}
