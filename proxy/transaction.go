package proxy

// On one server a transaction's commands are forwarded as they come. On a cluster the node is not known until a key
// comes, and the slot may move before EXEC. So there Seawall queues the commands itself and sends the whole transaction
// at once. Until EXEC succeeds nothing has run, so a redirected transaction can be sent again.

import (
	"bytes"
	"maps"
	"slices"

	"seawall/internal/backend"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/policy"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/txn"
)

// execution is what an EXEC carries out.
type execution struct {
	members  []*call
	watched  bool
	redirect []byte // the first redirection that a queued command got
}

// isPlain reports whether it is one whose reply goes to the client as it is. A nil one is not.
func (x *execution) isPlain() bool {
	return x != nil && !slices.ContainsFunc(x.members, func(member *call) bool { return member.then != nil })
}

// sawQueued looks at a reply that the client does not get.
func (x *execution) sawQueued(frame []byte) {
	if x != nil && x.redirect == nil && isRedirection(frame) {
		x.redirect = bytes.Clone(frame)
	}
}

// correctTransaction puts what Redis did in the place of what was assumed, once everything is answered.
func (s *session) correctTransaction() {
	if len(s.private.Links) > 0 && s.flow.inFlight == 0 && !s.resends.pending() && !s.private.Relaying && !s.topology.traits().queuesHere {
		s.txn.Correct(s.private.Links[0].Transaction)
	}
}

func (s *session) transact(c *call) {
	switch t := &s.txn; {
	case c.spec == command.Multi:
		t.Open = true
	case c.spec == command.Watch:
		t.Watching = t.Watching || !t.Open
	case c.spec == command.Unwatch && !t.Open:
		t.Watching = false
	case c.spec == command.Discard && t.Open:
		t.End()
	case c.spec == command.Exec:
		s.beforeExec(c)
	}
	s.send(c)
}

func (s *session) beforeExec(c *call) {
	c.write.Spec = command.Exec
	s.flow.writes++
	if !s.txn.Open {
		return
	}
	c.exec = &execution{watched: s.txn.Watching}
	c.exec.members = s.txn.Take()
	if !c.exec.isPlain() {
		c.alone, s.flow.barrier = true, c
	}
	// Since 7.2 a wrong password is left out of EXEC's reply, which then never ends.
	if slices.ContainsFunc(c.exec.members, func(member *call) bool { return clientcmd.IsLogin(member.spec, &member.req) }) {
		c.openEnded = true
		s.blocking.calls++
	}
}

// executed lets the policy see each write of a transaction, and reports whether any may have touched unnamed keys.
func (s *session) executed(c *call, frame []byte) (opaque bool) {
	if c.exec == nil { // Seawall saw no MULTI that worked
		return frame[0] == '*'
	}
	thens := map[int]func([]byte) []byte{}
	results, db, unseen := txn.ResultsOf(frame), c.group.Identity.DB, c.write.mayHaveRun
	for _, member := range c.exec.members {
		reply, index := frame, 0
		member.write.mayHaveRun = unseen
		if member.queued && !unseen {
			reply, index = results.Next()
		}
		if member.spec.Name == "select" && member.queued && reply != nil && !resp.IsError(reply) {
			db = *clientcmd.ReadChange(member.spec, &member.req).DB
		} else if db != c.group.Identity.DB {
			s.moveToDatabase(member, db)
		}
		switch {
		case reply == nil || !member.queued && !unseen:
		case member.write.Spec != nil:
			opaque = s.afterWrite(member, reply) || opaque
		case member.then != nil && !unseen:
			thens[index] = member.then
		}
		if reply != nil && member.queued && !unseen {
			s.measure(member, reply, len(reply))
		}
		member.Release()
	}
	c.exec.members = nil
	if len(thens) > 0 {
		c.then = func(frame []byte) []byte {
			elements := resp.Elements(frame)
			for _, i := range slices.Sorted(maps.Keys(thens)) {
				elements[i] = thens[i](elements[i])
			}
			return slices.Concat(frame[:len(frame)-len(resp.Body(frame))], bytes.Join(elements, nil))
		}
	}
	return opaque
}

