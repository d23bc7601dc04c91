package hotkey

import (
	"bytes"
	"math"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/tracking"
)

const (
	// Without tracking, a change that bypasses Seawall must be seen within untrackedLifetime. Only a hot key pays
	// for being read again that often. Others are kept for outages, and watched again after untrackedTTLAge.
	untrackedLifetime = 100 * time.Millisecond
	untrackedTTLAge   = 10 * time.Second
	// A copy that lives by the clock is renewed from renewAhead before its end, by one read every renewStep.
	renewAhead = 40 * time.Millisecond
	renewStep  = 8 * time.Millisecond
	// maxWatches bounds those that are unanswered.
	maxWatches = 1 << 15
	// lostWriteAfter frees a key whose write was never answered, as in a discarded transaction.
	lostWriteAfter = time.Second
)

// Reply is a value that Redis gave a client.
type Reply struct {
	Frame  []byte
	Epoch  *tracking.Epoch
	SentAt clock.Time
	Now    clock.Time
	Hot    bool
	// FieldTTLs is set if it shows fields of a hash, on a server where those can expire by themselves.
	FieldTTLs bool
}

// Offered is what came of an Offer.
type Offered uint8

// The results.
const (
	Declined Offered = iota
	Kept
	NeedsWatch // the caller is to call Watch, if the key may have a copy
)

// Absence is what a reply says is not there.
type Absence uint8

// The absences.
const (
	NothingAbsent Absence = iota
	PartAbsent            // a field, or a range
	KeyAbsent
)

// Compare takes any reply of Redis to the query. If that contradicts a copy, the key has changed without Seawall hearing
// of it, and all its copies end. A miss in a later epoch shows no change: Redis may have come back empty.
func (r *Replica) Compare(q *Query, frame []byte, absent Absence, epoch *tracking.Epoch, now clock.Time) {
	e, mu := r.table.Load().lock(q)
	if e == nil {
		return
	}
	defer mu.Unlock()
	c, gone := e.copyFor(q), absent == KeyAbsent
	if gone {
		c = e.first.Load()
	}
	if c == nil || absent != NothingAbsent && c.Epoch != epoch || !gone && (!e.holds(c) || bytes.Equal(c.Reply, frame)) {
		return
	}
	e.outdate(now)
	e.endedAt = now
	if e.state == watched {
		e.state = unwatched
	}
}

// Offer takes the reply to a read that Lookup had no copy for.
func (r *Replica) Offer(q *Query, reply *Reply) Offered {
	t := r.table.Load()
	if !reply.Epoch.Valid(reply.Now) || r.watches.Load() >= maxWatches {
		return Declined
	}
	e, mu := t.lock(q)
	if e == nil {
		if r.admits(t, q, copySize(len(q.Request), len(reply.Frame))+entrySize(len(q.Key))) {
			return NeedsWatch
		}
		return Declined
	}
	e.frequency, e.wanted = min(e.frequency+1, maxCount), true
	needsWatch, frequency, askedAt := r.needsWatch(e, reply), e.frequency, e.askedAt
	keeps := !needsWatch && r.keeps(e, reply)
	old := e.copyFor(q)
	mu.Unlock()
	switch size := copySize(len(q.Request), len(reply.Frame)); {
	case needsWatch:
		return NeedsWatch
	case !keeps || old != nil && old.source == tracked && old.since >= askedAt && reply.Now < old.freshUntil.Load().Add(-renewAhead):
		return Declined
	// A hash that is read by ever different fields must not have a copy of each.
	case old == nil && q.Request != nil && e.first.Load() != nil && t.sketch.add(q.id()^q.NameHash) < readAgain:
		return Declined
	case size > r.limit.Load()/2 || !r.makeRoom(t, size-old.size(), frequency, q.NameHash):
		return Declined
	}
	mu.Lock()
	defer mu.Unlock()
	if e.removed() || !r.keeps(e, reply) || !t.keep(e, q, reply) {
		return Declined
	}
	return Kept
}

// watchHolds reports whether the key's watch is answered, and still good.
func (r *Replica) watchHolds(e *entry, reply *Reply) bool {
	age := reply.Now.Sub(e.askedAt)
	switch {
	case e.state != watched || e.epoch != reply.Epoch || !r.trusts(e.askedAt, e.tracked) || reply.FieldTTLs && !e.fieldTTLs:
		return false
	case e.expiresAt != 0 && reply.Now >= e.expiresAt:
		return false
	case e.tracked:
		return true
	case reply.Hot:
		return age < untrackedLifetime-renewAhead
	}
	return age < untrackedTTLAge
}

func (r *Replica) needsWatch(e *entry, reply *Reply) bool {
	e.collectHits()
	switch e.state {
	case asked:
		return e.epoch != reply.Epoch
	case writing:
		return reply.Now.Sub(e.changedAt) > lostWriteAfter
	case watched:
		return !r.watchHolds(e, reply)
	}
	return reply.Now >= e.pausedUntil()
}

func (r *Replica) keeps(e *entry, reply *Reply) bool {
	return r.watchHolds(e, reply) && reply.SentAt > e.changedAt
}

