package lease

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/status"
)

// A refill can bypass this proxy, and a holder can leave. So one waiter of each key reads again every few
// milliseconds: that finds a write by any route, at a cost that does not grow with the waiters.
const (
	quickestPoll = 5 * time.Millisecond
	// SlowestPoll is the longest time between two such reads.
	SlowestPoll = 25 * time.Millisecond
)

// queue is the waiters of one key.
type queue struct {
	timer    clock.Timer
	waiters  []Waiter
	since    clock.Time
	deadline clock.Time // the earliest of the waiters'
	nextLook clock.Time // when the rules are known to change for them, if that is sooner
	wakeDue  bool
}

func (q *queue) len() int {
	if q == nil {
		return 0
	}
	return len(q.waiters)
}

func (m *miss) park() Verdict {
	t, l, r := m.table, m.lease, m.reader
	if t.parked.Add(1) > t.maxWaiters.Load() {
		t.parked.Add(-1)
		return m.handOut(status.LeaseOverflow)
	}
	c := m.contested()
	if l.phase != claiming && r.waitsIn != c { // waiting for the fleet says nothing of whether waiting for a refill pays
		r.waitsIn, c.waiters, c.lastParkedAt = c, c.waiters+1, m.now
	}
	r.deadline = min(m.readerDeadline(), l.deadline)
	if !r.Waited() {
		r.parkedAt = m.now
		m.count(status.LeaseParked)
	}
	if l.tally.secondArrival == 0 {
		l.tally.secondArrival = r.ArrivedAt
	}
	r.Conn.park()
	if r.BehindNil {
		r.Conn.waitsFor.Store(l.holder.conn)
	}
	if l.queue == nil {
		unit := m.Unit
		l.queue = &queue{since: m.now, deadline: r.deadline}
		l.queue.timer = t.Clock.AfterFunc(quickestPoll, func() { t.wake(unit) })
	}
	q := l.queue
	q.waiters, q.deadline, q.nextLook = append(q.waiters, r.Parker.Park()), min(q.deadline, r.deadline), l.secondReaderDue()
	if l.holder.busySince != 0 && m.now < m.patienceEnd() {
		q.nextLook = m.patienceEnd()
	}
	return Park
}

// wakeAll leaves the waking to the timer: the caller may hold the lock of one of the waiters' connections.
func (q *queue) wakeAll() {
	if q != nil && !q.wakeDue {
		q.wakeDue = true
		q.timer.Reset(0)
	}
}

func (t *Table) wake(unit uint64) {
	for found := false; !found; {
		waiters := t.takeDue(unit)
		if len(waiters) == 0 {
			return
		}
		t.parked.Add(-int64(len(waiters)))
		for _, waiter := range waiters {
			found = waiter.Wake() || found
		}
	}
}

// takeDue takes every waiter if the lease has news for them, and else the one whose turn it is to poll.
func (t *Table) takeDue(unit uint64) (due []Waiter) {
	l := t.leases.Find(unit)
	if l == nil {
		return nil
	}
	defer t.leases.Unlock(unit)
	q, now := l.queue, t.Clock.Now()
	if q == nil {
		return nil
	}
	if l.phase == filling {
		t.advance(unit, l, now)
	}
	if q.wakeDue || now >= q.deadline || len(q.waiters) == 0 {
		q.timer.Stop()
		l.queue = nil
		return q.waiters
	}
	next := min(max(now.Sub(q.since)/8, quickestPoll), SlowestPoll, q.deadline.Sub(now))
	if q.nextLook > now {
		next = min(next, q.nextLook.Sub(now))
	}
	q.timer.Reset(next)
	if l.phase != filling { // a poll would find a part of the collection
		due, q.waiters = q.waiters[:1], q.waiters[1:]
	}
	return due
}
