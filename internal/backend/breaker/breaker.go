// Package breaker knows whether a node is up.
//
// An outage begins at once when a node refuses connections or is loading its data, and after the timeout when Silence
// finds it frozen or cut off. It ends as soon as the node answers Seawall's own connection. An outage concerns only
// the commands that come after its beginning: those that are sent wait for as long as their connection lives.
package breaker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
)

// The causes of an outage, beside the errors of a dial.
var (
	ErrLoading = errors.New("still loading its data")
	ErrSilent  = errors.New("no answer within the timeout")
)

// Outage is a node being down.
type Outage struct {
	Cause       error
	SilentSince clock.Time // when the first unanswered question was asked
	Began       clock.Time
}

// Breaker is the state of one node.
type Breaker struct {
	clock           clock.Clock
	outage          atomic.Pointer[Outage]
	askedAt, backAt clock.Atomic

	mu        sync.Mutex
	up        context.Context
	goDown    context.CancelCauseFunc
	trips     uint64
	changedAt time.Time
}

// New returns the breaker of a node that is taken to be up.
func New(clk clock.Clock) *Breaker {
	b := &Breaker{clock: clk, changedAt: time.Now()}
	b.up, b.goDown = context.WithCancelCause(context.Background())
	return b
}

// Outage returns nil while the node is up.
func (b *Breaker) Outage() *Outage { return b.outage.Load() }

// WhileUp returns a context that ends when an outage begins, for work that should not outwait one.
func (b *Breaker) WhileUp() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.up
}

// Ask starts the clock on Seawall's own question, unless an earlier one is still unanswered.
func (b *Breaker) Ask() { b.askedAt.CompareAndSwap(0, b.clock.Now()) }

// Answered stops that clock.
func (b *Breaker) Answered() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.askedAt.Store(0)
}

// AskedAt returns when the unanswered question was asked, or 0.
func (b *Breaker) AskedAt() clock.Time { return b.askedAt.Load() }

// Trip begins an outage, and reports whether it did. Of one under way it changes only the cause.
func (b *Breaker) Trip(cause error) (began bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.trip(cause)
}

// TripIfUnanswered is Trip for a silence that was measured a moment ago, and may have ended since.
func (b *Breaker) TripIfUnanswered(askedAt clock.Time) (began bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return askedAt == b.askedAt.Load() && b.trip(ErrSilent)
}

func (b *Breaker) trip(cause error) (began bool) {
	if before := b.outage.Load(); before != nil {
		b.outage.Store(&Outage{cause, before.SilentSince, before.Began})
		return false
	}
	now := b.clock.Now()
	next := &Outage{cause, now, now}
	if asked := b.askedAt.Load(); asked != 0 {
		next.SilentSince = asked
	}
	b.outage.Store(next)
	b.trips, b.changedAt = b.trips+1, time.Now()
	b.goDown(cause)
	return true
}

// Restore ends the outage and returns it, or nil if there was none.
func (b *Breaker) Restore() *Outage {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outage.Load() != nil {
		b.backAt.Store(b.clock.Now())
		b.changedAt = time.Now()
		b.up, b.goDown = context.WithCancelCause(context.Background())
	}
	return b.outage.Swap(nil)
}

// BackAt returns when the last outage ended, or 0.
func (b *Breaker) BackAt() clock.Time { return b.backAt.Load() }

// History returns the number of outages, and when the last began or ended.
func (b *Breaker) History() (trips uint64, changedAt time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.trips, b.changedAt
}
