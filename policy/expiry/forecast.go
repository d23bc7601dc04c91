// Package expiry forecasts when keys will expire, from the TTLs that pass through the proxy.
//
// A fixed table holds each key's second of expiry, so a key that is written again counts once. When a bucket is full
// of live keys, the two lightest entries become one: chance picks which stays, in proportion to their weights, and it
// takes the sum. Every key thus keeps an expected weight of one, however many others come and go.
package expiry

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
)

// Horizon is how far ahead the forecast reaches.
const Horizon = 24 * time.Hour

// AllDatabases makes Flush forget every key.
const AllDatabases = -1

// The table takes 4 MB, and is exact for about 100,000 keys.
const buckets, ways = 1 << 15, 7

// epoch is the time of day at which the monotonic clock read zero.
var epoch = time.Now().Add(-clock.Now().Sub(0))

func wall(t clock.Time) time.Time { return epoch.Add(t.Sub(0)) }

// second is a Unix time.
type second uint32

func secondOf(t time.Time) second { return second(min(max(t.Unix(), 0), math.MaxUint32)) }

// Key names a key. Hash covers both the database and the name.
type Key struct {
	DB   int
	Hash uint64
}

// Forecast is safe for concurrent use, and allocates nothing when told of a key. The zero Forecast knows no key.
type Forecast struct {
	table    [buckets]bucket
	scripted scripted
}

type bucket struct {
	mu      sync.Mutex
	used    atomic.Bool // it has had an entry
	_       [4]byte     // fills two cache lines
	entries [ways]entry
}

// entry is free once its second has passed.
type entry struct {
	mark       uint32
	at         second
	defended   second // what at would be without shadow mode
	db, weight uint16
}

// lock returns the key's bucket, locked, and its entry there or nil.
func (f *Forecast) lock(key Key) (*bucket, *entry) {
	b, mark := &f.table[key.Hash%buckets], uint32(key.Hash>>32)
	b.mu.Lock()
	for i := range b.entries {
		if e := &b.entries[i]; e.mark == mark && e.at != 0 {
			return b, e
		}
	}
	return b, nil
}

// Prefetch brings a key's bucket into the processor's cache, ahead of its write's reply.
func (f *Forecast) Prefetch(hash uint64) { f.table[hash%buckets].used.Load() }

// Set records that a key expires after ttl.
func (f *Forecast) Set(key Key, ttl time.Duration, now clock.Time) {
	f.SetAt(key, wall(now).Add(ttl), now)
}

// SetAt records that a key expires at a time of day.
func (f *Forecast) SetAt(key Key, at time.Time, now clock.Time) {
	if !at.After(wall(now)) {
		f.Clear(key)
		return
	}
	f.put(key, entry{at: secondOf(at), defended: secondOf(at), weight: 1}, now)
}

// WouldSet records, in shadow mode and after the write itself, the TTL that the defences would have given a key.
func (f *Forecast) WouldSet(key Key, ttl time.Duration, now clock.Time) {
	b, e := f.lock(key)
	defer b.mu.Unlock()
	if e != nil {
		e.defended = secondOf(wall(now).Add(ttl))
	}
}

// JustExpired reports whether the key's TTL ran out in this second or the last. An older one says little, as the key may
// have been written again by another route.
func (f *Forecast) JustExpired(key Key, now clock.Time) bool {
	b, e := f.lock(key)
	defer b.mu.Unlock()
	return e != nil && secondOf(wall(now))-e.at <= 1
}

// Clear records that a key is gone, or has no TTL.
func (f *Forecast) Clear(key Key) {
	if !f.table[key.Hash%buckets].used.Load() {
		return
	}
	b, e := f.lock(key)
	defer b.mu.Unlock()
	if e != nil {
		*e = entry{}
	}
}

// Copy gives one key the TTL of another.
func (f *Forecast) Copy(from, to Key, now clock.Time) {
	var source entry
	b, e := f.lock(from)
	if e != nil {
		source = *e
	}
	b.mu.Unlock()
	if e == nil {
		f.Clear(to)
		return
	}
	f.put(to, source, now)
}

// Flush forgets the keys of a database.
func (f *Forecast) Flush(db int) {
	f.each(func(e *entry) {
		if db == AllDatabases || e.db == uint16(db) {
			*e = entry{}
		}
	})
}

func (f *Forecast) put(key Key, next entry, now clock.Time) {
	next.mark, next.db = uint32(key.Hash>>32), uint16(key.DB)
	current := secondOf(wall(now))
	b, e := f.lock(key)
	defer b.mu.Unlock()
	if e != nil {
		*e = next
		return
	}
	b.used.Store(true)
	lightest, other := &next, &b.entries[0]
	for i := range b.entries {
		switch e := &b.entries[i]; {
		case e.at < current:
			*e = next
			return
		case e.weight < lightest.weight:
			lightest, other = e, lightest
		case e.weight < other.weight:
			other = e
		}
	}
	sum := int(lightest.weight) + int(other.weight)
	if rand.IntN(sum) < int(lightest.weight) {
		*other = *lightest
	}
	other.weight = uint16(min(sum, math.MaxUint16))
	*lightest = next // unless the newcomer was the lightest, that place is now its own
}

func (f *Forecast) each(visit func(*entry)) {
	for i := range f.table {
		b := &f.table[i]
		b.mu.Lock()
		for way := range b.entries {
			if e := &b.entries[way]; e.at != 0 {
				visit(e)
			}
		}
		b.mu.Unlock()
	}
}

// Seconds lists, in order, the seconds from this one up to the horizon in which some key expires.
func (f *Forecast) Seconds(now clock.Time) []status.Expiry {
	type tally struct {
		keys, defended, samples uint32
		sooner, later           second
	}
	first, tallies := secondOf(wall(now)), make([]tally, Horizon/time.Second+1)
	at := func(s second) *tally {
		if s < first || int(s-first) >= len(tallies) {
			return &tally{}
		}
		return &tallies[s-first]
	}
	f.each(func(e *entry) {
		t := at(e.at)
		t.keys, t.samples = t.keys+uint32(e.weight), t.samples+1
		t.sooner, t.later = max(t.sooner, e.at-min(e.at, e.defended)), max(t.later, e.defended-min(e.at, e.defended))
		at(e.defended).defended += uint32(e.weight)
	})
	var seconds []status.Expiry
	for i, t := range tallies {
		if t != (tally{}) {
			seconds = append(seconds, status.Expiry{
				At: time.Unix(int64(first)+int64(i), 0), Keys: uint64(t.keys), Defended: uint64(t.defended), Samples: uint64(t.samples),
				Sooner: time.Duration(t.sooner) * time.Second, Later: time.Duration(t.later) * time.Second,
			})
		}
	}
	return seconds
}
