package family

import (
	"sync/atomic"
	"time"

	"seawall/internal/clock"
)

// waiting is whether it pays to wait for a family's refills. It keeps two accounts, for keys known to have had a value
// and for the rest, so that a crawler's misses spoil only the second.
type waiting struct {
	unknownKeys, knownKeys account
	lateFills              atomic.Int32 // in a row
	paysWhenBusy, straight atomic.Bool
	poolRanOutAt           clock.Atomic
	// unstuckBy is the fill time that would show that the last refill to come after its waiters was only slow.
	unstuckBy atomic.Int64
}

type account struct {
	// credit rises with prompt refills and falls with leases. It stays up while a third of the misses are refilled.
	credit   atomic.Int32
	timeouts atomic.Int32 // in a row
	backoff
}

const (
	creditPerRefill = 3
	enoughCredit    = 6
	maxCredit       = 600
)

// The reasons for a backoff.
const (
	NeverRefilled = "readers waited for keys that nobody refilled"
	Stuck         = "the refill came only after its waiters gave up, as the loader's own commands were held behind them"
	TooSlow       = "refills take longer than readers may wait; raise wait, or set stale"
	NoEarlyRefill = "an early miss brought no refill"
)

func (w *waiting) account(known bool) *account {
	if known {
		return &w.knownKeys
	}
	return &w.unknownKeys
}

func (w *waiting) accounts() [2]*account { return [...]*account{&w.unknownKeys, &w.knownKeys} }

func (a *account) spendCredit() {
	if a.credit.Load() > 0 {
		a.credit.Add(-1)
	}
}

// unfilled gives a declared family the benefit of the doubt for longer.
func (w *waiting) unfilled(e *Ending, now clock.Time) {
	if !e.Waited {
		return
	}
	limit := int32(1)
	if e.Declared {
		limit = 2
	}
	if a := w.account(e.Known); a.timeouts.Add(1) >= limit {
		a.begin(NeverRefilled, now)
	}
}

// refilled reports whether the fill time is the loader's own, and not Seawall's doing.
func (w *waiting) refilled(e *Ending, slowFill time.Duration, now clock.Time) bool {
	a := w.account(e.Known)
	switch {
	case e.Release == PoolRanOut:
		w.poolRanOutAt.Store(now)
		return false
	case e.Release == HolderBusy:
		// A loader that was stuck behind its waiters starts when they are let go. One that was slow started before.
		needed := e.Fill - e.ReleasedAfter/2
		if slowFill >= needed {
			w.paysWhenBusy.Store(true)
			a.resume(NeverRefilled)
			return true
		}
		w.paysWhenBusy.Store(false)
		w.unstuckBy.Store(int64(needed))
		w.cameLate(Stuck, now, &w.unknownKeys, &w.knownKeys)
		return false
	case e.Release == AtDeadline && e.Fill > e.Wait: // a row that is asked for before it exists seems slow too
		w.cameLate(TooSlow, now, a)
		if a.isFor(TooSlow) && w.knownKeys.isFor(NeverRefilled) && w.knownKeys.pause(now) != nil {
			w.knownKeys.begin(TooSlow, now) // a key stops counting as known once its waiters have given up
		}
	case e.Waited && e.Release == NotReleased:
		w.lateFills.Store(0)
		a.timeouts.Store(0)
		a.lift()
		if e.HolderWasBusy {
			w.paysWhenBusy.Store(true)
		}
	case e.Fill <= e.Wait && e.Nils > 1 && (e.Declared || e.Known):
		// Keys are being refilled again, as after an outage of the database, which needs its leases back at once.
		a.resume(NeverRefilled)
	}
	return true
}

// cameLate overlooks one late fill: a database that stumbles needs its leases most.
func (w *waiting) cameLate(reason string, now clock.Time, accounts ...*account) {
	if w.lateFills.Add(1) < 2 {
		return
	}
	for _, a := range accounts {
		a.begin(reason, now)
	}
}

// timed takes a loader's own fill time.
func (w *waiting) timed(fill, wait time.Duration) {
	if needed := w.unstuckBy.Load(); needed != 0 && int64(fill) >= needed {
		w.unstuckBy.Store(0)
		w.paysWhenBusy.Store(true)
		w.resumeAll(Stuck)
	}
	if fill > wait {
		return
	}
	for _, a := range w.accounts() {
		if a.credit.Load() < maxCredit {
			a.credit.Add(creditPerRefill)
		}
	}
	// After an outage of the database, the refills that end it seem to have taken all that time.
	if w.unknownKeys.isFor(TooSlow) || w.knownKeys.isFor(TooSlow) {
		w.resumeAll(TooSlow)
	}
}

func (w *waiting) resumeAll(reason string) {
	w.lateFills.Store(0)
	for _, a := range w.accounts() {
		a.resume(reason)
	}
}

// resume ends a backoff for the reason.
func (a *account) resume(reason string) {
	a.timeouts.Store(0)
	if a.isFor(reason) {
		a.lift()
	}
}

// RefreshRecord is whether an early miss makes the application refill a family's keys.
type RefreshRecord struct {
	unanswered atomic.Int32 // in a row
	// OnlyAdds is set if the last refill was no plain SET, so that it might not replace a value that is still there.
	OnlyAdds atomic.Bool
	backoff
}

// Pays reports whether early misses are being handed out.
func (r *RefreshRecord) Pays(now clock.Time) bool { return r.pause(now) == nil && !r.OnlyAdds.Load() }

// Resume records that an early miss was answered after all.
func (r *RefreshRecord) Resume() {
	r.unanswered.Store(0)
	r.lift()
}

func (r *RefreshRecord) learn(result Result, now clock.Time) {
	switch {
	case result == Refilled:
		r.Resume()
	case result == Declined || r.unanswered.Add(1) >= 2: // one key whose row is gone must not disarm the others
		r.begin(NoEarlyRefill, now)
	}
}
