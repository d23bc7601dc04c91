package demo

import (
	"context"
	"sync"
	"time"

	"seawall/internal/service/action"
	"seawall/internal/tool/shop"
)

const (
	loads       = "database loads"
	placeholder = `placeholder: '` + shop.NoProduct + `'`
	knownIDs    = `bloom: {file: ids.txt, prefix: "product:"}`
)

// scenes are in the order of the table. A new defence adds one.
var scenes = []scene{
	{"Stampede on a cold key", "lease", "", 200, stampede},
	{"A hot key expires", "early refresh", "", 100, hotKeyExpiry},
	{"Mass expiry", "jitter", "", 20, massExpiry},
	{"A hot key", "local copies", "", 20, hotKey},
	{"A refill takes 1.5 s", "stale", "stale: 10s", 100, slowRefill},
	{"Invalid ids", "valid", placeholder + `, valid: '^product:[1-9][0-9]*$'`, 20, invalidIDs},
	{"A missing row", "absent_ttl", placeholder + ", absent_ttl: 45s", 20, missingRow},
	{"A crawler guesses ids", "bloom", placeholder + ", " + knownIDs, 20, crawler},
	{"A flood of misses", "loads_per_second", `loads_per_second: 100, fallback: '` + shop.Busy + `'`, 50, flood},
	{"Refills without a TTL", "default_ttl", "default_ttl: 30m", 20, refillsWithoutTTL},
	{"Redis goes down", "local copies", "", 20, outage},
	{"An update races a refill", "delete_again", "delete_again: 300ms", 20, racingUpdate},
	{"A rogue client", "limit", "", 5, rogueClient},
}

func stampede(s *stage) []figure {
	app, db := s.open(200*time.Millisecond, usualTTL)
	s.rush(app, shop.Only(1))
	return []figure{{loads, db.Loads()}}
}

// hotKeyExpiry lasts for two lifetimes of the key.
func hotKeyExpiry(s *stage) []figure {
	const latency = 100 * time.Millisecond
	app, db := s.open(latency, 3*time.Second)
	s.visit(app, 1, 1)
	before := db.Loads()
	tally := s.browse(app, shop.Only(1), 500, 6800*time.Millisecond)
	return []figure{{loads, db.Loads() - before}, {"readers kept waiting", tally.SlowerThan(latency * 3 / 4)}}
}

// massExpiry keeps the default jitter, which spreads a TTL of ten minutes over one. So that nobody has to watch that
// minute, the store's clock is moved a second at a time, and every product is read in each.
func massExpiry(s *stage) []figure {
	const warmed, watched = 200, 65 * time.Second
	app, db := s.open(0, usualTTL)
	_, err := shop.Warm(s.ctx, s.redis, app, 1, warmed, usualTTL)
	s.must(err)
	s.store.FastForward(usualTTL - watched)
	peak := 0
	for range watched / time.Second {
		before := db.Loads()
		s.store.FastForward(time.Second)
		s.visit(app, 1, warmed)
		peak = max(peak, db.Loads()-before)
	}
	return []figure{{"peak loads a second", peak}}
}

func hotKey(s *stage) []figure {
	s.heat(1)
	app, _ := s.open(0, usualTTL)
	before := s.store.reads()
	s.browse(app, shop.Only(1), 2000, time.Second)
	return []figure{{"reads reaching Redis", s.store.reads() - before}}
}

func slowRefill(s *stage) []figure {
	s.heat(1)
	app, db := s.open(1500*time.Millisecond, usualTTL)
	s.must(s.redis.Del(s.ctx, shop.Key(1)).Err())
	tally := s.rush(app, shop.Only(1))
	return []figure{{loads, db.Loads()}, {"readers kept waiting", tally.SlowerThan(time.Second)}}
}

func invalidIDs(s *stage) []figure {
	app, db := s.open(time.Millisecond, usualTTL)
	s.visit(app, -1000, -1)
	return []figure{{loads, db.Loads()}}
}

