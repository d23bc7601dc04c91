package hotkey

// Admission is TinyLFU. A sketch counts the reads of keys that have no entry, and an entry counts its own. A newcomer
// takes the place of the least read of a few entries, and only if it is read more often, so a scan pushes nothing
// out. All counts are halved now and then, so that what was popular once gives way.

import (
	"sync"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
)

const (
	// readAgain is the count from which a key may have a copy.
	readAgain = 2
	// candidates is how many entries are compared for one eviction.
	candidates = 8
	// maxVictims bounds the work of making room for one copy.
	maxVictims = 256
)

func (t *table) lockOrAdd(q *Query, now clock.Time) (*entry, *sync.Mutex) {
	s := t.shard(q.NameHash)
	s.mu.Lock()
	if e := t.find(q); e != nil {
		return e, &s.mu
	}
	e := &entry{
		hash: q.NameHash, key: string(q.Key), db: int32(q.DB), index: int32(len(s.entries)), changedAt: now,
		frequency: t.sketch.count(keyhash.InDB(q.NameHash, q.DB)),
	}
	bucket := t.bucket(q.NameHash)
	e.next.Store(bucket.Load())
	bucket.Store(e)
	s.entries = append(s.entries, e)
	t.count.Add(1)
	t.bytes.Add(entrySize(len(e.key)))
	return e, &s.mu
}

// remove needs the shard's lock. A reader that is on the entry can still follow it to the next.
func (t *table) remove(s *shard, e *entry) {
	link := t.bucket(e.hash)
	for link.Load() != e {
		link = &link.Load().next
	}
	t.dropCopies(e) // first: once it is unlinked, no write finds it
	link.Store(e.next.Load())
	last := s.entries[len(s.entries)-1]
	s.entries[e.index], last.index = last, e.index
	s.entries[len(s.entries)-1], s.entries, e.index = nil, s.entries[:len(s.entries)-1], -1
	t.count.Add(-1)
	t.bytes.Add(-entrySize(len(e.key)))
}

// makeRoom evicts keys that are read less often than frequency, until size more bytes fit. It holds no lock on entry.
func (r *Replica) makeRoom(t *table, size int64, frequency uint8, hash uint64) bool {
	for turn := uint64(0); t.used()+size > r.limit.Load(); turn++ {
		if turn == maxVictims || !t.evict(t.shard(hash+turn), frequency) {
			return false
		}
	}
	return true
}

// evict returns false if the shard's candidates are all read as often as frequency.
func (t *table) evict(s *shard, frequency uint8) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var victim *entry
	for range min(candidates, len(s.entries)) {
		s.hand = (s.hand + 1) % len(s.entries)
		e := s.entries[s.hand]
		e.collectHits()
		if victim == nil || e.frequency < victim.frequency {
			victim = e
		}
	}
	if victim != nil && victim.frequency < frequency {
		t.remove(s, victim)
		return true
	}
	return victim == nil
}

// SweepsPerRound is the number of calls of Sweep that visit every entry once.
const SweepsPerRound = 8

// forgetAfter is how long a key keeps its entry when its copies are of no more use.
const forgetAfter = 10 * time.Second

// Sweep visits a part of the entries. It removes those that can serve nobody, and ages the counts. If served is not
// nil, it is given the keys that copies have answered for since it last got them.
func (r *Replica) Sweep(served func(key string, db int)) {
	t, now := r.table.Load(), r.clock.Now()
	part := r.sweeps % SweepsPerRound
	r.sweeps++
	if part == 0 {
		t.sketch.beginRound()
	}
	for i := part; i < shardCount; i += SweepsPerRound {
		s := &t.shards[i]
		s.mu.Lock()
		for j := len(s.entries) - 1; j >= 0; j-- {
			e := s.entries[j]
			e.collectHits()
			if t.sketch.aged {
				e.frequency = (e.frequency + 1) / 2
			}
			if e.served && served != nil {
				e.served = false
				served(e.key, int(e.db))
			}
			if r.useless(e, now) {
				t.remove(s, e)
			}
		}
		s.mu.Unlock()
	}
}

func (r *Replica) useless(e *entry, now clock.Time) bool {
	usefulUntil := max(e.askedAt, e.changedAt)
	switch {
	case e.state != watched || !e.tracked || !r.trusts(e.askedAt, e.tracked):
	case e.expiresAt != 0 && e.expiresAt < e.epoch.ProvenAt():
		usefulUntil = e.expiresAt
	default:
		usefulUntil = e.epoch.ProvenAt()
	}
	for c := range e.copies {
		usefulUntil = max(usefulUntil, c.readAt.Load())
	}
	return now.Sub(usefulUntil) > time.Duration(e.keep)*time.Second+forgetAfter
}
