// Package cache applies the defences to one client's reads and writes.
//
// It sends nothing and finishes no request. Its methods return a Result, which the session carries out. The path of a
// read is in read.go, and that of a write in write.go.
package cache

import (
	"seawall/bigkey"
	"seawall/hotkey"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/policy/callers"
	"seawall/policy/family"
	"seawall/policy/lease"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/copies"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/scripts"
)

// Shared is what all clients have in common.
type Shared struct {
	Engine   *policy.Engine
	Detector *hotkey.Detector
	Copies   *copies.Keeper
	BigKeys  *bigkey.Tracker
	Deleter  *deleter.Deleter
	Fleet    Fleet
	Scripts  scripts.Store
}

// Flushed takes a flush of any database, by any route.
func (s *Shared) Flushed() {
	s.Copies.DropAll()
	s.Engine.Purged()
	s.Engine.Races.Purged(nil, 0, nil, clock.Now())
}

// Next is what is to be done with a request.
type Next uint8

// The next steps.
const (
	Answer Next = iota // finish it with the result's frame
	Send
	Share  // send it, on another client's identical read if that is allowed
	Reread // ask Redis again
	Fence  // wait for the invalidations that are on their way, and then call AfterFence
	Hold   // treat it as not yet sent: Redis is away, and the database has all the loads that it may take
	Wait   // nothing: it is parked, and Due will return it
)

// Result is the next step for a request. Its frame is valid until the next call.
type Result struct {
	Next  Next
	Frame []byte
}

// Cache is one client's part.
type Cache struct {
	Keys   Keys
	Reads  Reads
	Writes Writes
	Outage Outage
}

// base is what the parts of a Cache have in common.
type base struct {
	*Shared
	conn   *client.Conn
	mode   *client.Mode
	caller *callers.Conn
	keys   *Keys
}

// Init prepares the cache of a new connection, and returns that as the leases know it.
func (c *Cache) Init(shared *Shared, conn *client.Conn, mode *client.Mode) *callers.Conn {
	queue := &c.Reads.queue
	caller := shared.Engine.Callers.Open(lease.ConnID(conn.ID), func() { conn.Locked(queue.noteAlarm) })
	b := base{shared, conn, mode, caller, &c.Keys}
	c.Keys.shared, c.Keys.key.Memos, queue.conn, queue.caller = shared, &c.Keys.memos, conn, caller
	c.Reads.base, c.Reads.store.base = b, b
	c.Writes.base, c.Writes.reads = b, &c.Reads
	c.Outage.base, c.Outage.reads = b, &c.Reads
	return caller
}

// Keys works out keys in space that it uses again and again, so that a command allocates nothing.
type Keys struct {
	shared     *Shared
	key        policy.Key
	memos      family.Memos
	text       []byte
	positions  []int
	prefetched int // commands in the input whose keys need no prefetch
}

// longestDecodedKey is the longest Java key that is decoded without allocating.
const longestDecodedKey = 1 << 10

// Resolve returns a key that is valid until the next is asked for.
func (k *Keys) Resolve(db int, name []byte) *policy.Key {
	if len(name) > cap(k.text) && len(name) <= longestDecodedKey {
		k.text = make([]byte, 2*len(name))
	}
	k.shared.Engine.Resolve(&k.key, db, name, k.text)
	return &k.key
}

func (k *Keys) at(r *request.Request, position int) *policy.Key {
	if position == r.KeyAt && r.Parts.Whole == nil {
		return &r.Key
	}
	return k.Resolve(r.Group.Identity.DB, r.Args.Arg(position))
}

// each calls f for every key of the request. f must not call it again.
func (k *Keys) each(r *request.Request, f func(key *policy.Key, position int)) {
	k.positions = r.Spec.AppendKeys(k.positions[:0], &r.Args)
	for _, position := range k.positions {
		f(k.at(r, position), position)
	}
	k.positions = request.Kept(k.positions)
}

// BeginInput is called before new input is dispatched.
func (k *Keys) BeginInput() { k.prefetched = 0 }

// Prefetch has the memory for the last resolved key, and for those of the commands in rest, fetched together. It
// changes no reply. A hot key's memory is at hand already.
func (k *Keys) Prefetch(rest []byte, forWrites bool) {
	if k.prefetched > 0 || k.shared.Detector.IsHot(k.key.Hash) {
		k.prefetched = max(k.prefetched-1, 0)
		return
	}
	var space [hotkey.PrefetchBatch]uint64
	hashes := append(space[:0], k.key.NameHash)
	for key, rest := resp.PeekKey(rest); key != nil && len(hashes) < len(space); key, rest = resp.PeekKey(rest) {
		hashes = append(hashes, keyhash.Name(key))
	}
	k.prefetched = len(hashes) - 1
	k.prefetch(hashes, k.key.DB, forWrites)
}

// prefetchBatch does so for the keys of an MGET, from a position on.
func (k *Keys) prefetchBatch(r *request.Request, position int) {
	var space [hotkey.PrefetchBatch]uint64
	hashes := space[:min(len(space), r.Args.Len()-position)]
	for i := range hashes {
		hashes[i] = keyhash.Name(r.Args.Arg(position + i))
	}
	k.prefetch(hashes, r.Key.DB, false)
}

func (k *Keys) prefetch(nameHashes []uint64, db int, forWrites bool) {
	k.shared.Detector.Prefetch(nameHashes, db)
	k.shared.Engine.Prefetch(nameHashes, db, forWrites)
	if !k.shared.Copies.Empty() {
		k.shared.Copies.Prefetch(nameHashes)
	}
}

func hotKey(key *policy.Key) *hotkey.Key {
	return &hotkey.Key{Name: key.Name, DB: key.DB, Hash: key.Hash}
}
