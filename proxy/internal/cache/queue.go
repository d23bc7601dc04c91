package cache

// A connection's reads that have missed and have not been told. The connection is still read and forwarded meanwhile,
// since the refill may come on it. Replies keep their order, so only the first of these reads needs an alarm.
//
// Such a read is later asked again, and could then see what its own connection has written since. It may see a refill,
// as that is how callers on a shared connection get one. Any other write of its key seals it, and so does one that was
// pipelined with it. A sealed read gets the miss that it has found.

import (
	"cmp"
	"slices"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/policy/callers"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
)

type queue struct {
	conn   *client.Conn
	caller *callers.Conn

	reads   []*request.Request // by their serials; each is retained
	woken   []uint64           // the serials of those that are to come back now
	alarmAt clock.Time
	nils    []queuedNil

	sealed       map[uint64]sealedReads // by the hash of their key; nil unless isWatching
	watchedUntil uint64
	sealedAll    uint64 // reads before this serial are sealed, as a later write names no key

	// These are facts for the leases; see lease.Reader.
	letGoAt, lockedAt clock.Time
	leadsSince        clock.Time
	leadArrivedAt     clock.Time
}

// queuedNil is the first nil of a lease, which cannot be delivered before the parked reads ahead of it.
type queuedNil struct {
	serial        uint64
	arrivedAt, at clock.Time
	ahead         int
}

// sealedReads are one key's, by their serials.
type sealedReads struct {
	last, before uint64 // any write, and one that is no refill
	part         uint64 // a refill that may be only a part of a collection, which reads of fields may see
	from, until  uint64 // from the start of a pipeline to a refill in it
}

func (q *queue) noteAlarm() {
	q.alarmAt = 0
	if q.first() == nil { // the reads that were to be woken have their replies
		q.caller.TakeWoken()
	}
}

// isWatching reports whether writes are to be noted. That goes on until the requests that were behind the last read
// have their replies, so that a long pipeline is looked through only once.
func (q *queue) isWatching() bool {
	if q.sealed != nil && q.first() == nil && q.conn.Replies.Head().Serial > q.watchedUntil {
		q.sealed = nil
	}
	return q.sealed != nil
}

// first returns the oldest read, or nil. It lets go of those before it, which have their replies.
func (q *queue) first() *request.Request {
	for len(q.reads) > 0 && q.reads[0].State() == request.Done {
		q.reads[0].Release()
		q.reads[0], q.reads = nil, q.reads[1:]
		q.conn.Totals.Parked.Add(-1)
		if len(q.reads) == 0 {
			q.reads, q.nils, q.woken, q.watchedUntil = nil, nil, nil, q.conn.Replies.Serial()
			q.caller.SetWaiting(false, false, q.conn.Now)
		}
	}
	if len(q.reads) == 0 {
		return nil
	}
	return q.reads[0]
}

func (q *queue) isBehind(r *request.Request) bool {
	first := q.first()
	return first != nil && first.Slot.Serial < r.Slot.Serial
}

// blocks reports whether the connection's caller waits for one reply, and sends nothing meanwhile.
func (q *queue) blocks() bool { return !q.conn.In.Overlaps && q.conn.Replies.Len() == 1 }

// describe adds what the lease needs to know of the connection.
func (q *queue) describe(r *request.Request, p *policy.Read, unit uint64, mayWait bool) {
	conn := q.conn
	p.CanWait = mayWait && r.Mode < plan.Exact && !r.Read.Undeclared && !r.Slot.Silent && !conn.In.Ended
	if p.CanWait && !r.Read.PutOff && conn.Totals.Parked.Load() >= int64(conn.Config.Limits.Waiters) {
		p.CanWait = false
		conn.Stats.Count(status.LeaseOverflow)
	}
	p.Listed, p.Behind, p.LockedAt, p.WouldBlock = r.Read.Listed && r.Read.Unit == unit, q.isBehind(r), q.lockedAt, q.blocks()
	p.Admitted = r.Read.Waited && r.Read.Unit == unit
	if p.WouldBlock {
		p.LetGoAt = q.letGoAt
	}
	if r.ArrivedAt == q.leadArrivedAt {
		p.LeadsSince = q.leadsSince
	}
	for !p.Behind && len(q.nils) > 0 && (q.nils[0].serial < r.Slot.Serial || q.nils[0].arrivedAt == r.ArrivedAt) {
		q.nils = q.nils[1:] // it has been delivered, or one caller has pipelined both
	}
	if !p.Behind && len(q.nils) > 0 {
		p.NilAt, p.Ahead = q.nils[0].at, q.nils[0].ahead
	}
}

// noteAnswer takes the decision on a read that gets its reply.
func (q *queue) noteAnswer(r *request.Request, decision policy.Decision) {
	now := q.conn.Now
	if decision.LetGo && q.blocks() {
		q.letGoAt = now
	}
	if len(q.reads) == 1 && q.reads[0] == r { // it may now hold the lease, and the next waiter is judged by that
		q.caller.SetWaiting(false, false, now)
	}
	if !decision.Leads {
		return
	}
	if r.ArrivedAt != q.leadArrivedAt {
		q.leadsSince, q.leadArrivedAt = now, r.ArrivedAt
	}
	if q.isBehind(r) {
		ahead, _ := slices.BinarySearchFunc(q.reads, r, request.BySerial)
		q.nils = append(q.nils, queuedNil{r.Slot.Serial, r.ArrivedAt, now, ahead})
		if first := q.first(); len(q.nils) == 1 { // it may have to go sooner
			first.Read.Until = min(first.Read.Until, now)
		}
	}
}

