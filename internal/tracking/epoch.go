// Package tracking says for how long Seawall has heard of every change on a node.
package tracking

import (
	"math"
	"time"

	"seawall/internal/clock"
)

// Bound is how long a change that Seawall has not heard of may stay unseen.
const Bound = time.Second

// Epoch is a span in which one connection heard a node's invalidations, and nothing happened that Redis does not
// report: a SWAPDB, a failover, a moved slot or a changed right. Copies belong to the epoch in which they were read.
// The backend proves that it lasts, and begins another when it does not.
type Epoch struct {
	// Checked is set if the node lets Seawall look for those events. Otherwise a copy lives for Bound at most.
	Checked bool

	provenAt, validUntil clock.Atomic
	unnamedAt, fencedAt  clock.Atomic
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

// WroteUnnamed records that a command has been answered which may have written keys that it does not name. Redis can
// send their invalidations after that answer.
func (e *Epoch) WroteUnnamed(now clock.Time) { e.unnamedAt.Raise(now) }

// Fenced records that a PING, sent at a time, has been answered on the connection that hears the invalidations.
func (e *Epoch) Fenced(sentAt clock.Time) { e.fencedAt.Raise(sentAt) }

// Heard reports whether the invalidations of all the writes that were answered by a time have arrived.
func (e *Epoch) Heard(by clock.Time) bool { return e.fencedAt.Load() >= min(e.unnamedAt.Load(), by) }
