package apps

import (
	"fmt"
	"time"

	"seawall/bench/rig"
)

const (
	hotID = 1
	// heating is how long keys are read before they are relied on to be known as busy.
	heating    = 1500 * time.Millisecond
	workingSet = 200
	catchUp    = 15 * time.Second
)

// scenario is one kind of trouble: a column of the matrix.
type scenario struct {
	name, title string
	ttl         time.Duration // of the application's entries, if not longTTL
	gateRule    string        // more settings, for an application that can have the gate
	play        func(*stage) measurement
	// Where the application can have the defence, allowed is the most queries that may reach the database.
	defence defence
	allowed func(c cell, keysPerID int) int
}

func forEachKey(queries int) func(cell, int) int {
	return func(c cell, keysPerID int) int { return queries * keysPerID * c.Seawall.IDs }
}

var scenarios = []scenario{
	{
		name: "first", title: "All callers ask for one cold key, as the first reads that the proxy sees",
		play: func(s *stage) measurement { return s.measure(func() { s.burst(only(hotID)) }) },
	},
	{
		name: "cold", title: "All callers ask for one cold key, after ten lone misses",
		defence: parking, allowed: forEachKey(2),
		play: func(s *stage) measurement {
			s.loneMisses(10)
			return s.measure(func() { s.burst(only(hotID)) })
		},
	},
	{
		name: "slow", title: "The same, as a request's queries slow from 5 to 600 ms",
		defence: parking, allowed: forEachKey(2),
		play: func(s *stage) measurement {
			s.db.setCost(5 * time.Millisecond)
			s.loneMisses(60)
			s.db.setCost(600 * time.Millisecond / time.Duration(s.keysPerRequest))
			return s.measure(func() { s.burst(only(hotID)) })
		},
	},
	{
		name: "expiry", title: "A busy key with a TTL of 4 s is read for 5 s",
		ttl: 4 * time.Second, defence: refresh, allowed: forEachKey(1),
		play: func(s *stage) measurement {
			s.loneMisses(10)
			s.warm(hotID, hotID)
			return s.measure(func() { s.steady(5*time.Second, 0, only(hotID)) })
		},
	},
	{
		name: "evict", title: "A busy row changes, the application evicts it, and all callers ask for it",
		defence: parkingOnEvict, allowed: forEachKey(2),
		play: func(s *stage) measurement {
			s.heat(1)
			return s.measure(func() {
				s.db.update()
				rig.Must(s.t, s.callers[0].evict(hotID))
				s.burst(only(hotID))
			})
		},
	},
	{
		name: "flush", title: "Three busy rows change, Redis is flushed, and all callers ask for one of them",
		defence: parking, allowed: forEachKey(2),
		play: func(s *stage) measurement {
			s.heat(3)
			return s.measure(func() {
				s.db.update()
				s.flush()
				s.burst(inTurn(1, 3))
			})
		},
	},
	{
		name: "missing", title: "For 5 s, three requests in four are for 50 missing ids, and the rest for ever new rows",
		defence: gateAndParking, allowed: forEachKey(2),
		play: func(s *stage) measurement {
			s.loneMisses(10)
			return s.measure(func() {
				s.steady(5*time.Second, catchUp, floodWithBystanders)
				s.awaitLateCounts()
			})
		},
	},
	{
		name: "scan", title: "Each caller asks for another id, and all are beyond the rule's valid range",
		defence: gate, allowed: forEachKey(0), gateRule: fmt.Sprintf("valid: {max: %d}", products),
		play: func(s *stage) measurement {
			return s.measure(func() {
				s.burst(inTurn(products+1, products+maxCallers))
				s.awaitLateCounts()
			})
		},
	},
	{
		name: "restart", title: "Redis is away for 1 s under reads of 200 keys, and comes back empty",
		play: func(s *stage) measurement {
			s.heat(workingSet)
			return s.measure(func() { s.crash(time.Second, inTurn(1, workingSet)) })
		},
	},
	{
		name: "outage", title: "Redis is away for 5 s under reads of 200 keys, and comes back with its data",
		defence: copies, allowed: func(c cell, _ int) int { return c.Direct.Queries / 4 },
		play: func(s *stage) measurement {
			s.heat(workingSet)
			rig.Must(s.t, s.backend.primaries[0].Client.Save(s.ctx).Err())
			return s.measure(func() { s.crash(5*time.Second, inTurn(1, workingSet)) })
		},
	},
}

// rehearsal takes an application through a miss, a stampede and a hit.
var rehearsal = scenario{play: func(s *stage) measurement {
	s.loneMisses(2)
	s.burst(only(hotID))
	s.burst(only(hotID))
	return measurement{}
}}

// loneMisses is ordinary traffic: one caller reads rows that no scenario asks for, each twice.
func (s *stage) loneMisses(count int) {
	const first = 900
	for id := first; id < first+count; id++ {
		s.ask(s.callers[0], id)
		s.ask(s.callers[0], id)
	}
}

// heat caches the rows up to last and keeps them busy for a while.
func (s *stage) heat(last int) {
	s.loneMisses(10)
	s.warm(1, last)
	s.steady(heating, catchUp, inTurn(1, last))
}

// floodWithBystanders gives each bystander's row five reads.
func floodWithBystanders(n int) int {
	if n%4 == 0 {
		return 1 + n/20
	}
	return products + 1 + (n-n/4)%50
}
