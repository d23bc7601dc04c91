// Package hotkey finds hot keys and keeps copies of the declared ones.
//
// The detector has two tiers. Every key passes a small sketch, which costs one memory access. The few that stand out
// there get a Heat, with exact counts over a sliding window.
package hotkey

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// TickInterval is the step by which the window slides. The detector's owner calls Tick that often.
const TickInterval = 100 * time.Millisecond

const (
	ticksPerWindow = 10
	sketchCells    = 1 << 16
	// 16,384 counted keys: at 100 reads a second each, more than one proxy can carry.
	buckets, ways = 1 << 12, 4
)

// Key names a key. Hash covers both the database and the name.
type Key struct {
	Name []byte
	DB   int
	Hash uint64
}

// Detector counts reads and writes in bounded memory. Counting takes no lock.
type Detector struct {
	clock     clock.Clock
	threshold atomic.Int64
	entrance  entrance
	// A cell holds a fingerprint and a count. Other keys wear the count down, so only a frequent key keeps its cell.
	sketch [sketchCells]atomic.Uint32
	table  [buckets][ways]atomic.Pointer[Heat]
	marks  [buckets][ways]atomic.Uint32 // fingerprints, so that a search waits for no other key's memory
	names  keyname.Store

	mu     sync.Mutex // orders changes of table, and guards the windows
	ticks  int
	tickAt [ticksPerWindow + 1]clock.Time
}

// NewDetector returns a detector for which a key is hot from readsPerSecond reads in the last second.
func NewDetector(readsPerSecond int, clk clock.Clock) *Detector {
	d := &Detector{clock: clk}
	d.SetThreshold(readsPerSecond)
	return d
}

// SetThreshold changes the rate from which a key is hot.
func (d *Detector) SetThreshold(readsPerSecond int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.threshold.Store(int64(readsPerSecond))
	d.entrance.reset(int64(readsPerSecond))
}

// SetInFleet has the busiest keys counted even far below the threshold, as they may reach it in a fleet's sum.
func (d *Detector) SetInFleet(inFleet bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entrance.inFleet = inFleet
	d.entrance.reset(d.threshold.Load())
}

// Read counts a read. It returns the key's heat if the key is hot.
func (d *Detector) Read(key *Key, client *Client) *Heat {
	h := d.Find(key.Hash)
	if h == nil {
		count := d.sift(key)
		if count == 0 {
			return nil
		}
		h = d.admit(key, count, false)
		if h == nil {
			return nil
		}
	}
	total := h.reads.total.Add(1)
	h.clients.sample(total, client)
	if !h.hot.Load() {
		if total-h.base.Load() < d.threshold.Load() {
			return nil
		}
		h.hot.Store(true)
	}
	return h
}

// Write counts a write.
func (d *Detector) Write(key *Key, client *Client) {
	h := d.Find(key.Hash)
	if h == nil {
		count := d.sift(key)
		if count == 0 {
			return
		}
		h = d.admit(key, count, true)
		if h == nil {
			return
		}
	}
	h.clients.sample(h.writes.total.Add(1), client)
}

// IsHot reports whether Read would return the key's heat.
func (d *Detector) IsHot(hash uint64) bool {
	h := d.Find(hash)
	return h != nil && h.hot.Load()
}

// Find returns the key's heat, or nil if it is not being counted.
func (d *Detector) Find(hash uint64) *Heat {
	for way := range ways {
		if d.marks[hash%buckets][way].Load() != uint32(hash>>32) {
			continue
		}
		if h := d.table[hash%buckets][way].Load(); h != nil && h.hash == hash {
			return h
		}
	}
	return nil
}

func (d *Detector) cell(hash uint64) *atomic.Uint32 { return &d.sketch[hash>>16%sketchCells] }

// sift counts in the sketch, and returns the count if it has earned the key admission, or else 0. Two cores can lose each
// other's count there, which only delays it.
func (d *Detector) sift(key *Key) int64 {
	cell, mark := d.cell(key.Hash), uint32(key.Hash>>48)<<16
	value := cell.Load()
	switch count := value & 0xffff; {
	case count == 0:
		value = mark | 1
	case value&^0xffff == mark:
		value++
	default:
		cell.Store(value - 1)
		return 0
	}
	if int64(value&0xffff) < d.entrance.bar.Load() {
		cell.Store(value)
		return 0
	}
	cell.Store(0)
	return int64(value & 0xffff)
}

