package proxy

// A large reply goes to its client in pieces, as it comes. On a private link Redis is then read no faster than the
// client reads. A shared link cannot be held back, so when memory is short the reply is dropped there, and the read is
// asked again on a private one.

import (
	"seawall/bigkey"
	"seawall/internal/backend/link"
	"seawall/internal/command"
	"seawall/internal/resp"
)

// keptHead is as much of a streamed reply as is needed to judge it.
const keptHead = 4 << 10

// Streams implements link.Streamer.
func (c *call) Streams(head []byte) bool {
	s, t := c.s, &c.trip
	s.mu.Lock()
	defer s.mu.Unlock()
	size := len(head)
	if declared, _ := resp.Header(head); head[0] == '$' {
		size = int(declared)
	}
	switch {
	case t.skip > 0 || t.isPrivate() && s.private.Listener() != nil: // it may be a message
		return false
	case t.orphaned:
		return true
	case c.split.whole != nil:
		t.discarding = s.cannotMerge(len(head) + len(c.split.whole.values))
		return t.discarding
	case c.then != nil || c.spec.Has(command.Conn) && !c.exec.isPlain():
		return false
	}
	if size >= bulkyReply {
		s.noteSize(c, size)
	}
	if size <= s.worthHolding(c) && s.srv.memory.HasRoom(int64(size)) {
		return false
	}
	t.discarding = c.read.putOff && s.isSealed(c) || s.asksAgain(c, size)
	if !t.discarding {
		s.beginReply(c, head)
	}
	return true
}

var tooLargeToMerge = ownError("the reply to this MGET is too large to put together; see limits.total_buffers")

// cannotMerge reports whether the parts of a reply, which cannot be streamed, are too large to wait for the rest of.
// Merging them takes as much again.
func (s *session) cannotMerge(size int) bool {
	return int64(size) > s.config.Limits.TotalBuffers/2 || size > outputShare && s.srv.memory.Exceeded()
}

// worthHolding returns the size up to which the defences should see all of a reply.
func (s *session) worthHolding(c *call) int {
	if c.read.copyable || c.read.style == command.MissNils && c.key.Rule != nil {
		return max(int(s.config.HotKeys.ReplicaSize/8), bulkyReply)
	}
	return bulkyReply
}

func (s *session) beginReply(c *call, head []byte) {
	s.keepFirstReply(c, head[:min(len(head), keptHead)])
	s.replies.Answered(&c.slot) // no push may land inside it
	if l := s.private.To(c.trip.node, s.routes); l != nil && c.trip.isPrivate() {
		l.Transaction.Confirm(c.spec, head)
	}
	c.write.mayHaveRun = c.exec != nil // the replies of its members are not looked at
	s.observe(c, c.firstReply)
	if c.read.style != command.NoMiss && c.read.style != command.MissNils {
		s.counts.hits++
		s.srv.engine.Hit(s.asRead(c, &item{position: c.keyAt, wasMissing: c.read.putOff}, false))
	}
}

// Piece implements link.Streamer.
func (c *call) Piece(data []byte, last bool, batch *link.Batch) {
	s, t := c.s, &c.trip
	s.mu.Lock()
	defer s.mu.Unlock()
	if !t.orphaned && !t.discarding {
		t.received += len(data)
		s.replies.Write(&c.slot, data)
		s.touch(batch)
	}
	switch {
	case !last || !s.returned(c, batch):
	case t.discarding && c.split.whole != nil:
		s.refused(refusedTotal, "the reply to an MGET is too large to put together; see limits.total_buffers")
		s.conclude(c, tooLargeToMerge)
	case t.discarding && c.read.putOff && s.isSealed(c):
		s.settle(c)
	case t.discarding:
		s.askAgain(c)
	default:
		s.noteSize(c, t.received)
		s.measure(c, c.firstReply, t.received)
		if size, _ := resp.Header(c.firstReply); c.spec == command.Get && c.mode != stranger {
			s.srv.bigKeys.Observe(c.key.DB, c.key.Name, c.key.Hash, bigkey.String, size, 0)
		}
		s.finish(c, nil)
	}
}

// asksAgain reports whether a reply of that size is to be dropped. Those behind it then are too, so that the client's
// reads still run in their order.
func (s *session) asksAgain(c *call, size int) bool {
	if size < smallShare/4 && s.resends.from == 0 || c.trip.route != viaShared || c.trip.via != nil {
		return false
	}
	serial := c.slot.Serial
	if from := s.resends.from; from != 0 && serial >= from {
		return true
	}
	if size < smallShare/4 || s.flow.lastOnce >= serial || s.now < s.flow.sharedUntil || s.srv.memory.HasRoom(int64(size)) {
		return false
	}
	s.resends.from = serial
	return true
}

func (s *session) askAgain(c *call) {
	c.trip.route, c.trip.discarding, s.flow.privateUntil = viaOptional, false, s.now.Add(privateSpell)
	s.resends.add(c)
}
