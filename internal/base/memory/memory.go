// Package memory counts the bytes that Seawall holds on their way between clients and Redis.
package memory

import "sync/atomic"

const (
	// step keeps holders of a few kilobytes off the total, which every core would otherwise write.
	step = 16 << 10
	// comfortable is as much as is ever worth holding to save a round trip.
	comfortable = 32 << 20
)

// Budget is the total over all holders.
type Budget struct{ used, limit atomic.Int64 }

// SetLimit changes the limit.
func (b *Budget) SetLimit(bytes int64) { b.limit.Store(bytes) }

// Used returns the bytes held.
func (b *Budget) Used() int64 { return b.used.Load() }

// Tight reports whether holders should stream and pause, though buffering would be quicker.
func (b *Budget) Tight() bool { return !b.HasRoom(0) }

// HasRoom reports whether so many more bytes can be held without the budget getting tight.
func (b *Budget) HasRoom(bytes int64) bool {
	return b.used.Load()+bytes <= min(b.limit.Load()/4, comfortable)
}

// Scarce reports whether holders should pause even where that delays other clients.
func (b *Budget) Scarce() bool { return b.used.Load() > b.limit.Load()/2 }

// Exceeded reports whether more than the limit is held.
func (b *Budget) Exceeded() bool { return b.used.Load() > b.limit.Load() }

// Share is one holder's part of a budget. The zero value holds nothing.
type Share struct{ held int64 }

// Set records what the holder has now, and reports whether its share grew.
func (s *Share) Set(b *Budget, bytes int) (grew bool) {
	change := int64(bytes)/step*step - s.held
	if change != 0 {
		s.held += change
		b.used.Add(change)
	}
	return change > 0
}
