package request

import (
	"bytes"
	"cmp"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/plan"
)

// Trip is a request's way to Redis and back.
type Trip struct {
	Carrier Carrier
	Route   plan.Route
	Node    *backend.Node
	Via     backend.Sender // in place of the client's shared links, for a command that carries no data
	TakenAt clock.Time     // from the input, where it may have waited for the replies to earlier ones
	SentAt  clock.Time

	Skip      int  // replies that are still to come before its own
	preceding int  // requests that go before it
	Asking    bool // its slot is on its way to Node
	Shared    bool // it rides on another client's identical read
	Orphaned  bool // it has been answered without waiting for its link

	Streamed     bool  // its arguments are sent as they arrive
	PassedOn     bool  // more than the first of them have been
	NextArgument int64 // the size of the one that was arriving when it was dispatched
	Received     int   // bytes of a reply that comes in pieces
	Discarding   bool  // those are dropped
	Unwanted     bool  // and the read is not to be asked again

	Setback
}

// IsPrivate reports whether it goes by the client's own link.
func (t *Trip) IsPrivate() bool { return t.Route == plan.ViaPrivate || t.Route == plan.ViaOptional }

// Setback is why a request is to be sent again.
type Setback struct {
	Hops    int    // redirections
	Pauses  bool   // before the next
	Doubted []byte // a script's reply that may or may not be a redirection

	Failure    error      // why it was not sent, or was not answered
	FailedAt   clock.Time // the first time
	After      uint32     // how many of its client's requests had been sent again by the last time
	Losses     uint8      // of connections that had it
	WasHeld    bool
	OverBudget bool // it could have had a miss, had loads_per_second allowed
	PassesDebt bool // it is a read, and Redis cannot take the delete that is owed for its key
}

// Fail records a failure.
func (b *Setback) Fail(err error, resent uint32, now clock.Time) {
	b.Failure, b.After, b.FailedAt = err, resent, cmp.Or(b.FailedAt, now)
}

// Carrier gets what a link says of a request. Its methods are those of link.Streamer, and take the lock themselves.
type Carrier interface {
	Reply(r *Request, frame []byte, batch *link.Batch)
	Fail(r *Request, err error, sent bool, batch *link.Batch)
	Streams(r *Request, head []byte) bool
	Piece(r *Request, data []byte, last bool, batch *link.Batch)
}

// Reply implements link.Receiver.
func (r *Request) Reply(frame []byte, batch *link.Batch) { r.Trip.Carrier.Reply(r, frame, batch) }

// Fail implements link.Receiver.
func (r *Request) Fail(err error, sent bool, batch *link.Batch) {
	r.Trip.Carrier.Fail(r, err, sent, batch)
}

// Streams implements link.Streamer.
func (r *Request) Streams(head []byte) bool { return r.Trip.Carrier.Streams(r, head) }

// Piece implements link.Streamer.
func (r *Request) Piece(data []byte, last bool, batch *link.Batch) {
	r.Trip.Carrier.Piece(r, data, last, batch)
}

// Expects implements private.Request.
func (r *Request) Expects() (*command.Spec, int) {
	if r.Trip.Skip > 0 {
		return nil, 0
	}
	return r.Spec, r.Args.Len()
}

// Precede adds a request that goes just before this one.
func (r *Request) Precede(raw []byte) {
	r.preceding, r.Trip.preceding = append(r.preceding, raw...), r.Trip.preceding+1
}

var asking, multi = resp.Command("ASKING"), resp.Command("MULTI")

// Wire returns all that is to be sent, and sets Skip. ASKING holds for one command, or for one transaction.
func (r *Request) Wire() []byte {
	t, raw := &r.Trip, r.Outgoing().Raw
	t.Skip = t.preceding
	switch {
	case !t.Asking && t.preceding == 0:
		return raw
	case !t.Asking:
		return bytes.Join([][]byte{r.preceding, raw}, nil)
	case r.Exec == nil && t.preceding > 0:
		t.Skip += 2
		return bytes.Join([][]byte{asking, r.preceding, asking, raw}, nil)
	}
	t.Skip++
	return bytes.Join([][]byte{asking, r.preceding, raw}, nil)
}

// IsAssembled reports whether the request is an EXEC that carries its whole transaction.
func (r *Request) IsAssembled() bool { return r.Exec != nil && r.Trip.preceding > 0 }

// Assemble makes an EXEC carry its whole transaction, as its node needs it.
func (r *Request) Assemble() {
	r.preceding, r.Trip.preceding = r.preceding[:0], 0
	r.Precede(multi)
	for _, member := range r.Exec.Members {
		member.Trip.Node = r.Trip.Node
		member.FitScript()
		r.Precede(member.Outgoing().Raw)
		r.Spoils = r.Spoils || member.Spec == command.Unlisted
	}
}
