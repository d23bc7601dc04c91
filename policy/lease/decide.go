package lease

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy/family"
)

// Verdict is what a reader gets.
type Verdict uint8

// The verdicts.
const (
	Load       Verdict = iota // the miss itself: the application goes to its database
	WouldPark                 // the same, though it would have waited if it could
	Park                      // nothing yet: its Waiter will be woken
	Reread                    // nothing yet: the key was written after Redis answered
	Bridge                    // the value at hand, while another reader loads
	TryAgain                  // an error that has it free its connection and ask again
	OverBudget                // it would load, and may not
)

// Terms are those of the key that a reader has missed.
type Terms struct {
	Unit     uint64 // the hash of the key, or of its field
	Family   *family.Family
	Style    command.Miss
	Wait     time.Duration // the longest that a reader may be parked
	Declared bool
	Known    bool   // it is known to have had a value
	Doubted  bool   // it may have been deleted before its row's update was committed
	TryAgain bool   // its application understands that error
	OwnLock  bool   // its framework may let only one caller load
	Fleet    Namer  // nil unless leases are shared with other proxies
	Budget   Budget // nil without one
	// ExpiresAt is set if the key is still there, and is to be refreshed before then.
	ExpiresAt clock.Time
	Counting  Counting
}

// Budget allows a load, or not.
type Budget interface {
	Afford(known bool) bool
}

// Reader is a read that missed. It stays the same across the attempts of one read.
type Reader struct {
	Conn      *Conn
	ArrivedAt clock.Time
	SentAt    clock.Time // of this attempt
	Now       clock.Time
	HasValue  bool   // a stale value, or the present one, can answer it
	BehindNil bool   // a read that arrived together with it got nil
	InCrowd   bool   // it has waited, and behind it on its connection are more of the same read, and nothing else
	Settled   bool   // it has waited, and must go because of a later command on its connection
	Parker    Parker // nil if the read cannot wait

	parkedAt, deadline clock.Time // 0 until it first waits
	waitsIn            *contest
}

// Waited reports whether the read has been parked.
func (r *Reader) Waited() bool { return r.parkedAt != 0 }

// Parker is a read that may be able to wait.
type Parker interface {
	// CanPark reports whether a later read may answer it.
	CanPark() bool
	// Park is called, under the table's lock, just before the verdict Park is returned.
	Park() Waiter
}

// Waiter is a parked read.
type Waiter interface {
	// Wake has the key read again, and Hit or Miss called with the result. It returns false if the reader has gone.
	// It is called with no lock held, and never from a call into the table.
	Wake() bool
}

// miss is one call of Miss.
type miss struct {
	table *Table
	*Terms
	reader *Reader
	lease  *lease
	now    clock.Time
}

// Miss decides what becomes of a read that found no value.
func (t *Table) Miss(terms *Terms, r *Reader) Verdict {
	m := miss{table: t, Terms: terms, reader: r, now: r.Now}
	m.lease = t.leases.Ensure(terms.Unit, m.now, worth, t.evicted)
	if m.lease == nil { // every place has waiters
		return m.withoutLease()
	}
	defer t.leases.Unlock(terms.Unit)
	return m.decide()
}

func (m *miss) withoutLease() Verdict {
	switch {
	case m.ExpiresAt != 0:
		return Bridge
	case m.Budget != nil && !m.Budget.Afford(m.Known):
		return OverBudget
	}
	m.reader.Conn.CountLoad(m.table.Loads, m.Unit)
	return Load
}

