package copies

import (
	"strconv"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

// WatchRefill has a refill become its key's copy, if Redis still has it. The read is GETRANGE, because another client may
// have put a value of any size there, which would hold up the invalidations.
func (k *Keeper) WatchRefill(q *hotkey.Query, v *hotkey.Value, node *backend.Node, now clock.Time) {
	feed := node.Feed()
	if feed == nil || !feed.Tracks || feed.CannotRead.Load() || !node.Pressure().Roomy {
		return
	}
	w, ok := k.Refilled(q, v, now)
	if ok && (!node.Pressure().MayTrack(w.Key()) ||
		feed.Send(q.DB, resp.Command("GETRANGE", w.Key(), "0", strconv.Itoa(len(v.Frame))), &reading{w, feed}, 1) != nil) {
		w.Failed()
	}
}

// reading is one such GETRANGE.
type reading struct {
	watch hotkey.Watch
	feed  *backend.Feed
}

// Reply implements link.Receiver.
func (r *reading) Reply(frame []byte, _ *link.Batch) {
	if auth.RefusesCommand(frame) {
		r.feed.CannotRead.Store(true)
	}
	if r.feed.Reaches(r.watch.DB()) {
		r.watch.Found(frame)
	} else {
		r.watch.Failed()
	}
}

// Fail implements link.Receiver.
func (r *reading) Fail(error, bool, *link.Batch) { r.watch.Failed() }
