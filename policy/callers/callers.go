// Package callers is what the leases know of client connections, and of the applications that they belong to.
//
// A lease names a connection by its id. This package turns that id into facts, and wakes the connection's waiting reads.
// A closed connection has no entry, so nothing keeps it alive.
package callers

import (
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/lease"
)

// Conn is one client's connection. Its session calls its methods one at a time.
type Conn struct {
	ID        lease.ConnID
	LastLease uint64 // the last key whose lease it has held

	table    *Table
	app      atomic.Pointer[App]
	activeAt clock.Atomic
	shared   bool        // several callers use it, in turn or at once
	waiting  atomic.Bool // it has a read that waits
	blocked  bool        // and it can carry nothing else meanwhile

	mu    sync.Mutex
	alarm func()
	timer clock.Timer // nil until a read first waits
	woken map[uint64]bool
}

// App is the connections of one application: those from one host, with one name.
type App struct {
	conns, blocked atomic.Int32
	changedAt      clock.Atomic  // when one last opened or was blocked
	loads          atomic.Uint64 // since TakeLoads

	name   string
	leftAt clock.Time // guarded by the table's lock
}

// Table holds the open connections. Its lock is taken only when one opens, is named or closes.
type Table struct {
	Clock clock.Clock

	conns sync.Map // by lease.ConnID

	mu   sync.Mutex
	apps map[string]*App
}

// An application is remembered for appMemory after its last connection, as PHP's last for one request. Past
// maxIdleApps it is forgotten at once.
const (
	appMemory   = 10 * time.Minute
	maxIdleApps = 10_000
)

// Open adds a connection. Join must follow. alarm is called, on a goroutine of its own, when a waiting read is due.
func (t *Table) Open(id lease.ConnID, alarm func()) *Conn {
	c := &Conn{ID: id, table: t, alarm: alarm}
	t.conns.Store(id, c)
	return c
}

func (t *Table) find(id lease.ConnID) *Conn {
	found, _ := t.conns.Load(id)
	c, _ := found.(*Conn)
	return c
}

// Join moves the connection to the application with the name.
func (c *Conn) Join(name string, now clock.Time) {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	app := t.apps[name]
	if app == nil {
		if t.apps == nil {
			t.apps = map[string]*App{}
		}
		app = &App{name: name}
		t.apps[name] = app
	}
	app.conns.Add(1)
	app.changedAt.Store(now)
	c.leave(now)
	c.app.Store(app)
}

// Close removes the connection.
func (c *Conn) Close(now clock.Time) {
	c.table.conns.Delete(c.ID)
	c.table.mu.Lock()
	c.leave(now)
	c.table.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.alarm, c.timer = nil, nil
}

func (c *Conn) leave(now clock.Time) {
	if app := c.app.Load(); app != nil {
		c.SetWaiting(c.waiting.Load(), false, now)
		app.leftAt = now
		if app.conns.Add(-1) == 0 && len(c.table.apps) > maxIdleApps {
			delete(c.table.apps, app.name)
		}
	}
}

// App returns the connection's application, or nil for no connection.
func (c *Conn) App() *App {
	if c == nil {
		return nil
	}
	return c.app.Load()
}

// Active records a command that shows the connection to be in use.
func (c *Conn) Active(now clock.Time) {
	if c.activeAt.Load() != now {
		c.activeAt.Store(now)
	}
}

// Share records that several callers use the connection.
func (c *Conn) Share() { c.shared = true }

// IsShared reports whether that has been seen.
func (c *Conn) IsShared() bool { return c.shared }

// IsExclusive reports whether the connection seems to have one caller. That would have sent nothing but writes since its
// miss, at a time.
func (c *Conn) IsExclusive(missedAt clock.Time) bool {
	c.shared = c.shared || c.activeAt.Load() > missedAt
	return !c.shared
}

// Name returns the application's host and name, or nothing for nil.
func (a *App) Name() string {
	if a == nil {
		return ""
	}
	return a.name
}

// SetWaiting records whether it has a read that waits, and whether that keeps it from carrying a refill.
func (c *Conn) SetWaiting(waiting, blocked bool, now clock.Time) {
	c.waiting.Store(waiting)
	switch app := c.app.Load(); {
	case blocked && !c.blocked:
		app.changedAt.Store(now)
		app.blocked.Add(1)
	case !blocked && c.blocked:
		app.blocked.Add(-1)
	}
	c.blocked = blocked
}

// FullSince returns since when the application has no connection to spare, if this one waits too, or 0. Libraries keep
// a few connections beside their pools, and one host may have several processes.
func (c *Conn) FullSince(now clock.Time) clock.Time {
	const leastSpare, spareShare = 2, 16
	app := c.app.Load()
	conns, blocked, changedAt := app.conns.Load(), app.blocked.Load(), app.changedAt.Load()
	if !c.blocked {
		blocked, changedAt = blocked+1, now
	}
	if blocked < max(conns-max(leastSpare, conns/spareShare), 2) {
		return 0
	}
	return changedAt
}

// Holder returns what a lease's holder has done since it got its nil, as a reader on this connection sees it.
func (c *Conn) Holder(id lease.ConnID, since clock.Time) lease.HolderState {
	switch id {
	case 0:
		return lease.Silent
	case c.ID:
		return lease.InUse
	}
	switch holder := c.table.find(id); {
	case holder == nil:
		return lease.Closed
	case holder.waiting.Load() || holder.activeAt.Load() > since:
		return lease.InUse
	}
	return lease.Silent
}

// Wake has a connection's reads of one key come back. It takes no lock of the connection's session.
func (t *Table) Wake(id lease.ConnID, unit uint64) {
	c := t.find(id)
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.woken == nil {
		c.woken = map[uint64]bool{}
		c.ring(0)
	}
	c.woken[unit] = true
}

// TakeWoken returns the keys that Wake has named since the last call.
func (c *Conn) TakeWoken() (units map[uint64]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	units, c.woken = c.woken, nil
	return units
}

// SetAlarm has the alarm called after a time, or sooner by Wake.
func (c *Conn) SetAlarm(after time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.woken == nil {
		c.ring(after)
	}
}

func (c *Conn) ring(after time.Duration) {
	switch {
	case c.timer != nil:
		c.timer.Reset(after)
	case c.alarm != nil:
		c.timer = c.table.Clock.AfterFunc(after, c.alarm)
	}
}

// CountLoads adds database loads to the application, which may be nil.
func (a *App) CountLoads(n uint64) {
	if a != nil {
		a.loads.Add(n)
	}
}

// TakeLoads returns the database loads since the last call, by the name of their application. It also forgets the
// applications that have long had no connection.
func (t *Table) TakeLoads(now clock.Time) map[string]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	loads := map[string]uint64{}
	for name, app := range t.apps {
		if n := app.loads.Swap(0); n > 0 {
			loads[name] = n
		}
		if app.conns.Load() == 0 && now.Sub(app.leftAt) > appMemory {
			delete(t.apps, name)
		}
	}
	return loads
}
