package hotkey

// GETEX and a framework's read scripts are writes to Redis, so each must reach it, and tracking cannot vouch for a copy
// of one. The replica keeps their last reply instead. It is known to be right only as of its read, so it serves as a
// stale value, and in an outage that began just after that read. Every write through this proxy ends it.
//
// A script reads one field of a hash that may hold a whole cache. So each field has an entry of its own, with the key's
// name and the field's hash. The key's own entry holds no reply, and records the writes that concern all its fields.

import (
	"bytes"
	"math"
	"sync"
	"time"
	"unsafe"

	"seawall/internal/clock"
	"seawall/internal/keyhash"
	"seawall/internal/tracking"
)

// Sighting is what Redis has answered to such a read.
type Sighting struct {
	Field     []byte // nil for the whole key
	Frame     []byte // nil for a miss
	Epoch     *tracking.Epoch
	AskedAt   clock.Time
	ExpiresAt clock.Time    // 0 for never. If it is not known, AskedAt
	Keep      time.Duration // how long it may be needed
}

// lastReply is guarded by the lock of its entry's shard.
type lastReply struct {
	field              string
	frame              []byte
	scope              uint64
	epoch              *tracking.Epoch
	askedAt, expiresAt clock.Time
	endedAt            clock.Time // by the last write or miss
}

func lastReplySize(field, frame int) int64 {
	return allocated(int(unsafe.Sizeof(lastReply{}))) + allocated(field) + allocated(frame)
}

func (t *table) setLastFrame(e *entry, frame []byte) {
	t.bytes.Add(allocated(len(frame)) - allocated(len(e.last.frame)))
	e.last.frame = frame
}

func (t *table) dropLastReply(e *entry) {
	if e.last != nil {
		t.bytes.Add(-lastReplySize(len(e.last.field), len(e.last.frame)))
		t.lastReplies.Add(-1)
		e.last = nil
	}
}

func (q *Query) ofField(field []byte) Query {
	return Query{Key: q.Key, NameHash: keyhash.Field(keyhash.InDB(q.NameHash, q.DB), field), DB: q.DB, Scope: q.Scope}
}

// Sighted takes the reply to a read that can have no copy. As with a copy, the third read's is the first to be kept.
func (r *Replica) Sighted(q *Query, s *Sighting) {
	t, unit, size := r.table.Load(), *q, lastReplySize(len(s.Field), len(s.Frame))
	if s.Field != nil {
		if e, mu := r.lockForReply(t, q, nil, s, lastReplySize(0, 0)); e != nil {
			e.last.askedAt = max(e.last.askedAt, s.AskedAt)
			mu.Unlock()
		}
		unit = q.ofField(s.Field)
	}
	e, mu := r.lockForReply(t, &unit, s.Field, s, size)
	if e == nil {
		return
	}
	defer mu.Unlock()
	switch last, frequency := e.last, e.frequency; {
	case s.Frame == nil:
		last.endedAt = max(last.endedAt, s.AskedAt)
	case last.field != string(s.Field):
	case !last.isOlderThan(s): // but it may have run later, and shortened the TTL
		if s.ExpiresAt != 0 && (last.expiresAt == 0 || s.ExpiresAt < last.expiresAt) {
			last.expiresAt = s.ExpiresAt
		}
	case bytes.Equal(last.frame, s.Frame):
		last.renew(q, s)
	default:
		t.setLastFrame(e, nil)
		mu.Unlock()
		fits := size <= r.limit.Load()/2 && r.makeRoom(t, size, frequency, unit.NameHash)
		mu.Lock()
		if fits && !e.removed() && last.isOlderThan(s) {
			t.setLastFrame(e, bytes.Clone(s.Frame))
			last.renew(q, s)
		}
	}
}

// lockForReply counts a read, and returns its entry with the shard locked, or nil if it has not earned one.
func (r *Replica) lockForReply(t *table, q *Query, field []byte, s *Sighting, size int64) (*entry, *sync.Mutex) {
	e, mu := t.lock(q)
	if e == nil {
		t.sketch.add(keyhash.InDB(q.NameHash, q.DB))
		if s.Frame == nil || !r.admits(t, q, size+entrySize(len(q.Key))) {
			return nil, nil
		}
		e, mu = t.lockOrAdd(q, s.AskedAt)
	}
	if e.last == nil { // a write may have come since this read, with nowhere to record it
		t.lastReplies.Add(1)
		e.last = &lastReply{field: string(field), endedAt: r.clock.Now()}
		t.bytes.Add(lastReplySize(len(field), 0))
	}
	e.frequency, e.keep = min(e.frequency+1, maxCount), max(e.keep, int32(min(s.Keep.Seconds()+1, math.MaxInt32)))
	return e, mu
}

func (l *lastReply) isOlderThan(s *Sighting) bool { return s.AskedAt > max(l.askedAt, l.endedAt) }

func (l *lastReply) renew(q *Query, s *Sighting) {
	l.scope, l.epoch, l.askedAt, l.expiresAt = q.Scope, s.Epoch, s.AskedAt, s.ExpiresAt
}

// EndLastReply takes a write, of the key with that keyhash.Name or of the field with that keyhash.Field. A value that
// is overwritten is not the last.
func (r *Replica) EndLastReply(hash uint64, overwrites bool) {
	t := r.table.Load()
	if t.lastReplies.Load() == 0 {
		return
	}
	for e := t.bucket(hash).Load(); e != nil; e = e.next.Load() {
		if e.hash != hash {
			continue
		}
		mu := &t.shard(hash).mu
		mu.Lock()
		if e.last != nil {
			e.last.endedAt = r.clock.Now()
			if overwrites {
				t.setLastFrame(e, nil)
			}
		}
		mu.Unlock()
	}
}

func (t *table) lastReply(q *Query) (_ lastReply, ok bool) {
	e, mu := t.lock(q)
	if e == nil {
		return lastReply{}, false
	}
	defer mu.Unlock()
	if e.last == nil {
		return lastReply{}, false
	}
	return *e.last, true
}

// lastReplyTo returns the zero value if there is none.
func (r *Replica) lastReplyTo(q *Query, field []byte) lastReply {
	t := r.table.Load()
	last, ok := t.lastReply(q)
	if keyEndedAt := last.endedAt; field != nil {
		last, _ = t.lastReply(new(q.ofField(field)))
		ok = ok && last.askedAt > keyEndedAt
	}
	if !ok || last.field != string(field) || last.scope != q.Scope || last.askedAt <= r.flushedAt.Load() {
		return lastReply{}
	}
	return last
}

// StaleReply returns the last reply to a read, if that was less than window ago.
func (r *Replica) StaleReply(q *Query, field []byte, now clock.Time, window time.Duration) []byte {
	if last := r.lastReplyTo(q, field); now.Sub(last.askedAt) < window {
		return last.frame
	}
	return nil
}

// ReplyForOutage returns the last reply to a read, if its node went away within tracking.Bound of it, and it has been
// neither written nor expired since.
func (r *Replica) ReplyForOutage(q *Query, field []byte, outage Outage, now clock.Time) []byte {
	last := r.lastReplyTo(q, field)
	switch {
	case last.epoch != outage.Epoch || outage.Since.Sub(last.askedAt) > tracking.Bound:
		return nil
	case last.askedAt <= last.endedAt || !r.trusts(last.askedAt, false) || last.expiresAt != 0 && now >= last.expiresAt:
		return nil
	}
	return last.frame
}
