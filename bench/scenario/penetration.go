package scenario

import (
	"fmt"
	"time"

	"seawall/bench/rig"
	"seawall/internal/tool/shop"
)

// filterReady is the line of /metrics that says that the gate is closed.
const filterReady = `seawall_bloom_active{rule="product:*"} 1`

const queriesPerRequest = "queries per million requests"

func missingID() func() int64 { return shop.Uniform(products+1, 1<<40) }

func playMissingIDs(s *stage) measurement {
	// Each client pauses between requests, or those that a filter in the application answers would only spin.
	const pause = 10 * time.Millisecond
	crawl := shop.Browse(s.open(longTTL), missingID())
	crowd := shop.Crowd{Customers: s.connections, Pause: pause, Patience: patience}
	m := s.measure(func() shop.Tally { return crowd.Sustain(s.ctx, s.scaled(6*time.Second), crawl) })
	m.Other[queriesPerRequest] = 1e6 * float64(m.Queries) / float64(m.Requests)
	return m
}

func judgeMissingIDs(by measurements) []rig.Target {
	m, unprotected := by[throughSeawall], by[direct].Other[queriesPerRequest]
	return []rig.Target{{
		Claim:    "at least 1,000 times fewer queries per request",
		Measured: fmt.Sprintf("%.0f per million against %.0f", m.Other[queriesPerRequest], unprotected),
		Met:      1000*m.Other[queriesPerRequest] <= unprotected && m.Failed == 0,
	}}
}
