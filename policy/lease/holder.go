package lease

// Whether to wait is decided by where the holder is.
//
//	Its connection          Its waiters
//	is open and silent      wait for all of the rule's wait: it is loading. Half-way, one more is let through
//	has closed              one of them takes the lease at once
//	is busy, or is parked   wait only as long as that has been seen to pay: others share it, or it is back in a pool
//	is in a pool run dry    go at once: the refill cannot get a connection

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/status"
	"seawall/policy/family"
)

// holder is the reader that is expected to refill. Its conn is nil if it is another proxy's client.
type holder struct {
	conn      *Conn
	since     clock.Time
	busySince clock.Time // when its connection was first seen to be in other use

	// The loader may read again under a lock of its own. Its application's next reads get the miss too: so many of
	// them, and all until a time.
	openFor   uint8
	retries   uint8
	openUntil clock.Time
}

// contest is what has happened since a second reader met the lease.
type contest struct {
	waiters      int
	lastParkedAt clock.Time
	secondReader bool // it has been let through half-way
	handedOver   bool
	release      family.Release
	releasedAt   clock.Time
	probe        probe
}

// probe is a waiter that was let go to see whether callers queue for its connection.
type probe struct {
	conn      *Conn
	at        clock.Time
	comebacks int // in a row; negative once a connection has stayed free
}

const (
	// busyGrace covers a refill whose first command is for another key.
	busyGrace = 50 * time.Millisecond
	// A pool whose connections have all been parked for allParkedFor is probed. If another caller has taken the freed
	// connection within comebackWithin, twice, it has run dry. That is believed of a pool of that size for poolMemory.
	allParkedFor   = 25 * time.Millisecond
	comebackWithin = 15 * time.Millisecond
	poolMemory     = time.Minute
	// The loader's second read is expected within rereadGaps of its usual gap, and these bounds.
	rereadGaps                    = 4
	shortestReread, longestReread = 2 * time.Millisecond, 50 * time.Millisecond
)

func (m *miss) newHolder() holder {
	h := holder{conn: m.reader.Conn, since: m.now}
	switch habit := m.habit(); {
	case habit.Yes():
		h.openFor, h.openUntil = 1, m.now.Add(min(max(rereadGaps*habit.Gap(), shortestReread), longestReread))
	case !habit.No() && !m.Style.Probes():
		h.openFor = 1
	}
	return h
}

// mayBeLoadersSecondRead counts the read, if it says yes. Until the habit is known, only the holder's own connection
// may read again.
func (m *miss) mayBeLoadersSecondRead() bool {
	h, conn := &m.lease.holder, m.reader.Conn
	switch {
	case h.conn == nil || m.reader.Waited() || h.conn.app.Load() != conn.app.Load():
		return false
	case m.now < h.openUntil:
		h.openFor -= min(h.openFor, 1)
		return true
	case h.openFor > 0 && (conn == h.conn || h.openUntil != 0):
		h.openFor--
		return true
	}
	return false
}

// retriesLoader is for readers that have a value, when no refill has come. The loader's second read may have got
// that value, and then nobody is loading. So misses are handed out again, more each time.
func (m *miss) retriesLoader() bool {
	h := &m.lease.holder
	if h.conn != nil && h.conn.closed.Load() && h.retries == 0 {
		*h = m.newHolder()
		h.retries = 1
		return true
	}
	due := max(m.table.Patience, 2*m.Family.SlowFill()) << h.retries
	if m.ExpiresAt != 0 {
		due = (m.Family.SlowFill()*3/2 + longestReread/2) << h.retries
	}
	if h.conn == nil || m.habit().No() || m.Style.Probes() || !h.isBusy() && !m.habit().Yes() || m.now.Sub(h.since) < due {
		return false
	}
	retries := min(h.retries+1, 4)
	*h = m.newHolder()
	h.retries, h.openFor, h.openUntil = retries, 2<<retries, max(h.openUntil, m.now)
	return true
}

func (h *holder) isBusy() bool { return h.conn.activeAt.Load() > h.since || h.conn.parked.Load() }

func (m *miss) contested() *contest {
	if m.lease.contest == nil {
		m.lease.contest = new(contest)
		m.table.leases.Mark(m.Unit)
	}
	return m.lease.contest
}

