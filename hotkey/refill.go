package hotkey

// A refill can become its key's copy, so that no hit has to go to Redis. Its key is watched as any other is, but a write
// before the watch is never reported:
//
//	the refill is stored → another client writes the key → the watch begins
//
// So the copy is at first an untracked one, which is fresh for a moment. It lasts once the key has been read back.

import (
	"bytes"
	"math"
	"sync/atomic"

	"seawall/internal/base/clock"
	"seawall/internal/base/tracking"
)

// LargestRefill is the largest value that is worth a read which may serve nobody.
const LargestRefill = 16 << 10

// miss shows that a user may read a key, which its right to write the key does not. It also stands in for the entry that
// the key lacks, since a client must read its own write in this order too:
//
//	the refill is stored → another client's write is stored and answered → the refill is answered
type miss struct {
	nameHash atomic.Uint64 // changed only under the shard's lock, as the rest is
	scope    uint64
	epoch    *tracking.Epoch
	at       clock.Time
	// When the last write of the key was answered, and the one before. The first miss counts as one.
	written, writtenBefore clock.Time
}

// misses are the latest of one shard.
type misses [256]miss

func (m *misses) of(nameHash uint64) *miss { return &m[nameHash/shardCount%uint64(len(m))] }

// Missed takes a nil from Redis for a GET that was sent at a time.
func (r *Replica) Missed(q *Query, epoch *tracking.Epoch, sentAt clock.Time) {
	t := r.table.Load()
	if !t.hasMisses.Load() {
		t.hasMisses.Store(true)
	}
	s := t.shard(q.NameHash)
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.misses.of(q.NameHash)
	if m.nameHash.Swap(q.NameHash) != q.NameHash {
		m.written = r.clock.Now()
		m.writtenBefore = math.MaxInt64
	}
	m.scope, m.epoch, m.at = q.Scope, epoch, sentAt
}

// noteWrite takes a write that has been answered.
func (r *Replica) noteWrite(s *shard, nameHash uint64) {
	if m := s.misses.of(nameHash); m.nameHash.Load() == nameHash {
		s.mu.Lock()
		defer s.mu.Unlock()
		m.written, m.writtenBefore = r.clock.Now(), m.written
	}
}

// Refilled takes a value that Redis has stored after such a miss, and begins its watch if there is room for it.
func (r *Replica) Refilled(q *Query, v *Value, now clock.Time) (_ Watch, ok bool) {
	t := r.table.Load()
	s := t.shard(q.NameHash)
	s.mu.Lock()
	m := s.misses.of(q.NameHash)
	mayRead := m.nameHash.Load() == q.NameHash && m.scope == q.Scope && m.epoch == v.Epoch && r.trusts(m.at, true)
	isLastWrite := m.writtenBefore < v.ReadAt
	s.mu.Unlock()
	if !mayRead || !isLastWrite || !v.Epoch.Checked || !v.Epoch.Valid(now) || r.watches.Load() >= maxWatches ||
		!r.makeRoom(t, entrySize(len(q.Key))+v.size(), 1, q.NameHash) {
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
	t.bytes.Add(v.size()) // until the watch ends, so that other refills do not count on the same room
	return w, true
}

func (v *Value) size() int64 { return copySize(0, len(v.Frame)) }

// keepRefill follows the answer to a tracked watch.
func (w Watch) keepRefill(e *entry) {
	e.tracked = false
	w.table.keep(e, &Query{Scope: w.scope}, &Reply{Frame: w.Refill.Frame, SentAt: w.Refill.ReadAt, Hot: true})
	e.tracked = true
}

// ReadBack takes the value that Redis has for a refill's key, by a read that was sent after the watch was answered.
func (w Watch) ReadBack(frame []byte, sentAt clock.Time) {
	e, mu, q := w.entry, &w.table.shard(w.entry.hash).mu, &Query{Scope: w.scope}
	mu.Lock()
	defer mu.Unlock()
	switch c := e.copyFor(q); {
	case e.removed() || e.state != watched || e.askedAt != w.askedAt || c == nil || c.source != untracked:
	case bytes.Equal(c.Reply, frame):
		w.table.keep(e, q, &Reply{Frame: frame, SentAt: sentAt})
	default:
		w.table.dropCopies(e)
	}
}
