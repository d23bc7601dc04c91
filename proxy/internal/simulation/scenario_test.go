package simulation

import (
	"math/rand/v2"
	"time"
)

const ms = time.Millisecond

// loader is what the application does after a miss.
type loader string

const (
	plain    loader = "loads and refills"
	failing  loader = "fails in the first wave"
	nested   loader = "reads Redis halfway"
	locked   loader = "takes a lock in Redis"
	never    loader = "finds no row"
	pipeline loader = "reads two keys together"
)

// cause is why the key is missing when a wave comes.
type cause string

const (
	expiry       cause = "it expires"
	eviction     cause = "it is evicted"
	deleteFirst  cause = "a delete before the commit"
	deleteSecond cause = "a delete during the reload"
	put          cause = "a SET during the reload"
)

type fault string

const (
	none    fault = "no fault"
	hangUps fault = "callers hang up"
	pause   fault = "Redis pauses"
	outage  fault = "Redis restarts"
)

// scenario is everything that a seed decides.
type scenario struct {
	style                       style
	pods, poolSize, proxies     int
	clientLatency, redisLatency time.Duration
	wait                        time.Duration
	stale                       bool
	deleteAgain, lag            time.Duration // lag is that of the database's replica

	loader     loader
	query      time.Duration
	callers    int
	spread     time.Duration // over which a wave's callers arrive
	causes     []cause       // of the waves after the first
	commit     time.Duration // after the start of its wave
	bystanders int

	fault             fault
	faultAt, faultFor time.Duration
}

func newScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	span := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)))).Round(10 * time.Microsecond)
	}
	s := scenario{
		style: oneOf(random, own, fixedPool, growingPool, shared), pods: oneOf(random, 1, 1, 2, 3), poolSize: oneOf(random, 1, 4, 8, 100),
		proxies: oneOf(random, 1, 1, 1, 1, 1, 2), clientLatency: span(ms/20, 2*ms), redisLatency: span(ms/20, 2*ms),
		wait: oneOf(random, 900*ms, 900*ms, 300*ms), stale: random.IntN(6) == 0,
		loader:  oneOf(random, plain, plain, plain, plain, failing, nested, locked, never, pipeline),
		query:   oneOf(random, span(2*ms, 50*ms), span(50*ms, 300*ms), span(300*ms, 850*ms), span(850*ms, 1500*ms)),
		callers: oneOf(random, 2, 5, 20, 40, 60), spread: oneOf(random, ms, 10*ms, 10*ms, 200*ms),
		bystanders: oneOf(random, 0, 20, 20), fault: oneOf(random, none, none, none, none, hangUps, pause, outage), faultFor: span(20*ms, 1500*ms),
	}
	s.commit = span(0, oneOf(random, s.spread, s.spread, 100*ms))
	for range random.IntN(3) {
		s.causes = append(s.causes, oneOf(random, expiry, eviction, deleteFirst, deleteFirst, deleteSecond))
	}
	if random.IntN(3) == 0 {
		s.deleteAgain, s.lag, s.proxies = 500*ms, oneOf(random, 0, span(0, 350*ms)), oneOf(random, 1, 3)
		s.causes = append(s.causes[:min(len(s.causes), 1)], oneOf(random, deleteFirst, deleteSecond, put))
		// An updating SET shows only as one write more than there were misses. So it cannot be dated for a lagging replica,
		// and it passes for the refill of a loader that has failed.
		if s.causes[len(s.causes)-1] == put {
			if s.lag = 0; s.loader == failing {
				s.loader = plain
			}
		}
	}
	s.faultAt = time.Duration(random.IntN(len(s.causes)+1))*waveLength + span(0, s.query+10*ms)
	return s
}

func oneOf[T comparable](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}
