// Package lease lets one reader of a missing key load it, while the others wait for its refill.
//
// A Lease is a pure state machine for one key. Step takes the time and an event, and returns what is to be done. It has
// no lock, timer or clock, and knows connections only by their ids. Its owner supplies those.
//
// The first reader to miss gets nil and holds the lease. A later one is told to wait until some time. It then comes
// back as a new event, or sooner if a write wakes it. So every reader is decided by the one function missed, from the
// facts of that moment, and coming back early, late or twice does no harm. The scenarios in testdata show each rule.
//
//	idle → (claiming → vacant →) loading → (filling →) idle
package lease

import (
	"cmp"
	"fmt"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
)

const (
	// Slice is how much waiting each further reader buys for all of them. Waiting holds up a pool or a shared
	// connection, so two callers may do that for one slice, and a crowd for as long as its query takes.
	Slice = 25 * time.Millisecond
	// crowd is the number of slices from which waiters are taken to have had callers queueing behind them.
	crowd = 3
	// shortWait is the limit where a loader may be stuck behind its waiters, or may have been given a held value.
	shortWait = 150 * time.Millisecond
	stuckFor  = 10 * time.Minute
	// longQueue is the number of callers that have queued for a pool and loaded, from which waiting saves little. Other
	// processes are then likely to have full pools too, with callers who soon give up on them.
	longQueue = 8
	// A key that readers have waited for in vain is left alone for quietFor, and twice as long each further time.
	quietFor     = 30 * time.Second
	maxDoublings = 6
	// A refill can bypass this proxy. So one waiter reads again every few milliseconds, more seldom as the lease ages.
	quickestPoll = 5 * time.Millisecond
	// partsWithin is how long a collection's next part is awaited. One slice is enough where there has never been one.
	partsWithin = 200 * time.Millisecond
	// quickestRetry is how soon a caller that got TRYAGAIN may be back. It must not be counted twice.
	quickestRetry = 100 * time.Millisecond
)

type phase uint8

const (
	idle     phase = iota // nobody is expected to refill the key
	claiming              // the fleet has been asked whose turn it is
	vacant                // the next reader is to be the holder
	loading               // the holder is at its database
	filling               // a part of a collection has been written
)

// Lease is the state of one key, or of one field of a hash. The zero value is idle.
type Lease struct {
	run
	waiters []ConnID

	lastRead, writtenAt, quietUntil clock.Time
	refreshedFor                    clock.Time // the last expiry that had an early miss

	// These show whether waiters that timed out had held their loader up.
	firstTimeout, lastTimeout clock.Time
	writesSince               uint8
	taughtStuck               bool

	quietTimes uint8
	owesNil    bool // the refill may hold an old row, so one waiter is to load it again
	owedToAny  bool // readers had a held value and did not wait, so the next one is to
}

// run is what lasts from the first nil until the refill.
type run struct {
	holder    ConnID // 0 if it is another proxy's client
	began     clock.Time
	heldSince clock.Time
	expiresAt clock.Time // set if the key still has its value, and is being refreshed early

	countedSince clock.Time

	firstWait, lastDeadline clock.Time
	askedAt, nextPoll       clock.Time
	completeAt              clock.Time // of a collection, unless another part comes
	readers                 int32      // since countedSince, after the first
	onTheirWay              int32      // to the room
	asked, parts, queued    uint8      // these are counted only as far as matters
	phase                   phase

	claimed, doubted, bridged, moved bool
	askedToRecheck, relieved         bool // see RecheckRound
	// Each of these extra nils is handed out only once, or once for each pair.
	gaveSecond, gaveHandover, gaveToLock, gaveToPipeline, halfPair bool
}

// HeldBy returns the connection that is expected to refill the key and since when, or 0.
func (l *Lease) HeldBy() (ConnID, clock.Time) { return l.holder, l.heldSince }

// step is one call of Step.
type step struct {
	*Lease
	Event
	now clock.Time
	// The caller's slice would escape to the heap if it were kept here.
	effects [8]Effect
	emitted int
	woken   []ConnID
}

