package proxy

// What Seawall answers by itself while Redis is away, for a rule's outage: the handshakes of clients that it has lately
// seen accepted; reads of declared keys, from their copies or else with a miss; and the refills of those misses, which
// it keeps. Deletes that fail are owed, and are carried out before the key is next used.

import (
	"errors"
	"slices"
	"time"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/copies"
	"seawall/proxy/internal/deleter"
)

// absenceOf returns the node's outage, if it has one.
func absenceOf(node *backend.Node) (_ hotkey.Outage, ok bool) {
	if outage := node.Outage(); outage != nil {
		return hotkey.Outage{Epoch: node.EpochEndedBy(outage), Since: outage.SilentSince}, true
	}
	return hotkey.Outage{}, false
}

var noAuth = resp.Error("NOAUTH Authentication required.")

// answerWithoutRedis takes a call that has failed, and reports whether it has dealt with it.
func (s *session) answerWithoutRedis(c *call) bool {
	away, ok := absenceOf(c.trip.node)
	if !ok && isAsGoodAsAway(c.trip.failure) {
		away, ok = hotkey.Outage{Epoch: c.trip.node.Epoch(), Since: c.trip.failedAt}, true
	}
	switch {
	case !ok:
		return false
	case c.mode == stranger && s.who.access == locked && !clientcmd.IsLogin(c.spec, &c.req):
		s.conclude(c, noAuth)
		return true
	case c.spec.Has(command.Read) || c.read.style != command.NoMiss:
		return s.readWithoutRedis(c, away, true)
	case c.write.Spec != nil:
		return c.trip.losses == 0 && s.keepRefill(c, away)
	}
	return s.greet(c, away)
}

// isAsGoodAsAway reports whether a node that answers is of no use to the call: it serves no data, or cannot yet delete
// the key's old value.
func isAsGoodAsAway(failure error) bool {
	refusal, ok := errors.AsType[*link.Refusal](failure)
	return ok && (backend.IsOutOfService(refusal.Reply) || errors.As(failure, new(*deleter.NoWrites)))
}

// greet answers a command that libraries send on connecting. PHP connects for every request.
func (s *session) greet(c *call, away hotkey.Outage) bool {
	change := clientcmd.ReadChange(c.spec, &c.req)
	next := change.Apply(c.group.Identity)
	switch {
	case !s.config.Defences.Replica || s.now.Sub(away.Since) >= s.srv.engine.LongestOutage() || s.state() > pinned || len(s.private.Links) > 0:
		return false
	case change.Login == nil && s.who.access != admitted:
		return false
	case (change.Login != nil || change.DB != nil) && !s.srv.pool.Accepted(next.Credentials, next.DB):
		return false
	}
	reply := clientcmd.Handshake(c.spec, &c.req, c.trip.node.Capabilities(), c.group.Identity.RESP3)
	if reply != nil {
		s.count(status.OutageAnswered)
		s.complete(c, reply)
	}
	return reply != nil
}

// servesInOutage looks at the key's family too: a lock or a login that a broad glob covers must never read as a miss.
func (s *session) servesInOutage(key *policy.Key, away hotkey.Outage) bool {
	return key.Rule != nil && s.config.Defences.Replica && s.now.Sub(away.Since) < key.Rule.Outage && s.srv.engine.IsCache(key)
}

// whileAway returns what Seawall holds for a read, if the node does not answer. That need not be an outage yet.
func (s *session) whileAway(key *policy.Key, q *question, group *backend.Group, node *backend.Node) []byte {
	if since := node.UnreachableSince(); since != 0 {
		return s.heldValue(key, q, group, hotkey.Outage{Epoch: node.EpochEndedBy(node.Outage()), Since: since})
	}
	return nil
}

func (s *session) heldValue(key *policy.Key, q *question, group *backend.Group, away hotkey.Outage) (value []byte) {
	if !s.servesInOutage(key, away) {
		return nil
	}
	replica, query := s.srv.copies, q.query(key, group)
	if refill := replica.KeptRefill(query, away, s.now); refill != nil {
		value = copies.Answer(refill, q.spec, q.req, q.field, group.Identity.RESP3, s.now)
	}
	switch {
	case value != nil:
	case q.style == command.MissZero: // it says that the key is there only if a GET could then have it
		if replica.ForOutage(q.followingRead(key, group), away, s.now) != nil {
			value = q.style.Present()
		}
	case q.hasLastReply():
		value = replica.ReplyForOutage(query, q.firstField(), away, s.now)
	case q.spec.Has(command.Copy):
		value = replica.ForOutage(query, away, s.now)
	}
	switch {
	case value == nil:
	case q.style.Probes(): // the read that follows it is counted
		s.srv.engine.Vouched(key, s.now)
	default:
		s.srv.engine.ServedInOutage(key)
	}
	return value
}

