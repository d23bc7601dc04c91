package lease

import (
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/clock"
	"seawall/policy/family"
)

// Conn is a client's connection as leases see it. Its owner keeps it up to date, and calls its methods and Miss for it
// one at a time.
type Conn struct {
	app          atomic.Pointer[App]
	activeAt     clock.Atomic // when its last input came
	activeBefore clock.Time   // and the one before
	closed       atomic.Bool
	parked       atomic.Bool
	multiplexed  atomic.Bool          // callers share it, so it carries a refill while it is parked
	waitsFor     atomic.Pointer[Conn] // while a nil of its own is held up behind its parked read
	wasted       [2]waste             // on unknown keys, and on known ones
	probe        probe
	// refilledMissAt is when the last miss began whose refill it has carried.
	refilledMissAt clock.Atomic
}

// Refilled records that it has carried the refill of a miss that began at that time.
func (c *Conn) Refilled(missedAt clock.Time) { c.refilledMissAt.Store(missedAt) }

// Active records input.
func (c *Conn) Active(now clock.Time) {
	c.activeBefore = c.activeAt.Load()
	c.activeAt.Store(now)
}

// SilentSince reports whether the connection is open, and has sent nothing after a time.
func (c *Conn) SilentSince(t clock.Time) bool { return !c.closed.Load() && c.activeAt.Load() <= t }

// Multiplexed records that a command has come behind a read that missed.
func (c *Conn) Multiplexed() {
	if !c.multiplexed.Load() {
		c.multiplexed.Store(true)
	}
}

func (c *Conn) park() {
	if !c.parked.Swap(true) {
		c.app.Load().parked.Add(1)
	}
}

// Unparked records that its parked read has a reply.
func (c *Conn) Unparked() {
	c.waitsFor.Store(nil)
	if c.parked.Swap(false) {
		c.app.Load().parked.Add(-1)
	}
}

// A connection may wait in vain for wasteBudget, over any number of keys. It gets that again after wasteMemory
// without. Keys known to have had a value have a budget of their own, which a flood of missing ids cannot use up.
const (
	wasteBudget = 220 * time.Millisecond
	wasteMemory = 5 * time.Second
	// shortestWait is not worth parking for.
	shortestWait = 60 * time.Millisecond
)

type waste struct {
	spent time.Duration
	at    clock.Time
}

func (c *Conn) waste(known bool, now clock.Time) *waste {
	w := &c.wasted[0]
	if known {
		w = &c.wasted[1]
	}
	if now.Sub(w.at) > wasteMemory {
		w.spent = 0
	}
	return w
}

// App is the connections of one application: those from one host, with one name.
type App struct {
	name          string
	conns, parked atomic.Int32
	openedAt      clock.Atomic
	pool          poolRecord
	rereads       family.Habit
	loads         atomic.Uint64 // since TakeLoads
	leftAt        clock.Time    // guarded by the lock of Apps
}

// Apps finds a connection's application. It is used when a connection opens, is named or closes.
type Apps struct {
	mu     sync.Mutex
	byName map[string]*App
}

// An application is remembered for appMemory after its last connection, as PHP's last for one request. Past
// maxIdleApps it is forgotten at once.
const (
	appMemory   = 10 * time.Minute
	maxIdleApps = 10_000
)

// Join moves the connection to the application with the name.
func (a *Apps) Join(c *Conn, name string, now clock.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	app := a.byName[name]
	if app == nil {
		if a.byName == nil {
			a.byName = map[string]*App{}
		}
		app = &App{name: name}
		a.byName[name] = app
	}
	app.conns.Add(1)
	app.openedAt.Store(now)
	a.leave(c, now)
	c.app.Store(app)
}

// Leave records that the connection has closed.
func (a *Apps) Leave(c *Conn, now clock.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.leave(c, now)
	c.closed.Store(true)
}

func (a *Apps) leave(c *Conn, now clock.Time) {
	app := c.app.Load()
	if app == nil || c.closed.Load() {
		return
	}
	c.Unparked()
	app.leftAt = now
	if app.conns.Add(-1) == 0 && len(a.byName) > maxIdleApps {
		delete(a.byName, app.name)
	}
}

// Sweep forgets the applications that have long had no connection.
func (a *Apps) Sweep(now clock.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, app := range a.byName {
		if app.conns.Load() == 0 && now.Sub(app.leftAt) > appMemory {
			delete(a.byName, name)
		}
	}
}
