package lease_test

// These tests play whole applications, with and without leases, and compare what the database and the callers see.

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/policy/internal/rig"
)

const roundTrip = 300 * time.Microsecond

// style is how an application uses Redis.
type style struct {
	pool    int  // its connections; 0 gives each caller its own
	shared  bool // every caller uses the one connection at once
	ownLock bool // after a miss a caller takes a lock in its process, and reads again
}

// turns hands out things to callers in the order in which they ask. Like most pools it reuses the last one first.
type turns[T any] struct {
	free    []T
	waiting []func(T)
}

func (q *turns[T]) take(then func(T)) {
	if len(q.free) == 0 {
		q.waiting = append(q.waiting, then)
		return
	}
	thing := q.free[len(q.free)-1]
	q.free = q.free[:len(q.free)-1]
	then(thing)
}

func (q *turns[T]) give(thing T) {
	if q.free = append(q.free, thing); len(q.waiting) > 0 {
		next := q.waiting[0]
		q.waiting = q.waiting[1:]
		q.take(next)
	}
}

type application struct {
	style
	*rig.Rig
	fill time.Duration

	conns  turns[*rig.Conn] // of a shared connection, the turn to have a read judged
	single *rig.Conn
	lock   turns[bool]
	loads  int
}

func newApplication(t *testing.T, config string, s style, fill time.Duration) *application {
	a := &application{style: s, Rig: rig.New(t, config), fill: fill, lock: turns[bool]{free: []bool{true}}}
	for range s.pool {
		a.single = a.Connect()
		a.conns.give(a.single)
	}
	a.Pass(time.Second)
	return a
}

// command gives send a connection, and calls then a round trip after send has called done.
func (a *application) command(own *rig.Conn, send func(c *rig.Conn, done func()), then func()) {
	switch {
	case own != nil:
		send(own, func() { a.Time.AfterFunc(roundTrip, then) })
	case a.shared:
		a.single.Ping()
		a.conns.take(func(c *rig.Conn) {
			send(c, func() {
				a.Time.AfterFunc(0, func() { a.conns.give(c) })
				a.Time.AfterFunc(roundTrip, then)
			})
		})
	default:
		a.conns.take(func(c *rig.Conn) {
			send(c, func() { a.Time.AfterFunc(roundTrip, func() { a.conns.give(c); then() }) })
		})
	}
}

func (a *application) get(own *rig.Conn, key string, then func(found bool)) {
	var g *rig.Read
	arrivedAt := a.Now()
	a.command(own, func(c *rig.Conn, done func()) {
		if g = c.Prepare("GET " + key); a.shared {
			g.Reader.ArrivedAt = arrivedAt
		}
		g.Then = done
		g.Send()
	}, func() {
		if strings.HasPrefix(g.Result, "TRYAGAIN") {
			a.Time.AfterFunc(100*ms, func() { a.get(own, key, then) })
		} else {
			then(g.Result != "nil")
		}
	})
}

func (a *application) load(own *rig.Conn, key string, then func()) {
	a.loads++
	a.Time.AfterFunc(a.fill, func() {
		if a.shared { // a write does not wait for the reads before it
			own = a.single
		}
		a.command(own, func(c *rig.Conn, done func()) { c.Do("SET " + key + " row"); done() }, then)
	})
}

func (a *application) call(key string, done func()) {
	var own *rig.Conn
	if a.pool == 0 {
		own = a.Connect()
	}
	unlock := func() { a.lock.give(true); done() }
	a.get(own, key, func(found bool) {
		switch {
		case found:
			done()
		case !a.ownLock:
			a.load(own, key, done)
		default:
			a.lock.take(func(bool) {
				a.get(own, key, func(found bool) {
					if found {
						unlock()
					} else {
						a.load(own, key, unlock)
					}
				})
			})
		}
	})
}

// stampede has so many callers ask for a cold key within a few milliseconds.
func (a *application) stampede(t *testing.T, callers int) (loads int, slowest time.Duration) {
	t.Helper()
	return a.stampedeOn(t, callers, a.NewKey("product:"))
}

// stampedeOn has them ask for the keys in turn.
func (a *application) stampedeOn(t *testing.T, callers int, keys ...string) (loads int, slowest time.Duration) {
	t.Helper()
	before, answered := a.loads, 0
	for i := range callers {
		a.Time.AfterFunc(time.Duration(i)*20*time.Microsecond, func() {
			began := a.Now()
			a.call(keys[i%len(keys)], func() { answered, slowest = answered+1, max(slowest, a.Now().Sub(began)) })
		})
	}
	if a.Pass(10 * time.Second); answered != callers {
		t.Fatalf("%d of %d callers were answered", answered, callers)
	}
	return a.loads - before, slowest
}

