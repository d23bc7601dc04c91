// Package tracking says for how long Seawall has heard of every change on a node.
package tracking

import (
	"math"
	"time"

	"seawall/internal/base/clock"
)

// Bound is how long a change that Seawall has not heard of may stay unseen.
const Bound = time.Second

// Epoch is a span in which one connection heard a node's invalidations, and nothing happened that Redis does not
// report: a SWAPDB, a failover, a moved slot or a changed right. Copies belong to the epoch in which they were read.
// The backend proves that it lasts, and begins another when it does not.
type Epoch struct {
	// Checked is set if the node lets Seawall look for those events. Otherwise a copy lives for Bound at most.
	Checked bool

	provenAt, validUntil            clock.Atomic
	scriptAt, unsettledAt, fencedAt clock.Atomic
}

// Prove records that the node has answered a question that was asked at a time, with nothing amiss.
func (e *Epoch) Prove(askedAt clock.Time) {
	e.provenAt.Store(askedAt)
	if e.Checked {
		e.validUntil.Store(askedAt.Add(Bound))
	} else {
		e.validUntil.Store(math.MaxInt64)
	}
}

// End stops the epoch's copies from being fresh.
func (e *Epoch) End() { e.validUntil.Store(0) }

// Valid reports whether the epoch's copies may be served as fresh.
func (e *Epoch) Valid(now clock.Time) bool { return now < e.validUntil.Load() }

// ProvenAt returns when the epoch was last known to last.
func (e *Epoch) ProvenAt() clock.Time { return e.provenAt.Load() }

// RanScript records that the node has answered a command which may have written keys that it does not name.
func (e *Epoch) RanScript(now clock.Time) { e.scriptAt.Raise(now) }

// RanScriptAfter reports whether it has done so after a time.
func (e *Epoch) RanScriptAfter(t clock.Time) bool { return e.scriptAt.Load() > t }

// Unsettle records that a client may have learned of a write whose invalidation has not yet arrived.
func (e *Epoch) Unsettle(now clock.Time) { e.unsettledAt.Raise(now) }

// UnsettledAt returns when that last happened.
func (e *Epoch) UnsettledAt() clock.Time { return e.unsettledAt.Load() }

// Fenced records that a PING, sent at a time, has been answered on the connection that hears the invalidations.
func (e *Epoch) Fenced(sentAt clock.Time) { e.fencedAt.Raise(sentAt) }

// Heard reports whether the invalidations have arrived for all the writes that clients could know of by a time.
func (e *Epoch) Heard(by clock.Time) bool { return e.fencedAt.Load() >= min(e.unsettledAt.Load(), by) }
