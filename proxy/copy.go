package proxy

// What a read needs of the replica besides a hit: the right to a copy, a fence, new copies, and last values.

import (
	"time"

	"seawall/hotkey"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
)

// mayCopy reports whether the key's copies are of use to the command. GET and MGET share theirs, so the user must have
// the right to both.
func (s *session) mayCopy(key *policy.Key, spec *command.Spec) bool {
	if key.Rule == nil || !s.config.Defences.Replica || spec != command.MGet {
		return key.Rule != nil && s.config.Defences.Replica
	}
	rights := s.who.group.Rights(s.routes.ForKey(key.Name), key.Name, s.now)
	return rights != nil && rights.MGet
}

// longestFence: past this, asking Redis is likely to be quicker.
const longestFence = 20 * time.Millisecond

// awaitFence holds a read of a hot key until Redis has reported what the scripts before it wrote.
func (s *session) awaitFence(c *call) {
	node, arrivedAt := c.trip.node, c.read.reader.ArrivedAt
	s.count(status.ReplicaFenced)
	s.prepare(c, func() { node.AwaitFence(arrivedAt, longestFence) }, func(s *session, c *call) {
		if value, _ := s.fromCopy(&c.key, &c.read.question, c.read.heat, arrivedAt); value != nil {
			s.replies.Write(&c.slot, c.read.header())
			s.finish(c, value)
		} else {
			s.forward(c)
		}
	})
}

// offerCopies gives the replica the values in a node's reply.
func (s *session) offerCopies(c *call, frame []byte) {
	if frame[0] == '-' || c.trip.asking || c.trip.hops > 0 {
		return
	}
	q := &c.read.question
	if c.spec != command.MGet {
		if !q.missesIn(frame) {
			s.offerCopy(c, &c.key, frame, c.read.heat != nil)
		}
		return
	}
	value, rest := resp.Cut(resp.Body(frame))
	for position := 1; value != nil && position < c.req.Len(); position++ {
		if key := s.keyAt(c, position); !resp.IsNil(value) {
			s.offerCopy(c, key, value, s.srv.detector.IsHot(key.Hash))
		}
		value, rest = resp.Cut(rest)
	}
}

func (s *session) offerCopy(c *call, key *policy.Key, value []byte, hot bool) {
	if key.Rule == nil {
		return
	}
	node, keeper, query := c.trip.node, s.srv.copies, c.read.query(key, c.group)
	reply := hotkey.Reply{
		Frame: value, Epoch: node.Epoch(), SentAt: c.read.reader.SentAt, Now: s.now, Hot: hot,
		FieldTTLs: c.spec.Has(command.Fields) && node.Capabilities().FieldTTLs,
	}
	switch keeper.Offer(query, &reply) {
	case hotkey.Kept:
		s.count(status.ReplicaFetched)
	case hotkey.NeedsWatch:
		if !s.srv.engine.IsCache(key) || s.srv.pool.Routes().ForKey(key.Name) != node {
			return
		}
		if watch, ok := keeper.Watch(query, &reply, max(key.Rule.Outage, key.Rule.Stale)); ok {
			keeper.Send(watch, node, c.group)
		}
	}
}

// staleValue returns the key's last value, as the read would get it. A probe says that the key is there only if a GET
// could then have it.
func (s *session) staleValue(c *call, key *policy.Key) []byte {
	q := &c.read.question
	switch {
	case key.Rule == nil || key.Rule.Stale == 0 || c.mode >= exact || !s.mayCopy(key, c.spec):
	case q.hasLastReply():
		return s.srv.copies.StaleReply(keyQuery(key, c.group), q.firstField(), s.now, key.Rule.Stale)
	case !q.style.Probes():
		return s.srv.copies.Stale(q.query(key, c.group), s.now, key.Rule.Stale)
	case s.srv.copies.Stale(q.followingRead(key, c.group), s.now, key.Rule.Stale) != nil:
		return q.style.Present()
	}
	return nil
}