// Step takes an event, and appends its effects to out.
func (l *Lease) Step(now clock.Time, event *Event, out []Effect) []Effect {
	// Each connection reads the clock for itself, so an event can be a little older than the last.
	s := step{Lease: l, Event: *event, now: max(now, l.countedSince)}
	switch event.Kind {
	case Missed:
		s.endIfDue()
		s.missed()
	case Found:
		s.endIfDue()
		s.found()
	case Expiring:
		s.endIfDue()
		s.expiring()
	case Withdrawn:
		s.withdrawn()
	case Won, Lost:
		s.answered()
	case Relieved:
		s.relieved = true
	default:
		s.wrote()
	}
	for _, conn := range s.woken {
		out = append(out, Effect{Action: Wake, Conn: conn})
	}
	return append(out, s.effects[:s.emitted]...)
}

func (s *step) emit(e Effect) {
	s.effects[s.emitted] = e
	s.emitted++
}

// missed has the rules for a reader without a value, in their order.
func (s *step) missed() {
	r := &s.Reader
	if s.expiresAt != 0 { // the early miss may have brought no load, so nobody is to wait for it
		s.end()
	}
	if s.phase != idle && !r.Waited {
		s.readers, s.asked, s.lastRead = s.readers+1, min(s.asked+1, crowd), s.now
		if r.InRoom {
			s.onTheirWay--
		}
	}
	if s.now < s.StuckUntil || r.HasValue { // the loader would be stuck in the room too, and a held value would answer there
		r.CanMove, r.InRoom = false, false
	}
	s.askedAt = max(s.askedAt, r.SentAt)
	s.doubted = s.doubted || s.Doubted && s.phase == loading // news of a delete by another route comes late

	switch isOutdated := s.WrittenSince(r.SentAt) && s.canWait(); {
	case isOutdated && s.owesNil && r.Waited:
		s.loadAgain()
	case isOutdated:
		s.emit(Effect{Action: Reread})
	case s.phase == idle:
		s.lead()
	case s.phase == vacant:
		s.hold(status.LeaseLed)
	case r.HasValue && !s.standsBy():
		s.bridge(status.ServedStale)
	case s.now < s.quietUntil && r.Waited:
		s.giveNil(status.LeaseTimedOut)
	case s.now < s.quietUntil:
		s.giveNil(status.LeaseBackedOff)
	case !r.CanWait || s.Wait == 0:
		s.giveNil(status.NoOutcome)
	case s.now >= s.deadline():
		s.timeOut()
	case s.phase == claiming:
		s.wait(s.deadline())
	case s.phase == filling && s.moves() && !r.Waited: // it would reach the room after the refill, and so could not load again
		s.move()
	case s.phase == filling:
		s.wait(s.completeAt)
	default:
		s.follow()
	}
}

func (s *step) deadline() clock.Time { return s.Reader.ArrivedAt.Add(s.Wait) }

func (s *step) canWait() bool { return s.Reader.CanWait && s.now < s.deadline() }

// standsBy picks one reader to wait though a held value could answer it, as only a waiter can load a doubted key again.
func (s *step) standsBy() bool {
	return s.doubted && !s.Stale && s.canWait() && s.now >= s.quietUntil && (s.Reader.Waited || s.phase == loading && s.firstWait == 0)
}

// follow has the rules for a reader that could wait while the holder loads.
func (s *step) follow() {
	r, until, isHolder := &s.Reader, s.deadline(), s.Reader.Conn == s.holder
	if r.NilAt != 0 { // that other key cannot be loaded before this reader has its reply
		until = min(until, r.NilAt.Add(time.Duration(r.Ahead)*Slice))
	}
	switch {
	case s.Holder == Closed && s.gaveHandover: // two loaders have found no row
		s.giveUp()
		s.giveNil(status.LeaseBackedOff)
	case s.Holder == Closed:
		s.gaveHandover = true
		s.hold(status.LeaseSecondReader)
	case isHolder && r.LockedAt > s.heldSince && !r.Waited && !s.gaveToLock: // it checks again under its own lock
		s.gaveToLock = true
		s.hold(status.LeaseReread)
	case !isHolder && r.LeadsSince != 0 && r.LeadsSince <= s.began && !s.gaveToPipeline:
		// A pipeline loads nothing until it has every reply, so two of them could wait for each other. That cannot
		// happen if each waits only for leases that are older than its own.
		s.gaveToPipeline = true
		s.giveNil(status.LeaseSecondReader)
	case s.now >= until:
		s.giveNil(status.LeaseTimedOut)
	case r.InRoom:
		s.followInRoom(until)
	case s.moves():
		s.move()
	case s.Holder == InUse || isHolder || r.CanMove: // its wait would begin again in the room
		s.followHolderInUse(until)
	case !s.gaveSecond && s.now.Sub(s.heldSince) >= s.Wait/4: // the holder may have died
		s.gaveSecond = true
		s.claimOr(SecondRound, status.LeaseSecondReader)
	default:
		s.poll(until)
	}
}

