// Package clocktest has a clock that tests move by hand.
package clocktest

import (
	"sync"
	"time"

	"seawall/internal/base/clock"
)

// Clock stands still until Advance is called.
type Clock struct {
	mu      sync.Mutex
	elapsed time.Duration
	pending map[*timer]struct{}
	serial  int
}

type timer struct {
	clock  *Clock
	due    time.Duration
	serial int // orders timers that are due together
	run    func()
}

// New returns a clock at clock.Start.
func New() *Clock { return &Clock{pending: map[*timer]struct{}{}} }

// Now implements clock.Clock.
func (c *Clock) Now() clock.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return clock.Start.Add(c.elapsed)
}

// AfterFunc implements clock.Clock.
func (c *Clock) AfterFunc(d time.Duration, f func()) clock.Timer {
	t := &timer{clock: c, run: f}
	t.Reset(d)
	return t
}

// Advance moves the clock, and runs each timer that falls due at its own instant, on the caller's goroutine.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := c.elapsed + d
	for next := c.firstDue(end); next != nil; next = c.firstDue(end) {
		delete(c.pending, next)
		c.elapsed = max(c.elapsed, next.due)
		c.mu.Unlock()
		next.run()
		c.mu.Lock()
	}
	c.elapsed = end
}

// Jump is Advance for timers that wake other goroutines: whenever those look, the clock has already arrived.
func (c *Clock) Jump(d time.Duration) {
	c.mu.Lock()
	c.elapsed += d
	c.mu.Unlock()
	c.Advance(0)
}

func (c *Clock) firstDue(end time.Duration) (first *timer) {
	for t := range c.pending {
		if t.due <= end && (first == nil || t.due < first.due || t.due == first.due && t.serial < first.serial) {
			first = t
		}
	}
	return first
}

func (t *timer) Reset(d time.Duration) bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	_, wasPending := t.clock.pending[t]
	t.clock.serial++
	t.due, t.serial = t.clock.elapsed+d, t.clock.serial
	t.clock.pending[t] = struct{}{}
	return wasPending
}

func (t *timer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	_, wasPending := t.clock.pending[t]
	delete(t.clock.pending, t)
	return wasPending
}
