package lease

// A pool that is smaller than its crowd of callers runs dry: every connection is parked, more callers queue for one,
// and the refill queues behind them. Seawall cannot see that queue. So when most of an application's connections are
// parked and no more waiters come, it lets one go and watches the connection:
//
//	a waiter is answered → its connection is back at once with another miss → and once more → callers queue
//
// Most, and not all: an application also has connections for subscriptions, and a host can run several. But a
// probe costs a load, so while any connection of the pool may be free it is made only as the key's second.

import (
	"sync/atomic"
	"time"

	"seawall/internal/clock"
	"seawall/internal/status"
	"seawall/policy/family"
)

const (
	// A pool is probed when no waiter has come for stillFor. The connection must be back within comebackWithin, and
	// enoughComebacks times. A pool of that size is then believed to run dry for poolMemory.
	stillFor        = 25 * time.Millisecond
	comebackWithin  = stillFor
	enoughComebacks = 2
	poolMemory      = time.Minute
	// outsidePool is how many connections a library keeps beside its pool: for subscriptions, and to a Sentinel.
	outsidePool = 2
)

// probe is the state of a connection whose waiter was let go, to see whether callers queue for it.
type probe struct {
	at        clock.Time // 0 unless its next miss is awaited
	comebacks int        // in a row
}

// cameBack takes a miss on a connection, and returns how often in a row that has been back at once after a probe. If it
// has carried a miss and its refill meanwhile, a loader has had no trouble in getting a connection.
func cameBack(r *Reader) int {
	p := r.Conn.probe
	r.Conn.probe = probe{}
	if p.at == 0 || r.ArrivedAt.Sub(p.at) > comebackWithin || r.Conn.refilledMissAt.Load() > p.at {
		return 0
	}
	return p.comebacks + 1
}

// checkPool reports whether the holder's pool has run dry, or else whether the reader is to go as a probe.
func (m *miss) checkPool() (dry, probes bool) {
	r, c, holder := m.reader, m.lease.contest, m.lease.holder.conn
	app, comebacks := holder.app.Load(), cameBack(r)
	switch parked, conns := m.mostParked(app), app.conns.Load(); {
	case parked == 0 || r.Conn != holder && !holder.parked.Load(): // the holder's own connection is free for the refill
	case comebacks >= enoughComebacks:
		app.pool.ranDry(conns, parked, m.now)
		return true, false
	case app.pool.isDry(conns, parked, m.now):
		return true, false
	case comebacks > 0 || !c.probed && r.Waited() && m.now >= m.probeDue(app) && (parked >= conns-outsidePool || m.lease.tally.nils < 2):
		c.probed, r.Conn.probe = true, probe{m.now, comebacks}
		return false, true
	}
	return false, false
}

// mostParked returns how many of a pool's connections would be parked if the reader waited, or 0 unless most would.
func (m *miss) mostParked(app *App) int32 {
	conn, parked := m.reader.Conn, app.parked.Load()
	if !conn.parked.Load() {
		parked++
	}
	if conn.app.Load() != app || 2*parked < app.conns.Load() || conn.multiplexed.Load() || m.lease.holder.conn.multiplexed.Load() {
		return 0
	}
	return parked
}

// isWorthTryingAgain is false for a flood of missing ids, in which each key has a few waiters and no refill comes.
func (m *miss) isWorthTryingAgain() bool {
	conns := int(m.lease.holder.conn.app.Load().conns.Load())
	return m.isKnown() || m.isUsuallyRefilled() && 2*(m.lease.contest.waiters+1) >= conns
}

// quickestRetry is how soon a caller that was sent away may be back. Its load must not be counted as avoided twice.
const quickestRetry = 100 * time.Millisecond

// keepConnectionFree is for an application that answers TRYAGAIN by freeing its connection. That costs no load, so no
// probe is needed: one waiter is sent away, and so is each reader that takes its place.
func (m *miss) keepConnectionFree() Verdict {
	c, app := m.lease.contest, m.lease.holder.conn.app.Load()
	parked := m.mostParked(app)
	if c.poolFullAt == 0 && m.reader.Waited() && m.now >= m.tryAgainDue() {
		c.poolFullAt, c.poolFullSince = parked, m.now
	}
	switch {
	case c.poolFullAt > 0 && parked >= c.poolFullAt:
		outcome := status.LeaseTryAgain
		if m.now.Sub(c.poolFullSince) >= quickestRetry {
			outcome = status.LeaseTryAgainLate
		}
		m.count(outcome)
		return TryAgain
	case m.now >= m.patienceEnd():
		return m.release(family.HolderBusy)
	}
	return m.park()
}

// tryAgainDue leaves time for a usual refill, as a caller that is sent away is gone for about a second.
func (m *miss) tryAgainDue() clock.Time {
	return m.lease.holder.since.Add(min(2*m.Family.SlowFill()+stillFor, m.table.Patience))
}

// probeDue leaves time for a quick refill, unless the pool may have no connection left for it and callers that give up
// on waiting for one.
func (m *miss) probeDue(app *App) clock.Time {
	l, scale := m.lease, m.table.Patience/DefaultPatience
	due := max(l.contest.lastParkedAt, app.openedAt.Load()).Add(stillFor * max(scale, 1))
	if fill := m.Family.SlowFill() * 3 / 2; fill <= m.table.Patience/2 && app.parked.Load() < app.conns.Load()-outsidePool {
		return max(due, l.holder.since.Add(fill))
	}
	return due
}

// poolRecord is how an application's pool last ran dry: with so many connections, of which so many were parked.
type poolRecord struct {
	conns, parked atomic.Int32
	at            clock.Atomic
}

func (p *poolRecord) ranDry(conns, parked int32, now clock.Time) {
	p.conns.Store(conns)
	p.parked.Store(parked)
	p.at.Store(now)
}

func (p *poolRecord) isDry(conns, parked int32, now clock.Time) bool {
	return conns == p.conns.Load() && parked >= p.parked.Load() && now.Sub(p.at.Load()) < poolMemory
}