// moves is true only for a crowd. A lone reader may be another key's loader, and would queue in the room behind its own
// waiters.
func (s *step) moves() bool { return s.Reader.CanMove && s.asked >= crowd }

func (s *step) move() {
	if !s.moved {
		s.moved = true
		s.wakeAll()
	}
	s.onTheirWay++
	s.emit(Effect{Action: Move, Outcome: status.LeaseRedirected})
}

// followInRoom lets the reader wait, as it holds up nothing but other waiters. The loader could be among those, if it
// has read another key that had a crowd. Once that key has been refilled, a second loader gets through.
func (s *step) followInRoom(until clock.Time) {
	if !s.gaveSecond && s.DismissedAt > s.heldSince && s.now.Sub(s.DismissedAt) >= Slice {
		s.gaveSecond = true
		s.giveNil(status.LeaseSecondReader)
		return
	}
	s.poll(until)
}

// followHolderInUse cannot tell a slow loader from one that is stuck behind its waiters. So the readers wait only for
// as long as their number is worth.
func (s *step) followHolderInUse(until clock.Time) {
	r := &s.Reader
	isQueued := r.LetGoAt != 0 && r.ArrivedAt.Sub(r.LetGoAt) <= Slice // callers queue for this connection
	if isQueued && !s.TryAgain && s.queued < longQueue {
		if s.queued++; s.queued == longQueue {
			s.wakeAll()
		}
	}
	if isQueued || s.queued == longQueue && r.WouldBlock {
		s.freeConnection()
		return
	}
	until = min(until, s.countedSince.Add(time.Duration(s.readers)*Slice))
	if s.now < s.StuckUntil || r.HasValue {
		until = min(until, r.ArrivedAt.Add(shortWait))
	}
	if s.now >= until {
		s.readers, s.countedSince = 0, s.now // this reader loads too, so a crowd that comes now has a load to wait for
		s.giveNil(status.LeaseTimedOut)
		return
	}
	// Of a full pool it is a holder's connection that is freed. Another could belong to another process.
	if r.Holds && r.FullSince == 0 {
		until = min(until, s.now.Add(Slice))
	} else if r.Holds {
		// A pool that can still grow looks full too, between two readers. So the pause must be long for their pace.
		const pauses = 10
		dryAt := r.FullSince.Add(max(Slice, pauses*s.lastRead.Sub(s.countedSince)/time.Duration(s.readers)))
		if s.now >= dryAt {
			s.freeConnection()
			return
		}
		until = min(until, dryAt)
	}
	s.poll(until)
}

// freeConnection answers a reader at once, as the refill needs its connection.
func (s *step) freeConnection() {
	switch {
	case !s.TryAgain || s.Reader.FullSince == 0 || s.readers < crowd:
		s.readers = max(s.readers-1, 0) // it buys the others no time, as it loads the key itself
		s.emit(Effect{Action: GiveNil, Outcome: status.LeasePoolRanOut, LetGo: true})
	case s.now.Sub(s.began) < quickestRetry:
		s.emit(Effect{Action: GiveError, Outcome: status.LeaseTryAgain, LetGo: true})
	default:
		s.emit(Effect{Action: GiveError, Outcome: status.LeaseTryAgainLate, LetGo: true})
	}
}

func (s *step) timeOut() {
	if s.Reader.Waited && s.Holder == InUse {
		s.firstTimeout, s.lastTimeout = cmp.Or(s.firstTimeout, s.now), s.now
	}
	if s.Reader.Waited && s.deadline() >= s.lastDeadline { // every waiter has waited in vain
		s.giveUp()
	}
	s.giveNil(status.LeaseTimedOut)
}