// missingRow has real products load meanwhile: without them, a missing row looks like a database outage.
func missingRow(s *stage) []figure {
	const length = 4 * time.Second
	others, _ := s.open(5*time.Millisecond, usualTTL)
	var background sync.WaitGroup
	background.Go(func() { s.browse(others, shop.InTurn(1, products), 100, length) })
	app, db := s.open(5*time.Millisecond, usualTTL)
	s.browse(app, shop.Only(products+404), 80, length)
	background.Wait()
	return []figure{{loads, db.Loads()}}
}

func crawler(s *stage) []figure {
	app, db := s.open(time.Millisecond, usualTTL)
	s.visit(app, products+1, products+2000)
	return []figure{{loads, db.Loads()}}
}

func flood(s *stage) []figure {
	app, db := s.open(5*time.Millisecond, usualTTL)
	tally := s.browse(app, shop.InTurn(1, products), 600, 2*time.Second)
	return []figure{{loads, db.Loads()}, {`readers told "busy"`, tally.Refused}}
}

func refillsWithoutTTL(s *stage) []figure {
	app, _ := s.open(time.Millisecond, 0)
	s.visit(app, 1, 200)
	immortal := 0
	for _, key := range s.store.Keys() {
		if s.store.TTL(key) == 0 {
			immortal++
		}
	}
	return []figure{{"keys that never expire", immortal}}
}

// outage spreads its reads over a working set in which no key is hot.
func outage(s *stage) []figure {
	const workingSet, rounds = 500, 5
	app, db := s.open(time.Millisecond, usualTTL)
	browse := func() {
		for range rounds {
			s.visit(app, 1, workingSet)
		}
	}
	browse()
	before := db.Loads()
	s.store.Close()
	browse()
	return []figure{{loads, db.Loads() - before}}
}

// rogueClient has a job walk the catalogue, which is not cached. Directly there is no way to slow it down. Through
// Seawall the operator limits whichever application has caused the most loads.
func rogueClient(s *stage) []figure {
	shopping, _ := s.open(time.Millisecond, usualTTL)
	s.visit(shopping, 1, 20)
	job, db := s.open(time.Millisecond, usualTTL)
	client, err := shop.Connect(s.ctx, "tcp", s.redis.Options().Addr, rogue, s.customers)
	if err != nil {
		s.fail(err)
		return nil
	}
	defer client.Close()
	job.Redis = client
	s.visit(job, 1, 200)
	if s.wall != nil {
		_, err := s.wall.Actions().Add(action.Order{Do: action.Limit, Client: s.wall.heaviestClient(), PerSecond: 20}, "the demo")
		s.must(err)
	}
	before := db.Loads()
	crowd := shop.Crowd{Customers: s.customers, Pause: 5 * time.Millisecond, Patience: patience}
	s.checked(crowd.Sustain(s.ctx, 2*time.Second, shop.Browse(job, shop.InTurn(201, products))))
	return []figure{{loads, db.Loads() - before}}
}

func racingUpdate(s *stage) []figure {
	const updated = 20
	app, db := s.open(20*time.Millisecond, usualTTL)
	app.Database = overtaken{db, s}
	s.visit(app, 1, updated)
	s.must(shop.Sleep(s.ctx, 1500*time.Millisecond))
	outdated := 0
	for id := int64(1); id <= updated; id++ {
		if cached, err := s.store.Get(shop.Key(id)); err == nil && cached != db.Current(id) {
			outdated++
		}
	}
	return []figure{{"outdated rows cached", outdated}}
}

// overtaken is a database in which each row is updated, and its key deleted, between a query and its refill.
type overtaken struct {
	db    *shop.SimulatedDatabase
	stage *stage
}

func (o overtaken) Product(ctx context.Context, id int64) (string, error) {
	row, err := o.db.Product(ctx, id)
	o.db.Update(id)
	o.stage.must(o.stage.redis.Del(ctx, shop.Key(id)).Err())
	return row, err
}
