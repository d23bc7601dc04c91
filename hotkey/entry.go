package hotkey

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"seawall/internal/base/clock"
	"seawall/internal/base/tracking"
)

const (
	// maxCopies bounds the distinct reads of one key that are copied, over all users.
	maxCopies = 256
	// maxCount is where the counts of an entry's reads stop.
	maxCount = 15
	// A watch costs Redis as much as watchCost reads. A key that is written about as often as it is read runs into
	// debt, and is watched ever more seldom: after shortestPause, doubled for each read that it owes.
	watchCost     = 1
	maxCredit     = 8
	maxDebt       = 10
	shortestPause = 5 * time.Millisecond
)

// watchState is how far the watch of a key has come.
type watchState uint8

const (
	unwatched watchState = iota
	writing              // a client's write is on its way, and its answer will decide on the next watch
	asked
	watched
)

// entry is one key in one database. The fields up to hits are read without its shard's lock. At 128 bytes,
// it is allocated so that they share one cache line.
type entry struct {
	hash  uint64
	next  atomic.Pointer[entry]
	key   string
	first atomic.Pointer[Copy]
	more  atomic.Pointer[[]otherCopy] // replaced, never changed
	db    int32
	hits  atomic.Uint32 // since they were last added to frequency and credit

	index     int32 // in its shard's entries; -1 once removed
	keep      int32 // seconds for which a copy may be needed when it is no longer fresh
	frequency uint8
	credit    int8
	served    bool // a copy has answered since Redis last saw the key read
	wanted    bool // it has been read since its last watch
	state     watchState
	tracked   bool
	// fieldTTLs: its watches ask for those. fieldExpires: expiresAt is a field's, and not the key's.
	fieldTTLs, fieldExpires bool

	epoch     *tracking.Epoch
	askedAt   clock.Time // of the watch
	expiresAt clock.Time
	changedAt clock.Time // the last change, or the answer to a tracked watch, before which one may have gone unreported
	goneAt    clock.Time // the first change since a copy was kept
	endedAt   clock.Time // the last write of its value through this proxy, or the last reply that contradicted a copy
}

// otherCopy has its id beside it, so that a search touches one array.
type otherCopy struct {
	id uint64
	*Copy
}

func (e *entry) removed() bool { return e.index < 0 }

func (e *entry) copyFor(q *Query) *Copy {
	if c := e.first.Load(); c != nil && c.answers(q) {
		return c
	}
	if more := e.more.Load(); more != nil {
		id := q.id()
		for _, other := range *more {
			if other.id == id && other.answers(q) {
				return other.Copy
			}
		}
	}
	return nil
}

func (e *entry) copies(yield func(*Copy) bool) {
	if c := e.first.Load(); c != nil && !yield(c) {
		return
	}
	if more := e.more.Load(); more != nil {
		for _, other := range *more {
			if !yield(other.Copy) {
				return
			}
		}
	}
}

// countHit writes nothing once the count is full, so that cores do not fight over a hot key.
func (e *entry) countHit() {
	if hits := e.hits.Load(); hits < maxCount {
		e.hits.Store(hits + 1)
	}
}

func (e *entry) collectHits() {
	if e.hits.Load() == 0 {
		return
	}
	hits := e.hits.Swap(0)
	e.frequency, e.credit = min(e.frequency+uint8(hits), maxCount), min(max(e.credit, 0)+int8(hits), maxCredit)
	e.served = true
}

// allocated is about what the allocator takes for so many bytes.
func allocated(bytes int) int64 { return int64(bytes+bytes/16+15) &^ 15 }

func entrySize(key int) int64 { return allocated(int(unsafe.Sizeof(entry{}))) + allocated(key) + 8 }

func copySize(request, reply int) int64 {
	return allocated(int(unsafe.Sizeof(Copy{}))) + allocated(request) + allocated(reply)
}

func (c *Copy) size() int64 {
	if c == nil {
		return 0
	}
	return copySize(len(c.request), len(c.Reply))
}

// put stores a copy in the place of old, which may be nil. It reports whether there was a place.
func (t *table) put(e *entry, old, c *Copy, id uint64) bool {
	var more []otherCopy
	if current := e.more.Load(); current != nil {
		more = *current
	}
	switch i := slices.IndexFunc(more, func(other otherCopy) bool { return other.Copy == old }); {
	case i < 0 && e.first.Load() == old:
		e.first.Store(c)
	case i >= 0:
		more = slices.Clone(more)
		more[i].Copy = c
		e.more.Store(&more)
	case len(more) < maxCopies-1:
		more = append(slices.Clip(more), otherCopy{id, c})
		e.more.Store(&more)
	default:
		return false
	}
	t.bytes.Add(c.size() - old.size())
	return true
}

func (t *table) dropCopies(e *entry) {
	if e.first.Load() == nil {
		return
	}
	for c := range e.copies {
		c.freshUntil.Store(0)
		t.bytes.Add(-c.size())
	}
	e.first.Store(nil)
	e.more.Store(nil)
}

// holds reports whether nothing is known to have changed the key since the copy was read. A read that is a write is
// itself a change, so its copy ends only when the value does.
func (e *entry) holds(c *Copy) bool {
	return c.readAt.Load() > e.endedAt && (e.goneAt == 0 || c.source > untracked)
}

// outdate ends the freshness of the entry's copies.
func (e *entry) outdate(now clock.Time) {
	e.changedAt, e.goneAt = now, cmp.Or(e.goneAt, now)
	for c := range e.copies {
		c.freshUntil.Store(0)
	}
}

// change reports whether the key should be watched again at once.
func (t *table) change(e *entry, change Change, now clock.Time) (rewatch bool) {
	if change == Pushed && e.state == asked && !e.fieldTTLs { // it came before the watch's answer, so the watch has seen it
		return false
	}
	e.collectHits()
	e.outdate(now)
	switch change {
	case Overwriting, Overwritten: // a value that has been overwritten is not the key's last
		e.endedAt = now
		t.dropCopies(e)
	case Removing, Removed:
		e.endedAt = now
		for c := range e.copies {
			c.removed = true
		}
	}

	switch {
	case change != Pushed && change < Renewed:
		e.state = writing
		return false
	case change == Pushed && e.state == writing:
		return false
	}
	wasWatched := e.state != unwatched || change != Pushed
	e.state = unwatched
	return wasWatched && (change == Pushed || change == Overwritten) && e.tracked && e.wanted && e.credit > 0 && e.epoch.Valid(now)
}

// isUnread reports whether nobody has read the key since it was last overwritten. A key in debt keeps its entry, which
// remembers that.
func (e *entry) isUnread() bool {
	return e.first.Load() == nil && !e.wanted && e.credit >= 0 && e.goneAt != 0 && (e.state == unwatched || e.state == watched)
}

// pausedUntil is when a key that is in debt may be watched again.
func (e *entry) pausedUntil() clock.Time {
	if e.credit >= -watchCost {
		return 0
	}
	return e.askedAt.Add(shortestPause << -e.credit)
}
