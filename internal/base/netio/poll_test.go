package netio

import (
	"testing"
	"time"

	"seawall/internal/base/clock/clocktest"
)

const requests = 10_000

// polled is a client that comes back gap after each reply.
type polled struct {
	gap           time.Duration
	needsThisCore bool
	companyEvery  int // another connection has input before one request in so many
}

type pollCounts struct {
	spent, longestTurn time.Duration
	caught             int
}

func (client polled) play() (counts pollCounts) {
	var p, other poller
	c := clocktest.New()
	turnAt := c.Now()
	for i := range requests {
		due, polls := c.Now().Add(client.gap), p.answered(c.Now())
		if !polls || !p.keepsTurn() {
			turnAt = c.Now()
		}
		counts.longestTurn = max(counts.longestTurn, c.Now().Sub(turnAt))
		for polls && (client.needsThisCore || c.Now() < due) {
			c.Advance(time.Microsecond)
			counts.spent += time.Microsecond
			polls = p.stillPolls(c.Now())
		}
		if polls {
			counts.caught++
		}
		c.Advance(max(due.Sub(c.Now()), 0))
		if client.companyEvery > 0 && i%client.companyEvery == client.companyEvery-1 {
			other.arrived(c.Now())
		}
		p.arrived(c.Now())
	}
	return counts
}

const quickGap = 10 * time.Microsecond

func TestAQuickClientIsPolledForThoughOthersHaveInputNowAndThen(t *testing.T) {
	counts := polled{gap: quickGap, companyEvery: 100}.play()
	if counts.caught != requests-enoughCredit {
		t.Errorf("it was caught %d times", counts.caught)
	}
	if counts.longestTurn == 0 || counts.longestTurn >= longestTurn {
		t.Errorf("its longest turn was %v", counts.longestTurn)
	}
}

func TestPollingStopsWhereItDoesNotPay(t *testing.T) {
	if spent := (polled{gap: 200 * time.Microsecond}).play().spent; spent != 0 {
		t.Errorf("%v was spent on a client across a network", spent)
	}
	if spent := (polled{gap: quickGap, needsThisCore: true}).play().spent; spent > requests*time.Microsecond/2 {
		t.Errorf("%v was spent on a client that cannot run meanwhile", spent)
	}
	if spent := (polled{gap: quickGap, companyEvery: 4}).play().spent; spent != 0 {
		t.Errorf("%v was spent on one client of several", spent)
	}
}
