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

// isAdmitted reports whether the client's login is known to hold at the key's node.
func (s *session) isAdmitted(key *policy.Key) bool {
	if s.who.group.Identity.Command == "" {
		return true
	}
	node := s.routes.ForKey(key.Name)
	if l := s.private.To(node, s.routes); l != nil || s.who.group.Unshared() {
		return l != nil && l.SignedIn()
	}
	return s.who.group.Admitted(node, s.id)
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

// offerCopies shows the replica the values in a node's reply.
func (s *session) offerCopies(c *call, frame []byte) {
	if c.spec != command.MGet {
		s.offerCopy(c, &c.key, frame)
		return
	}
	value, rest := resp.Cut(resp.Body(frame))
	for position := 1; value != nil && position < c.req.Len(); position++ {
		s.offerCopy(c, s.keyAt(c, position), value)
		value, rest = resp.Cut(rest)
	}
}

func (s *session) offerCopy(c *call, key *policy.Key, value []byte) {
	q := &c.read.question
	if key.Rule == nil || !s.config.Defences.Replica || !c.spec.Has(command.Read) && !q.isWrite() {
		return
	}
	node, keeper, query, missing := c.trip.node, s.srv.copies, q.query(key, c.group), q.missesIn(value)
	if missing || !q.isWrite() { // a value of such a read replaces its copy
		keeper.Compare(&query, value, missing && q.field == 0 && q.style != command.MissRange, node.Epoch(), s.now)
	}
	switch {
	case missing || c.trip.asking || c.trip.hops > 0: // a key on the move belongs to no epoch
		return
	case q.isWrite():
		s.keepReply(c, &query, value)
		return
	case !c.read.copyable:
		return
	}
	hot := s.srv.detector.IsHot(key.Hash)
	reply := hotkey.Reply{
		Frame: value, Epoch: node.Epoch(), SentAt: c.read.reader.SentAt, Now: s.now, Hot: hot,
		FieldTTLs: c.spec.Has(command.Fields) && node.Capabilities().FieldTTLs,
	}
	switch keeper.Offer(&query, &reply) {
	case hotkey.Kept:
		s.count(status.ReplicaFetched)
	case hotkey.NeedsWatch:
		if value[0] == '$' && q.field == 0 {
			s.srv.engine.SawValue(key, resp.Text(value))
		}
		if !s.srv.engine.IsCache(key) || s.srv.pool.Routes().ForKey(key.Name) != node {
			return
		}
		if watch, ok := keeper.Watch(&query, &reply, max(key.Rule.Outage, key.Rule.Stale)); ok {
			keeper.Send(watch, node, c.group)
		}
	}
}

// keepReply keeps the reply to a read that is a write, for stale and for outages.
func (s *session) keepReply(c *call, query *hotkey.Query, frame []byte) {
	rule, askedAt := c.key.Rule, c.read.reader.ArrivedAt
	value := hotkey.Value{Frame: frame, Epoch: c.trip.node.Epoch(), ReadAt: askedAt, ExpiresAt: askedAt.Add(c.write.Store.TTL), Keep: max(rule.Outage, rule.Stale)}
	if c.read.preset != nil {
		if expiresAt, known := s.srv.engine.EntryExpiry(c.firstUnit()); known {
			value.ExpiresAt = expiresAt
		}
	}
	if value.Keep > 0 {
		s.srv.copies.KeepReply(query, &value)
	}
}

// staleValue returns the key's last value, as the read would get it, and whether that lasted until its TTL ran out. A
// probe says that the key is there only if a GET could then have it.
func (s *session) staleValue(c *call, key *policy.Key) (value []byte, expired bool) {
	q := &c.read.question
	if c.mode >= exact || !s.mayCopy(key, c.spec) {
		return nil, false
	}
	rule, query := key.Rule, q.query(key, c.group)
	if q.style.Probes() {
		query = q.followingRead(key, c.group)
	} else if q.field != 0 || q.style.IsOfCollection() {
		if value := s.srv.copies.Expired(&query, s.now, rule.Wait); value != nil && s.srv.engine.BridgesExpiry(key) {
			return value, true
		}
	}
	if rule.Stale == 0 {
		return nil, false
	}
	if value = s.srv.copies.Stale(&query, s.now, rule.Stale); value != nil && q.style.Probes() {
		return q.style.Present(), false
	}
	return value, false
}
