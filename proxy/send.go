package proxy

import (
	"bytes"

	"seawall/bigkey"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
)

// trip is a call's way to Redis and back.
type trip struct {
	route route
	node  *backend.Node
	via   backend.Sender // in place of the client's shared links, for a command that carries no data
	// preceding is the number of requests that go before it; skip, of their replies still to come.
	preceding, skip int
	asking          bool // its slot is on its way to node
	inFlight        bool
	shared          bool // it rides in a flight
	orphaned        bool // it has been answered without waiting for its link

	streamed     bool  // its request is
	passedOn     bool  // some of that has followed the first arguments
	nextArgument int64 // the size of the one that was arriving when it was dispatched
	received     int   // bytes of a reply that comes in pieces
	discarding   bool  // those are dropped

	setback
}

func (t *trip) isPrivate() bool { return t.route == viaPrivate || t.route == viaOptional }

// forward gives the call to Redis, in as many requests as that takes.
func (s *session) forward(c *call) {
	switch {
	case c.trip.route == viaEveryNode:
		s.fanOut(c)
	case !c.spec.Has(command.Split) || !s.sendInParts(c):
		s.send(c)
	}
}

var asking = resp.Command("ASKING")

// send gives the call to its node. It never finishes the call: one that cannot go joins the resends.
func (s *session) send(c *call) {
	t := &c.trip
	if s.phase >= broken || s.resends.precede(c) || s.owesDelete(c) {
		s.resends.add(c)
		return
	}
	// A read that was put off goes ahead of the other resends, whose MULTI may be on the private link without its EXEC.
	if c.whole().read.putOff && t.route == viaOptional && (len(s.resends.calls) > 0 || s.txn.Open) {
		t.route = viaShared
	}
	raw := c.outgoing().Raw
	t.skip = t.preceding
	if t.asking || t.preceding > 0 {
		raw = c.withPreceding(raw)
	}
	if s.flow.inFlight == 0 {
		s.chooseLinks(c)
	}
	carrier, err := s.sendRaw(c, raw)
	if err != nil {
		s.failed(c, err)
		return
	}
	t.inFlight = true
	s.flow.inFlight++
	if whole := c.whole(); whole.write.Spec != nil {
		s.written.note(c, carrier)
		s.sendFollowUps(c)
	}
}

// withPreceding puts the preceding requests before the call's own. ASKING holds for one command, or one transaction.
func (c *call) withPreceding(raw []byte) []byte {
	var ask []byte
	if c.trip.asking {
		ask, c.trip.skip = asking, c.trip.skip+1
	}
	if c.trip.asking && c.exec == nil && c.trip.preceding > 0 {
		c.trip.skip++
		return bytes.Join([][]byte{ask, c.preceding, ask, raw}, nil)
	}
	return bytes.Join([][]byte{ask, c.preceding, raw}, nil)
}

// chooseLinks runs with nothing in flight, when any link will do.
func (s *session) chooseLinks(c *call) {
	clear(s.flow.links)
	s.flow.links = s.flow.links[:0]
	if t := &c.trip; t.route == viaShared && t.via == nil && c.repeatable() && !c.read.putOff && c.split.whole == nil &&
		s.now >= s.flow.sharedUntil && c.group.Stalled(t.node, s.id) {
		t.route = viaOptional
	}
}

// sendRaw returns the link that carries the call, or nil for one that carries no data.
func (s *session) sendRaw(c *call, raw []byte) (*backend.Link, error) {
	switch t := &c.trip; {
	case t.isPrivate():
		l, err := s.privateTo(t.node, c.mode)
		if err != nil {
			return nil, err
		}
		if c.spoils {
			l.Spoil()
		}
		return l.Link, l.Forward(raw, c, t.skip+1, c.patience())
	case t.via != nil:
		return nil, t.via.Send(t.node, s.id, raw, c, t.skip+1, c.patience())
	default:
		l, err := s.sharedTo(c.group, t.node)
		if err != nil {
			return nil, err
		}
		return l, l.Send(raw, c, t.skip+1, c.patience())
	}
}

func (s *session) sharedTo(group *backend.Group, node *backend.Node) (*backend.Link, error) {
	for _, l := range s.flow.links {
		if l.group == group && l.Node() == node {
			if node.Outage() != nil {
				return l.Link, node.Refusal()
			}
			return l.Link, nil
		}
	}
	l, err := group.Link(node, s.id)
	if err == nil {
		s.flow.links = append(s.flow.links, sharedLink{group, l})
	}
	return l, err
}

// Expects implements private.Request.
func (c *call) Expects() (*command.Spec, int) {
	if c.trip.skip > 0 {
		return nil, 0
	}
	return c.spec, c.req.Len()
}