// vouchHolds is within tracking.Bound, though it is measured in tenths of a second.
const vouchHolds = 800 * time.Millisecond

// vouchedValue returns the value that a probe has promised. Its application would take a miss for a row without content:
//
//	Seawall answers EXISTS with 1 → Redis comes back empty → the GET misses
func (s *session) vouchedValue(c *call, key *policy.Key) []byte {
	q := &c.read.question
	if q.style.Probes() || c.spec == command.MGet || c.mode >= exact || !s.srv.engine.IsVouchedFor(key, s.now, vouchHolds) {
		return nil
	}
	past := s.routes.ForKey(key.Name).LastOutage()
	if past == nil {
		return nil
	}
	return s.heldValue(key, q, c.group, hotkey.Outage{Epoch: past.Epoch, Since: past.SilentSince})
}

// readWithoutRedis reports whether the read has finished, or is parked.
func (s *session) readWithoutRedis(c *call, away hotkey.Outage, mayWait bool) bool {
	whole, q := c.whole(), &c.read.question
	switch {
	case c.mode >= exact || c.verbatim || q.spec == nil || c.keyAt == 0 || c.req.Len() > 2 && c.spec.HasKeyList() && c.spec != command.MGet:
		return false
	case c == whole && c.read.putOff && s.isSealed(c):
		s.settle(c)
		return true
	case c.spec == command.MGet:
		return s.readManyWithoutRedis(c, away, mayWait)
	}
	if value := s.heldValue(&c.key, q, c.group, away); value != nil {
		s.finish(c, value)
		return true
	}
	return q.style != command.NoMiss && s.servesInOutage(&c.key, away) && s.missWithoutRedis(c, q.absent(c.group.Identity.RESP3), mayWait)
}

func (s *session) readManyWithoutRedis(c *call, away hotkey.Outage, mayWait bool) bool {
	whole, served := c.whole(), true
	s.eachKey(c, func(key *policy.Key, _ int) { served = served && s.servesInOutage(key, away) })
	if !served {
		return false
	}
	if c == whole {
		s.dropPieces(c)
		c.beginPieces()
	}
	s.eachKey(c, func(key *policy.Key, position int) {
		index := position - 1
		if c != whole {
			index = c.indexes[index]
		}
		if s.mayCopy(key, c.spec) && !s.exceeds(len(whole.values), queueShare) {
			if value := s.heldValue(key, &c.read.question, c.group, away); value != nil {
				s.setPiece(whole, index, value, true)
			}
		}
	})
	if c == whole {
		return s.missWithoutRedis(c, c.appendPieces(nil), mayWait)
	}
	whole.read.outage, whole.trip.node, c.read.reader.SentAt = true, c.trip.node, s.now
	s.concludePart(c, nil)
	return true
}

func (s *session) missWithoutRedis(c *call, frame []byte, mayWait bool) bool {
	c.read.outage, c.read.reader.SentAt = true, clock.Now()
	if s.judge(c, frame, mayWait) {
		return true
	}
	c.read.outage, c.trip.overBudget = false, true
	return false
}

// rescueReads answers the reads at the head of the queue that were sent to a node which has since stopped answering.
// Their links still hold them, and their replies are ignored.
func (s *session) rescueReads() {
	for slot := s.replies.Head(); slot != nil && s.phase != closed; slot = s.replies.Head() {
		c, t := slot.Call, &slot.Call.trip
		if !t.inFlight || t.received > 0 || t.discarding || !c.spec.Has(command.Read) || c.key.Rule == nil || t.node.UnreachableSince() == 0 {
			return
		}
		c.refs++
		away, isOutage := absenceOf(t.node)
		switch {
		case isOutage && s.readWithoutRedis(c, away, false):
		case !isOutage && c.read.copyable && s.finishFromCopy(c):
		default:
			c.refs--
			return
		}
		if l := s.private.To(t.node, s.routes); l != nil && t.isPrivate() {
			l.Spoil()
		}
		s.land(c)
		t.orphaned = true
	}
}

