package proxy

import (
	"bytes"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/policy"
	"seawall/proxy/internal/replies"
	"seawall/proxy/internal/txn"
)

// call is one command, from its dispatch until its reply is in the output. Its session's lock guards it. Only finish
// ends it, and after that it must not be touched.
type call struct {
	slot replies.Slot[*call]
	callState
	callBuffers
}

type callState struct {
	s     *session
	refs  int // the reply queue, a transaction, and a link that is no longer waited for
	spec  *command.Spec
	mode  mode // of the connection when it came
	group *backend.Group
	key   policy.Key // the first
	keyAt int        // its position; 0 without one
	// then, if set, turns the reply of Redis into the one for the client. It runs on a goroutine of its own, without the lock.
	then func(reply []byte) []byte

	trip   trip
	read   readState
	write  writeState
	split  splitState
	script scriptState
	exec   *execution // set on an EXEC that ends a transaction

	alone, blocks   bool // see plan
	verbatim        bool // it is irregular or streamed, and cannot be rewritten
	spoils          bool // it changes its private link for good
	inMulti, queued bool
	openEnded       bool // counted in the session's blocking
	unknown         bool // counted in its private set's Unknown
}

// callBuffers survive reuse.
type callBuffers struct {
	req        resp.Request
	rewritten  resp.Request // what Redis gets in place of req, unless it is empty
	preceding  []byte       // requests that go just before it, whose replies are dropped
	text       []byte       // of key
	firstReply []byte       // of a read that was put off; or the start of a reply that is streamed
	pieces     []piece      // of a split MGET, one for each key
	values     []byte       // of the pieces
	indexes    []int        // of a part: which of the whole's keys it has
}

var calls = sync.Pool{New: func() any { return new(call) }}

// keptBytes bounds what a pooled call holds on to.
const keptBytes = 128 << 10

func (s *session) blankCall(spec *command.Spec, m mode) *call {
	c := calls.Get().(*call)
	c.s, c.refs, c.spec, c.mode, c.group = s, 1, spec, m, s.who.group
	c.read.reader.Conn, c.read.reader.ArrivedAt = s.parking.conn, s.in.at
	return c
}

// newCall takes on the command being dispatched, as planned, and gives it its place in the order of replies.
func (s *session) newCall(req *resp.Request) *call {
	x, p := &s.scratch, &s.scratch.plan
	c := s.blankCall(p.spec, x.situation.mode)
	c.req.CopyFrom(req)
	s.replies.Add(&c.slot, c, len(req.Raw))
	if x.keyAt != 0 && p.spec != command.Unlisted {
		c.takeKey(&x.key, x.keyAt)
	}
	c.trip.route, c.trip.node = p.route, s.nodeFor(c.mode, c.spec, req, c.key.Name)
	c.alone, c.blocks, c.trip.streamed = p.alone, p.blocks, x.situation.streamed
	c.verbatim = req.Irregular || c.trip.streamed
	if c.alone {
		s.flow.barrier = c
	}
	if !c.spec.Repeatable() {
		s.flow.lastOnce = c.slot.Serial
	}
	c.inMulti = s.txn.Open
	if c.inMulti && txn.IsMember(c.spec) {
		c.refs++
		s.txn.Add(c, len(req.Raw))
	}
	if c.blocks || c.spec.Has(command.Unknown) {
		s.beginOpenEnded(c)
	}
	return c
}

// takeKey gives the call a key that was resolved from the same argument of its request.
func (c *call) takeKey(key *policy.Key, position int) {
	c.key, c.keyAt = *key, position
	c.key.Name = c.req.Arg(position)
	c.key.Text = c.key.Name
	if len(key.Text) != len(key.Name) {
		c.text = append(c.text[:0], key.Text...)
		c.key.Text = c.text
	}
}

// Release implements replies.Call and txn.Member.
func (c *call) Release() {
	c.refs--
	if c.refs > 0 {
		return
	}
	c.callState = callState{}
	if cap(c.req.Raw)+cap(c.rewritten.Raw)+cap(c.preceding)+cap(c.firstReply)+cap(c.values) > keptBytes {
		c.callBuffers = callBuffers{}
	}
	c.rewritten.Raw, c.preceding, c.firstReply, c.pieces, c.values = c.rewritten.Raw[:0], c.preceding[:0], c.firstReply[:0], c.pieces[:0], c.values[:0]
	calls.Put(c)
}

// whole returns the call that the client knows: this one, unless it is a part.
func (c *call) whole() *call {
	if c.split.whole != nil {
		return c.split.whole
	}
	return c
}

