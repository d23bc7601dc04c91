// Package client is one client's connection. Conn owns its socket, its input, the order of its replies and the memory
// that it holds. Mode is the state that its own commands have put it in.
//
// Conn's lock guards all of a client's state, in this package and those above it, and nothing blocks while holding it.
// It comes before the locks of the policy, the replica and links. Nobody takes another client's while holding one.
package client

import (
	"bytes"
	"context"
	"net"
	"sync"

	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/memory"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/replies"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/stats"
)

// Shared is what all connections have in common.
type Shared struct {
	Context context.Context // ends when the last client has gone
	Pool    *backend.Pool
	Memory  *memory.Budget
	Totals  *stats.Server
}

// Phase is how near a connection is to its end. It only moves on.
type Phase uint8

// The phases.
const (
	Open    Phase = iota
	Leaving       // to be closed as soon as that loses nothing
	Closing       // nothing more is dispatched
	Broken        // nor sent again: what the client knows of its connection is no longer true
	Closed
)

// Conn is one client's connection.
type Conn struct {
	sync.Mutex
	Shared
	ID     uint64
	Socket *netio.Conn
	Done   chan struct{}

	Phase  Phase
	Now    clock.Time   // of the latest event
	Config *conf.Config // as it acts
	In     Input
	Stats  stats.Client

	Replies    replies.Queue[*request.Request]
	Barrier    *request.Request // nothing is dispatched until it has finished
	InFlight   int              // requests that Redis, or a goroutine, has yet to answer
	Writes     int              // that are unanswered
	Assembling int              // bytes that requests keep for their replies
	Muted      bool             // replies are kept back until Redis has said that the client may come in

	advance  func()
	flushDue bool // a link's batch will call Flush
	share    memory.Share
	room     sync.Cond
	waiters  int
}

// Init takes over a socket. Every event ends in a call of advance, which is to do all that has become possible.
func (c *Conn) Init(shared Shared, id uint64, socket net.Conn, config *conf.Config, advance func()) {
	c.Shared, c.ID, c.Socket, c.Done, c.Config, c.advance = shared, id, netio.Wrap(socket), make(chan struct{}), config, advance
	c.Now, c.Replies.Conn, c.room.L = clock.Now(), c.Socket, &c.Mutex
	c.Stats.Init(shared.Totals, id)
}

// Enter moves on to a phase, unless the connection is past it.
func (c *Conn) Enter(next Phase) { c.Phase = max(c.Phase, next) }

// Locked runs f as an event, for a goroutine other than the connection's or a link's.
func (c *Conn) Locked(f func()) {
	c.Lock()
	defer c.Unlock()
	c.Now = clock.Now()
	f()
	c.advance()
}

// Offload runs work that may block as if it were a request in flight, and then done as an event.
func (c *Conn) Offload(work, done func()) {
	c.InFlight++
	go func() {
		work()
		c.Locked(func() {
			c.InFlight--
			done()
		})
	}()
}

// Work is Offload for one request.
func (c *Conn) Work(r *request.Request, work, done func()) {
	r.Move(request.Working)
	c.Offload(work, func() {
		r.Move(request.Queued)
		done()
	})
}

// Prepare holds the request, and all behind it, while work runs. next then takes it on.
func (c *Conn) Prepare(r *request.Request, work func(), next func(*request.Request)) {
	c.Barrier = r
	c.Work(r, work, func() {
		if !r.Alone {
			c.Barrier = nil
		}
		next(r)
	})
}

// Touch has the connection go on at the end of a link's batch, so that its replies leave in one write.
func (c *Conn) Touch(batch *link.Batch) {
	c.Now = max(c.Now, batch.Now)
	if !c.flushDue {
		c.flushDue = true
		batch.Later(c)
	}
}

// Flush implements link.Flusher.
func (c *Conn) Flush() {
	c.Lock()
	c.flushDue = false
	c.advance()
	c.Unlock()
}

// Advance is for a caller that has the lock.
func (c *Conn) Advance() { c.advance() }

// NewRequest takes on a command, and gives it its place in the order of replies.
func (c *Conn) NewRequest(spec *command.Spec, args *resp.Request, mode plan.Mode, group *backend.Group) *request.Request {
	r := request.New(spec, mode, group, &c.Assembling)
	r.Args.CopyFrom(args)
	r.ArrivedAt = c.In.At
	c.Replies.Add(&r.Slot, r, len(args.Raw))
	r.Read.Pipelined, r.Read.BesideWrite = r.Slot.Serial > c.In.PipelineFrom || len(c.In.Rest) > 0, c.In.wroteIn == c.In.PipelineFrom
	return r
}

