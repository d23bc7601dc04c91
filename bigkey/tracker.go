package bigkey

// The tracker is a fixed, set-associative table. A key's hash picks one bucket of eight slots, and a full bucket
// keeps its biggest keys. The bucket's hashes fill one cache line and are read without the lock, so the common
// case, a small key that is not tracked, costs eight comparisons.

import (
	"sync"
	"sync/atomic"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

const (
	// maxReported is about half the table, so that an unlucky bucket seldom loses a key that belongs in the report.
	maxReported = 1000
	bucketCount = 256
	ways        = 8

	// maxAge drops keys that expired or shrank unseen, yet keeps those of an incident until its review begins.
	maxAge = time.Hour
)

// Tracker remembers the biggest keys that traffic has revealed. It is safe for concurrent use.
type Tracker struct {
	hashes  [bucketCount][ways]atomic.Uint64 // 0 marks a free slot; written under the bucket's lock
	buckets [bucketCount]bucket
	limits  atomic.Pointer[conf.BigKeys]
	clock   clock.Clock
	names   keyname.Store

	suspects suspects
}

type bucket struct {
	mu      sync.Mutex
	entries [ways]entry
}

// NewTracker returns an empty tracker. It takes about 800 KB, and up to 4 MB more for long names.
func NewTracker(limits conf.BigKeys, clk clock.Clock) *Tracker {
	t := &Tracker{clock: clk}
	t.limits.Store(&limits)
	return t
}

// SetLimits changes what counts as big, and drops the keys that no longer are.
func (t *Tracker) SetLimits(limits conf.BigKeys) {
	t.limits.Store(&limits)
	t.retain(func(e *entry) bool { return t.isBig(e.kind, e.bytes, e.elements) })
}

// Observe records a key's whole size. hash is a seeded hash of db and key; a collection's bytes are 0 when unknown.
func (t *Tracker) Observe(db int, key []byte, hash uint64, kind Kind, bytes, elements int64) {
	seen := sighting{kind: kind, bytes: bytes, elements: elements, counted: true}
	if bytes > 0 {
		seen.sample = elements
	}
	t.see(db, key, hash, seen)
}

// Forget drops a key that was deleted or found missing.
func (t *Tracker) Forget(hash uint64) { t.edit(hash, func(*entry) bool { return false }) }

// Bytes returns the size of a big key, or 0 for any other.
func (t *Tracker) Bytes(hash uint64) (bytes int64) {
	t.edit(hash, func(e *entry) bool {
		bytes = e.bytes
		return true
	})
	return bytes
}

// Clear drops the keys of a flushed database, or of all when db is -1.
func (t *Tracker) Clear(db int) {
	t.retain(func(e *entry) bool { return db >= 0 && e.db != db })
}

// Snapshot returns the big keys, worst first. Their Node is left for the caller, who knows the topology.
func (t *Tracker) Snapshot() []status.BigKey {
	now, wall, limits := t.clock.Now(), time.Now(), *t.limits.Load()
	keys := []status.BigKey{}
	t.retain(func(e *entry) bool {
		if now.Sub(e.seen) > maxAge {
			return false
		}
		keys = append(keys, e.status(now, wall))
		return true
	})
	SortWorstFirst(keys, limits)
	return keys[:min(len(keys), maxReported)]
}

func (t *Tracker) isBig(kind Kind, bytes, elements int64) bool {
	return excess(kind, bytes, elements, t.limits.Load()) > 1
}

// locate returns a hash's bucket, and the nonzero value that stands for it there.
func locate(hash uint64) (index, mark uint64) {
	return hash % bucketCount, hash | 1
}

func (t *Tracker) holds(hash uint64) bool {
	index, mark := locate(hash)
	for way := range ways {
		if t.hashes[index][way].Load() == mark {
			return true
		}
	}
	return false
}

// edit calls change on a key's entry, if it has one, and frees the slot unless change returns true.
func (t *Tracker) edit(hash uint64, change func(*entry) bool) {
	if !t.holds(hash) {
		return
	}
	index, mark := locate(hash)
	b := &t.buckets[index]
	b.mu.Lock()
	defer b.mu.Unlock()
	for way := range ways {
		if t.hashes[index][way].Load() == mark && !change(&b.entries[way]) {
			t.free(index, way)
		}
	}
}

// see lists a new key only for what was really seen of it, and never for an estimate.
func (t *Tracker) see(db int, key []byte, hash uint64, seen sighting) {
	listed := false
	t.edit(hash, func(e *entry) bool {
		listed = true
		e.update(seen, t.clock.Now())
		return t.isBig(e.kind, e.bytes, e.elements)
	})
	if !listed && t.isBig(seen.kind, seen.bytes, seen.elements) {
		var e entry
		e.update(seen, t.clock.Now())
		t.insert(db, key, hash, &e)
	}
}

func (t *Tracker) doubt(hash uint64) {
	t.edit(hash, func(e *entry) bool {
		if e.writes++; e.doubted == 0 {
			e.doubted = t.clock.Now()
		}
		return true
	})
}

// move lists a key under another name, in place of whatever had that.
func (t *Tracker) move(from uint64, db int, key []byte, to uint64) {
	var moved entry
	t.edit(from, func(e *entry) bool {
		moved = *e
		return false
	})
	if t.Forget(to); moved.seen != 0 {
		t.insert(db, key, to, &moved)
	}
}

// insert takes a free slot of the key's bucket, or that of a smaller key.
func (t *Tracker) insert(db int, key []byte, hash uint64, next *entry) {
	now := t.clock.Now()
	index, mark := locate(hash)
	b := &t.buckets[index]
	b.mu.Lock()
	defer b.mu.Unlock()

	victim, least := -1, bulk(next.bytes, next.elements)
	for way := range ways {
		e, held := &b.entries[way], t.hashes[index][way].Load()
		if held == mark { // another goroutine was first
			return
		}
		var worth int64
		if held != 0 && now.Sub(e.seen) <= maxAge {
			worth = bulk(e.bytes, e.elements)
		}
		if worth < least {
			victim, least = way, worth
		}
	}
	if victim < 0 {
		return
	}
	t.free(index, victim)
	e := &b.entries[victim]
	*e = *next
	e.hash, e.db, e.long, e.cut = hash, db, "", false
	if e.shortLen = copy(e.short[:], key); len(key) > len(e.short) {
		kept := t.names.Keep(key, hash)
		e.long, e.cut = kept.Text, kept.Cut
	}
	t.hashes[index][victim].Store(mark)
}

// free needs the bucket's lock.
func (t *Tracker) free(index uint64, way int) {
	e := &t.buckets[index].entries[way]
	t.names.Release(keyname.Kept{Text: e.long, Cut: e.cut})
	e.long = ""
	t.hashes[index][way].Store(0)
}

// retain frees every slot whose entry keep refuses. It holds one bucket's lock at a time.
func (t *Tracker) retain(keep func(*entry) bool) {
	for index := range uint64(bucketCount) {
		b := &t.buckets[index]
		b.mu.Lock()
		for way := range ways {
			if t.hashes[index][way].Load() != 0 && !keep(&b.entries[way]) {
				t.free(index, way)
			}
		}
		b.mu.Unlock()
	}
}
