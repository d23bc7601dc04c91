package hotkey

// Two kinds of copy are kept without a watch, and so are never fresh: the reply to a read that Redis counts as a write,
// such as GETEX or a framework's read script, and a refill that Redis was not there to take.
//
// A script reads one field of a hash that may hold a whole cache. So each such field has an entry of its own, and the
// key's entry records the writes that concern all of its fields.

import (
	"bytes"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/tracking"
)

// Value is a reply that no watch covers.
type Value struct {
	Frame     []byte
	Epoch     *tracking.Epoch
	ReadAt    clock.Time
	ExpiresAt clock.Time    // 0 for never. If it is not known, ReadAt
	Keep      time.Duration // how long it may be needed
}

var getEx = []byte("getex")

// ForGetEx makes the query one for the reply to GETEX.
func (q *Query) ForGetEx() { q.Request = getEx }

// ForField makes the query one for a field that a script reads.
func (q *Query) ForField(field []byte) {
	q.keyHash, q.NameHash, q.Request = q.NameHash, keyhash.Field(keyhash.InDB(q.NameHash, q.DB), field), field
}

func (q *Query) isForField() bool { return q.keyHash != 0 }

func (q *Query) wholeKey() *Query { return &Query{Key: q.Key, NameHash: q.keyHash, DB: q.DB} }

// KeepReply takes the reply to a read that is a write. As with any copy, the third read's is the first to be kept.
func (r *Replica) KeepReply(q *Query, v *Value) {
	t := r.table.Load()
	if q.isForField() {
		r.earn(t, q.wholeKey(), 0, v.Keep)
	}
	if frequency := r.earn(t, q, copySize(len(q.Request), len(v.Frame)), v.Keep); frequency > 0 {
		r.keepValue(t, q, v, unwatchable, frequency)
	}
}

// earn counts a read, and returns how often the query's entry has been read, or 0 if it has none yet.
func (r *Replica) earn(t *table, q *Query, size int64, keep time.Duration) (frequency uint8) {
	e, mu := t.lock(q)
	if e == nil {
		t.sketch.add(keyhash.InDB(q.NameHash, q.DB))
		if !r.admits(t, q, size+entrySize(len(q.Key))) {
			return 0
		}
		e, mu = t.lockOrAdd(q, r.clock.Now())
		e.endedAt = e.changedAt // a write may have come since this read, with no entry to record it
	}
	defer mu.Unlock()
	e.keepFor(keep)
	e.frequency = min(e.frequency+1, maxCount)
	return e.frequency
}

// KeepRefill stores a refill for the rest of an outage, if there is room.
func (r *Replica) KeepRefill(q *Query, v *Value) {
	t := r.table.Load()
	if !r.makeRoom(t, entrySize(len(q.Key)), maxCount, q.NameHash) {
		return
	}
	e, mu := t.lockOrAdd(q, v.ReadAt)
	t.dropCopies(e)
	e.keepFor(v.Keep)
	e.endedAt, e.frequency = 0, max(e.frequency, readAgain+1)
	frequency := e.frequency
	mu.Unlock()
	r.keepValue(t, q, v, refilled, frequency)
}

func (r *Replica) keepValue(t *table, q *Query, v *Value, from source, frequency uint8) {
	size := copySize(len(q.Request), len(v.Frame))
	for _, hasRoom := range [...]bool{false, true} { // making room takes other locks, so first see whether it is needed
		if hasRoom && (size > r.limit.Load()/2 || !r.makeRoom(t, size, frequency, q.NameHash)) {
			return
		}
		e, mu := t.lock(q)
		if e == nil {
			return
		}
		done := t.putValue(e, q, v, from, hasRoom)
		mu.Unlock()
		if done {
			return
		}
	}
}

// putValue returns false if the value needs room that has not been made.
func (t *table) putValue(e *entry, q *Query, v *Value, from source, hasRoom bool) bool {
	c := e.copyFor(q)
	switch {
	case v.ReadAt <= e.endedAt:
		return true
	case c != nil && v.ReadAt <= c.readAt.Load(): // it may still have run later, and shortened the TTL
		if v.ExpiresAt != 0 && (c.ExpiresAt == 0 || v.ExpiresAt < c.ExpiresAt) {
			c.ExpiresAt = v.ExpiresAt
		}
		return true
	case c != nil && c.source == from && bytes.Equal(c.Reply, v.Frame):
	case !hasRoom:
		return false
	default:
		old := c
		c = &Copy{Reply: bytes.Clone(v.Frame), scope: q.Scope, request: string(q.Request), source: from}
		t.put(e, old, c, q.id())
	}
	c.Epoch, c.since, c.ExpiresAt = v.Epoch, v.ReadAt, v.ExpiresAt
	c.readAt.Store(v.ReadAt)
	return true
}
