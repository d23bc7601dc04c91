// Package copies does the talking to Redis that the replica needs: it watches keys, and keeps those that are served
// locally from looking idle.
package copies

import (
	"context"
	"time"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/resp"
)

// Keeper is a replica with its backend.
type Keeper struct {
	*hotkey.Replica
	Pool *backend.Pool
	// MaxFields returns the size past which asking for every field's TTL costs Redis more than a copy saves.
	MaxFields func() int64

	readBacks readBacks
}

// EndCopies ends the freshness of a key's copies, and reports whether it had an entry.
func (k *Keeper) EndCopies(key []byte, nameHash uint64, change hotkey.Change) bool {
	if k.Empty() {
		return false
	}
	var few [2]hotkey.Watch
	watches, found := k.Invalidate(key, nameHash, change, few[:0])
	for _, w := range watches {
		k.Send(w, k.Pool.Routes().ForKey(key), nil)
	}
	return found
}

// Send carries out a watch. It goes by Seawall's own connection, which hears the key's next change. Where that cannot
// be, it goes as the reader, if there is one, and the copy is not tracked.
func (k *Keeper) Send(w hotkey.Watch, node *backend.Node, reader *backend.Group) {
	q := &question{keeper: k, watch: w, node: node, reader: reader, feed: node.Feed()}
	switch {
	case w.Epoch != node.Epoch():
		w.Failed()
	case q.feed == nil || q.feed.Tracks && !node.Pressure().MayTrack(w.Key()) || q.feed.Send(w.DB(), q.request(), q, 1) != nil:
		q.askAsReader()
	}
}

// question is one PTTL.
type question struct {
	keeper *Keeper
	watch  hotkey.Watch
	node   *backend.Node
	reader *backend.Group
	feed   *backend.Feed // nil once it goes as the reader
}

func (q *question) request() []byte { return resp.Command("PTTL", q.watch.Key()) }

func (q *question) askAsReader() {
	q.feed = nil
	if q.reader == nil || q.reader.Send(q.node, 0, q.request(), q, 1, link.Quick) != nil {
		q.watch.Failed()
	}
}

// What PTTL answers in place of a time.
const (
	noTTL      = -1
	keyMissing = -2
)

// farOff is 34 years, in milliseconds.
const farOff = 1 << 40

func milliseconds(n int64) time.Duration { return time.Duration(min(n, farOff)) * time.Millisecond }

// Reply implements link.Receiver.
func (q *question) Reply(frame []byte, _ *link.Batch) {
	ttl, _ := resp.Header(frame)
	switch {
	case q.feed != nil && (frame[0] != ':' || !q.feed.Reaches(q.watch.DB())):
		q.askAsReader()
	case frame[0] != ':' || ttl == keyMissing:
		q.watch.Failed()
	case q.watch.FieldTTLs:
		go func() {
			if fieldTTL, ok := q.firstFieldTTL(); ok {
				q.answer(ttl, fieldTTL)
			} else {
				q.watch.Failed()
			}
		}()
	default:
		q.answer(ttl, noTTL)
	}
}

// Fail implements link.Receiver.
func (q *question) Fail(error, bool, *link.Batch) { q.watch.Failed() }

func (q *question) answer(ttl, fieldTTL int64) {
	q.watch.Answered(milliseconds(ttl), milliseconds(fieldTTL), q.feed != nil && q.feed.Tracks)
	if w := q.watch; w.Refill != nil && q.feed != nil {
		q.keeper.readBacks.add(readBackPlace{q.feed, w.DB(), q.keeper.Pool.Routes().Slot([]byte(w.Key()))}, w)
	}
}

// askTimeout keeps a frozen node from gathering goroutines.
const askTimeout = time.Second

// ask goes as the reader or, if that may not, as Seawall. It returns nil for no answer.
func (q *question) ask(args ...string) []byte {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	if q.reader != nil {
		if reply, _ := link.First(q.reader.Do(ctx, q.node, link.Quick, resp.Command(args...))); reply == nil || !resp.IsError(reply) {
			return reply
		}
	}
	reply, _ := q.keeper.Pool.AskAsOwn(ctx, q.node, q.watch.DB(), resp.Command(args...))
	return reply
}