// poll has the reader wait, and take its turn at asking Redis. Turns are handed out one interval apart, so their cost
// does not grow with the waiters.
func (s *step) poll(until clock.Time) {
	r, interval := &s.Reader, min(max(s.now.Sub(s.began)/8, quickestPoll), Slice)
	switch turn := max(s.nextPoll, s.now).Add(interval); {
	case r.Behind:
	case !r.Asked && s.now.Sub(s.askedAt) >= interval/2:
		s.askedAt = s.now
		s.emit(Effect{Action: Reread})
		return
	case turn < until && turn.Sub(s.now) <= 4*Slice:
		s.nextPoll, until = turn, turn
	default: // those that have the turns may leave, so it looks again, ever more seldom
		until = min(until, s.now.Add(max(4*Slice, s.now.Sub(r.ArrivedAt))))
	}
	s.wait(until)
}

func (s *step) wait(until clock.Time) {
	r := &s.Reader
	if n := len(s.waiters); !r.Listed && (n == 0 || s.waiters[n-1] != r.Conn) {
		s.waiters = append(s.waiters, r.Conn)
	}
	if s.phase != claiming { // waiting for the fleet says nothing of the loader
		s.firstWait, s.lastDeadline = cmp.Or(s.firstWait, s.now), max(s.lastDeadline, s.deadline())
	}
	if s.Fleet && s.doubted && s.phase == loading && !s.askedToRecheck {
		s.askedToRecheck = true
		s.emit(Effect{Action: Claim, Round: RecheckRound, Until: s.deadline()})
	}
	s.emit(Effect{Action: Wait, Until: min(until, s.deadline())})
}

func (s *step) giveNil(outcome status.Outcome) {
	s.emit(Effect{Action: GiveNil, Outcome: outcome, LetGo: s.Reader.Waited && s.now.Sub(s.Reader.ArrivedAt) >= crowd*Slice})
}

func (s *step) giveValue(outcome status.Outcome) { s.emit(Effect{Action: GiveValue, Outcome: outcome}) }

// lead begins a lease.
func (s *step) lead() {
	s.run = run{began: s.now, heldSince: s.now, countedSince: s.now, askedAt: s.now, expiresAt: s.ExpiresAt}
	s.doubted, s.owesNil, s.halfPair = s.Doubted, false, s.ReadsTwice && s.Reader.HasValue
	if s.now >= s.quietUntil {
		s.firstTimeout, s.writesSince, s.taughtStuck = 0, 0, false
	}
	if s.Kind == Expiring {
		s.claimOr(EarlyRound, status.RefreshedEarly)
	} else {
		s.claimOr(FirstRound, status.LeaseLed)
	}
}

// claimOr hands out a nil, after asking the fleet if there is one and the reader can do without an answer meanwhile.
func (s *step) claimOr(round Round, outcome status.Outcome) {
	switch {
	case s.Fleet && (s.Reader.HasValue || s.canWait() && s.now >= s.quietUntil):
		s.phase, s.claimed = claiming, round != EarlyRound
		s.emit(Effect{Action: Claim, Round: round, Until: cmp.Or(s.expiresAt, s.now.Add(max(s.Wait, s.SlowFill)))})
		if s.Reader.HasValue {
			s.giveValue(status.NoOutcome)
		} else {
			s.wait(s.deadline())
		}
	case round == SecondRound:
		s.giveNil(outcome)
	default:
		s.hold(outcome)
	}
}

// answered takes the fleet's answer. The winner reads again before it loads: another proxy may have refilled the key,
// and released the lease, since Redis answered it.
func (s *step) answered() {
	if s.phase != claiming {
		return
	}
	if s.Kind == Won {
		s.phase, s.writtenAt = vacant, s.now
	} else {
		s.phase, s.claimed = loading, s.holder != 0
	}
	s.wakeAll()
}

func (s *step) hold(outcome status.Outcome) {
	s.phase, s.holder, s.heldSince = loading, s.Reader.Conn, s.now
	s.giveNil(outcome)
}

