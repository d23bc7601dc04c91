package family

// Spring's sync=true and JetCache's protection read a key, take a lock in their own process, and read it again. Only
// one caller loads, so parking the others gains nothing, and the second read must get the miss. The habit shows in
// any lease, a lone one too: there are at least two misses for each refill.

import (
	"sync/atomic"
	"time"
)

// Habit is whether a loader reads again before it loads. A family has one, and so has each application.
type Habit struct {
	score atomic.Int32 // 0 until something is seen; negative if the last loader read once
	gap   atomic.Int64
}

// Tally is the misses and refills of one lease, once no more are to be expected.
type Tally struct {
	Nils, Refills int
	Gap           time.Duration // between the arrivals of the first two readers
	LoneWaiter    bool          // one reader waited, and then got nil
}

const (
	// sure is the score from which the habit is taken as known. One lone miss can be chance.
	sure = 2
	// longestGap: a second read that comes later than this is another caller's.
	longestGap = 100 * time.Millisecond
)

// Learn takes a tally with at least one refill, and reports whether it showed a loader that reads again.
func (h *Habit) Learn(t Tally) (rereads bool) {
	if t.Nils < 2*t.Refills {
		if h.score.Load() != -1 {
			h.score.Store(-1)
		}
		return false
	}
	if t.Gap > longestGap {
		return false
	}
	weight := int32(1)
	if t.Nils >= 8 || t.LoneWaiter {
		weight = sure
	}
	h.score.Store(min(max(h.score.Load(), 0)+weight, sure))
	h.gap.Store(max(int64(t.Gap), h.gap.Load()/2))
	return true
}

// Or returns h if anything has been seen of it, and else the other.
func (h *Habit) Or(other *Habit) *Habit {
	if h.score.Load() != 0 {
		return h
	}
	return other
}

// Yes reports whether the loader is known to read again.
func (h *Habit) Yes() bool { return h.score.Load() >= sure }

// No reports whether it is known not to.
func (h *Habit) No() bool { return h.score.Load() < 0 }

// Gap returns about how long after its first read the loader reads again.
func (h *Habit) Gap() time.Duration { return time.Duration(h.gap.Load()) }
