package breaker

// A frozen node looks just like a busy one. So silence begins an outage only when all of this holds for the timeout:
// a client's command waits, Seawall's own question waits too, Redis cannot have been at work on a command that may be
// slow, and it is not under CLIENT PAUSE.

import (
	"time"

	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
)

// Step is the time between two observations. They are counted, so a pause of Seawall itself is not blamed on Redis.
const Step = 50 * time.Millisecond

// Silence measures how long a node leaves Seawall's own question unanswered.
type Silence struct {
	askedAt, aliveAt clock.Time
	length           time.Duration
}

// Observe takes one step, and returns the length of the silence. Each sign of life starts it again.
func (s *Silence) Observe(askedAt, aliveAt clock.Time) time.Duration {
	if askedAt != s.askedAt || aliveAt != s.aliveAt {
		*s = Silence{askedAt: askedAt, aliveAt: aliveAt}
	}
	if askedAt != 0 {
		s.length += Step
	}
	return s.length
}

// LinkTimes measures what one link has been doing.
type LinkTimes struct {
	Waited time.Duration // for a reply that is due, with nothing read
	Idle   time.Duration

	reads       uint64
	busy        bool
	unexplained time.Duration // of Waited, while the node answered others and held nobody back
}

// Observe takes one step. unblocked is set if the node has just said that none of its clients is blocked or paused.
func (t *LinkTimes) Observe(a link.Activity, unblocked bool) {
	switch {
	case a.Reads != t.reads || a.Busy != t.busy || a.Busy && !a.Due:
		*t = LinkTimes{reads: a.Reads, busy: a.Busy}
	case !a.Busy:
		t.Idle += Step
	default:
		t.Waited += Step
		if unblocked {
			t.unexplained += Step
		}
	}
}

// Lost reports whether the link no longer reaches a node that answers others, as when a firewall has forgotten it.
func (t *LinkTimes) Lost(timeout time.Duration, patience link.Patience) bool {
	return t.unexplained > 2*time.Duration(patience)*timeout
}
