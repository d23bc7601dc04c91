package backend

import (
	"context"
	"errors"
	"fmt"
	"io"

	"seawall/internal/clock"
	"seawall/internal/netio"
	"seawall/internal/resp"
)

const (
	sharedReadSize  = 64 << 10
	privateReadSize = 4 << 10
	// maxReply is eight of Redis's largest values.
	maxReply = 4 << 30
	// keptRequests bounds the memory that a burst leaves in a link's queue.
	keptRequests = 8192
)

var (
	errHungUp   = errors.New("connection closed by Redis")
	errTooLarge = errors.New("a reply is over 4 GB")
)

// run is the link's life: connect unless conn is given, read until something breaks, then fail what is left.
func (l *Link) run(conn *netio.Conn) {
	defer l.node.forget(l)
	var err error
	if conn == nil {
		conn, err = l.connect()
	}
	if err == nil {
		stop := context.AfterFunc(l.ctx, func() { l.hangUp(conn) })
		l.node.pool.tasks.Go(func() { l.writeLoop(conn) })
		err = (&linkReader{link: l}).loop(conn)
		stop()
		l.hangUp(conn)
	}
	if l.ctx.Err() == nil {
		l.node.checkSoon()
	}
	l.fail(err)
	l.failPending()
}

// hangUp resets a connection with unanswered requests. Closed gracefully, it would go on retransmitting them, and a
// write could land after later ones that were acknowledged.
func (l *Link) hangUp(conn *netio.Conn) {
	l.mu.Lock()
	unanswered := l.head < len(l.pending)
	l.mu.Unlock()
	if unanswered {
		conn.Reset()
	}
	_ = conn.Close()
}

func (l *Link) failPending() {
	l.mu.Lock()
	left, written := l.pending[l.head:], l.written-l.head
	l.pending, l.head, l.written, l.queued = nil, 0, 0, netio.Buffer{}
	l.unlockAndWake()

	cause, batch := context.Cause(l.ctx), Batch{Now: clock.Now()}
	if refusal := (*Refusal)(nil); errors.As(cause, &refusal) && refusal.Unread {
		written = 0
	}
	for i, r := range left {
		batch.SentAt = r.sentAt
		r.receiver.Fail(cause, i < written, &batch)
	}
	if owner := l.owner.Load(); owner != nil {
		(*owner).Lost(cause, &batch)
	}
	batch.Finish()
}

// linkReader matches replies with requests. It borrows requests from the link in bulk, to take the lock seldom.
type linkReader struct {
	link     *Link
	in       netio.Buffer
	scanner  resp.ReplyScanner
	batch    Batch
	borrowed []request
	done     int // of borrowed
	heard    bool
}

func (r *linkReader) loop(conn *netio.Conn) error {
	size := privateReadSize
	if r.link.group != nil {
		size = sharedReadSize
	}
	for {
		space := r.in.Space(size)
		n, err := conn.Read(space)
		switch {
		case n > 0: // TLS can give the last replies together with the end, which the next read gives again
		case errors.Is(err, io.EOF):
			return errHungUp
		case err != nil:
			return err
		}
		if r.in.Commit(n); n == len(space) {
			size = min(2*size, 4*sharedReadSize)
		}
		r.batch.Now = clock.Now()
		err = r.deliverAll()
		r.settle(0)
		r.batch.Finish()
		if err != nil {
			return err
		}
		if owner := r.link.owner.Load(); owner != nil {
			(*owner).Pace()
		}
	}
}

func (r *linkReader) deliverAll() error {
	for r.in.Len() > 0 {
		size, err := r.in.Len(), error(nil)
		if !r.link.unframed.Load() {
			size, err = r.scanner.Next(r.in.Bytes())
		}
		if size == 0 {
			if int64(r.in.Len()) > maxReply {
				return errTooLarge
			}
			return err
		}
		if err := r.deliver(r.in.Bytes()[:size]); err != nil {
			return err
		}
		r.in.Discard(size)
	}
	return nil
}

func (r *linkReader) deliver(frame []byte) error {
	if r.done == len(r.borrowed) {
		r.settle(256)
	}
	if !r.heard && refusesConnection(frame) {
		return &Refusal{Reply: append([]byte(nil), frame...), Unread: true}
	}
	r.heard = true
	var oldest request
	if r.done < len(r.borrowed) {
		oldest = r.borrowed[r.done]
	}
	r.batch.SentAt = oldest.sentAt
	if owner := r.link.owner.Load(); owner != nil {
		if (*owner).Intercept(frame, oldest.receiver, &r.batch) {
			return nil
		}
	} else if frame[0] == '>' {
		return nil
	}
	switch {
	case oldest.receiver == nil && frame[0] == '-':
		return &Refusal{Reply: append([]byte(nil), frame...)}
	case oldest.receiver == nil:
		return errUnsolicited
	case frame[0] == '-':
		r.link.node.sawError(frame)
	}
	r.done++
	oldest.receiver.Reply(frame, &r.batch)
	return nil
}

// settle takes the answered requests off the link's queue and borrows up to want more.
func (r *linkReader) settle(want int) {
	l := r.link
	clear(r.borrowed)
	l.mu.Lock()
	clear(l.pending[l.head : l.head+r.done])
	l.head += r.done
	l.reads, l.readAt = l.reads+1, r.batch.Now
	if left := len(l.pending) - l.head; left <= l.head {
		copy(l.pending, l.pending[l.head:])
		clear(l.pending[l.head:])
		l.pending, l.written, l.head = l.pending[:left], l.written-l.head, 0
		if left == 0 && cap(l.pending) > keptRequests {
			l.pending = nil
		}
	}
	r.borrowed, r.done = append(r.borrowed[:0], l.pending[l.head:min(l.head+want, l.written)]...), 0
	l.mu.Unlock()
}

// Refusal is Redis's own error for a new connection or its handshake.
type Refusal struct {
	Reply []byte
	// Credentials is set when AUTH was refused: what let the client in no longer works.
	Credentials bool
	// Unread is set when Redis turned the connection away without reading from it.
	Unread bool
}

// refusesConnection reports whether a connection's first frame is Redis hanging up, and not a reply.
func refusesConnection(frame []byte) bool { return isFull(frame) || resp.HasPrefix(frame, "-DENIED ") }

func (r *Refusal) Error() string { return fmt.Sprintf("refused: %s", resp.Text(r.Reply)) }