func (m *miss) decide() Verdict {
	l, r := m.lease, m.reader
	if l.kind.early && l.phase != idle && m.ExpiresAt == 0 {
		m.missedWhileRefreshing()
	}
	m.table.advance(m.Unit, l, m.now)
	switch {
	case m.ExpiresAt != 0 && l.phase == idle && !m.refreshDue():
		return Bridge
	case m.ExpiresAt == 0 && l.past.writtenAt >= r.SentAt && l.past.writtenAt != 0 && m.canWait():
		return Reread
	case l.phase == idle:
		return m.lead()
	case l.phase == vacant:
		return m.takeOver(m.leadOutcome())
	case l.phase == loading && m.mayBeLoadersSecondRead():
		return m.handOut(status.LeaseReread)
	case r.HasValue:
		return m.bridge()
	case l.phase == released || !m.parks():
		return m.letThrough()
	case !m.canWait():
		return m.cannotWait()
	case l.phase == loading:
		return m.followHolder()
	}
	return m.park()
}

func (m *miss) habit() *family.Habit { return m.Family.Rereads.Or(&m.reader.Conn.app.Load().rereads) }

// parks reports whether readers of this key wait at all.
func (m *miss) parks() bool {
	return m.Wait > 0 && m.now >= m.lease.past.quietUntil && m.Family.Parks(m.Declared, m.isKnown(), m.now) && !m.habit().Yes()
}

func (m *miss) isKnown() bool {
	if l := m.lease; l.phase != idle {
		return l.kind.known
	}
	return m.Known && !m.lease.past.waitedInVain
}

// readerDeadline never moves later, so waits do not chain.
func (m *miss) readerDeadline() clock.Time {
	r := m.reader
	if r.Waited() {
		return r.deadline
	}
	deadline := r.ArrivedAt.Add(m.Wait)
	switch spent := r.Conn.waste(m.isKnown(), m.now).spent; {
	case spent > wasteBudget-shortestWait:
		return 0
	case spent > 0:
		return min(deadline, m.now.Add(wasteBudget-spent))
	}
	return deadline
}

func (m *miss) canWait() bool {
	return m.reader.Parker != nil && m.now < m.readerDeadline() && m.reader.Parker.CanPark()
}

// staleSpan is the least that a lease lasts while the others have a stale value, and so do not wait.
const staleSpan = 5 * time.Second

func (m *miss) span() time.Duration {
	switch {
	case m.ExpiresAt != 0:
		return m.ExpiresAt.Sub(m.now)
	case m.reader.HasValue:
		return max(staleSpan, 2*m.Family.SlowFill())
	case m.Wait == 0: // the lease then only times the refill
		return time.Second
	}
	return m.Wait
}

func (m *miss) begin(phase phase) {
	l, known := m.lease, m.isKnown() || m.ExpiresAt != 0
	l.phase, l.family, l.began, l.deadline = phase, m.Family, m.now, m.now.Add(m.span())
	l.kind = kind{wait: m.Wait, style: m.Style, declared: m.Declared, known: known, doubted: m.Doubted && m.ExpiresAt == 0, early: m.ExpiresAt != 0}
	m.Family.Leased(known)
	if l.kind.early {
		l.past.refreshedFor = m.ExpiresAt
		m.table.leases.Mark(m.Unit)
	}
	if m.now.Sub(m.table.lastBegan.Load()) > time.Second {
		m.table.lastBegan.Store(m.now)
	}
}

func (m *miss) lead() Verdict {
	if m.Fleet != nil && (m.reader.HasValue || m.parks() && m.canWait()) {
		m.begin(claiming)
		return m.claim(firstRound)
	}
	if !m.affords() {
		return OverBudget
	}
	m.begin(loading)
	m.lease.holder = m.newHolder()
	m.giveNil(m.leadOutcome())
	return Load
}

func (m *miss) leadOutcome() status.Outcome {
	switch c := m.lease.contest; {
	case m.ExpiresAt != 0:
		return status.RefreshedEarly
	case c != nil && c.secondReader:
		return status.LeaseSecondReader
	case m.reader.Waited() && m.now >= m.reader.deadline:
		return status.LeaseTimedOut
	}
	return status.LeaseLed
}

// takeOver makes the reader the holder of a lease that runs.
func (m *miss) takeOver(outcome status.Outcome) Verdict {
	verdict := m.handOut(outcome)
	if verdict == Load {
		m.lease.phase, m.lease.holder = loading, m.newHolder()
	}
	return verdict
}

