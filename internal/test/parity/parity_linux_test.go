// Package parity_test plays one random workload and one random schedule of faults twice: against Redis itself, and
// through the proxy. One judge reads both histories. The direct run shows that the judge asks no more than Redis gives,
// so whatever it finds in the other is an outcome that a direct connection could not have had.
//
//	go test ./internal/test/parity -seed 100 -seeds 50
package parity_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 3, "how many seeds to play")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// settings shorten the timeout, so that some stalls become outages, and lengthen hold, so that no fault outlasts it on
// a busy machine. The memory is soon tight.
var settings = []string{
	"timeout: 300ms", "hold: 1m", e2e.EasilyHot, "limits: {total_buffers: 8MB}", `rules: [{match: "cache:*", wait: 20ms}, {match: "row:*", wait: 1m}, {match: "cart:*"}]`,
}

func TestNoOutcomeThatADirectConnectionCouldNotHaveHad(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			for name, proxied := range map[string]bool{"direct": false, "proxied": true} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					h := play(t, seed, schedule(seed), proxied)
					findings := h.judge()
					for _, finding := range findings[:min(len(findings), 10)] {
						t.Error(finding)
					}
					t.Log(h.summary())
				})
			}
		})
	}
}

// schedule has every kind of fault and one more, in a random order.
func schedule(seed uint64) (faults []fault) {
	choices := rand.New(rand.NewPCG(seed, 0))
	for _, i := range append(choices.Perm(len(faultKinds)), choices.IntN(len(faultKinds))) {
		faults = append(faults, fault{kind: faultKinds[i], length: time.Duration(choices.IntN(800)) * time.Millisecond})
	}
	return faults
}

// stage is a Redis that keeps its data over a restart, and the network to it.
type stage struct {
	t      *testing.T
	server *testenv.RedisServer
	relay  *e2e.Relay
}

func (s *stage) suffer(f fault) {
	switch f.kind {
	case stall:
		s.server.Freeze()
		defer s.server.Thaw()
	case loss:
		defer s.relay.LosePackets(s.t)()
	case reset:
		s.relay.CutAll()
		return
	case restart:
		s.server.Kill()
		defer s.server.Restart()
	case full:
		admin := testenv.Dial(s.t, s.server.Addr)
		defer admin.Close()
		e2e.Expect(s.t, admin.Do("CONFIG", "SET", "maxclients", "1"), "OK")
		defer func() { e2e.Expect(s.t, admin.Do("CONFIG", "SET", "maxclients", "1000"), "OK") }()
	}
	time.Sleep(f.length)
}

func play(t *testing.T, seed uint64, faults []fault, proxied bool) *history {
	server := testenv.Redis(t, "--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", "0")
	s := &stage{t, server, e2e.NewRelay(t, server.Addr)}
	s.inEachDatabase(func(_ int, conn *testenv.Conn) {
		e2e.Expect(t, conn.Do("SETRANGE", "big", strconv.Itoa(bigSize-1), "x"), strconv.Itoa(bigSize))
		jobs := []string{"RPUSH", "jobs"}
		for i := range jobCount {
			jobs = append(jobs, strconv.Itoa(i))
		}
		e2e.Expect(t, conn.Do(jobs...), strconv.Itoa(jobCount))
	})
	h, addr := &history{owesDeletes: proxied, databases: map[int]*database{}, shop: newShop(t)}, s.relay.Addr
	if proxied {
		h.shop.wall = e2e.Start(t, s.relay.URL(), settings...)
		addr = h.shop.wall.Addr
	}

	var clients []*client
	var running sync.WaitGroup
	var done atomic.Bool
	stop := func() { done.Store(true); running.Wait() }
	defer stop()
	for id := range clientCount {
		c := &client{t: t, id: id, addr: addr, choices: rand.New(rand.NewPCG(seed, uint64(id+1)))}
		clients = append(clients, c)
		running.Go(func() { c.run(&done) })
	}
	h.shop.open(addr, &running, &done)
	awaitService(t, clients)
	for _, f := range faults {
		f.from = time.Now()
		s.suffer(f)
		awaitService(t, clients)
		f.until = time.Now()
		h.faults = append(h.faults, f)
	}
	testenv.Eventually(t, "some updates", func() bool { return h.shop.rounds.Load() >= 3 })
	stop()

	for _, c := range clients {
		h.connections = append(h.connections, c.connections...)
	}
	h.shop.takeStock(testenv.Dial(t, server.Addr))
	s.inEachDatabase(func(db int, conn *testenv.Conn) {
		d := &database{jobsLeft: int(conn.Do("LLEN", "jobs").Int)}
		for _, entry := range conn.Do("LRANGE", "log", "0", "-1").Items {
			d.log = append(d.log, entry.Text)
		}
		h.databases[db] = d
	})
	return h
}

func (s *stage) inEachDatabase(f func(db int, conn *testenv.Conn)) {
	conn := testenv.Dial(s.t, s.server.Addr)
	defer conn.Close()
	for _, db := range databases {
		e2e.Expect(s.t, conn.Do("SELECT", strconv.Itoa(db)), "OK")
		f(db, conn)
	}
}

// awaitService returns once Redis has served every client a few more times. A fault excuses nothing after that.
func awaitService(t *testing.T, clients []*client) {
	var goals []int64
	for _, c := range clients {
		goals = append(goals, c.served.Load()+5)
	}
	for i, c := range clients {
		testenv.Eventually(t, fmt.Sprint("client ", i, " to be served"), func() bool { return c.served.Load() >= goals[i] })
	}
}

func TestTheJudgeFindsEachKindOfWrongOutcome(t *testing.T) {
	h := play(t, 1, []fault{{kind: stall, length: 10 * time.Millisecond}, {kind: stall}, {kind: stall}}, false)
	if findings := h.judge(); len(findings) > 0 {
		t.Fatal(findings)
	}
	home, other := h.databases[databases[0]], h.databases[databases[1]]
	last := func(kind opKind) *op {
		var found *op
		for o := range h.ops(databases[0], kind) {
			if found == nil || o.sentAt.After(found.sentAt) {
				found = o
			}
		}
		return found
	}
	for name, spoil := range map[string]func() (undo func()){
		"a lost write":                func() func() { return swap(&home.log, home.log[:len(home.log)-1]) },
		"a write that ran twice":      func() func() { return swap(&home.log, append(home.log, home.log[0])) },
		"a write in another database": func() func() { return swap(&other.log, append(other.log, home.log[0])) },
		"a lost job":                  func() func() { return swap(&home.jobsLeft, home.jobsLeft-1) },
		"a cart that is gone":         func() func() { return swap(&h.shop.carts[0].left, nil) },
		"an old row":                  func() func() { return swap(&h.shop.updates[0].left, oldRow) },
		"an old length":               func() func() { return swap(&last(count).number, 0) },
		"an invented value":           func() func() { return swap(&last(cacheGet).value, "invented") },
		"an error in a stall":         func() func() { return swap(&last(count).failure, "LOADING") },
		"a close in a stall":          func() func() { return swap(&h.connections[0].closedAt, h.faults[0].until) },
	} {
		undo := spoil()
		if len(h.judge()) == 0 {
			t.Errorf("%s was not found", name)
		}
		undo()
	}
}

func swap[V any](place *V, value V) (undo func()) {
	old := *place
	*place = value
	return func() { *place = old }
}
