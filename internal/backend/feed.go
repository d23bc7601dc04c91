package backend

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"seawall/internal/backend/link"
	"seawall/internal/base/resp"
)

var ping = resp.Command("PING")

// Feed is Seawall's own connection to a node. Where Redis has client tracking, each key that is read on it is
// registered, and its next change is pushed there.
type Feed struct {
	link *Link
	// Tracks is set if changes are pushed.
	Tracks bool
	// CannotRead is set once Redis has refused it a key's value.
	CannotRead atomic.Bool

	mu           sync.Mutex // keeps a SELECT together with what follows it
	db           int
	selected     atomic.Bool // some SELECT has worked
	cannotSelect atomic.Bool

	fence fence
}

var errCannotSelect = errors.New("the backend URL's user may not SELECT")

// Send sends requests that read a database. Their replies count only if Reaches is true of it when they come.
func (f *Feed) Send(db int, raw []byte, receiver link.Receiver, count int) error {
	if !f.Reaches(db) {
		return errCannotSelect
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if db != f.db {
		f.db = db
		_ = f.link.Send(resp.Command("SELECT", strconv.Itoa(db)), (*selection)(f), 1, link.Quick)
	}
	return f.link.Send(raw, receiver, count, link.Quick)
}

// Reaches reports whether requests for the database run in it.
func (f *Feed) Reaches(db int) bool { return !f.cannotSelect.Load() || db == 0 && !f.selected.Load() }

// selection receives the replies to SELECT.
type selection Feed

func (s *selection) Reply(frame []byte, _ *link.Batch) {
	if !resp.IsError(frame) {
		s.selected.Store(true)
	} else if s.cannotSelect.Store(true); s.selected.Load() { // a new connection is in database 0 at least
		s.link.Close()
	}
}

func (*selection) Fail(error, bool, *link.Batch) {}

// oldFlush is how Redis 6.0.0 to 6.0.5 report a flush: as one key, a zero byte.
const oldFlush = "*1\r\n$1\r\n\x00\r\n"

// invalidations hears the pushes of client tracking.
type invalidations struct{ node *Node }

func (i invalidations) Intercept(frame []byte, _ link.Receiver, _ *link.Batch) bool {
	if frame[0] != '>' {
		return false
	}
	kind, rest := resp.Cut(resp.Body(frame))
	keys, _ := resp.Cut(rest)
	switch events := i.node.pool.Events; {
	case keys == nil || string(resp.Text(kind)) != "invalidate":
	case resp.IsNil(keys) || string(keys) == oldFlush:
		events.Flushed()
	default:
		for key, more := resp.Cut(resp.Body(keys)); key != nil; key, more = resp.Cut(more) {
			events.Invalidated(resp.Text(key))
		}
	}
	return true
}

func (invalidations) Congested() bool { return false }
func (invalidations) AwaitRoom()      {}
func (invalidations) Written()        {}

func (i invalidations) Lost(*link.Batch) { i.node.Epoch().End() }