// admit takes a free place in the key's bucket, or that of its coldest key that is not hot.
func (d *Detector) admit(key *Key, count int64, written bool) *Heat {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Find(key.Hash) != nil {
		return nil
	}
	d.entrance.admitted()
	bucket, place, coldest := &d.table[key.Hash%buckets], -1, d.threshold.Load()
	for way := range ways {
		h := bucket[way].Load()
		if h == nil {
			place = way
			break
		}
		if recent := h.reads.window(d.ticks) + h.writes.window(d.ticks); recent < coldest {
			place, coldest = way, recent
		}
	}
	if place < 0 {
		return nil
	}
	d.vacate(&bucket[place])
	h := &Heat{hash: key.Hash, name: d.names.Keep(key.Name, key.Hash), db: key.DB}
	seen := &h.reads
	if written {
		seen = &h.writes
	}
	seen.begin(count-1, d.ticks)
	bucket[place].Store(h)
	d.marks[key.Hash%buckets][place].Store(uint32(key.Hash >> 32))
	return h
}

func (d *Detector) vacate(place *atomic.Pointer[Heat]) {
	if h := place.Swap(nil); h != nil {
		d.names.Release(h.name)
	}
}

// A key stays hot for a while at half the threshold, so that one near it does not flicker.
const (
	coolAfterTicks   = 2 * ticksPerWindow
	forgetAfterTicks = 3 * ticksPerWindow
)

// Tick slides every window by one step.
func (d *Detector) Tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ticks++
	d.tickAt[d.ticks%len(d.tickAt)] = d.clock.Now()
	if d.ticks%ticksPerWindow == 0 {
		for i := range d.sketch {
			if d.sketch[i].Load() != 0 {
				d.sketch[i].Store(0)
			}
		}
	}
	counted := 0
	for b := range d.table {
		for w := range ways {
			switch h := d.table[b][w].Load(); {
			case h == nil:
			case h.tick(d.ticks, d.threshold.Load(), d.entrance.bar.Load()):
				counted++
			default:
				d.vacate(&d.table[b][w])
			}
		}
	}
	if d.ticks%ticksPerWindow == 0 {
		d.entrance.endSecond(counted)
	}
}

// Snapshot lists the keys whose reads and writes together reach the threshold, hottest first.
func (d *Detector) Snapshot() []status.HotKey { return d.list((*Heat).isListed) }

// Busy lists the counted keys that were used in the last second, busiest first. Those that are not hot have no Since.
func (d *Detector) Busy() []status.HotKey {
	return d.list(func(h *Heat) bool { return h.isListed() || h.reads.window(d.ticks)+h.writes.window(d.ticks) > 0 })
}

func (d *Detector) list(wanted func(*Heat) bool) []status.HotKey {
	var listed []*Heat
	var keys []status.HotKey
	d.mu.Lock()
	for b := range d.table {
		for w := range ways {
			if h := d.table[b][w].Load(); h != nil && wanted(h) {
				key := d.describe(h)
				if !h.isListed() {
					key.Since = time.Time{}
				}
				listed, keys = append(listed, h), append(keys, key)
			}
		}
	}
	d.mu.Unlock() // a command that admits a key waits for it
	for i, h := range listed {
		keys[i].Clients = h.clients.top()
	}
	slices.SortStableFunc(keys, func(a, b status.HotKey) int { return cmp.Compare(b.Reads+b.Writes, a.Reads+a.Writes) })
	return keys
}

// Describe returns the counts of a key, if it has any, and whether Snapshot lists it.
func (d *Detector) Describe(hash uint64) (key *status.HotKey, hot bool) {
	h := d.Find(hash)
	if h == nil {
		return nil, false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	described := d.describe(h)
	described.Clients = h.clients.top()
	return &described, h.isListed()
}

func (d *Detector) describe(h *Heat) status.HotKey {
	// Ticks come late on a busy machine, so the window is measured and not assumed.
	seconds := 1.0
	if oldest := d.tickAt[(d.ticks+1)%len(d.tickAt)]; oldest != 0 && h.age > ticksPerWindow {
		seconds = max(d.tickAt[d.ticks%len(d.tickAt)].Sub(oldest), TickInterval).Seconds()
	}
	rate := func(c *counter) float64 {
		if h.age <= ticksPerWindow {
			return float64(c.total.Load())
		}
		return float64(c.window(d.ticks)) / seconds
	}
	reads, writes, shared := rate(&h.reads), rate(&h.writes), rate(&h.shared)
	return status.HotKey{
		Key: h.name.Text, Cut: h.name.Cut, DB: h.db, Reads: reads, Writes: writes, Local: shared + rate(&h.copied), Shared: shared,
		Size: h.size.Load(), Since: cmp.Or(h.since, time.Now()), NoCopy: h.describeObstacle(reads, writes),
	}
}