func (t *table) keep(e *entry, q *Query, reply *Reply) bool {
	old, until := e.copyFor(q), clock.Time(math.MaxInt64)
	switch {
	case !e.tracked && !reply.Hot:
		until = 0
	case !e.tracked:
		until = min(e.askedAt, reply.SentAt).Add(untrackedLifetime)
	case !e.epoch.Checked:
		until = reply.SentAt.Add(tracking.Bound)
	}
	renewAt := until.Add(-renewAhead)
	if e.expiresAt != 0 {
		until = min(until, e.expiresAt)
	}
	same, from := old != nil && bytes.Equal(old.Reply, reply.Frame), untracked
	if e.tracked {
		from = tracked
	}
	if same && e.goneAt == 0 && old.since >= e.askedAt && old.Epoch == e.epoch && old.source == from {
		old.readAt.Raise(reply.SentAt)
		old.renewAt.Store(renewAt)
		old.freshUntil.Store(until)
		return true
	}
	c := &Copy{ExpiresAt: e.expiresAt, Epoch: e.epoch, scope: q.Scope, request: string(q.Request), since: e.askedAt, source: from}
	c.readAt.Store(reply.SentAt)
	c.renewAt.Store(renewAt)
	c.freshUntil.Store(until)
	if same {
		c.Reply = old.Reply
	} else {
		c.Reply = bytes.Clone(reply.Frame)
	}
	c.Lifetime = c.ExpiresAt.Sub(e.askedAt)
	if old != nil && old.ExpiresAt.Sub(c.ExpiresAt).Abs() < untrackedLifetime {
		c.Lifetime = max(c.Lifetime, old.Lifetime)
	}
	if e.fieldExpires {
		c.Lifetime = 0
	}
	if e.goneAt != 0 { // the others are from before a change
		t.dropCopies(e)
		old, e.goneAt = nil, 0
	}
	return t.put(e, old, c, q.id())
}

// Watch is one PTTL of a key. Whoever gets one ends it with exactly one of Answered and Failed.
type Watch struct {
	replica *Replica
	table   *table
	entry   *entry
	askedAt clock.Time
	Epoch   *tracking.Epoch
	// FieldTTLs is set if those of the hash's fields must be asked for too, after the PTTL.
	FieldTTLs bool
	// Refill is set if that value is to become the key's copy. ReadBack may then follow Answered.
	Refill *Value
	scope  uint64
}

// Key returns the key's name.
func (w Watch) Key() string { return w.entry.key }

// DB returns the key's database.
func (w Watch) DB() int { return int(w.entry.db) }

// Watch begins the watch that Offer has asked for, unless another reader has just done so. keep is how long a copy may
// be needed once it is no longer fresh.
func (r *Replica) Watch(q *Query, reply *Reply, keep time.Duration) (_ Watch, ok bool) {
	t := r.table.Load()
	e, mu := t.lockOrAdd(q, reply.Now)
	defer mu.Unlock()
	e.keepFor(keep)
	if !r.needsWatch(e, reply) {
		return Watch{}, false
	}
	e.fieldTTLs = e.fieldTTLs || reply.FieldTTLs
	return r.beginWatch(t, e, reply.Epoch, r.clock.Now()), true
}

func (e *entry) keepFor(d time.Duration) { e.keep = int32(min(d.Seconds()+1, math.MaxInt32)) }

func (r *Replica) beginWatch(t *table, e *entry, epoch *tracking.Epoch, now clock.Time) Watch {
	if e.state != watched { // renewing a watch says nothing of how often the key is written
		e.credit = max(e.credit-watchCost, -maxDebt)
	}
	e.state, e.epoch, e.askedAt, e.wanted = asked, epoch, now, false
	r.watches.Add(1)
	return Watch{replica: r, table: t, entry: e, askedAt: now, Epoch: epoch, FieldTTLs: e.fieldTTLs}
}

// Answered takes the key's TTL and the shortest of its fields', each negative for none. With tracked set, its next
// change will be reported.
func (w Watch) Answered(ttl, fieldTTL time.Duration, tracked bool) {
	var expiresAt clock.Time
	fieldExpires := fieldTTL >= 0 && (ttl < 0 || fieldTTL < ttl)
	if fieldExpires {
		ttl = fieldTTL
	}
	if ttl >= 0 {
		// Redis counts in whole milliseconds, and did so some time after askedAt: this is never late.
		expiresAt = w.askedAt.Add(ttl - time.Millisecond)
	}
	w.end(func(e *entry) {
		e.state, e.expiresAt, e.tracked, e.fieldExpires = watched, expiresAt, tracked, fieldExpires
		if tracked {
			e.changedAt = w.replica.clock.Now()
		}
		if tracked && w.Refill != nil && !e.removed() {
			w.keepRefill(e)
		}
	})
}

// Failed ends a watch that found no key, or got no answer.
func (w Watch) Failed() { w.end(func(e *entry) { e.state = unwatched }) }

func (w Watch) end(apply func(*entry)) {
	w.replica.watches.Add(-1)
	if w.Refill != nil {
		defer w.table.bytes.Add(-w.Refill.size()) // last, so that no other refill takes the copy's room
	}
	e, mu := w.entry, &w.table.shard(w.entry.hash).mu
	mu.Lock()
	defer mu.Unlock()
	if e.state == asked && e.askedAt == w.askedAt {
		apply(e)
	}
}

// admits reports whether a key without an entry has been read often enough to get one, and makes room for it.
func (r *Replica) admits(t *table, q *Query, size int64) bool {
	count := t.sketch.count(keyhash.InDB(q.NameHash, q.DB))
	if count < readAgain || size > r.limit.Load()/2 {
		return false
	}
	if count == readAgain { // the sketch's errors must push out only refills that nobody has read
		count = 1
	}
	return r.makeRoom(t, size, count, q.NameHash)
}
