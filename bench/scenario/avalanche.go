package scenario

import (
	"fmt"
	"math"
	"slices"
	"time"

	"seawall/bench/rig"
	"seawall/internal/tool/shop"
)

const (
	// popular products get all of the catalogue's traffic.
	popular = 2000
	// budget is the outage rule's loads_per_second.
	budget = 100

	warmedKeys    = "keys warmed"
	fullestTenth  = "% of TTLs in the jitter's fullest tenth"
	emptiestTenth = "% of TTLs in its emptiest tenth"
	failedHot     = "failed reads of hot keys"
	secondsDown   = "seconds without Redis"
)

func playMassExpiry(s *stage) measurement {
	ttl, front := s.scaled(20*time.Second), s.open(longTTL)
	// The popular products come last, so that they are still cached when the traffic starts.
	last := int64(products * s.scale)
	given := s.warm(front, last, ttl)
	read := shop.Browse(front, shop.Uniform(last-popular+1, last))
	m := s.measure(func() shop.Tally { return s.browse(s.connections, 4000, ttl+3*time.Second, read)() })
	shares := tenths(given, time.Duration(float64(ttl)*(1-s.jitter)), ttl)
	m.Other[warmedKeys], m.Other[fullestTenth], m.Other[emptiestTenth] = float64(last), slices.Max(shares), slices.Min(shares)
	return m
}

// tenths returns the percentage of ttls in each tenth of a range. Those outside it count towards its ends.
func tenths(ttls []time.Duration, shortest, longest time.Duration) []float64 {
	shares := make([]float64, 10)
	for _, ttl := range ttls {
		tenth := int(10 * (ttl - shortest) / (longest - shortest))
		shares[min(max(tenth, 0), 9)] += 100 / float64(len(ttls))
	}
	return shares
}

func judgeMassExpiry(by measurements) []rig.Target {
	m := by[throughSeawall]
	return []rig.Target{{
		Claim: "each tenth of the jitter holds 9% to 11% of the expiries",
		Measured: fmt.Sprintf("%.1f%% to %.1f%%; the database peaks at %d a second against %d",
			m.Other[emptiestTenth], m.Other[fullestTenth], m.Peak, by[direct].Peak),
		Met: m.Other[emptiestTenth] >= 9 && m.Other[fullestTenth] <= 11,
	}}
}

func playOutage(s *stage) measurement {
	const hotKeys, hotRate, coldKeys, coldRate = 10, 2500, 20_000, 600
	const before, after = time.Second, 3 * time.Second
	down, front := s.scaled(10*time.Second), s.open(longTTL)
	s.warm(front, coldKeys, longTTL)
	readHot := shop.Browse(front, shop.InTurn(1, hotKeys))
	s.browse(400, hotRate, heating, readHot)()

	var hot func() shop.Tally
	m := s.measure(func() shop.Tally {
		hot = s.browse(400, hotRate, before+down+after, readHot)
		cold := s.browse(100, coldRate, before+down+after, shop.Browse(front, shop.Uniform(hotKeys+1, coldKeys)))
		s.sleep(before)
		s.server.Kill()
		s.sleep(down)
		s.server.Restart()
		return shop.Sum(hot(), cold())
	})
	m.Other[failedHot], m.Other[secondsDown] = float64(hot().Unanswered()), down.Seconds()
	return m
}

func judgeOutage(by measurements) []rig.Target {
	m := by[throughSeawall]
	// A full second's budget may be saved up, and spent at once.
	allowed := budget * (1 + int(math.Ceil(float64(len(m.Timeline))/float64(stepsPerSecond))))
	return []rig.Target{{
		Claim:    "no failed read of a declared hot key",
		Measured: fmt.Sprintf("%.0f failed", m.Other[failedHot]),
		Met:      m.Other[failedHot] == 0,
	}, {
		Claim:    fmt.Sprintf("loads within the budget of %d a second, with a second's burst", budget),
		Measured: fmt.Sprintf("%d of %d allowed, at most %d in a second", m.Queries, allowed, m.Peak),
		Met:      m.Queries <= allowed && m.Peak <= 2*budget,
	}}
}

// playAllAtOnce has the hot key and the popular products warmed together, so that they expire at the height of the rush.
func playAllAtOnce(s *stage) measurement {
	const hotRate, catalogueRate, crawlRate = 250, 500, 800
	ttl, front := s.scaled(12*time.Second), s.open(longTTL)
	readHot, readCatalogue := shop.Browse(front, shop.Only(1)), shop.Browse(front, shop.Uniform(2, popular))
	s.warm(front, popular, ttl)
	return s.measure(func() shop.Tally {
		calm, storm := ttl/3, ttl*2/3+4*time.Second
		hot, catalogue := s.browse(200, hotRate, calm, readHot), s.browse(400, catalogueRate, calm, readCatalogue)
		earlier := shop.Sum(hot(), catalogue())
		hot, catalogue = s.browse(200, 4*hotRate, storm, readHot), s.browse(400, 4*catalogueRate, storm, readCatalogue)
		crawler := s.browse(200, crawlRate, storm, shop.Browse(front, missingID()))
		return shop.Sum(earlier, hot(), catalogue(), crawler())
	})
}

func judgeAllAtOnce(by measurements) []rig.Target {
	m, unprotected := by[throughSeawall], by[direct]
	return []rig.Target{{
		Claim: "no request times out",
		Measured: fmt.Sprintf("%d of %d; unprotected, %.1f%%",
			m.TimedOut, m.Requests, 100*float64(unprotected.TimedOut)/float64(unprotected.Requests)),
		Met: m.TimedOut == 0 && m.Failed == 0,
	}}
}