// bridge is for a reader that has a value, and need not wait.
func (m *miss) bridge() Verdict {
	m.lease.kind.bridged = true
	switch {
	case m.lease.phase != loading && m.lease.phase != filling:
	case m.lease.phase == loading && m.retriesLoader():
		return m.handOut(status.LeaseReread)
	case m.habit().Yes(): // it would not have loaded anyway
	case m.OwnLock && m.ExpiresAt != 0: // nor may this one have
	case m.ExpiresAt != 0:
		m.count(status.RefreshBridged)
	default:
		m.count(status.ServedStale)
	}
	return Bridge
}

// letThrough is for a reader that finds the lease held, when nobody waits for it.
func (m *miss) letThrough() Verdict {
	l := m.lease
	switch {
	case l.past.ownLock || m.habit().Yes():
		return m.handOut(status.LeaseOwnLock)
	case l.phase == released && l.contest.release == family.PoolRanOut:
		return m.handOut(status.LeasePoolRanOut)
	case m.reader.Settled:
		return m.handOut(status.LeaseSettled)
	case m.reader.Waited():
		return m.handOut(status.LeaseTimedOut)
	case l.phase == released || m.now < l.past.quietUntil || m.Family.BackedOff(l.kind.known, m.now):
		return m.handOut(status.LeaseBackedOff)
	}
	return m.handOut(uncounted)
}

func (m *miss) cannotWait() Verdict {
	switch {
	case m.reader.Settled:
		return m.handOut(status.LeaseSettled)
	case m.reader.Waited():
		return m.handOut(status.LeaseTimedOut)
	}
	if verdict := m.handOut(uncounted); verdict != Load {
		return verdict
	}
	m.lease.tally.unparked++
	return WouldPark
}

// uncounted is the outcome of a nil in which no defence had a part.
const uncounted = status.OutcomeCount

func (m *miss) count(outcome status.Outcome) {
	if outcome != uncounted {
		m.table.Outcomes.Add(m.Unit, outcome, 1)
	}
}

func (m *miss) affords() bool {
	return m.Budget == nil || m.Budget.Afford(m.isKnown() || m.ExpiresAt != 0)
}

// handOut gives the reader nil, budget permitting.
func (m *miss) handOut(outcome status.Outcome) Verdict {
	if !m.affords() {
		return OverBudget
	}
	m.giveNil(outcome)
	return Load
}

func (m *miss) giveNil(outcome status.Outcome) {
	m.count(outcome)
	m.tallyNil()
	if r := m.reader; r.Waited() && outcome != status.LeaseLed {
		w := r.Conn.waste(m.lease.kind.known, m.now)
		w.spent, w.at = w.spent+m.now.Sub(r.parkedAt), m.now
	}
}

// refreshDue reports whether a key that is about to expire is read often enough for its expiry to cost a second load:
// this read has come within two fill times of the one before. It is refreshed once for each expiry.
func (m *miss) refreshDue() bool {
	const sameExpiryWithin, quickestFill = 50 * time.Millisecond, 10 * time.Millisecond
	l := m.lease
	if l.past.refreshedFor.Sub(m.ExpiresAt).Abs() <= max(sameExpiryWithin, m.ExpiresAt.Sub(m.now)/4) {
		return false
	}
	lastRead := l.began
	l.began = m.now
	return m.now.Sub(lastRead) <= 2*max(m.Family.SlowFill(), quickestFill)
}

// missedWhileRefreshing runs when a key that was being refreshed is gone after all. Readers wait only if someone may
// be loading.
func (m *miss) missedWhileRefreshing() {
	l := m.lease
	if l.phase == filling || m.now < l.deadline || m.now.Sub(l.began) < 2*m.Family.SlowFill() {
		l.kind.early, l.deadline = false, m.now.Add(m.span())
	}
}