func (q *queue) add(r *request.Request) {
	if !q.isWatching() {
		q.watchWrites()
	}
	r.Retain()
	r.Read.PutOff, q.reads = true, request.Insert(q.reads, r)
	q.conn.Totals.Parked.Add(1)
}

func (q *queue) park(r *request.Request, unit uint64, until clock.Time) {
	r.Move(request.Parked)
	r.Read.Unit, r.Read.Until, r.Read.Waited, r.Read.Listed, r.Read.Behind = unit, until, true, true, q.isBehind(r)
	q.caller.SetWaiting(true, q.blocks(), q.conn.Now)
}

// due takes a parked read that is to come back. If there is none, it sets the alarm for the next.
func (q *queue) due(mayAsk bool) *request.Request {
	first := q.first()
	if first == nil {
		return nil
	}
	// Dispatch stops at one share. Past two, only giving up the wait lets the replies behind it leave.
	if q.conn.Replies.ReplyBytes() > 2*client.QueueShare {
		q.sealedAll = q.conn.Replies.Serial() + 1
	}
	if units := q.caller.TakeWoken(); units != nil {
		q.alarmAt = 0
		for _, r := range q.reads {
			if units[r.Read.Unit] {
				r.Read.Listed, q.woken = false, append(q.woken, r.Slot.Serial)
			}
		}
	}
	for len(q.woken) > 0 && mayAsk {
		i, found := slices.BinarySearchFunc(q.reads, q.woken[0], func(r *request.Request, serial uint64) int { return cmp.Compare(r.Slot.Serial, serial) })
		q.woken = q.woken[1:]
		if found && q.reads[i].State() == request.Parked {
			q.reads[i].Move(request.Queued)
			return q.reads[i]
		}
	}
	conn := q.conn
	q.caller.SetWaiting(true, q.blocks(), conn.Now)
	switch {
	case first.State() != request.Parked:
	case first.Read.Behind || conn.Now >= first.Read.Until || conn.In.Ended || conn.Phase == client.Closed || q.isSealed(first):
		first.Move(request.Queued)
		return first
	case first.Read.Until != q.alarmAt:
		q.alarmAt = first.Read.Until
		q.caller.SetAlarm(q.alarmAt.Sub(conn.Now))
	}
	return nil
}

// changesValue reports whether a request is a write that a read of its keys could see.
func changesValue(r *request.Request) bool {
	return r.Write.Spec != nil && !r.Spec.Has(command.Expiry) && r.Read.Preset == nil
}

func eachHash(r *request.Request, f func(hash uint64)) {
	var few [8]int
	for _, position := range r.Spec.AppendKeys(few[:0], &r.Args) {
		f(keyhash.InDB(keyhash.Name(r.Args.Arg(position)), r.Group.Identity.DB))
	}
}

// watchWrites begins the record of sealed reads. The writes that have been dispatched already count as no refills.
func (q *queue) watchWrites() {
	q.sealed = map[uint64]sealedReads{}
	for slot := q.conn.Replies.Head(); slot != nil; slot = slot.Next() {
		if later := slot.Call; changesValue(later) {
			q.noteUnnamed(later)
			eachHash(later, func(hash uint64) { q.sealed[hash] = sealedReads{last: slot.Serial, before: slot.Serial} })
		}
	}
}

func (q *queue) noteUnnamed(write *request.Request) {
	if write.WritesUnnamed() {
		q.sealedAll = write.Slot.Serial
	}
}

// noteWrite takes a key of a write that is being dispatched while there are reads.
func (q *queue) noteWrite(write *request.Request, hash uint64, isRefill, isWhole bool) {
	serial, from, sealed := write.Slot.Serial, q.conn.In.PipelineFrom, q.sealed[hash]
	switch {
	case !isRefill:
		sealed.before = serial
	case from < serial:
		sealed.from, sealed.until = cmp.Or(sealed.from, from), serial
	}
	sealed.last = serial
	if !isWhole {
		sealed.part = serial
	}
	q.sealed[hash] = sealed
	if len(q.sealed) > client.MaxQueued {
		q.sealed, q.sealedAll = map[uint64]sealedReads{}, serial
	}
}

func (q *queue) isSealed(r *request.Request) (sealed bool) {
	serial := r.Slot.Serial
	if len(q.sealed) > 0 {
		eachHash(r, func(hash uint64) {
			reads := q.sealed[hash]
			sealed = sealed || serial < reads.before || serial < reads.part && r.Read.Field == 0 || reads.from <= serial && serial < reads.until
		})
	}
	return sealed || serial < q.sealedAll
}

// isWritten reports whether any write of one of the read's keys is behind it.
func (q *queue) isWritten(r *request.Request) (written bool) {
	if len(q.sealed) > 0 {
		eachHash(r, func(hash uint64) { written = written || r.Slot.Serial < q.sealed[hash].last })
	}
	return written
}
