package policy

// After Redis has come back empty, every key is loaded again. Seawall paces the loads that it can put off without harm:
// those of keys whose last values answer meanwhile, and those of reads that it has held through the outage.

import (
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/pace"
)

// recoveryLasts is how long the loads of all keys are watched for the sake of held reads.
const recoveryLasts = time.Minute

// Recovery is the state since the last empty restart.
type Recovery struct {
	began clock.Atomic
	loads pace.Limiter // of all keys; it refuses none
}

func (r *Recovery) within(d time.Duration, now clock.Time) bool { return now.Sub(r.began.Load()) < d }

// IsBusy reports whether the database has all the loads that it keeps up with.
func (r *Recovery) IsBusy() bool { return r.loads.IsFull() }

// Emptied records that a node has come back without its keys.
func (e *Engine) Emptied() {
	for _, rule := range e.settings.Load().rules {
		rule.budget.pace.Restart()
	}
	e.Recovery.loads.Restart()
	e.Recovery.began.Store(e.Clock.Now())
}
