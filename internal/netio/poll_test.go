package netio

import (
	"testing"
	"time"

	"seawall/internal/clock/clocktest"
)

const requests = 10_000

// polling returns the time spent on it for a client that comes back after gap, and the requests that it caught.
func polling(gap time.Duration, needsThisCore, inCompany bool) (spent time.Duration, caught int) {
	var p, other poller
	c := clocktest.New()
	for range requests {
		due := c.Now().Add(gap)
		p.answered(c.Now, func() bool {
			c.Advance(time.Microsecond)
			spent += time.Microsecond
			if needsThisCore || c.Now() < due {
				return false
			}
			caught++
			return true
		})
		c.Advance(max(due.Sub(c.Now()), 0))
		if inCompany {
			other.arrived(c.Now())
		}
		p.arrived(c.Now())
	}
	return spent, caught
}

func TestPollingIsKeptForClientsThatItCatches(t *testing.T) {
	if _, caught := polling(10*time.Microsecond, false, false); caught != requests-fullCredit {
		t.Errorf("a quick client was caught %d times", caught)
	}
	if spent, _ := polling(200*time.Microsecond, false, false); spent != 0 {
		t.Errorf("%v was spent on a client across a network", spent)
	}
	if spent, _ := polling(10*time.Microsecond, true, false); spent > requests*time.Microsecond/2 {
		t.Errorf("%v was spent on a client that cannot run meanwhile", spent)
	}
	if spent, _ := polling(10*time.Microsecond, false, true); spent != 0 {
		t.Errorf("%v was spent while another connection had input", spent)
	}
}
