package shop

import (
	"errors"
	"math"
	"slices"
	"time"
)

// Tally is how a crowd's requests ended. "No such product" is a proper answer.
type Tally struct {
	Refused  int // told that the shop is busy
	TimedOut int
	Failed   int   // any other error
	Failure  error // one of those

	latencies []time.Duration // one a request, so bounded by the length of the run; sorted by Sum
}

// Sum adds tallies up.
func Sum(tallies ...Tally) Tally {
	var sum Tally
	for _, t := range tallies {
		sum.Refused += t.Refused
		sum.TimedOut += t.TimedOut
		sum.Failed += t.Failed
		if t.Failure != nil {
			sum.Failure = t.Failure
		}
		sum.latencies = append(sum.latencies, t.latencies...)
	}
	slices.Sort(sum.latencies)
	return sum
}

// Requests returns how many were made.
func (t Tally) Requests() int { return len(t.latencies) }

// Unanswered returns how many requests were refused, timed out or failed.
func (t Tally) Unanswered() int { return t.Refused + t.TimedOut + t.Failed }

// Latency returns the time within which the given fraction of requests ended; 1 gives the worst.
func (t Tally) Latency(fraction float64) time.Duration {
	if len(t.latencies) == 0 {
		return 0
	}
	rank := int(math.Ceil(fraction * float64(len(t.latencies))))
	return t.latencies[max(rank, 1)-1]
}

// SlowerThan returns how many requests took at least limit.
func (t Tally) SlowerThan(limit time.Duration) int {
	faster, _ := slices.BinarySearch(t.latencies, limit)
	return len(t.latencies) - faster
}

func (t *Tally) record(took time.Duration, late bool, err error) {
	t.latencies = append(t.latencies, took)
	switch {
	case late:
		t.TimedOut++
	case err == nil, errors.Is(err, ErrNoProduct):
	case errors.Is(err, ErrBusy):
		t.Refused++
	default:
		t.Failed++
		t.Failure = err
	}
}
