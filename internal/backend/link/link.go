// Package link is one pipelined connection to Redis.
//
// Any goroutine may queue a request. A writer sends all that is queued in one call, and a reader gives each reply to
// the oldest request's receiver. A link that fails stays failed and sends nothing again: it tells each receiver
// whether its request may have run, and the receiver decides what to do.
package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"seawall/internal/base/clock"
	"seawall/internal/base/memory"
	"seawall/internal/base/netio"
)

// Options are what a link needs from whoever opens it.
type Options struct {
	Memory  *memory.Budget
	OnError func(frame []byte) // sees each error reply before its receiver does
}

// Link is one connection. Its lock is never held while a receiver or the owner is called.
type Link struct {
	options Options
	ctx     context.Context
	cancel  context.CancelCauseFunc

	failedAt clock.Atomic
	unframed atomic.Bool
	paused   atomic.Bool // the reader is holding Redis back
	owner    atomic.Pointer[Owner]

	mu      sync.Mutex
	out     outbox
	pending pending
	reads   uint64 // that brought anything
	readAt  clock.Time
}

// New returns a link that takes requests at once, and sends them when Run has connected it.
func New(ctx context.Context, options Options) *Link {
	l := &Link{options: options, out: outbox{wake: make(chan struct{}, 1)}}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	return l
}

// Run is the link's life: it connects, reads until something breaks, and fails what is left. It reports whether the
// end was the other side's doing.
func (l *Link) Run(connect func(context.Context) (*netio.Conn, error)) (broke bool) {
	var writer sync.WaitGroup
	defer writer.Wait()
	conn, err := connect(l.ctx)
	if err == nil {
		stop := context.AfterFunc(l.ctx, func() { l.hangUp(conn) })
		writer.Go(func() { l.writeLoop(conn) })
		err = (&reader{link: l, conn: conn}).run()
		stop()
		l.hangUp(conn)
	}
	broke = l.ctx.Err() == nil
	l.Fail(err)
	l.failPending()
	return broke
}

// hangUp resets a connection with unanswered requests. Closed gracefully, it would go on retransmitting them, and a
// write could land after later ones that were acknowledged.
func (l *Link) hangUp(conn *netio.Conn) {
	if l.Activity().Busy {
		conn.Reset()
	}
	_ = conn.Close()
}

func (l *Link) failPending() {
	l.mu.Lock()
	left, written := l.pending.takeAll()
	l.out.queued.Reset()
	l.unlockAndWake()

	cause, batch := context.Cause(l.ctx), Batch{Now: clock.Now()}
	if refusal := (*Refusal)(nil); errors.As(cause, &refusal) && refusal.Unread {
		written = 0
	}
	for i, r := range left {
		for range r.count {
			r.receiver.Fail(cause, i < written, &batch)
		}
	}
	if owner := l.owner.Load(); owner != nil {
		(*owner).Lost(&batch)
	}
	batch.Finish()
}

// Send queues count requests that nothing may come between. The receiver is called once for each. An error means that
// nothing was sent and that it will not be called. With a count of 0, raw continues the last request.
func (l *Link) Send(raw []byte, receiver Receiver, count int, patience Patience) error {
	l.mu.Lock()
	if l.Dead() {
		l.mu.Unlock()
		return context.Cause(l.ctx)
	}
	l.out.lone++
	if l.pending.busy() {
		l.out.lone = 0
	}
	l.out.queued.Append(raw)
	l.pending.add(receiver, count, patience)
	if l.out.queued.Len() >= batchFor(len(raw)) || l.out.lone > loneRun {
		l.writeNow()
	}
	l.unlockAndWake()
	return nil
}

// SetOwner gives the link to an owner, or with nil takes it away.
func (l *Link) SetOwner(owner Owner) {
	if owner == nil {
		l.owner.Store(nil)
	} else {
		l.owner.Store(&owner)
	}
}

// Unframe makes the link give its owner bytes as they come, for conversations that are not requests and replies.
func (l *Link) Unframe() { l.unframed.Store(true) }

// HalfClose sends what is queued and then the end of input. Redis answers what it can and ends any wait.
func (l *Link) HalfClose() {
	l.mu.Lock()
	l.out.halfClosed = true
	l.unlockAndWake()
}

var errClosed = errors.New("closed by Seawall")

// Close fails the link's requests and ends it. It does not wait.
func (l *Link) Close() { l.Fail(errClosed) }

// Fail is Close with a cause for the receivers.
func (l *Link) Fail(cause error) {
	l.cancel(cause)
	l.failedAt.CompareAndSwap(0, clock.Now())
}

// Dead reports whether the link has failed.
func (l *Link) Dead() bool { return l.FailedAt() != 0 }

// FailedAt returns when it failed, or 0.
func (l *Link) FailedAt() clock.Time { return l.failedAt.Load() }

// Broke reports whether it has failed other than by Close.
func (l *Link) Broke() bool { return l.Dead() && !errors.Is(l.Cause(), errClosed) }

// Cause returns why it has failed, or nil.
func (l *Link) Cause() error { return context.Cause(l.ctx) }

// Done is closed when the link has failed.
func (l *Link) Done() <-chan struct{} { return l.ctx.Done() }

// Activity is what a link is doing.
type Activity struct {
	Reads  uint64 // that brought anything
	ReadAt clock.Time
	Busy   bool       // a request is unanswered
	Due    bool       // and a healthy server would answer it
	SentAt clock.Time // of the oldest request; 0 until it is written
}

// Activity returns what the link is doing.
func (l *Link) Activity() Activity {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := Activity{Reads: l.reads, ReadAt: l.readAt, Busy: l.pending.busy()}
	if a.Busy {
		oldest := l.pending.oldest()
		a.Due, a.SentAt = oldest.patience != Forever && !l.paused.Load(), oldest.sentAt
	}
	return a
}

// PatienceUntil returns the patience that the unanswered requests sent by a time deserve.
func (l *Link) PatienceUntil(moment clock.Time) Patience {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pending.patienceUntil(moment)
}
