package shop

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowServerIsChargedForTheQueueBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crowd := Crowd{Customers: 1, Rate: 10, Patience: time.Minute}
		tally := crowd.Sustain(t.Context(), time.Second, func(ctx context.Context) error {
			return Sleep(ctx, 200*time.Millisecond)
		})
		// The tenth request is due at 0.9 s and answered at 2 s.
		if tally.Requests() != 10 || tally.Latency(0) != 200*time.Millisecond || tally.Latency(1) != 1100*time.Millisecond {
			t.Fatalf("%d requests, from %v to %v", tally.Requests(), tally.Latency(0), tally.Latency(1))
		}
		if got := tally.SlowerThan(time.Second); got != 2 {
			t.Fatalf("%d requests took a second, want 2", got)
		}
	})
}

func TestEveryEndingIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken, turn := errors.New("broken"), InTurn(0, 4)
		tally := Crowd{Customers: 5, Patience: time.Second}.Rush(t.Context(), func(ctx context.Context) error {
			n := turn()
			if n == 4 {
				return Sleep(ctx, time.Hour)
			}
			return []error{nil, ErrNoProduct, ErrBusy, broken}[n]
		})
		if tally.Requests() != 5 || tally.Refused != 1 || tally.TimedOut != 1 || tally.Failed != 1 || !errors.Is(tally.Failure, broken) {
			t.Fatalf("%+v", tally)
		}
	})
}

func TestTheDatabasePeakIsOverASlidingSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &SimulatedDatabase{Products: 1, Latency: 250 * time.Millisecond}
		for range 10 {
			if _, err := db.Product(t.Context(), 2); !errors.Is(err, ErrNoProduct) {
				t.Fatalf("an id past the last gave %v", err)
			}
		}
		if db.Loads() != 10 || db.Peak() != 4 {
			t.Fatalf("%d loads with a peak of %d, want 10 and 4", db.Loads(), db.Peak())
		}
	})
}

func TestZipfFavoursTheFirstIDs(t *testing.T) {
	const last, draws = 1000, 100_000
	pick, counts := Zipf(last), make([]int, last+1)
	for range draws {
		counts[pick()]++
	}
	// The first id's share is 12.9%, with a standard deviation of 0.1%.
	if counts[0] != 0 || counts[1] < 12_000 || counts[1] > 14_000 || counts[2] > counts[1]*6/10 {
		t.Fatalf("ids 0 to 2 were picked %v times", counts[:3])
	}
}
