// Package table keeps what the defences know of single keys, in memory that does not grow with the number of keys.
package table

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"seawall/internal/base/clock"
)

// A table has room for 131,072 records. A key can stand only in one set of eight places.
const (
	shards       = 256
	setsPerShard = 64
	// SetSize is the number of places that compete.
	SetSize = 8
)

// Table holds a record for each of some keys, by hash. The zero value is empty.
type Table[R any] struct{ shards [shards]shard[R] }

type shard[R any] struct {
	mu      sync.Mutex
	used    atomic.Bool                          // some tables stay empty, and then a look should wait for no memory
	marked  atomic.Uint64                        // a bit for each set that Visit is to look at
	hashes  [setsPerShard][SetSize]atomic.Uint64 // readable without the lock; 0 is a free place
	records *[setsPerShard][SetSize]R            // nil until the first
}

func (t *Table[R]) shard(hash uint64) *shard[R] { return &t.shards[hash>>8%shards] }

func setOf(hash uint64) uint64 { return hash >> 16 % setsPerShard }

func (s *shard[R]) place(hash uint64) int {
	if !s.used.Load() {
		return -1
	}
	set := &s.hashes[setOf(hash)]
	for i := range set {
		if set[i].Load() == hash|1 {
			return i
		}
	}
	return -1
}

// Has reports whether the key has a record. It takes no lock.
func (t *Table[R]) Has(hash uint64) bool { return t.shard(hash).place(hash) >= 0 }

// Find returns the key's record, locked, or nil. Most keys have none, and take no lock.
func (t *Table[R]) Find(hash uint64) *R {
	s := t.shard(hash)
	if s.place(hash) < 0 {
		return nil
	}
	s.mu.Lock()
	if i := s.place(hash); i >= 0 {
		return &s.records[setOf(hash)][i]
	}
	s.mu.Unlock()
	return nil
}

// Pinned is the worth of a record that must stay.
const Pinned = clock.Time(1<<63 - 1)

// Ensure returns the key's record, locked. A new one takes the place of the one of least worth, which is given to
// evicted first unless that is nil. It returns nil if every place is pinned.
func (t *Table[R]) Ensure(hash uint64, now clock.Time, worth func(*R, clock.Time) clock.Time, evicted func(*R)) *R {
	s := t.shard(hash)
	s.mu.Lock()
	if s.records == nil {
		s.records = new([setsPerShard][SetSize]R)
		s.used.Store(true)
	}
	set := &s.records[setOf(hash)]
	if i := s.place(hash); i >= 0 {
		return &set[i]
	}
	victim, least := -1, Pinned
	for i := range set {
		if value := worth(&set[i], now); value < least {
			victim, least = i, value
		}
	}
	if victim < 0 {
		s.mu.Unlock()
		return nil
	}
	if evicted != nil {
		evicted(&set[victim])
	}
	var blank R
	set[victim] = blank
	s.hashes[setOf(hash)][victim].Store(hash | 1)
	return &set[victim]
}

// Unlock ends the use of a record that Find or Ensure returned.
func (t *Table[R]) Unlock(hash uint64) { t.shard(hash).mu.Unlock() }

// Mark has Visit look at a record that is locked.
func (t *Table[R]) Mark(hash uint64) {
	if marked, bit := &t.shard(hash).marked, uint64(1)<<setOf(hash); marked.Load()&bit == 0 {
		marked.Or(bit)
	}
}

// Visit calls f, under their lock, for the marked records and their neighbours. Those for which it returns true stay
// marked.
func (t *Table[R]) Visit(f func(hash uint64, record *R) (again bool)) {
	for i := range t.shards {
		s := &t.shards[i]
		if s.marked.Load() == 0 {
			continue
		}
		s.mu.Lock()
		for sets := s.marked.Swap(0); sets != 0; sets &= sets - 1 {
			set := bits.TrailingZeros64(sets)
			for j := range SetSize {
				if hash := s.hashes[set][j].Load(); hash != 0 && f(hash, &s.records[set][j]) {
					s.marked.Or(1 << set)
				}
			}
		}
		s.mu.Unlock()
	}
}
