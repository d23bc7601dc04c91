package races

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The service's ways to update a row.
const (
	commitThenDelete = "commit-then-delete"
	deleteThenCommit = "delete-then-commit"
	commitThenSet    = "commit-then-set"
)

const (
	oldRow = "version=1"
	// quickLoad is the most that a loader works after its query, unless it is a slow one.
	quickLoad = 20 * time.Millisecond
	// One racing loader in slowOneIn takes from 1.2 to 2 delays, and one update in secondOneIn has a second racing reader.
	slowOneIn, secondOneIn = 10, 4
	// After its update a row is read laterReads times, half a delay apart. That outlasts a slow loader by two delays.
	laterReads = 8
)

// trial is the one update of a row, with the reads around it. No later update can repair what it leaves.
type trial struct {
	shop    *shop
	style   style
	delay   time.Duration
	id      int
	updater int // the instance

	readers errgroup.Group
	raced   atomic.Bool // a loader held the old row during or after the commit
	slow    atomic.Bool // one that was slower than the delay
	loads   atomic.Int64
	warmUps int

	began  time.Time
	mu     sync.Mutex
	events []string
}

func upTo(limit time.Duration) time.Duration { return rand.N(limit) }

func (t *trial) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, fmt.Sprintf("%.1f ms: ", time.Since(t.began).Seconds()*1000)+fmt.Sprintf(format, args...))
}

func (t *trial) run() error {
	t.began, t.updater = time.Now(), rand.N(instances)
	err := t.race(t.style.actions[t.id%len(t.style.actions)])
	for i := 0; i < laterReads && err == nil; i++ {
		pause := t.delay / 2
		if i == 0 {
			pause = upTo(pause)
		}
		time.Sleep(pause)
		err = t.read(func(string) { time.Sleep(upTo(quickLoad)) })
	}
	if readErr := t.readers.Wait(); err == nil {
		err = readErr
	}
	return err
}

// race updates the row while readers hold its old version.
func (t *trial) race(action string) error {
	committing := make(chan struct{})
	commit := sync.OnceFunc(func() { close(committing) })
	defer commit()

	if action != deleteThenCommit && !t.style.lagging { // the key is absent, as if it had expired
		t.startReaders(committing)
		commit()
		return t.update(action, nil)
	}
	t.warmUps++ // the key is cached, and the update's own delete makes the readers miss
	if err := t.read(func(string) {}); err != nil {
		return err
	}
	err := t.update(action, func(string) {
		t.note("the key is deleted")
		t.startReaders(committing)
		commit()
	})
	if err == nil && t.style.lagging {
		t.startReaders(committing)
	}
	return err
}

func (t *trial) update(action string, paused func(string)) error {
	t.note("instance %d begins %s", t.updater, action)
	defer t.note("the update is done")
	return t.shop.ask(action, t.updater, t.id, paused)
}

// startReaders returns when one of them has its row. Their work after the query begins with the commit.
func (t *trial) startReaders(committing <-chan struct{}) {
	count := 1
	if rand.N(secondOneIn) == 0 {
		count++
	}
	loaded := make(chan struct{})
	hasRow := sync.OnceFunc(func() { close(loaded) })
	for range count {
		t.readers.Go(func() error {
			defer hasRow()
			return t.read(func(row string) {
				hasRow()
				<-committing
				work := upTo(quickLoad)
				if rand.N(slowOneIn) == 0 {
					work = t.delay*6/5 + upTo(t.delay*4/5)
				}
				if row == oldRow {
					t.raced.Store(true)
					t.slow.CompareAndSwap(false, work > t.delay)
				}
				time.Sleep(work)
			})
		})
	}
	<-loaded
}

// read calls work if the reader misses, between its query and its refill.
func (t *trial) read(work func(row string)) error {
	instance := rand.N(instances)
	if t.style.fleet {
		instance = (t.updater + 1 + rand.N(instances-1)) % instances
	}
	asked, outcome := time.Now(), "had a hit"
	err := t.shop.ask("get", instance, t.id, func(row string) {
		t.loads.Add(1)
		t.note("instance %d has missed and loaded %s, in %v", instance, row, time.Since(asked).Round(time.Millisecond))
		work(row)
		t.note("instance %d begins to write %s", instance, row)
		outcome = "has written " + row
	})
	t.note("instance %d %s", instance, outcome)
	return err
}
