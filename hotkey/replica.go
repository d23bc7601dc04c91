package hotkey

// The replica keeps one kind of record, the Copy. A copy is first fresh, and later only the key's last value; see
// lastvalue.go. The replica keeps the replies that clients get, and their refills; see refill.go. Otherwise a key earns
// a copy in three reads:
//
//	the first is counted → the second has the key watched → the third's reply is kept
//
// To watch a key is to send PTTL on the connection that hears Redis's invalidations. That gives its TTL, and has its
// next change reported. A reply is kept only if its read was sent after the watch was answered and after the key's
// last known change, which settles the dangerous order:
//
//	the read finds the old value → a write is answered → the read's reply arrives
//
// A change never removes a copy. It ends the copy's freshness, and leaves it as the key's last value.

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/tracking"
)

// Query is one read by one user.
type Query struct {
	Key      []byte
	NameHash uint64 // keyhash.Name of Key: invalidations name no database
	DB       int
	Scope    uint64 // the user and the database, with the protocol as its lowest bit
	Request  []byte // nil for GET

	keyHash uint64 // the key's NameHash, if that has been replaced by a field's
}

func (q *Query) id() uint64 {
	if q.Request == nil {
		return q.Scope
	}
	return q.Scope ^ keyhash.Name(q.Request)
}

// Copy is one reply. Its exported fields never change while it can be fresh.
type Copy struct {
	Reply     []byte
	ExpiresAt clock.Time    // 0 for a key without a TTL
	Lifetime  time.Duration // the longest TTL seen for this ExpiresAt; 0 if only a field expires then
	Epoch     *tracking.Epoch

	freshUntil clock.Atomic
	renewAt    clock.Atomic // when the next read goes to Redis, so that a short-lived copy never lapses
	scope      uint64
	request    string
	since      clock.Time // when the earlier of its watch and its read was sent
	source     source
	removed    bool         // a client of this proxy has deleted the key, or changed its TTL
	readAt     clock.Atomic // when the last read that got this reply was sent
}

// source says how a copy was obtained, and so how long it is known to be right.
type source uint8

const (
	tracked     source = iota // until Redis reports a change
	untracked                 // only at the time of its read, so it is fresh for a moment at most
	unwatchable               // the same, and never fresh: its read is a write to Redis, as GETEX is
	refilled                  // the application loaded it while Redis was away
)

func (c *Copy) answers(q *Query) bool { return c.scope == q.Scope && c.request == string(q.Request) }

func (c *Copy) expired(now clock.Time) bool { return c.ExpiresAt != 0 && now >= c.ExpiresAt }

const shardCount = 64

// Replica holds copies of declared keys, bounded in bytes. Reading a copy takes no lock.
type Replica struct {
	clock clock.Clock
	table atomic.Pointer[table]

	// A copy from before one of these times is not fresh.
	flushedAt    clock.Atomic // nor good for anything else
	distrustedAt clock.Atomic
	blindAt      clock.Atomic // for those that tracking does not cover
	recoveredAt  clock.Atomic // when the last outage ended

	limit   atomic.Int64
	watches atomic.Int64 // unanswered
	sweeps  int          // belongs to the caller of Sweep
}

// table is the entries, in chains by the hash of their name. A bucket's shard guards changes to its chain and to the
// entries in it.
type table struct {
	buckets []atomic.Pointer[entry]
	shards  [shardCount]shard
	sketch  *sketch
	count   atomic.Int64
	bytes   atomic.Int64

	hasMisses atomic.Bool
}

type shard struct {
	mu      sync.Mutex
	entries []*entry // in no order, for eviction and sweeping
	hand    int
	misses  misses
}

// bytesPerBucket is about the least that a key with a copy takes.
const bytesPerBucket = 256

func newTable(limit int64) *table {
	buckets := 1 << bits.Len64(uint64(max(min(limit, 1<<36)/bytesPerBucket, 2*shardCount)-1))
	return &table{buckets: make([]atomic.Pointer[entry], buckets), sketch: newSketch(buckets)}
}

// NewReplica returns an empty replica of at most limit bytes.
func NewReplica(limit int64, clk clock.Clock) *Replica {
	r := &Replica{clock: clk}
	r.SetLimit(limit)
	return r
}

// SetLimit changes the limit in bytes. A new limit empties the replica.
func (r *Replica) SetLimit(limit int64) {
	if r.limit.Swap(limit) != limit {
		r.table.Store(newTable(limit))
		r.DropAll() // a write may be on its way to the old table
	}
}

// Empty reports whether no key is watched, copied or may be about to be refilled.
func (r *Replica) Empty() bool {
	t := r.table.Load()
	return t.count.Load() == 0 && !t.hasMisses.Load()
}

func (t *table) bucket(hash uint64) *atomic.Pointer[entry] {
	return &t.buckets[hash&uint64(len(t.buckets)-1)]
}