// NoteWrite tells the requests of the pipeline that is being dispatched that it has a write.
func (c *Conn) NoteWrite() {
	if from := c.In.PipelineFrom; c.In.wroteIn != from {
		c.In.wroteIn = from
		for slot := c.Replies.Head(); slot != nil && from < c.Replies.Serial(); slot = slot.Next() {
			slot.Call.Read.BesideWrite = slot.Call.Read.BesideWrite || slot.Serial >= from
		}
	}
}

// Reply answers the command being dispatched, which has no request.
func (c *Conn) Reply(frame []byte) {
	if frame[0] == '-' {
		c.Stats.Errors.Add(1)
	}
	c.Replies.Reply(nil, frame)
}

// OnSuccess makes a Then that changes the connection, under its lock, if the command has worked.
func (c *Conn) OnSuccess(change func(reply []byte) []byte) func([]byte) []byte {
	return request.UnlessError(func(reply []byte) []byte {
		c.Lock()
		defer c.Unlock()
		return change(reply)
	})
}

// Complete gives the request its reply, by way of its Then.
func (c *Conn) Complete(r *request.Request, frame []byte) {
	then := r.Then
	if then == nil {
		c.Finish(r, frame)
		return
	}
	r.Then = nil
	reply := bytes.Clone(frame)
	c.Work(r, func() { reply = then(reply) }, func() { c.Finish(r, reply) })
}

// Finish ends a request, and puts its reply in its place. That is nil if there is none, or no more of it.
func (c *Conn) Finish(r *request.Request, frame []byte) {
	r.Move(request.Done)
	if r.Write.Spec != nil {
		c.Writes--
	}
	if r == c.Barrier {
		c.Barrier = nil
	}
	if r == c.In.Stream.Request {
		c.In.Stream.Request = nil
	}
	if r.Trip.Received == 0 && resp.HasPrefix(frame, "-") && !resp.HasPrefix(frame, "-ASK ") {
		c.Stats.Errors.Add(1)
		c.Pool.NoteError(r.Spec, frame)
	}
	if r.Trip.IsPrivate() && &r.Slot != c.Replies.Head() {
		c.Replies.Answered(&r.Slot)
	}
	c.Assembling -= r.HeldBytes()
	c.Replies.Finish(&r.Slot, frame)
	if len(frame) >= SmallShare/4 && c.Phase != Closed {
		in, out := c.Held(0)
		c.share.Set(c.Memory, in+out)
	}
}

// HangUpAt makes the request's reply, or the one before it, the last that the client gets.
func (c *Conn) HangUpAt(r *request.Request, silently bool) {
	slot := &r.Whole().Slot
	slot.Last, slot.Silent = true, slot.Silent || silently
	c.Enter(Broken)
}

// HasMoreInput reports whether the client has sent anything behind the request.
func (c *Conn) HasMoreInput(r *request.Request) bool {
	return r.Whole().Slot.Serial != c.Replies.Serial() || c.In.Backlog.Len() > 0
}

// Await leaves the first command in the backlog until work, which runs without the lock and may block, is done.
func (c *Conn) Await(work func()) {
	c.In.Wait = plan.ForWork
	go func() {
		work()
		c.Locked(func() { c.In.Wait = plan.ForRoom })
	}()
}

// Write sends what the socket takes at once, and leaves the rest to a goroutine: a slow client stalls no link.
func (c *Conn) Write() {
	if c.Stats.Flush(); c.Muted {
		return
	}
	written, blocked := c.Replies.Flush()
	if written > 0 {
		c.Stats.BytesOut.Add(uint64(written))
	}
	if blocked {
		go c.Locked(func() {
			c.Stats.BytesOut.Add(uint64(c.Replies.WriteRest(c)))
			c.Now = clock.Now()
		})
	}
}

// Refused counts and logs why the client is refused something.
func (c *Conn) Refused(reason stats.Refusal, why string) {
	c.Totals.Refused(reason, c.Socket.RemoteAddr().String(), why)
}

// Evict ends the client at once. It is told why, unless that would land in the middle of its replies.
func (c *Conn) Evict(reason stats.Refusal, why string) {
	c.share.Set(c.Memory, 0) // first, or another client could be ended for the same excess meanwhile
	c.Refused(reason, why)
	if c.Replies.Delivered() {
		c.Reply(resp.OwnError(why))
		c.Write()
	}
	c.Cut()
}

// Cut drops all replies and input. The next advance closes the connection.
func (c *Conn) Cut() {
	c.Enter(Closed)
	c.Replies.Discard()
	c.In.Backlog = netio.Buffer{} // it may be being read, so it is not given back
	c.share.Set(c.Memory, 0)
}
