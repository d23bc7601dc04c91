package link

import (
	"bytes"
	"context"
	"fmt"

	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

// Patience says how long a healthy server may take over a request, and so when its silence starts an outage.
type Patience uint8

// The degrees of patience, in multiples of the timeout.
const (
	Quick    Patience = 1
	Slow     Patience = 4  // by default past 5 s, when a script that still runs makes Redis answer BUSY
	VerySlow Patience = 40 // administration: too rare to be in flight by chance when Redis freezes
	Forever  Patience = 0  // waits for another client
)

// Receiver gets the outcome of a request: exactly one call, never from Send, in which it must not block. It must be
// comparable.
type Receiver interface {
	// Reply gets a frame that is valid only during the call.
	Reply(frame []byte, batch *Batch)
	// Fail means that no reply, or no more of it, will come. If sent is true, the command may have run.
	Fail(err error, sent bool, batch *Batch)
}

// Streamer is a receiver that can take a large reply in pieces, so that the link need not hold all of it.
type Streamer interface {
	Receiver
	// Streams is asked, with the start of a large reply, whether Piece is to take the place of Reply. If it says no,
	// it is asked again as more arrives.
	Streams(head []byte) bool
	// Piece gets the reply's bytes in order, from the first.
	Piece(data []byte, last bool, batch *Batch)
}

// Owner has a link to itself.
type Owner interface {
	// Intercept sees each whole frame first. It returns true for a push, or a reply to oldest that is not its last.
	// oldest is nil when no request waits.
	Intercept(frame []byte, oldest Receiver, batch *Batch) bool
	// Congested is asked after each read. If it says so, AwaitRoom is called, and nothing is read until that returns.
	// Redis then holds what a slow client has yet to take.
	Congested() bool
	AwaitRoom()
	// Written is called when the link has connected, and when a write that had to wait has ended.
	Written()
	// Lost is called after every request has failed.
	Lost(batch *Batch)
}

// Flusher has work to do once all the replies of one read have been delivered.
type Flusher interface{ Flush() }

// Batch is the replies of one read. It lets a client get all of its own in one write.
type Batch struct {
	Now      clock.Time
	SentAt   clock.Time // of the request being answered
	flushers []Flusher
}

// Later has f flushed at the end of the batch.
func (b *Batch) Later(f Flusher) { b.flushers = append(b.flushers, f) }

// Finish runs the flushers.
func (b *Batch) Finish() {
	for _, f := range b.flushers {
		f.Flush()
	}
	clear(b.flushers)
	b.flushers = b.flushers[:0]
}

// Ignore receives replies that nobody needs.
type Ignore struct{}

// Reply implements Receiver.
func (Ignore) Reply([]byte, *Batch) {}

// Fail implements Receiver.
func (Ignore) Fail(error, bool, *Batch) {}

// Do sends the requests with nothing between them, and waits for their replies. It is for work off a command's path.
func (l *Link) Do(ctx context.Context, patience Patience, requests ...[]byte) ([][]byte, error) {
	c := &collector{left: len(requests), done: make(chan struct{})}
	if err := l.Send(bytes.Join(requests, nil), c, len(requests), patience); err != nil {
		return nil, err
	}
	select {
	case <-c.done:
		return c.replies, c.err
	case <-ctx.Done():
		return nil, &Unanswered{context.Cause(ctx)}
	}
}

// Unanswered is the error of a Do whose requests may have run.
type Unanswered struct{ error }

func (u *Unanswered) Unwrap() error { return u.error }

// First is for the result of one request.
func First(replies [][]byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return replies[0], nil
}

type collector struct {
	left    int
	replies [][]byte
	err     error
	done    chan struct{}
}

func (c *collector) Reply(frame []byte, _ *Batch) {
	c.replies = append(c.replies, bytes.Clone(frame))
	c.count()
}

func (c *collector) Fail(err error, sent bool, _ *Batch) {
	if c.err == nil {
		c.err = err
		if sent {
			c.err = &Unanswered{err}
		}
	}
	c.count()
}

func (c *collector) count() {
	c.left--
	if c.left == 0 {
		close(c.done)
	}
}

// Refusal is Redis's own error for a new connection or its handshake.
type Refusal struct {
	Reply []byte
	// Credentials is set when AUTH was refused: what let the client in no longer works.
	Credentials bool
	// Unread is set when Redis turned the connection away without reading from it.
	Unread bool
}

func (r *Refusal) Error() string { return fmt.Sprintf("refused: %s", resp.Text(r.Reply)) }

// IsFull reports whether an error says that Redis is at maxclients.
func IsFull(reply []byte) bool { return resp.HasPrefix(reply, "-ERR max number of clients") }

// IsPassing reports whether an error speaks of the server's present state and not of the request.
func IsPassing(reply []byte) bool {
	return resp.HasPrefix(reply, "-LOADING") || resp.HasPrefix(reply, "-BUSY ") || IsFull(reply)
}
