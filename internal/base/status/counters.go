package status

import (
	"sync/atomic"
	"time"
)

// Stripes is the number of copies of each counter. Busy cores mostly write different ones.
const Stripes = 16

// OutcomeCounter counts outcomes.
type OutcomeCounter struct {
	stripes [Stripes][OutcomeCount]atomic.Uint64
}

// Add counts n outcomes. Any number that differs between busy callers will do as the stripe.
func (c *OutcomeCounter) Add(stripe uint64, outcome Outcome, n uint64) {
	c.stripes[stripe%Stripes][outcome].Add(n)
}

// Totals sums the stripes.
func (c *OutcomeCounter) Totals() (totals [OutcomeCount]uint64) {
	for i := range c.stripes {
		for outcome := range totals {
			totals[outcome] += c.stripes[i][outcome].Load()
		}
	}
	return totals
}

// Timer fills a Histogram from many goroutines.
type Timer struct {
	counts [len(Bounds) + 1]atomic.Uint64
	sum    atomic.Int64
}

// Observe counts n events that each took d.
func (t *Timer) Observe(d time.Duration, n uint64) {
	bucket := 0
	for bucket < len(Bounds) && d > Bounds[bucket] {
		bucket++
	}
	t.counts[bucket].Add(n)
	t.sum.Add(int64(max(d, 0)) * int64(n))
}

// AddTo adds the counts so far to h.
func (t *Timer) AddTo(h *Histogram) {
	for i := range t.counts {
		h.Counts[i] += t.counts[i].Load()
	}
	h.Sum += time.Duration(t.sum.Load())
}

// Counter counts from many goroutines.
type Counter struct {
	stripes [Stripes]struct {
		count atomic.Uint64
		_     [56]byte // the rest of a cache line
	}
}

// Add counts n. Any number that differs between busy callers will do as the stripe.
func (c *Counter) Add(stripe, n uint64) { c.stripes[stripe%Stripes].count.Add(n) }

// Total sums the stripes.
func (c *Counter) Total() (total uint64) {
	for i := range c.stripes {
		total += c.stripes[i].count.Load()
	}
	return total
}
