package apps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

const (
	longTTL = time.Hour
	// countsSettle is how long Seawall is given to count what it has just seen.
	countsSettle = 200 * time.Millisecond
	// lateCountsSettle is how long it takes to count a miss or a placeholder that no refill follows.
	lateCountsSettle = 2200 * time.Millisecond
)

// conditions are the same for every cell of a run.
type conditions struct {
	binary    string
	extraRule string
	callers   int
	queryCost time.Duration
	earlier   []cell // whose direct runs stand
}

// bed is one application with its database, ready for cells.
type bed struct {
	conditions
	ctx  context.Context
	app  application
	db   *database
	open opener
}

// newBed starts an application and puts it through its paces, so that no cell pays for loading classes.
func newBed(ctx context.Context, t testenv.T, app application, under conditions) *bed {
	b := &bed{conditions: under, ctx: ctx, app: app, db: startDatabase(t)}
	b.open = app.runtime.start(t, b.db)
	_, err := b.play(rehearsal, false)
	rig.Must(t, err)
	return b
}

// run plays a scenario directly and through Seawall.
func (b *bed) run(sc scenario) (c cell, err error) {
	c = cell{Application: b.app.name, Scenario: sc.name}
	if i := slices.IndexFunc(b.earlier, func(e cell) bool { return e.Application == c.Application && e.Scenario == c.Scenario }); i >= 0 {
		c.Direct = b.earlier[i].Direct
	} else if c.Direct, err = b.play(sc, false); err != nil {
		return c, fmt.Errorf("%s, directly: %w", sc.name, err)
	}
	if c.Seawall, err = b.play(sc, true); err != nil {
		return c, fmt.Errorf("%s, through Seawall: %w", sc.name, err)
	}
	c.judge(sc, b.app)
	return c, nil
}

// play gives a scenario a new Redis, a new client and, if proxied, a new Seawall.
func (b *bed) play(sc scenario, proxied bool) (m measurement, err error) {
	err = testenv.Run(func(t testenv.T) {
		s := &stage{t: t, backend: startBackend(t, b.app.topology), keysPerRequest: b.app.keysPerRequest()}
		with := setup{callers: b.callers + visitors, topology: b.app.topology, port: s.backend.port, ttl: cmp.Or(sc.ttl, longTTL)}
		if proxied {
			s.proxy = startProxy(t, b.binary, s.backend.url, b.rule(sc))
			with.port = s.proxy.port
			if b.app.kind == waitingRoom {
				with.topology, with.port = cluster, s.proxy.clusterPort
			}
		}
		all := b.open(t, with)
		s.crowd = &crowd{ctx: b.ctx, callers: all[:b.callers], visitors: all[b.callers:], db: b.db, asked: map[int]bool{}}
		b.db.setCost(b.queryCost)
		s.connect()
		m = sc.play(s)
		rig.Must(t, b.ctx.Err())
	})
	return m, err
}

func (b *bed) rule(sc scenario) string {
	settings := []string{b.app.rule, b.extraRule}
	if b.app.beyond.reason(gate) == "" {
		settings = append(settings, sc.gateRule)
	}
	return strings.Join(slices.DeleteFunc(settings, func(text string) bool { return text == "" }), ", ")
}

// stage is one playing of a scenario.
type stage struct {
	*crowd
	t       testenv.T
	backend backend
	proxy   *proxy // nil when the application connects directly

	keysPerRequest int
}

// connect has the library open its connections, by a command that tells Seawall nothing about how it reads.
func (s *stage) connect() {
	// All at once, to fill the pools. A client of a cluster has one for each node, so the keys are several. A short
	// timeout may run out meanwhile, so only the last must succeed.
	const unused = 970
	for round := range 1 + 4*(len(s.backend.primaries)-1) {
		s.together(func(_ int, who caller) { _ = who.evict(unused + round) })
	}
	rig.Must(s.t, s.callers[0].evict(unused))
}

// measurement is what one playing gave.
type measurement struct {
	tally
	Visits  visits `json:"visits"`
	Queries int    `json:"queries"` // by the database's count
	Loads   int    `json:"loads"`   // by Seawall's
	Avoided int    `json:"avoided"`
}

// measure counts what happens during work. Failed and wrong answers on the way there count too.
func (s *stage) measure(work func()) measurement {
	counts := func() (m measurement) {
		if s.proxy != nil {
			s.sleep(countsSettle)
			m.Loads, m.Avoided = s.proxy.counts()
		}
		m.Queries = s.db.queries(s.t)
		return m
	}
	before, early := counts(), s.take()
	s.tally = tally{Failed: early.Failed, Wrong: early.Wrong, FirstFailure: early.FirstFailure, FirstWrong: early.FirstWrong}
	visits := s.besideVisits(work)
	after := counts()
	return measurement{s.take(), visits, after.Queries - before.Queries, after.Loads - before.Loads, after.Avoided - before.Avoided}
}

func (s *stage) sleep(d time.Duration) { rig.Must(s.t, shop.Sleep(s.ctx, d)) }

func (s *stage) awaitLateCounts() {
	if s.proxy != nil {
		s.sleep(lateCountsSettle)
	}
}

// evict has each process drop a row from the cache, as it may keep the row's version itself.
func (s *stage) evict(id int) {
	for _, who := range s.callers[:min(processes, len(s.callers))] {
		rig.Must(s.t, who.evict(id))
	}
}

// slowTo makes each request's queries take so long together.
func (s *stage) slowTo(cost time.Duration) { s.db.setCost(cost / time.Duration(s.keysPerRequest)) }

// flush empties Redis, by the way that the application's own commands take.
func (s *stage) flush() {
	var addrs []string
	for _, primary := range s.backend.primaries {
		addrs = append(addrs, primary.Addr)
	}
	if s.proxy != nil {
		addrs = []string{s.proxy.Addr}
	}
	for _, addr := range addrs {
		if reply := testenv.Dial(s.t, addr).Do("FLUSHALL"); reply.IsError() {
			s.t.Fatalf("FLUSHALL: %s", reply)
		}
	}
}

// crash kills a primary under steady traffic, and starts it again after a while. One with a replica stays down: its
// return would race the failover, and the two routes would not meet the same trouble.
func (s *stage) crash(away, recovery time.Duration, pick picker) {
	const lead = 300 * time.Millisecond
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		s.steady(lead+away+recovery, catchUp, pick)
	}()
	s.sleep(lead)
	s.backend.primaries[0].Kill()
	s.sleep(away)
	if !s.backend.failsOver {
		s.backend.primaries[0].Restart()
	}
}