// followHolder is for a reader that can wait.
func (m *miss) followHolder() Verdict {
	h, c := &m.lease.holder, m.contested()
	switch {
	case h.conn == nil:
	case h.conn.closed.Load() && c.handedOver: // two have found no row
		return m.release(family.HolderLeft)
	case h.conn.closed.Load():
		c.handedOver = true
		return m.takeOver(status.LeaseSecondReader)
	case m.wouldDeadlock():
		return m.takeOver(status.LeaseSecondReader)
	case h.conn == m.reader.Conn || h.isBusy():
		return m.followBusyHolder()
	}
	if !c.secondReader && m.now >= m.lease.halfWay() {
		return m.letSecondThrough()
	}
	return m.park()
}

func (l *lease) halfWay() clock.Time { return l.began.Add(l.deadline.Sub(l.began) / 2) }

// letSecondThrough is for a holder that has died without a word.
func (m *miss) letSecondThrough() Verdict {
	c := m.lease.contest
	c.secondReader, m.lease.tally.loneWaiter = true, c.waiters == 1 && m.reader.Waited()
	if m.Fleet != nil {
		m.lease.phase = claiming
		return m.claim(secondRound)
	}
	return m.handOut(status.LeaseSecondReader)
}

func (m *miss) followBusyHolder() Verdict {
	l, c := m.lease, m.lease.contest
	if l.holder.busySince == 0 {
		l.holder.busySince = m.now
	}
	if m.now >= m.patienceEnd() {
		return m.release(family.HolderBusy)
	}
	app := l.holder.conn.app.Load()
	if m.reader.Conn == c.probe.conn {
		if c.probe.conn, c.probe.comebacks = nil, c.probe.comebacks+1; m.reader.ArrivedAt.Sub(c.probe.at) > comebackWithin {
			c.probe.comebacks = -1
		}
	}
	switch conns := app.conns.Load(); {
	case !m.allParked(app):
	case c.probe.comebacks >= 2 || conns == app.poolSize.Load() && m.now.Sub(app.ranOutAt.Load()) < poolMemory:
		app.poolSize.Store(conns)
		app.ranOutAt.Store(m.now)
		return m.poolRanOut()
	case c.probe.comebacks == 1 || c.probe.comebacks == 0 && c.probe.conn == nil && m.reader.Waited() && m.now >= m.probeDue(app):
		c.probe.conn, c.probe.at = m.reader.Conn, m.now
		if m.TryAgain {
			return m.tryAgain()
		}
		return m.handOut(status.LeaseSecondReader)
	}
	return m.park()
}

func (m *miss) patienceEnd() clock.Time {
	l := m.lease
	return max(l.holder.since.Add(max(m.table.Patience, m.Family.Patience())), l.holder.busySince.Add(busyGrace))
}

// probeDue leaves time for a pool that can still grow to open a connection for a quick refill.
func (m *miss) probeDue(app *App) clock.Time {
	l, scale := m.lease, m.table.Patience/DefaultPatience
	due := max(l.contest.lastParkedAt, app.openedAt.Load()).Add(allParkedFor * max(scale, 1))
	if fill := m.Family.SlowFill() * 3 / 2; fill <= m.table.Patience/2 {
		return max(due, l.holder.since.Add(fill))
	}
	return due
}

// allParked reports whether the application would have no connection left if the reader waited.
func (m *miss) allParked(app *App) bool {
	conn, parked := m.reader.Conn, app.parked.Load()
	if conn.app.Load() == app && !conn.parked.Load() {
		parked++
	}
	return parked >= app.conns.Load() && !conn.multiplexed.Load() && !m.lease.holder.conn.multiplexed.Load()
}

func (m *miss) poolRanOut() Verdict {
	if m.TryAgain {
		return m.tryAgain()
	}
	return m.release(family.PoolRanOut)
}

func (m *miss) tryAgain() Verdict {
	m.count(status.LeaseTryAgain)
	return TryAgain
}

// release lets every waiter go.
func (m *miss) release(why family.Release) Verdict {
	l := m.lease
	l.phase, l.contest.release, l.contest.releasedAt = released, why, m.now
	l.queue.wakeAll()
	return m.letThrough()
}

// longestRing bounds the search. A longer one is broken like any other wait for a busy holder.
const longestRing = 8

// wouldDeadlock reports whether parking the reader would close a ring. A client that pipelines its reads loads nothing
// until it has every reply, so two of them can wait for each other:
//
//	one leads a and is parked on b → the other leads b and is parked on a
func (m *miss) wouldDeadlock() bool {
	r, next := m.reader, m.lease.holder.conn
	if !r.BehindNil || next == r.Conn {
		return false
	}
	for range longestRing {
		if next = next.waitsFor.Load(); next == nil || next == r.Conn {
			return next != nil
		}
	}
	return false
}
