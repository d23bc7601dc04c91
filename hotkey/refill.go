package hotkey

// A refill can become its key's copy, so that no hit has to go to Redis. Its watch reads the key in place of asking for
// the TTL, which the refill has just set. That has the next change reported, and shows whether there has been one already:
//
//	the refill is stored → another client writes the key → the watch finds another value
//
// The watch cannot see a change of the TTL alone. But it is sent before the refill is acknowledged, so such a change has
// either raced the refill, or has overtaken the watch on the network.

import (
	"bytes"

	"seawall/internal/base/clock"
	"seawall/internal/base/tracking"
)

// LargestRefill is the largest value that is worth a read which may serve nobody.
const LargestRefill = 16 << 10

// miss shows that a user may read a key, which its right to write the key does not.
type miss struct {
	id    uint64
	epoch *tracking.Epoch
	at    clock.Time
}

// misses are the latest of one shard.
type misses [256]miss

func (m *misses) of(q *Query) (_ *miss, id uint64) {
	return &m[q.NameHash/shardCount%uint64(len(m))], q.NameHash ^ q.Scope
}

// Missed takes a nil from Redis for a GET that was sent at a time.
func (r *Replica) Missed(q *Query, epoch *tracking.Epoch, sentAt clock.Time) {
	s := r.table.Load().shard(q.NameHash)
	s.mu.Lock()
	defer s.mu.Unlock()
	m, id := s.misses.of(q)
	*m = miss{id, epoch, sentAt}
}

// Refilled takes a value that Redis has stored after such a miss, and begins its watch if there is room for it.
func (r *Replica) Refilled(q *Query, v *Value, now clock.Time) (_ Watch, ok bool) {
	t := r.table.Load()
	s := t.shard(q.NameHash)
	s.mu.Lock()
	m, id := s.misses.of(q)
	mayRead := m.id == id && m.epoch == v.Epoch && r.trusts(m.at, true)
	s.mu.Unlock()
	if !mayRead || !v.Epoch.Checked || !v.Epoch.Valid(now) || r.watches.Load() >= maxWatches ||
		!r.makeRoom(t, entrySize(len(q.Key))+copySize(0, len(v.Frame)), 1, q.NameHash) {
		return Watch{}, false
	}
	e, mu := t.lockOrAdd(q, now)
	defer mu.Unlock()
	if e.askedAt == 0 { // until it is read, it gives way to any other key
		e.frequency = 0
	}
	e.keepFor(v.Keep)
	if !r.needsWatch(e, &Reply{Epoch: v.Epoch, Now: now}) {
		return Watch{}, false
	}
	w := r.beginWatch(t, e, v.Epoch, r.clock.Now())
	w.Refill, w.scope = v, q.Scope
	return w, true
}

// Found ends the watch of a refill with the value that Redis has.
func (w Watch) Found(frame []byte) {
	w.end(func(e *entry) {
		if !bytes.Equal(frame, w.Refill.Frame) {
			e.state = unwatched
			return
		}
		e.state, e.expiresAt, e.tracked, e.fieldExpires, e.changedAt = watched, w.Refill.ExpiresAt, true, false, w.replica.clock.Now()
		w.table.keep(e, &Query{Scope: w.scope}, &Reply{Frame: frame, SentAt: w.askedAt})
	})
}
