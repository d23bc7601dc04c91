package pace

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"seawall/internal/base/clock"
)

const ms = time.Millisecond

// traffic is misses before a database with some workers. A caller writes no refill after its timeout.
type traffic struct {
	perSecond, workers int
	query              func(at time.Duration, random *rand.Rand) time.Duration
	missingInFour      int // of four misses, those whose row does not exist
	timeout            time.Duration
}

func constant(d time.Duration) func(time.Duration, *rand.Rand) time.Duration {
	return func(time.Duration, *rand.Rand) time.Duration { return d }
}

// play returns the refusals in 20 s, and the refills in the last 10.
func (tr traffic) play() (refused, refilled int) {
	var l Limiter
	random, freeAt, due := rand.New(rand.NewPCG(1, 0)), make([]time.Duration, tr.workers), map[time.Duration][]time.Duration{}
	for at := time.Duration(0); at < 20*time.Second; at += ms {
		now := clock.Start.Add(at)
		for _, began := range due[at] {
			l.Refilled(clock.Start.Add(began), now)
			if at >= 10*time.Second {
				refilled++
			}
		}
		if at%(100*ms) == 0 {
			l.Tick(now, 900*ms)
		}
		if random.IntN(1000) >= tr.perSecond {
			continue
		}
		exists := random.IntN(4) >= tr.missingInFour
		if !l.Admit(Request{Known: exists, Refusable: true}, now) {
			refused++
			continue
		}
		worker := slices.Index(freeAt, slices.Min(freeAt))
		freeAt[worker] = max(freeAt[worker], at) + tr.query(at, random)
		if exists && (tr.timeout == 0 || freeAt[worker]-at < tr.timeout) {
			due[freeAt[worker]] = append(due[freeAt[worker]], at)
		}
	}
	return refused, refilled
}

func TestNothingIsRefusedWhileTheDatabaseKeepsUp(t *testing.T) {
	for name, tr := range map[string]traffic{
		"quick":                  {400, 8, constant(10 * ms), 0, 0},
		"slow":                   {400, 1000, constant(800 * ms), 0, 0},
		"busy":                   {80, 1, constant(10 * ms), 0, 0},
		"beside a crawler":       {800, 16, constant(10 * ms), 3, 0},
		"with only a crawler":    {800, 16, constant(10 * ms), 4, 0},
		"of very uneven queries": {200, 200, func(_ time.Duration, r *rand.Rand) time.Duration { return time.Duration(1+r.IntN(500)) * ms }, 0, 0},
		"suddenly slower": {400, 1000, func(at time.Duration, _ *rand.Rand) time.Duration {
			return map[bool]time.Duration{false: 5 * ms, true: 600 * ms}[at > 5*time.Second]
		}, 0, 0},
	} {
		if refused, _ := tr.play(); refused > 0 {
			t.Errorf("%s: %d refusals", name, refused)
		}
	}
}

func TestAnOverloadedDatabaseIsKeptBusyWithLoadsThatEndInTime(t *testing.T) {
	for name, c := range map[string]struct {
		traffic
		refills int // that the database could give in 10 s
	}{
		"four times its capacity": {traffic{400, 1, constant(10 * ms), 0, time.Second}, 1000},
		"a little over":           {traffic{115, 1, constant(10 * ms), 0, time.Second}, 1000},
		"with slow queries":       {traffic{400, 20, constant(200 * ms), 0, time.Second}, 1000},
		"with patient callers":    {traffic{400, 1, constant(10 * ms), 0, 0}, 1000},
		"half of it a crawler":    {traffic{400, 1, constant(10 * ms), 2, time.Second}, 500},
	} {
		if refused, refilled := c.play(); refused == 0 || refilled < c.refills*85/100 {
			t.Errorf("%s: %d refusals, and %d refills of %d", name, refused, refilled, c.refills)
		}
	}
}
