package copies

import (
	"sync"
	"time"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

// Up to readBackBatch refills are read back by one MGET after readBackAfter, which is well before their first copies end.
const readBackAfter, readBackBatch = 40 * time.Millisecond, 64

// WatchRefill has a refill become its key's copy, if Redis still has it.
func (k *Keeper) WatchRefill(q *hotkey.Query, v *hotkey.Value, node *backend.Node, now clock.Time) {
	feed := node.Feed()
	if feed == nil || !feed.Tracks || feed.CannotRead.Load() || !node.Pressure().Roomy {
		return
	}
	if w, ok := k.Refilled(q, v, now); ok {
		k.Send(w, node, nil)
	}
}

// readBacks gathers the refills whose watches have been answered.
type readBacks struct {
	mu      sync.Mutex
	waiting map[readBackPlace]*readBack
}

// readBackPlace is what the keys of one MGET have in common.
type readBackPlace struct {
	feed     *backend.Feed
	db, slot int
}

// readBack is one MGET.
type readBack struct {
	readBackPlace
	watches []hotkey.Watch
}

func (all *readBacks) add(place readBackPlace, w hotkey.Watch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	batch := all.waiting[place]
	if batch == nil {
		if all.waiting == nil {
			all.waiting = map[readBackPlace]*readBack{}
		}
		batch = &readBack{readBackPlace: place}
		all.waiting[place] = batch
		time.AfterFunc(readBackAfter, func() { all.send(batch) })
	}
	w.Refill = nil // its copy has the value now
	if batch.watches = append(batch.watches, w); len(batch.watches) == readBackBatch {
		delete(all.waiting, place)
	}
}

func (all *readBacks) send(batch *readBack) {
	all.mu.Lock()
	if all.waiting[batch.readBackPlace] == batch {
		delete(all.waiting, batch.readBackPlace)
	}
	all.mu.Unlock()
	args := []string{"MGET"}
	for _, w := range batch.watches {
		args = append(args, w.Key())
	}
	_ = batch.feed.Send(batch.db, resp.Command(args...), batch, 1) // without an answer, the copies end by themselves
}

// Reply implements link.Receiver.
func (r *readBack) Reply(frame []byte, sent *link.Batch) {
	if auth.RefusesCommand(frame) {
		r.feed.CannotRead.Store(true)
	}
	if frame[0] == '*' && r.feed.Reaches(r.db) {
		for i, value := range resp.Elements(frame) {
			r.watches[i].ReadBack(value, sent.SentAt)
		}
	}
}

// Fail implements link.Receiver.
func (r *readBack) Fail(error, bool, *link.Batch) {}
