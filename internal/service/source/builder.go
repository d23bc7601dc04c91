package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/bloom"
)

const (
	// minBaseIDs lets a small source load in one pass, for 290 KB.
	minBaseIDs = 100_000
	// From largeIDs, about 8 MB, a second copy of a base is worth some work to avoid.
	largeIDs = 3_000_000
	// A listing is in doubt when it has shrunk by over a tenth, and by over a thousand ids.
	doubtedShare, doubtedIDs = 10, 1000
)

var (
	errNoIDs  = errors.New("there are no ids, and an empty filter would refuse every key")
	errShrunk = errors.New("it may be cut short, so its ids were added and none was dropped; " +
		"an export or a query 10 minutes later is believed")
)

// answered reports whether a load that ended so has put all of the source's ids in the filter.
func answered(err error) bool { return err == nil || errors.Is(err, errShrunk) }

// listing is the ids of an origin, opened for one load.
type listing interface {
	// read calls add for every id, and fails if there is none. It can be called again.
	read(ctx context.Context, add func(id []byte)) error
	// estimate returns about how many ids a read will give, or 0 if only reading can tell.
	estimate(ctx context.Context) int64
	// repeats reports whether these are just the ids of the last read that succeeded.
	repeats() bool
	release()
}

// builder gives a filter new bases.
type builder struct {
	filter     *Filter
	cheapReads bool // reading again burdens no database, and gives the same ids

	capacity int64     // of the last base begun
	ids      int64     // of the base in place
	current  bool      // the last load put a whole base in place
	doubted  time.Time // the date of the first listing that shrank, until one is believed
}

// load replaces the filter's base, which then holds the ids added before covers.
func (b *builder) load(ctx context.Context, from origin, dated time.Time, covers clock.Time) error {
	list, err := from.open()
	if err != nil {
		return err
	}
	defer list.release()
	if b.current && list.repeats() {
		b.filter.ids.Cover(covers)
		return nil
	}
	b.filter.ids.SetRebuilding(true)
	b.capacity = b.capacityFor(list.estimate(ctx))
	err = b.replace(ctx, list, dated)
	if b.current = err == nil; b.current {
		b.filter.ids.Cover(covers)
		return nil
	}
	b.filter.ids.SetRebuilding(false)
	if errors.Is(err, errShrunk) {
		if err := b.read(ctx, list, b.filter.ids.Add); err != nil {
			return err
		}
	}
	return err
}

// replace reads a large file once for each section of the base, and so needs room for one section and not for a second
// base. The first read has checked the whole file before anything is replaced.
func (b *builder) replace(ctx context.Context, list listing, dated time.Time) error {
	pieces := 1
	if b.cheapReads && b.ids >= largeIDs {
		pieces = bloom.Sections
	}
	for piece := range pieces {
		ids, base, err := b.readPiece(ctx, list, piece, pieces)
		if err == nil {
			err = b.checkShrinking(ids, dated)
		}
		if err == nil {
			b.filter.ids.Replace(base)
			b.ids = ids
		}
		b.freeMemory()
		if err != nil {
			return err
		}
	}
	return nil
}

// readPiece counts a listing that outgrows the capacity to its end and reads it again, so that no id is held in memory.
func (b *builder) readPiece(ctx context.Context, list listing, piece, pieces int) (ids int64, base *bloom.Base, err error) {
	for limit := b.capacity; ; limit = math.MaxInt64 {
		ids, base = 0, b.filter.ids.NewBase(b.capacity, piece, pieces)
		err = b.read(ctx, list, func(id []byte) {
			if ids++; ids <= limit {
				base.Add(id)
			}
		})
		if err != nil || ids <= limit {
			return ids, base, err
		}
		b.capacity, base = b.capacityFor(ids), nil
		b.freeMemory()
	}
}

func (b *builder) read(ctx context.Context, list listing, add func(id []byte)) error {
	return list.read(ctx, func(id []byte) { b.filter.spellings(id, add) })
}

// checkShrinking doubts a listing that has lost many ids: an export that died, or a table half-way through a reload,
// looks complete, and would have the filter refuse the rest of the rows.
func (b *builder) checkShrinking(ids int64, dated time.Time) error {
	if b.ids-ids > max(b.ids/doubtedShare, doubtedIDs) {
		if b.doubted.IsZero() {
			b.doubted = dated
		}
		if dated.Sub(b.doubted) < showTime {
			return fmt.Errorf("the source has shrunk from %d ids to %d: %w", b.ids, ids, errShrunk)
		}
	}
	b.doubted = time.Time{}
	return nil
}

// capacityFor sizes a base for a count, or without one by the last load. A file needs room only for other spellings
// of its ids, while a table may have grown by the time that it is read.
func (b *builder) capacityFor(ids int64) int64 {
	ids = cmp.Or(ids, b.ids)
	room := ids / 20
	if b.cheapReads {
		room = ids / 100
	}
	return max(ids+room, minBaseIDs)
}

// freeMemory returns what a large base has left behind. The collector would let the heap grow to twice both.
func (b *builder) freeMemory() {
	if b.capacity >= largeIDs {
		debug.FreeOSMemory()
	}
}
