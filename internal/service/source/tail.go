package source

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/service/source/sqldb"
)

// Ids commit out of order: 101 can be visible while 100 is still in an open transaction, and asking only for ids above
// the greatest seen would never find 100. So each round starts from where the source stood a little while ago, and
// now and then a sweep starts from further back. Both also go back rowLookBack rows, for transactions older than that.
const (
	roundLookBack             = 5 * time.Second
	sweepLookBack, sweepEvery = 2 * time.Minute, 15 * time.Second
	// pollTimeout frees a round from a connection that has silently died. It covers one run of the query.
	pollTimeout = 30 * time.Second
)

// mark is where to resume, going by what the source showed at some instant.
type mark struct {
	position
	at clock.Time
}

// tail follows the new rows of a table with the incremental query.
type tail struct {
	db    *sql.DB
	text  string
	clock clock.Clock

	lastSweep clock.Time

	mu    sync.Mutex
	marks []mark // oldest first; those within sweepLookBack of the newest, and one before
}

func (t *tail) reached(p position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	t.marks = append(t.marks, mark{p, now})
	t.marks = slices.Delete(t.marks, 0, t.indexAt(now.Add(-sweepLookBack)))
}

// ready reports whether a load has shown where to start.
func (t *tail) ready() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.marks) > 0
}

// poll reads the rows that may be new. In case the query has a LIMIT, it goes on until a page comes back short.
func (t *tail) poll(ctx context.Context, add func(id []byte)) error {
	now, lookBack := t.clock.Now(), roundLookBack
	sweep := now.Sub(t.lastSweep) >= sweepEvery
	if sweep {
		lookBack = sweepLookBack
	}
	start := t.lowestSince(now.Add(-lookBack))
	var seen greatestIDs
	for from, fullPage := start, int64(0); ; {
		count, err := t.readAfter(ctx, from, math.MaxInt64, func(id *sqldb.Value) {
			add(id.Bytes)
			seen.add(positionOf(id))
		})
		if err != nil {
			return err
		}
		if count == 0 || count < fullPage || seen.last().compare(from) <= 0 {
			break
		}
		from, fullPage = seen.last(), count
	}
	t.reached(seen.resumeAt(start))
	if sweep {
		t.lastSweep = now
	}
	return nil
}

func (t *tail) readAfter(ctx context.Context, from position, limit int64, use func(id *sqldb.Value)) (count int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var rows *sqldb.Rows
	if from.numeric {
		rows, err = sqldb.Query(ctx, t.db, t.text, from.number)
	} else {
		rows, err = sqldb.Query(ctx, t.db, t.text, string(from.text))
	}
	if err == nil {
		count, err = readIDs(rows, limit, use)
	}
	if err != nil {
		return count, fmt.Errorf("incremental_query (its one parameter is ? on MySQL, $1 on PostgreSQL): %w", err)
	}
	return count, nil
}

// lowestSince takes the lowest mark and not the oldest, because a load marks a snapshot that rounds have since passed,
// and because a table can be emptied and start again.
func (t *tail) lowestSince(since clock.Time) position {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.MinFunc(t.marks[t.indexAt(since):], func(a, b mark) int { return a.compare(b.position) }).position
}

// indexAt returns the mark that was the newest at an instant, or the first.
func (t *tail) indexAt(instant clock.Time) int {
	after, _ := slices.BinarySearchFunc(t.marks, instant+1, func(m mark, at clock.Time) int { return cmp.Compare(m.at, at) })
	return max(after-1, 0)
}
