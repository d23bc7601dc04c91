package apps

import (
	"fmt"
	"sync"
	"time"

	"seawall/bench/rig"
)

const (
	hotID = 1
	// heating is how long keys are read before they are relied on to be known as busy.
	heating    = 2 * time.Second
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
	allowed func(c cell, app application) int
}

func forEachKey(queries int) func(cell, application) int {
	return func(c cell, app application) int { return queries * app.keysPerRequest() * c.Seawall.IDs }
}

// forAColdKey is 3 queries through the waiting room, and 5 on the ordinary port.
func forAColdKey(c cell, app application) int {
	if app.kind == waitingRoom {
		return forEachKey(3)(c, app)
	}
	return forEachKey(5)(c, app)
}

// cold has all callers ask for some keys at once, after quick misses of others, when the database has slowed down.
func cold(cost time.Duration, keys int) func(*stage) measurement {
	return func(s *stage) measurement {
		s.db.setCost(5 * time.Millisecond)
		s.loneMisses(20)
		s.slowTo(cost)
		return s.measure(func() { s.burst(func(n int) int { return 1 + n/processes%keys }) })
	}
}

var scenarios = []scenario{
	{
		name: "first", title: "All callers ask for one cold key, as the first reads that the proxy sees; a query takes 300 ms",
		defence: parking, allowed: forAColdKey,
		play: func(s *stage) measurement {
			s.slowTo(300 * time.Millisecond)
			return s.measure(func() { s.burst(only(hotID)) })
		},
	},
	{name: "50ms", title: "All callers ask for one cold key, after 20 quick misses of others", defence: parking, allowed: forAColdKey, play: cold(50*time.Millisecond, 1)},
	{name: "300ms", title: "The same, with a query of 300 ms", defence: parking, allowed: forAColdKey, play: cold(300*time.Millisecond, 1)},
	{name: "800ms", title: "The same, with a query of 800 ms", defence: parking, allowed: forAColdKey, play: cold(800*time.Millisecond, 1)},
	{name: "1.5s", title: "The same, with a query of 1.5 s, which is longer than readers wait", play: cold(1500*time.Millisecond, 1)},
	{name: "several", title: "All callers ask for one of five cold keys; a query takes 300 ms", defence: parking, allowed: forAColdKey, play: cold(300*time.Millisecond, 5)},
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
		defence: parkingOnEvict, allowed: forAColdKey,
		play: func(s *stage) measurement {
			s.heat(1)
			return s.measure(func() {
				s.db.update()
				s.evict(hotID)
				s.burst(only(hotID))
			})
		},
	},
	{
		name: "commit", title: "A busy row is evicted inside a transaction that commits 50 ms later; a query takes 300 ms",
		play: func(s *stage) measurement {
			s.heat(1)
			s.slowTo(300 * time.Millisecond)
			return s.measure(s.updateInTransaction)
		},
	},
	{
		name: "flush", title: "Three busy rows change, Redis is flushed, and all callers ask for one of them",
		defence: parking, allowed: forAColdKey,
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
		name: "restart", title: "Redis is away for 1 s under reads of 200 keys, and comes back empty; the database takes 100 queries a second",
		play: func(s *stage) measurement {
			s.heat(workingSet)
			s.db.setCapacity(100)
			return s.measure(func() { s.crash(time.Second, 6*time.Second, inTurn(1, workingSet)) })
		},
	},
	{
		name: "outage", title: "Redis is away for 15 s under reads of 200 keys, and comes back with its data",
		defence: copies, allowed: func(c cell, _ application) int { return c.Direct.Queries / 4 },
		play: func(s *stage) measurement {
			s.heat(workingSet)
			rig.Must(s.t, s.backend.primaries[0].Client.Save(s.ctx).Err())
			return s.measure(func() { s.crash(15*time.Second, 3*time.Second, inTurn(1, workingSet)) })
		},
	},
}

// rehearsal takes an application through a miss, a stampede and a hit.
var rehearsal = scenario{play: func(s *stage) measurement {
	s.loneMisses(2)
	s.burst(only(hotID))
	s.besideVisits(func() { s.steady(heating/2, catchUp, only(hotID)) })
	return measurement{}
}}

// updateInTransaction lets requests get either version until all is over. The last request then shows what was left.
func (s *stage) updateInTransaction() {
	s.db.updating.Store(true)
	s.evict(hotID)
	var traffic sync.WaitGroup
	traffic.Go(func() { s.steady(time.Second, catchUp, only(hotID)) })
	s.sleep(50 * time.Millisecond)
	s.db.update()
	traffic.Wait()
	s.db.updating.Store(false)
	s.ask(s.callers[0], hotID)
}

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