var styles = map[string]style{
	"a connection each":   {},
	"a large pool":        {pool: 150},
	"a small pool":        {pool: 8},
	"a shared connection": {pool: 1, shared: true},
}

const callers = 100

func TestNoApplicationFaresWorseThanWithoutLeasesAndItsLoadsAreCounted(t *testing.T) {
	for name, s := range styles {
		for _, s.ownLock = range []bool{false, true} {
			for _, fill := range []time.Duration{5 * ms, 50 * ms, 600 * ms} {
				t.Run(fmt.Sprintf("%s, own lock %t, %v", name, s.ownLock, fill), func(t *testing.T) {
					direct, a := newApplication(t, rig.Products("wait: 0"), s, fill), newApplication(t, rig.Products(), s, fill)
					directLoads, directSlowest := direct.stampede(t, callers)
					for round := range 3 {
						if loads, slowest := a.stampede(t, callers); loads > directLoads || slowest > directSlowest+inVain {
							t.Errorf("stampede %d: %d loads and %v, against %d and %v", round, loads, slowest, directLoads, directSlowest)
						}
					}
					if counted := int(a.Loads.Total()); 10*max(counted-a.loads, a.loads-counted) > a.loads {
						t.Errorf("%d loads were counted, and the database had %d", counted, a.loads)
					}
				})
			}
		}
	}
}

func TestWhereParkingCanWorkAColdKeyCostsAtMostTwoLoads(t *testing.T) {
	for _, name := range []string{"a connection each", "a large pool", "a shared connection"} {
		for _, fill := range []time.Duration{5 * ms, 50 * ms, 150 * ms, 600 * ms} {
			t.Run(fmt.Sprintf("%s, %v", name, fill), func(t *testing.T) {
				a := newApplication(t, rig.Products(), styles[name], fill)
				if fill > inVain { // more than a busy holder is given without evidence
					a.stampede(t, 1)
					a.stampede(t, callers)
				}
				for round := range 3 {
					if loads, _ := a.stampede(t, callers); loads > 2 {
						t.Errorf("stampede %d: %d loads", round, loads)
					}
				}
				if f := a.Family("product:*"); !f.Protected {
					t.Errorf("it is not called protected: %s", f.Why)
				}
			})
		}
	}
}

func TestWaitersGoAtOnceWhenTheirPoolHasRunOutAndTheFamilySaysSo(t *testing.T) {
	const fill = 50 * ms
	a := newApplication(t, rig.Products(), styles["a small pool"], fill)
	for round, allowed := range []time.Duration{100 * ms, 20 * ms} {
		if _, slowest := a.stampede(t, callers); slowest > fill+allowed {
			t.Errorf("stampede %d: a caller took %v", round, slowest)
		}
	}
	if f := a.Family("product:*"); f.Protected || !strings.Contains(f.Why, "stale") {
		t.Errorf("protected: %t, because %s", f.Protected, f.Why)
	}
}

func TestAPoolIsSeenToRunOutWhenItsCallersAskForSeveralKeys(t *testing.T) {
	const fill = 50 * ms
	for _, count := range []int{2, 3, 5} {
		a := newApplication(t, rig.Products(), styles["a small pool"], fill)
		a.stampede(t, 1)
		var keys []string
		for range count {
			keys = append(keys, a.Lost())
		}
		if _, slowest := a.stampedeOn(t, callers, keys...); slowest > fill+100*ms {
			t.Errorf("with %d keys a caller took %v", count, slowest)
		}
	}
}

func TestAPoolThatIsOnlyFullIsNotTakenToHaveRunOut(t *testing.T) {
	a := newApplication(t, rig.Products(), styles["a small pool"], 50*ms)
	for round := range 3 {
		if loads, _ := a.stampede(t, 9); loads > 2 {
			t.Errorf("stampede %d: %d loads", round, loads)
		}
	}
}

func TestTryAgainSavesAColdKeyOnASmallPool(t *testing.T) {
	a := newApplication(t, rig.Products("preset: redisson"), styles["a small pool"], 50*ms)
	for range 4 { // a key that nobody refills would use up the client's retries
		a.stampede(t, 1)
	}
	if loads, _ := a.stampede(t, callers); loads > 2 {
		t.Errorf("%d loads", loads)
	}
}
