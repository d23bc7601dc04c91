// Package family learns how an application treats the keys of one shape, such as product:*.
//
// A family hears of each lease once, when it ends. From that it knows how long a refill takes and whether waiting for
// one pays. From the tally of a lease's misses and refills it knows whether the loader reads again before it loads.
// From its other writes it knows whether its keys are cache at all.
//
// Its fields are updated without a lock, and an update that loses a race is lost: they are estimates.
package family

import (
	"sync/atomic"
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/policy/preset"
)

// Family is what was learned of the keys of one shape under one rule.
type Family struct {
	Shape string
	Rule  string // the glob that declares its keys, or nothing
	// Named is set if the rule names this very family, and does not merely cover it.
	Named bool

	Hits, Misses    atomic.Uint64
	Unparkable      atomic.Uint64 // of the misses
	Leases, Refills atomic.Uint64
	Reloads         atomic.Uint64 // loads that followed a hit
	Evidence
	Rereads Habit
	Refresh RefreshRecord

	// Of a declared family's reads, those whose miss Seawall could see, and the rest.
	plainReads, blindReads atomic.Uint64

	sample     string      // one of its keys
	wide       atomic.Bool // it takes in keys of other shapes
	framework  atomic.Pointer[preset.Preset]
	fills      fillTimes
	refilledAt clock.Atomic
	waiting    waiting
	finish     atomic.Uint32 // Finish
	styles     atomic.Uint32 // a bit for each command.Miss that a refill has answered
}

// Result is how a lease ended.
type Result uint8

// The results.
const (
	Refilled Result = iota
	Declined        // by an NX write that found the old value
	Unfilled
)

// Release is why a lease's waiters got nil before it ended.
type Release uint8

// The releases.
const (
	NotReleased Release = iota
	AtDeadline
	HolderLeft
	HolderBusy // its connection went on to other commands, or was parked
	PoolRanOut
)

// Finish is how the refill of a collection showed that it was complete.
type Finish uint8

// The finishes.
const (
	UnknownFinish Finish = iota
	ByExpire             // after several parts
	OnePartByExpire
	OnePart
	SeveralParts
)

// Ending is the one event by which a family hears of a lease.
type Ending struct {
	Result          Result
	Declared, Known bool // the key is declared as cache, and is known to have had a value
	Early           bool // it still had that value
	Style           command.Miss
	Wait            time.Duration // the longest that its readers may wait

	Fill   time.Duration // from the first nil to the refill; 0 if that says nothing of the loader
	Nils   int
	Finish Finish

	Waited        bool // somebody did
	HolderWasBusy bool // meanwhile
	Release       Release
	ReleasedAfter time.Duration
}

// Learn takes the end of a lease.
func (f *Family) Learn(e *Ending, now clock.Time) {
	if e.Early {
		f.Refresh.learn(e.Result, now)
	}
	switch e.Result {
	case Unfilled:
		f.waiting.unfilled(e, now)
	case Refilled:
		f.Refills.Add(1)
		f.refilledAt.Store(now)
		if bit := uint32(1) << e.Style; f.styles.Load()&bit == 0 {
			f.styles.Or(bit)
		}
		if e.Finish != UnknownFinish {
			f.finish.Store(uint32(e.Finish))
		}
		if f.waiting.refilled(e, f.SlowFill(), now) && e.Fill > 0 {
			f.fills.add(e.Fill)
			f.waiting.timed(e.Fill, e.Wait)
		}
	}
}

// SawRead counts reads as they arrive.
func (f *Family) SawRead(showsMiss bool, weight uint64) {
	if showsMiss {
		f.plainReads.Add(weight)
	} else {
		f.blindReads.Add(weight)
	}
}

// Leased records the beginning of a lease.
func (f *Family) Leased(known bool) {
	f.Leases.Add(1)
	f.waiting.account(known).spendCredit()
}

// RefilledAt returns when a lease last ended with a refill.
func (f *Family) RefilledAt() clock.Time { return f.refilledAt.Load() }

// SlowFill returns a recent peak of the time that a refill takes, or 0.
func (f *Family) SlowFill() time.Duration { return time.Duration(f.fills.slow.Load()) }

// Parks reports whether its readers wait for each other.
func (f *Family) Parks(declared, known bool, now clock.Time) bool {
	a := f.waiting.account(known)
	return a.pause(now) == nil && (declared || a.credit.Load() >= enoughCredit)
}

// BackedOff reports whether waiting has been seen not to pay.
func (f *Family) BackedOff(known bool, now clock.Time) bool {
	return f.waiting.account(known).pause(now) != nil
}

// Patience returns how long waiting for a holder whose connection is busy has been seen to pay, or 0.
func (f *Family) Patience() time.Duration {
	if !f.waiting.paysWhenBusy.Load() {
		return 0
	}
	return f.SlowFill() * 3 / 2
}

// SawStraightRefill records a refill that was the next thing on its connection after the miss.
func (f *Family) SawStraightRefill() { f.waiting.straight.Store(true) }

// RefillsStraight reports whether its loader is known to need no reply from Redis before it refills.
func (f *Family) RefillsStraight() bool {
	return f.waiting.straight.Load() || f.waiting.paysWhenBusy.Load()
}

// Finish returns how its last refill of a collection ended.
func (f *Family) Finish() Finish { return Finish(f.finish.Load()) }

// IsOnePart reports whether the first write made the collection whole.
func (f Finish) IsOnePart() bool { return f == OnePart || f == OnePartByExpire }

// LoadsAfter reports whether a miss of that form has been seen to make the application load. Where it asks whether a
// key exists before it reads it, only that question does.
func (f *Family) LoadsAfter(style command.Miss) bool {
	const probes = 1<<command.MissZero | 1<<command.MissTTL
	styles := f.styles.Load()
	return styles&(1<<style) != 0 || style == command.MissNil && styles&probes == 0 && styles&(1<<command.MissNils) != 0
}

// Recognise records the framework that a value or a script shows, if p is not nil.
func (f *Family) Recognise(p *preset.Preset) {
	if p != nil && f.framework.Load() != p {
		f.framework.Store(p)
	}
}

// Framework returns the preset that was recognised, or nil.
func (f *Family) Framework() *preset.Preset { return f.framework.Load() }

type fillTimes struct{ usual, slow atomic.Int64 }

func (t *fillTimes) add(took time.Duration) {
	fill := int64(took)
	if usual := t.usual.Load(); usual != 0 {
		t.usual.Store(usual + (fill-usual)/8)
	} else {
		t.usual.Store(fill)
	}
	slow := t.slow.Load()
	t.slow.Store(max(fill, slow-slow/16))
}