// moveToDatabase corrects a command that followed a SELECT in its transaction.
func (s *session) moveToDatabase(c *call, db int) {
	identity := c.group.Identity
	identity.DB = db
	if group, err := s.srv.pool.Join(identity); err == nil {
		group.Leave()
		c.group, c.write.Owner = group, group
		if c.keyAt != 0 {
			c.takeKey(s.resolve(db, c.req.Arg(c.keyAt)), c.keyAt)
		}
	}
}

var (
	crossSlot = resp.Error("CROSSSLOT Keys in request don't hash to the same slot")
	multi     = resp.Command("MULTI")
	unwatch   = resp.Command("UNWATCH")
)

func (s *session) transactOnCluster(c *call) {
	switch t := &s.txn; {
	case c.spec == command.Multi:
		s.beginOnCluster(c)
	case c.spec == command.Watch && !t.FixSlot(c.spec, &c.req):
		s.finish(c, crossSlot)
	case c.spec == command.Watch:
		t.Watching = true
		s.send(c)
	case c.spec == command.Unwatch || c.spec == command.Discard && t.Open:
		s.abandonOnCluster(c, resp.OK)
	case !t.Open: // for Redis's own refusal
		s.send(c)
	case t.Doomed:
		s.abandonOnCluster(c, resp.Error("EXECABORT Transaction discarded because of previous errors."))
	case t.Conflict:
		s.abandonOnCluster(c, resp.NilArray(c.group.Identity.RESP3))
	default:
		c.inMulti, c.trip.node, c.trip.asking = false, s.transactionNode(), t.WatchAsks
		s.beforeExec(c)
		c.assemble()
		s.send(c)
	}
}

func (s *session) beginOnCluster(c *call) {
	group, node := c.group, c.trip.node
	switch rights := group.Rights(node, nil, s.now); {
	case rights == nil:
		s.prepare(c, func() { group.AwaitRights(node, nil) }, (*session).beginOnCluster)
	case rights.NoMulti: // for Redis's own refusal
		s.send(c)
	default:
		s.txn.Open = true
		s.finish(c, resp.OK)
	}
}

// abandonOnCluster ends the transaction and any WATCH without running anything.
func (s *session) abandonOnCluster(c *call, reply []byte) {
	if s.txn.Watching {
		s.private.Repeat(unwatch, nil)
		for _, l := range s.private.Links {
			l.Transaction = txn.State{}
		}
	}
	s.txn.End()
	s.finish(c, reply)
}

// enqueue takes on a command after MULTI on a cluster.
func (s *session) enqueue(c *call) {
	if !s.txn.FixSlot(c.spec, &c.req) {
		s.txn.Doomed = true
		s.finish(c, crossSlot)
		return
	}
	c.trip.node = s.transactionNode()
	switch {
	case cluster.IsLoose(c.spec, &c.req):
		s.vetScript(c, (*session).queue)
	case c.spec.Name == "info":
		s.mergeInfo(c)
		fallthrough
	default:
		s.queue(c)
	}
}

func (s *session) queue(c *call) {
	if c.spec.Has(command.Write) {
		if !s.knowsRights(c, (*session).queue) {
			return
		}
		_ = s.beforeWrite(c)
		s.endCopies(c, false)
	} else if c.spec.Has(command.Read) {
		q := &s.scratch.question
		q.set(c.spec, &c.req)
		s.eachKey(c, func(key *policy.Key, _ int) { _, _ = s.arrive(key, q) })
	}
	c.queued = true
	s.endOpenEnded(c, nil)
	s.finish(c, resp.Queued)
}

func (s *session) transactionNode() *backend.Node {
	if s.txn.WatchNode != nil {
		return s.txn.WatchNode
	}
	if slot, fixed := s.txn.Slot(); fixed {
		return s.routes.ForSlot(slot)
	}
	return s.home()
}

// assemble makes an EXEC carry its whole transaction, as its node needs it.
func (c *call) assemble() {
	c.preceding, c.trip.preceding = c.preceding[:0], 0
	c.precede(multi)
	for _, member := range c.exec.members {
		member.trip.node = c.trip.node
		member.fitScript()
		c.precede(member.outgoing().Raw)
		c.spoils = c.spoils || member.spec == command.Unlisted
	}
}
