package table

import (
	"sync/atomic"
	"time"

	"seawall/internal/clock"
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
	return value>>32 == hash>>32 && int32(stamp(hash, now)-value) <= int32(within/recentStep)
}

// Remove forgets the key.
func (r Recent) Remove(hash uint64) {
	if cell := &r[hash&uint64(len(r)-1)]; cell.Load()>>32 == hash>>32 {
		cell.Store(0)
	}
}