func (s *step) withdrawn() {
	if s.phase == loading && s.holder == s.Reader.Conn && s.heldSince == s.now {
		s.release()
		s.end()
	}
}

// bridge is for a reader that has a held value, and so does not wait.
func (s *step) bridge(outcome status.Outcome) {
	s.bridged = true
	switch {
	case s.phase != loading || s.holder == 0:
	case s.halfPair && s.Reader.ArrivedAt > s.heldSince:
		s.halfPair = false
		s.emit(Effect{Action: GiveNil, Outcome: status.LeaseReread, SameLoad: s.ReadsTwice})
		return
	case s.Holder == Closed && !s.gaveHandover:
		s.gaveHandover = true
		s.hold(status.LeaseSecondReader)
		return
	case s.Holder != Silent && s.now.Sub(s.heldSince) >= max(shortWait, s.SlowFill*3/2):
		// A loader may read twice, and its second read may have got the held value. Then nobody loads, so two more
		// misses are handed out, one after the other.
		s.halfPair = true
		s.hold(status.LeaseReread)
		return
	}
	s.giveValue(outcome)
}

// expiring lets one reader refresh the key, once for each expiry, and only if the key is read so often that its expiry
// would cost a second load.
func (s *step) expiring() {
	const sameExpiryWithin, quickestFill = 50 * time.Millisecond, 10 * time.Millisecond
	isBusy := s.now.Sub(s.lastRead) <= 2*max(s.SlowFill, quickestFill)
	isNew := s.refreshedFor.Sub(s.ExpiresAt).Abs() > max(sameExpiryWithin, s.ExpiresAt.Sub(s.now)/4)
	s.lastRead = s.now
	switch {
	case s.phase == vacant:
		s.hold(status.RefreshedEarly)
	case s.expiresAt != 0:
		s.bridge(status.RefreshBridged)
	case isBusy && isNew:
		s.end()
		s.refreshedFor = s.ExpiresAt
		s.lead()
	default:
		s.giveValue(status.NoOutcome)
	}
}

// found takes a reader that has a value from Redis.
func (s *step) found() {
	r := &s.Reader
	if s.phase != idle && s.phase != filling && s.expiresAt == 0 && r.SentAt >= s.began { // the refill took another route
		if s.Collection {
			s.awaitPart()
		} else {
			s.refilled()
		}
	}
	switch mayBePart := r.Waited && s.canWait(); {
	case mayBePart && s.phase == filling:
		s.wait(s.completeAt)
	case s.owesNil && (r.Waited || s.owedToAny && s.Stale && !r.OnlyLooks):
		s.loadAgain()
	case mayBePart && s.Collection && s.WrittenSince(r.SentAt):
		s.emit(Effect{Action: Reread})
	default:
		s.giveValue(status.NoOutcome)
	}
}

// loadAgain heals this order, as a later loader would on a direct connection:
//
//	an update deletes the key → the holder reads the old row → the update commits → the holder writes the old row
func (s *step) loadAgain() {
	s.owesNil = s.Reader.OnlyLooks
	s.giveNil(status.LeaseRechecked)
}

func (s *step) wrote() {
	s.quietUntil, s.quietTimes = 0, 0
	s.doubted = s.doubted && !s.OnlyAdds || s.Kind == Removed
	switch {
	case s.Kind == Removed:
	case s.Kind == Timed && s.phase != filling:
	case s.Kind == Timed:
		s.refilled()
	case s.Kind == Added && s.phase != idle:
		s.judgeTimeouts()
		s.parts = min(s.parts+1, 2)
		s.awaitPart()
	default:
		s.judgeTimeouts()
		s.refilled()
	}
}

func (s *step) awaitPart() {
	s.completeAt = s.now.Add(partsWithin)
	if s.OnePart && s.parts <= 1 {
		s.completeAt = s.now.Add(Slice)
	}
	if s.phase != filling {
		s.phase = filling
		s.wakeAll()
	}
}