// Reply implements link.Receiver.
func (c *call) Reply(frame []byte, batch *link.Batch) {
	s := c.s
	s.mu.Lock()
	switch {
	case c.trip.skip > 0:
		c.trip.skip--
		c.exec.sawQueued(frame)
	case !s.returned(c, batch):
	case s.asksAgain(c, len(frame)):
		s.askAgain(c)
	default:
		s.noteSize(c, len(frame))
		s.answer(c, frame)
	}
	s.mu.Unlock()
}

// Fail implements link.Receiver.
func (c *call) Fail(err error, sent bool, batch *link.Batch) {
	s := c.s
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.trip.skip > 0:
		c.trip.skip--
	case s.returned(c, batch):
		s.interrupted(c, err, sent)
	}
}

// returned takes a call back from its link, and reports whether it is still waited for.
func (s *session) returned(c *call, batch *link.Batch) bool {
	if c.trip.orphaned {
		c.Release()
		return false
	}
	s.land(c)
	s.touch(batch)
	c.read.reader.SentAt = batch.SentAt
	if !c.blocks && !c.read.putOff && batch.SentAt != 0 {
		s.timings.add(s.stats, timing{c.read.reader.ArrivedAt, batch.SentAt, batch.Now})
		s.noteIfLate(c, c.trip.node, batch.Now.Sub(batch.SentAt))
	}
	return true
}

func (s *session) land(c *call) {
	c.trip.inFlight = false
	s.flow.inFlight--
	if c.trip.shared {
		c.trip.shared = false
		s.flow.sharing--
	}
}

func (s *session) noteSize(c *call, size int) {
	s.flow.fitWindow(size)
	if size >= bulkyReply {
		s.flow.privateUntil = s.now.Add(privateSpell)
	}
	if c.keyAt != 0 && (size >= bulkyReply || c.trip.route == viaOptional) {
		s.srv.bulky.note(c.key.Hash, c.spec, size)
	}
}

// answer takes Redis's reply to a call.
func (s *session) answer(c *call, frame []byte) {
	switch {
	case frame[0] == '-' && s.recoverFrom(c, frame):
	case c.inMulti && bytes.Equal(frame, resp.Queued):
		c.queued = true
		s.endOpenEnded(c, nil)
		s.finish(c, frame)
	default:
		if c.read.spec != nil && (c.key.Rule != nil || c.spec == command.MGet) && !c.inMulti && !c.verbatim && frame[0] != '-' {
			s.offerCopies(c, frame)
		}
		s.conclude(c, frame)
	}
}

// conclude lets the policy see what a command did, and then gives the client the reply.
func (s *session) conclude(c *call, frame []byte) {
	if c.split.whole != nil {
		s.concludePart(c, frame)
		return
	}
	s.observe(c, frame)
	if c.then != nil && c.trip.isPrivate() { // it holds the reply up. An EXEC has only just got its own
		s.replies.Answered(&c.slot)
	}
	s.measure(c, frame, len(frame))
	if c.read.style != command.NoMiss {
		s.concludeRead(c, frame)
	} else {
		s.complete(c, frame)
	}
}

// observe takes the reply, or its start, before the client has any of it.
func (s *session) observe(c *call, frame []byte) {
	s.endOpenEnded(c, frame)
	switch spec := c.spec; {
	case c.write.Spec != nil:
		s.wrote(c, frame)
	case spec.Has(command.Conn):
		s.sawStateReply(c, frame)
	case isNews(spec, frame) && c.read.preset == nil:
		s.fence()
	case c.mode == stranger && spec.Has(command.Write) && frame[0] != '-': // it needed no password after all
		s.srv.copies.DropAll()
	}
}

// measure notes what a reply of size bytes, which begins with head, reveals of its keys' sizes.
func (s *session) measure(c *call, head []byte, size int) {
	if c.mode == stranger || c.keyAt == 0 && !c.spec.Has(command.Flush) {
		return
	}
	if c.read.heat != nil && head[0] != '-' && (c.spec != command.MGet || c.req.Len() == 2) {
		c.read.heat.SetReply(head, size)
	}
	s.srv.bigKeys.Replied(&bigkey.Command{DB: c.group.Identity.DB, Spec: c.spec, Request: &c.req, Reply: head, ReplySize: int64(size)})
}

// timing is when a request arrived, when it went to Redis and when Redis answered.
type timing struct{ arrived, sent, answered clock.Time }

// timings counts the calls of one pipeline together, as they mostly share their timing.
type timings struct {
	last  timing
	count uint64
}

func (t *timings) add(stats *sessionStats, next timing) {
	if next != t.last {
		t.flush(stats)
		t.last = next
	}
	t.count++
}

func (t *timings) flush(stats *sessionStats) {
	if t.count == 0 {
		return
	}
	atRedis := t.last.answered.Sub(t.last.sent)
	if t.last.sent != 0 {
		stats.backendTime.Observe(atRedis, t.count)
	}
	stats.proxyTime.Observe(clock.Now().Sub(t.last.arrived)-atRedis, t.count)
	t.count = 0
}
