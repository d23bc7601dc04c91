package proxy

// What Seawall answers by itself while Redis is away, for a rule's outage: the handshakes of clients that it has lately
// seen accepted, and reads of declared keys that have copies. Under loads_per_second, GET and MGET also get misses, and
// the plain SETs that answer those are kept. Deletes that fail are owed, and are carried out before the key is next used.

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
	case c.spec.Name == "hello" && c.trip.node.Capabilities().Probed && !c.trip.node.Capabilities().Hello:
		s.complete(c, clientcmd.NoHello)
		return true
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

// isAsGoodAsAway reports whether a node answers, but serves no data.
func isAsGoodAsAway(failure error) bool {
	refusal, ok := errors.AsType[*link.Refusal](failure)
	return ok && backend.IsOutOfService(refusal.Reply)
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
	node, query := s.routes.ForKey(key.Name), q.query(key, group)
	switch {
	case !group.WasAdmitted(node, s.id, away.Since):
	case q.style == command.MissZero: // it says that the key is there only if a GET could then have it
		if query = q.followingRead(key, group); s.srv.copies.ForOutage(&query, away, s.now) != nil {
			value = q.style.Present()
		}
	case q.isWrite() || q.spec.Has(command.Copy):
		value = s.srv.copies.ForOutage(&query, away, s.now)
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
	return c.spec == command.Get && s.servesInOutage(&c.key, away) && s.srv.engine.MissesInOutage(&c.key) && s.missWithoutRedis(c, q.absent(c.group.Identity.RESP3), mayWait)
}

func (s *session) readManyWithoutRedis(c *call, away hotkey.Outage, mayWait bool) bool {
	whole, served := c.whole(), true
	values := make([][]byte, 0, c.req.Len()-1)
	s.eachKey(c, func(key *policy.Key, _ int) {
		var value []byte
		if served && s.mayCopy(key, c.spec) {
			value = s.heldValue(key, &c.read.question, c.group, away)
		}
		values = append(values, value)
		served = served && (value != nil || s.servesInOutage(key, away) && s.srv.engine.MissesInOutage(key))
	})
	size := 0
	for _, value := range values {
		size += len(value)
	}
	if !served || s.exceeds(len(whole.values)+size, queueShare) {
		return false
	}
	if c == whole {
		s.dropPieces(c)
		c.beginPieces()
	}
	for index, value := range values {
		if c != whole {
			index = c.indexes[index]
		}
		if value != nil {
			s.setPiece(whole, index, value, true)
		}
	}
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

// keepRefill acknowledges a plain SET that answers a miss of Seawall's own, and keeps it in place of Redis. Whatever
// Redis still has under the key is older, so its delete is owed, and without room for that the write is not acknowledged.
func (s *session) keepRefill(c *call, away hotkey.Outage) bool {
	w, key, engine := &c.write.Write, &c.key, s.srv.engine
	w.Now, w.Changed = s.now, true
	if c.mode >= exact || c.verbatim || !s.servesInOutage(key, away) || !engine.AnswersInventedMiss(key, w) || !s.srv.deleter.CanOwe(key.Hash, key.Name) {
		return false
	}
	query, value := getQuery(key, c.group), hotkey.Value{Frame: resp.AppendBulk(nil, w.Value()), Epoch: away.Epoch, ReadAt: clock.Now(), Keep: key.Rule.Outage}
	if w.Store.TTL > 0 {
		value.ExpiresAt = s.now.Add(w.Store.TTL)
	}
	s.srv.copies.KeepRefill(&query, &value)
	s.srv.deleter.Owe(key.Hash, key.Name, c.group)
	engine.Wrote(key, w)
	s.count(status.OutageKept)
	s.finish(c, resp.OK)
	return true
}

// oweDelete takes a key of a write that has failed.
func (s *session) oweDelete(c *call, key *policy.Key) {
	w := &c.write.Write
	fields := slices.Collect(w.Fields())
	removes := c.spec == command.Del || c.spec == command.Unlink || w.RemovesFields() && !w.IsSideKey() && len(fields) > 0
	if removes && key.Rule != nil && s.config.Defences.Breaker && s.srv.engine.IsCache(key) {
		s.srv.deleter.Owe(key.Hash, key.Name, c.group, fields...)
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
	return s.srv.deleter.OwesAny() && !c.trip.passesDebt && len(s.owedHashes(c)) > 0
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
		err := s.srv.deleter.Pay(s.srv.ctx, hashes)
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case err == nil:
		case c.write.Spec == nil && errors.As(err, new(*deleter.NoWrites)) && !isAsGoodAsAway(err): // the client's own DEL would have failed too
			c.trip.passesDebt = true
		default:
			c.trip.fail(err, s.resends.sent, clock.Now())
		}
	})
}
