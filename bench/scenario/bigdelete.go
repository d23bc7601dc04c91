package scenario

import (
	"fmt"
	"strconv"
	"time"

	"seawall/bench/rig"
	"seawall/internal/tool/shop"
)

const hashFields = "fields in the hash"

// playBigDelete measures the other clients only. They read keys that are not hot, so every read reaches Redis.
func playBigDelete(s *stage) measurement {
	const key, batch, readKeys = "cart:everyone", 10_000, 10_000
	fields := int(2_000_000 * s.scale)
	for first := 0; first < fields; first += batch {
		pairs := make([]string, 0, 2*batch)
		for field := first; field < min(first+batch, fields); field++ {
			pairs = append(pairs, "user:"+strconv.Itoa(field), "in the cart")
		}
		rig.Must(s.t, s.server.Client.HSet(s.ctx, key, pairs).Err())
	}
	front, deleter := s.open(longTTL), s.connect("deleter", 1)
	s.warm(front, readKeys, longTTL)
	read := shop.Browse(front, shop.Uniform(1, readKeys))
	remove := deleter.Del
	if s.route == guarded {
		remove = deleter.Unlink
	}

	m := s.measure(func() shop.Tally {
		others := s.browse(s.connections, 1000, 2*time.Second, read)
		s.sleep(300 * time.Millisecond)
		removed, err := remove(s.ctx, key).Result()
		if err != nil || removed != 1 {
			s.t.Fatalf("the delete answered %d, %v", removed, err)
		}
		return others()
	})
	m.Other[hashFields] = float64(fields)
	return m
}

func judgeBigDelete(by measurements) []rig.Target {
	m := by[throughSeawall]
	return []rig.Target{{
		Claim:    "other clients' worst latency under a tenth of direct",
		Measured: fmt.Sprintf("%.1f ms against %.1f ms", m.Worst, by[direct].Worst),
		Met:      m.Worst < by[direct].Worst/10 && m.Failed == 0,
	}}
}