func (s *session) finishFromCopy(c *call) bool {
	if c.req.Len() > 2 && c.spec == command.MGet {
		return false
	}
	value := s.whileAway(&c.key, &c.read.question, c.group, c.trip.node)
	if value != nil {
		s.replies.Write(&c.slot, c.read.header())
		s.finish(c, value)
	}
	return value != nil
}

// keepRefill acknowledges a write that answers a miss, and keeps it in place of Redis. Whatever Redis still has under
// the key is older, so its delete is owed, and without room for that the write is not acknowledged.
func (s *session) keepRefill(c *call, away hotkey.Outage) bool {
	w, engine, replica := &c.write.Write, s.srv.engine, s.srv.copies
	if c.mode >= exact || c.verbatim || c.split.whole != nil || c.trip.route == viaEveryNode {
		return false
	}
	w.Now, w.Changed = s.now, true
	isRefill := c.keyAt != 0
	s.eachKey(c, func(key *policy.Key, position int) {
		w.Position = position
		if w.IsSideKey() {
			return
		}
		before := replica.KeptRefill(keyQuery(key, c.group), away, s.now)
		continues := before != nil && (c.spec.Has(command.Expiry) || c.spec.Has(command.Adds) && engine.JustRefilled(key, s.now))
		isRefill = isRefill && s.srv.deleter.CanOwe(key.Hash, key.Name) && copies.Keepable(before, w) && s.servesInOutage(key, away) &&
			s.routes.ForKey(key.Name) == c.trip.node && (continues || engine.AwaitsRefill(key, w))
	})
	if !isRefill {
		return false
	}
	var reply []byte
	s.eachKey(c, func(key *policy.Key, position int) {
		w.Position = position
		if w.IsSideKey() {
			return
		}
		query := keyQuery(key, c.group)
		before := replica.KeptRefill(query, away, s.now)
		refill := copies.Refilled(before, w, engine.Leases.Outstanding(key.Hash, s.now).Nils > 0)
		reply = copies.Acknowledgement(before, &refill, w)
		if key.Rule != nil { // another client may just have shown it to be state
			replica.KeepRefill(query, refill, away, key.Rule.Outage, s.now)
		}
		s.endLastReplies(c, key, w.Value() != nil || w.Spec.Has(command.Adds))
		var fields [][]byte // an object must not come back without some of its fields, but a whole cache may
		if p := key.Framework(); !refill.Whole && (w.Script != nil || p != nil && p.CachesInHashes) {
			fields = slices.Collect(w.Fields())
		}
		s.srv.deleter.Owe(key.Hash, key.Name, c.group, fields...)
		engine.Wrote(key, w)
	})
	s.count(status.OutageKept)
	s.finish(c, reply)
	return true
}

// oweDelete takes a key of a write that has failed.
func (s *session) oweDelete(c *call, key *policy.Key) {
	w := &c.write.Write
	removes := c.spec == command.Del || c.spec == command.Unlink || w.RemovesFields() && !w.IsSideKey()
	switch {
	case !removes || key.Rule == nil || !s.config.Defences.Breaker || !s.srv.engine.IsCache(key):
	case c.trip.streamed: // only some of its fields are known
		s.srv.deleter.Owe(key.Hash, key.Name, c.group)
	default:
		s.srv.deleter.Owe(key.Hash, key.Name, c.group, slices.Collect(w.Fields())...)
	}
}

// owedHashes lists the keys of the call that have a delete owed.
func (s *session) owedHashes(c *call) (hashes []uint64) {
	if c.mode >= stranger {
		return nil
	}
	members := []*call{c}
	if c.exec != nil {
		members = c.exec.members
	}
	for _, member := range members {
		for _, position := range member.spec.AppendKeys(nil, &member.req) {
			if hash := keyHash(c.group.Identity.DB, member.req.Arg(position)); s.srv.deleter.Owes(hash) {
				hashes = append(hashes, hash)
			}
		}
	}
	return hashes
}

func (s *session) owesDelete(c *call) bool {
	return s.srv.deleter.OwesAny() && len(s.owedHashes(c)) > 0
}

// payDeletes takes the first of the resends. In an outage the call fails here and not at its link: were the outage to
// end in between, the call would overtake the delete.
func (s *session) payDeletes(c *call) {
	if outage := c.trip.node.Outage(); outage != nil {
		s.failed(c, outage.Cause)
		return
	}
	hashes := s.owedHashes(c)
	s.resendAfter(c, func() {
		if err := s.srv.deleter.Pay(s.srv.ctx, hashes); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			c.trip.fail(err, s.resends.sent, clock.Now())
		}
	})
}
