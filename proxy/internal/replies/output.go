package replies

import (
	"sync"

	"seawall/internal/base/netio"
)

const (
	// lendFrom is the size from which a shared frame is worth a system call of its own.
	lendFrom = 32 << 10
	// smallSpool is the most that a spool keeps in its own slice. A block of a netio.Queue is as large.
	smallSpool = 4 << 10
)

// spool is bytes that wait in a slot.
type spool struct {
	small []byte
	large netio.Queue // follows small
}

// add returns the size of p.
func (s *spool) add(p []byte, lend bool) int {
	switch {
	case lend:
		s.large.Lend(p)
	case s.large.Len() == 0 && len(s.small)+len(p) <= smallSpool:
		s.small = append(s.small, p...)
	default:
		s.large.Append(p)
	}
	return len(p)
}

// Output is the replies that are in order and not yet written. It holds no memory while it is empty.
type Output struct {
	Conn *netio.Conn

	queued  netio.Queue
	sending netio.Queue // belongs to WriteRest while blocked is set
	taken   int         // its size, and the part of that which takes memory, when WriteRest began
	held    int
	blocked bool
	ended   bool
}

func (o *Output) emit(p []byte, lend bool) {
	switch {
	case o.ended || len(p) == 0:
	case lend:
		o.queued.Lend(p)
	default:
		o.queued.Append(p)
	}
}

// take empties a spool into the output, and returns its size.
func (o *Output) take(s *spool) int {
	size := len(s.small) + s.large.Len()
	if size == 0 {
		return 0
	}
	o.emit(s.small, false)
	if o.ended {
		s.large.Reset()
	}
	o.queued.Take(&s.large)
	s.small = s.small[:0]
	return size
}

// Unsent returns the bytes that the connection has yet to take.
func (o *Output) Unsent() int { return o.queued.Len() + o.taken }

// Held returns the part of Unsent that takes memory of its own.
func (o *Output) Held() int { return o.queued.Held() + o.held }

// Idle reports whether everything is written.
func (o *Output) Idle() bool { return !o.blocked && o.queued.Len() == 0 }

// Ended reports whether further replies are dropped.
func (o *Output) Ended() bool { return o.ended }

// Discard drops all replies, present and future.
func (o *Output) Discard() {
	o.ended = true
	o.queued.Reset()
}

// Resume takes replies again after Discard.
func (o *Output) Resume() { o.ended = false }

// Flush writes what the connection takes at once, and returns how much that was. If it reports that it is blocked, the
// caller must run WriteRest, on a goroutine that may wait.
func (o *Output) Flush() (written int, blocked bool) {
	size := o.queued.Len()
	if size == 0 || o.blocked {
		return 0, false
	}
	o.blocked = !o.Conn.Flush(&o.queued)
	return size - o.queued.Len(), o.blocked
}

// WriteRest is called with the lock that guards the output, and lets go of it while it waits.
func (o *Output) WriteRest(mu sync.Locker) (written int) {
	o.taken, o.held = o.queued.Len(), o.queued.Held()
	o.sending.Take(&o.queued)
	mu.Unlock()
	err := o.Conn.WriteQueue(&o.sending)
	mu.Lock()
	written, o.taken, o.held, o.blocked = o.taken, 0, 0, false
	if err != nil {
		o.Discard()
		return 0
	}
	return written
}