// judgeTimeouts takes a refill. If the waiters timed out and the key was then loaded quickly, its loader was stuck
// behind them. A first write soon after may also be a slow holder's, which the waiters' own writes will show.
func (s *step) judgeTimeouts() {
	if s.firstTimeout == 0 {
		return
	}
	const holders = 2 // the writes that can answer nils from before the timeouts
	s.writesSince = min(s.writesSince, holders) + 1
	switch took := s.now.Sub(s.firstTimeout); {
	case s.now.Sub(s.lastTimeout) >= s.Wait:
		if s.taughtStuck && s.now.Sub(s.lastTimeout) < 2*s.Wait {
			s.emit(Effect{Action: Stuck})
		}
		s.firstTimeout = 0
	case !s.taughtStuck && (took < s.Wait/4 || s.writesSince > holders && took < s.Wait):
		s.taughtStuck = true
		s.emit(Effect{Action: Stuck, Until: s.now.Add(stuckFor)})
	}
}

func (s *step) refilled() {
	switch {
	case s.parts == 1:
		s.emit(Effect{Action: OnePart})
	case s.parts > 1:
		s.emit(Effect{Action: Parts})
	}
	if s.moved {
		s.emit(Effect{Action: Dismiss, Readers: max(s.onTheirWay, 0)})
	}
	if s.phase != idle {
		s.owedToAny = s.bridged && s.expiresAt == 0
		s.owesNil = s.doubted && !s.relieved && (s.firstWait != 0 || s.owedToAny)
	}
	s.writtenAt = s.now
	s.release()
	s.end()
}

func (s *step) release() {
	if s.claimed {
		s.emit(Effect{Action: Release})
	}
}

func (s *step) end() {
	s.run = run{}
	s.wakeAll()
}

func (s *step) wakeAll() { s.woken, s.waiters = append(s.woken, s.waiters...), nil }

// giveUp leaves the key alone until it is written, or for a while.
func (s *step) giveUp() {
	s.quietUntil, s.quietTimes = s.now.Add(quietFor<<s.quietTimes), min(s.quietTimes+1, maxDoublings)
	s.firstWait, s.lastDeadline = 0, 0
	s.wakeAll()
}

// endIfDue does what has fallen due since the last event. The lease has no timer: whoever waits comes back by itself.
func (s *step) endIfDue() {
	switch {
	case s.phase == idle:
	case s.phase == filling:
		if s.now >= s.completeAt {
			s.refilled()
		}
	case s.expiresAt != 0:
		if s.now >= s.expiresAt || s.Kind == Expiring && s.ExpiresAt.Sub(s.expiresAt) > s.expiresAt.Sub(s.began) {
			s.end()
		}
	case s.firstWait == 0 || s.now >= s.lastDeadline.Add(s.Wait): // nobody waits for it any more
		if s.now.Sub(s.began) >= 2*max(s.Wait, s.SlowFill, time.Second/2) {
			s.end()
		}
	case s.now.Sub(s.firstWait) >= 2*s.Wait:
		s.giveUp()
	}
}

// WrittenSince reports whether the key has been refilled since a time.
func (l *Lease) WrittenSince(t clock.Time) bool { return t <= l.writtenAt }

// Held reports whether some reader is still expected to refill the key.
func (l *Lease) Held(now clock.Time, wait time.Duration) bool {
	return l.phase != idle && now >= l.quietUntil && now.Sub(cmp.Or(l.firstWait, l.began)) < 2*wait
}

// Worth ranks leases when there is no room for all. It returns false for one that readers may be waiting for.
func (l *Lease) Worth(now clock.Time) (_ clock.Time, mayGo bool) {
	return max(l.began, l.writtenAt, l.lastRead, l.quietUntil), len(l.waiters) == 0 || now > max(l.lastDeadline, l.began.Add(time.Second))
}

// Describe says in words what state the lease is in, or nothing.
func (l *Lease) Describe(now clock.Time, wait time.Duration) string {
	switch {
	case now < l.quietUntil:
		return fmt.Sprintf("readers do not wait for another %v, as nobody refilled it", l.quietUntil.Sub(now).Round(time.Second))
	case l.expiresAt != 0 && now < l.expiresAt:
		return "being refreshed early"
	case !l.Held(now, wait):
		return ""
	}
	return fmt.Sprintf("being loaded for %v, with %d waiting", now.Sub(l.began).Round(time.Millisecond), l.readers)
}
