package lease

// Whether to wait is decided by where the holder is.
//
//	Its connection          Its waiters
//	is open and silent      wait for all of the rule's wait: it is loading. Meanwhile one more is let through
//	has closed              one of them takes the lease at once
//	is busy, or is parked   wait only as long as that has been seen to pay: others share it, or it is back in a pool
//	has only waiters on it  wait for all of the rule's wait too: no command of the loader's is held behind them
//	is in a pool run dry    go at once, or are told to try again: the refill cannot get a connection. See pool.go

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
	waiters       int
	lastParkedAt  clock.Time
	secondReader  bool // it has been let through
	handedOver    bool
	poolFullAt    int32 // parked connections from which readers are told to try again; 0 until one has been
	poolFullSince clock.Time
	release       family.Release
	releasedAt    clock.Time
	probed        bool // a waiter has been let go to see whether its pool has run dry
}

const (
	// busyGrace covers a refill whose first command is for another key.
	busyGrace = 50 * time.Millisecond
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
	case m.onlyCarriesWaiters():
		return m.park()
	case h.conn == m.reader.Conn || h.isBusy():
		return m.followBusyHolder()
	}
	if !c.secondReader && m.now >= m.lease.secondReaderDue() {
		return m.letSecondThrough()
	}
	return m.park()
}

// secondReaderDue is a quarter of the way, so that by default a reader that loads after all has lost under 300 ms. It
// is later for a family whose refills take that long.
func (l *lease) secondReaderDue() clock.Time {
	return l.began.Add(max(l.deadline.Sub(l.began)/4, l.family.SlowFill()*5/4))
}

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

// onlyCarriesWaiters reports whether the holder's connection is shared, and holds nothing but a crowd that waits for
// it. A loader that was stuck behind them would have a command of its own there, unless that is a second read, or comes
// only after its query: Spring's locking writer then asks for its lock.
func (m *miss) onlyCarriesWaiters() bool {
	h := &m.lease.holder
	return m.reader.InCrowd && h.conn == m.reader.Conn && m.habit().No() && m.Family.RefillsStraight() && m.isUsuallyRefilled()
}

func (m *miss) isUsuallyRefilled() bool { return m.Family.Parks(false, m.isKnown(), m.now) }

func (m *miss) followBusyHolder() Verdict {
	if h := &m.lease.holder; h.busySince == 0 {
		h.busySince = m.now
	}
	if m.TryAgain && m.isWorthTryingAgain() {
		return m.keepConnectionFree()
	}
	switch dry, probes := m.checkPool(); {
	case dry:
		return m.release(family.PoolRanOut)
	case m.now >= m.patienceEnd():
		return m.release(family.HolderBusy)
	case probes:
		return m.handOut(status.LeaseSecondReader)
	}
	return m.park()
}

func (m *miss) patienceEnd() clock.Time {
	l := m.lease
	if l.contest.poolFullAt > 0 { // the loader is not stuck: a connection is kept free for it
		return l.deadline
	}
	return max(l.holder.since.Add(max(m.table.Patience, m.Family.Patience())), l.holder.busySince.Add(busyGrace))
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
		next = next.waitsFor.Load()
		if next == nil || next == r.Conn {
			return next != nil
		}
	}
	return false
}