func (t *table) shard(hash uint64) *shard { return &t.shards[hash%shardCount] }

func (t *table) find(q *Query) *entry {
	e := t.bucket(q.NameHash).Load()
	for e != nil && (e.hash != q.NameHash || int(e.db) != q.DB || e.key != string(q.Key)) {
		e = e.next.Load()
	}
	return e
}

// lock returns the query's entry with its shard locked, or nil.
func (t *table) lock(q *Query) (*entry, *sync.Mutex) {
	e := t.find(q)
	if e == nil {
		return nil, nil
	}
	mu := &t.shard(q.NameHash).mu
	mu.Lock()
	if e.removed() {
		mu.Unlock()
		return nil, nil
	}
	return e, mu
}

// Lookup counts a read, and returns its fresh copy if there is one.
func (r *Replica) Lookup(q *Query, now clock.Time) *Copy {
	t := r.table.Load()
	e := t.find(q)
	if e == nil {
		t.sketch.add(keyhash.InDB(q.NameHash, q.DB))
		return nil
	}
	c := e.copyFor(q)
	if c == nil || !r.isFresh(c, now) {
		return nil
	}
	if renewAt := c.renewAt.Load(); now >= renewAt && c.renewAt.CompareAndSwap(renewAt, now.Add(renewStep)) {
		return nil
	}
	e.countHit()
	return c
}

// Awaits reports whether the copy must not answer a read that arrived at a time, because the client may know of a
// write whose invalidation is still on its way.
func (c *Copy) Awaits(arrivedAt clock.Time) bool {
	return c.source == tracked && !c.Epoch.Heard(arrivedAt)
}

func (r *Replica) isFresh(c *Copy, now clock.Time) bool {
	return now < c.freshUntil.Load() && c.Epoch.Valid(now) && r.trusts(c.since, c.source == tracked) &&
		(c.source == tracked || c.readAt.Load() > c.Epoch.UnsettledAt())
}

// trusts reports whether nothing has cast doubt on all that was learned since a time.
func (r *Replica) trusts(since clock.Time, tracked bool) bool {
	return since > r.distrustedAt.Load() && (tracked || since > r.blindAt.Load())
}

// Change is what is known of a change to a key.
type Change uint8

// The changes.
const (
	// Pushed: Redis reported it. It does not say whether the key was deleted or overwritten.
	Pushed Change = iota
	// A client's write is about to be sent. Renewing leaves the value as it is, as GETEX does.
	Renewing
	Removing
	Overwriting
	// That write has been answered, or has failed.
	Renewed
	Removed
	Overwritten
)

// Answered returns the change that follows one which is about to be sent.
func (c Change) Answered() Change { return c + Renewed - Renewing }

// Invalidate ends the freshness of a key's copies in every database, and reports whether it has an entry. If they
// were being read, it appends a watch that is worth sending at once.
func (r *Replica) Invalidate(key []byte, nameHash uint64, change Change, watches []Watch) (_ []Watch, found bool) {
	t := r.table.Load()
	if change >= Renewed {
		r.noteWrite(t.shard(nameHash), nameHash)
	}
	for e := t.bucket(nameHash).Load(); e != nil; e = e.next.Load() {
		if e.hash != nameHash || e.key != string(key) {
			continue
		}
		found = true
		s := t.shard(nameHash)
		s.mu.Lock()
		switch now := r.clock.Now(); {
		case e.removed():
		case change == Overwriting && e.isUnread(): // so that its further writes cost nothing here
			t.remove(s, e)
		case t.change(e, change, now):
			watches = append(watches, r.beginWatch(t, e, e.epoch, now))
		}
		s.mu.Unlock()
	}
	return watches, found
}

// DropAll ends every copy.
func (r *Replica) DropAll() {
	r.flushedAt.Raise(r.clock.Now())
	r.Distrust()
}

// Distrust has every key watched and read again before a copy of it is served, except as its last value.
func (r *Replica) Distrust() { r.distrustedAt.Raise(r.clock.Now()) }

// DistrustUntracked does so for the keys that would not hear of a write by a command that does not name them.
func (r *Replica) DistrustUntracked() { r.blindAt.Raise(r.clock.Now()) }

// Recovered records the end of an outage. If Redis has come back empty, that is when its keys went missing.
func (r *Replica) Recovered() { r.recoveredAt.Store(r.clock.Now()) }

// Size returns the number of keys held, the bytes that they take, and the limit.
func (r *Replica) Size() (keys int, bytes, limit int64) {
	t := r.table.Load()
	return int(t.count.Load()), t.used(), r.limit.Load()
}

func (t *table) used() int64 {
	if bytes := t.bytes.Load(); bytes > 0 {
		return bytes + int64(8*len(t.buckets))
	}
	return 0
}
