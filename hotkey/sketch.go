package hotkey

import (
	"math/rand/v2"
	"sync/atomic"
)

const (
	// leastWords keeps the sketch's errors rare when a scan passes a small replica. It takes 2 MB.
	leastWords = 1 << 18
	// The counts are halved after as many reads as there are words times readsPerWord. A word has 16 counters and a
	// read raises up to four, so about half of them are then in use.
	readsPerWord = 2
	// addSample keeps most reads from writing the one total.
	addSample = 64
)

// sketch is a count-min sketch of four-bit counters. A key's four lie in one cache line. Two cores can lose each
// other's count, which only delays a copy.
type sketch struct {
	words []atomic.Uint64
	added atomic.Int64
	aged  bool // in this round of sweeps; it belongs to their caller
}

func newSketch(buckets int) *sketch {
	return &sketch{words: make([]atomic.Uint64, max(buckets, leastWords))}
}

func (s *sketch) counter(hash uint64, i uint64) (word *atomic.Uint64, shift uint64) {
	line, choice := hash>>20&uint64(len(s.words)-1)&^7, hash>>(5*i)
	return &s.words[line+2*i+choice&1], choice >> 1 & 15 * 4
}

func (s *sketch) count(hash uint64) uint8 {
	least := uint64(maxCount)
	for i := range uint64(4) {
		word, shift := s.counter(hash, i)
		least = min(least, word.Load()>>shift&maxCount)
	}
	return uint8(least)
}

// add counts a read, and returns the new count. It raises only the lowest counters, which keeps the errors small.
func (s *sketch) add(hash uint64) uint8 {
	count := s.count(hash)
	if count == maxCount {
		return count
	}
	for i := range uint64(4) {
		word, shift := s.counter(hash, i)
		if value := word.Load(); uint8(value>>shift&maxCount) == count {
			word.Store(value + 1<<shift)
		}
	}
	if rand.Uint32()%addSample == 0 {
		s.added.Add(addSample)
	}
	return count + 1
}

// beginRound halves the counts if it is time.
func (s *sketch) beginRound() {
	s.aged = s.added.Load() >= int64(readsPerWord*len(s.words))
	if !s.aged {
		return
	}
	s.added.Store(0)
	for i := range s.words {
		if value := s.words[i].Load(); value != 0 {
			s.words[i].Store(value >> 1 & 0x7777777777777777)
		}
	}
}