func (c *call) isRewritten() bool { return len(c.rewritten.Raw) > 0 }

// outgoing returns the request as Redis is to get it.
func (c *call) outgoing() *resp.Request {
	if c.isRewritten() {
		return &c.rewritten
	}
	return &c.req
}

// rewrite builds the outgoing request from the client's. The caller adds the further arguments.
func (c *call) rewrite(further int, change func(i int, arg []byte) []byte) {
	c.rewritten.Begin(c.req.Len() + further)
	for i := range c.req.Len() {
		c.rewritten.Add(change(i, c.req.Arg(i)))
	}
}

// replace has Redis get another request altogether.
func (c *call) replace(raw []byte) {
	c.rewritten.Raw, c.rewritten.Args = append(c.rewritten.Raw[:0], raw...), c.rewritten.Args[:0]
}

// precede adds a request that goes just before the call's own.
func (c *call) precede(raw []byte) {
	c.preceding, c.trip.preceding = append(c.preceding, raw...), c.trip.preceding+1
}

func (c *call) patience() link.Patience {
	switch large := len(c.req.Raw) >= largeRequest; {
	case c.blocks || c.trip.streamed: // the second waits for its own client
		return link.Forever
	case c.spec.Has(command.Slow) && (c.spec.Has(command.All|command.Flush|command.Unknown) || large):
		return link.VerySlow
	case c.spec.Has(command.Slow) && (c.spec != command.Del || !c.isRewritten()) || large:
		return link.Slow
	}
	return link.Quick
}

// repeatable reports whether running the call twice does no harm.
func (c *call) repeatable() bool {
	return (c.spec.Repeatable() || c.read.preset != nil) && !c.inMulti && !c.blocks && !c.verbatim
}

// prepare holds the call, and all behind it, while work runs without the lock. next then takes it on.
func (s *session) prepare(c *call, work func(), next func(*session, *call)) {
	s.flow.barrier = c
	s.offload(work, func() {
		if !c.alone {
			s.flow.barrier = nil
		}
		next(s, c)
	})
}

// unlessError makes a then that replaces the reply of a command that has worked. One that was queued by a
// transaction unknown to Seawall has not.
func unlessError(replace func(reply []byte) []byte) func([]byte) []byte {
	return func(reply []byte) []byte {
		if resp.IsError(reply) || bytes.Equal(reply, resp.Queued) {
			return reply
		}
		return replace(reply)
	}
}

// onSuccess makes a then that changes the session, under its lock, if the command has worked.
func (s *session) onSuccess(change func(reply []byte) []byte) func([]byte) []byte {
	return unlessError(func(reply []byte) []byte {
		s.mu.Lock()
		defer s.mu.Unlock()
		return change(reply)
	})
}

// complete gives the call its reply, by way of its then.
func (s *session) complete(c *call, frame []byte) {
	then := c.then
	if then == nil {
		s.finish(c, frame)
		return
	}
	c.then = nil
	reply := bytes.Clone(frame)
	s.offload(func() { reply = then(reply) }, func() { s.finish(c, reply) })
}

// finish puts the reply, or the last piece of one, in its place. It is nil for none.
func (s *session) finish(c *call, frame []byte) {
	if c.write.Spec != nil {
		s.flow.writes--
	}
	if c == s.flow.barrier {
		s.flow.barrier = nil
	}
	if c == s.in.stream.call {
		s.in.stream.call = nil
	}
	if c.trip.received == 0 && resp.HasPrefix(frame, "-") {
		s.stats.errors.Add(1)
		s.srv.pool.NoteError(c.spec, frame)
	}
	if c.trip.route == viaEveryNode {
		for _, node := range s.routes.Nodes {
			s.noteIfLate(c, node, s.now.Sub(c.read.reader.ArrivedAt))
		}
	}
	if c.trip.isPrivate() && &c.slot != s.replies.Head() {
		s.replies.Answered(&c.slot)
	}
	s.flow.assembling -= len(c.values) + len(c.firstReply)
	wasParked := s.parking.finished(c)
	s.replies.Finish(&c.slot, frame)
	if len(frame) >= smallShare/4 {
		s.account()
	}
	if wasParked {
		s.unpark()
	}
}

// finishSilently ends a call to which Redis would give no reply.
func (s *session) finishSilently(c *call) { s.finish(c, nil) }

// keepFirstReply is counted as held until the call finishes.
func (s *session) keepFirstReply(c *call, frame []byte) {
	s.flow.assembling += len(frame) - len(c.firstReply)
	c.firstReply = append(c.firstReply[:0], frame...)
}
