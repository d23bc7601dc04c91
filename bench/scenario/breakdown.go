package scenario

import (
	"fmt"
	"time"

	"seawall/bench/rig"
	"seawall/internal/tool/shop"
)

const (
	steadyP99     = "p99 with no expiry, ms"
	expiries      = "expiries (bursts of queries)"
	coldQueries   = "queries for the cold key"
	deleteQueries = "queries after the DEL"
)

func playHotExpiry(s *stage) measurement {
	const rate, ttl = 5000, 3 * time.Second
	front := s.open(ttl)
	read := shop.Browse(front, shop.Only(1))
	// The key enters the cache through a miss, as in a running shop.
	_, err := s.open(longTTL).Product(s.ctx, 1)
	rig.Must(s.t, err)
	s.browse(s.connections, rate, heating, read)()
	steady := s.browse(s.connections, rate, s.scaled(4*time.Second), read)()

	s.warm(front, 1, ttl)
	m := s.measure(func() shop.Tally { return s.browse(s.connections, rate, s.scaled(13*time.Second), read)() })
	m.Other[steadyP99] = rig.Milliseconds(steady.Latency(0.99))
	m.Other[expiries] = float64(m.Timeline.bursts())
	return m
}

func judgeHotExpiry(by measurements) []rig.Target {
	m, lock := by[throughSeawall], by[guarded]
	return []rig.Target{{
		Claim:    "1 query per expiry",
		Measured: fmt.Sprintf("%d for %.0f", m.Queries, m.Other[expiries]),
		Met:      m.Queries > 0 && float64(m.Queries) == m.Other[expiries],
	}, {
		Claim:    "p99 at most twice the steady state's",
		Measured: fmt.Sprintf("%.2f ms against %.2f ms", m.P99, m.Other[steadyP99]),
		Met:      m.P99 <= 2*m.Other[steadyP99],
	}, {
		Claim:    "p99 below the lock's",
		Measured: fmt.Sprintf("%.2f ms against %.2f ms", m.P99, lock.P99),
		Met:      m.P99 < lock.P99,
	}}
}

func playColdKey(s *stage) measurement {
	crowd, read := shop.Crowd{Customers: s.connections, Patience: patience}, shop.Browse(s.open(longTTL), shop.Only(1))
	var cold measurement
	m := s.measure(func() shop.Tally {
		var first shop.Tally
		cold = s.measure(func() shop.Tally {
			first = crowd.Rush(s.ctx, read)
			return first
		})
		s.sleep(time.Second) // keeps the two rushes out of one peak
		rig.Must(s.t, s.client.Del(s.ctx, shop.Key(1)).Err())
		return shop.Sum(first, crowd.Rush(s.ctx, read))
	})
	m.Other[coldQueries], m.Other[deleteQueries] = float64(cold.Queries), float64(m.Queries-cold.Queries)
	return m
}

func judgeColdKey(by measurements) []rig.Target {
	m := by[throughSeawall]
	return []rig.Target{{
		Claim:    "at most 2 queries each time",
		Measured: fmt.Sprintf("%.0f and %.0f", m.Other[coldQueries], m.Other[deleteQueries]),
		Met:      max(m.Other[coldQueries], m.Other[deleteQueries]) <= 2 && m.Failed == 0,
	}}
}
