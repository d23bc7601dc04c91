// Package clock lets the defences tell time without owning it, so that tests can move it by hand.
package clock

import (
	"sync/atomic"
	"time"
)

// Time is a monotonic instant. Zero means never: every clock starts well after it.
type Time int64

// Add returns the instant d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t - earlier) }

// Atomic is a Time that goroutines share.
type Atomic struct{ value atomic.Int64 }

// Load returns the time.
func (a *Atomic) Load() Time { return Time(a.value.Load()) }

// Store sets the time.
func (a *Atomic) Store(t Time) { a.value.Store(int64(t)) }

// Raise sets the time unless it is later already.
func (a *Atomic) Raise(t Time) {
	for old := a.Load(); old < t && !a.CompareAndSwap(old, t); {
		old = a.Load()
	}
}

// CompareAndSwap sets the time if it is still old, and reports whether it was.
func (a *Atomic) CompareAndSwap(old, t Time) bool {
	return a.value.CompareAndSwap(int64(old), int64(t))
}

// Start is where the clock of a test begins: in the year 2000.
const Start = Time(30 * 365 * 24 * time.Hour)

// Clock tells the time and runs functions later.
type Clock interface {
	Now() Time
	// AfterFunc runs f after d, never on the caller's stack.
	AfterFunc(d time.Duration, f func()) Timer
}

// Timer is a pending call of a function.
type Timer interface {
	Reset(d time.Duration) bool
	Stop() bool
}

// origin is the day before 1970, as the monotonic clock would have read it. So a simulation's clock, which starts in
// 2000, gives positive times too, and the same ones in every run.
var origin = func() time.Time {
	now := time.Now()
	return now.Add(time.Unix(0, 0).Sub(now) - 24*time.Hour)
}()

// Now reads the system's monotonic clock.
func Now() Time { return Time(time.Since(origin)) }

// System is the real clock.
type System struct{}

// Now implements Clock.
func (System) Now() Time { return Now() }

// AfterFunc implements Clock.
func (System) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }
