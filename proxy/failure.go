package proxy

// What becomes of a command that Redis does not answer.
//
//	Sent, and its connection lives   it waits, as it would directly
//	Sent, and its connection is lost a read is asked again; for a write the client is closed, as it would be directly
//	Not yet sent                     it is answered without Redis (outage.go), or held until hold after the outage
//	                                 began. It is dropped if its client leaves. After that it fails at once

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/flight"
)

const (
	// maxLosses keeps a read that Redis hangs up on from taking connection after connection down.
	maxLosses = 2
	// grace is how long a command waits, whatever hold is, for a failure to show itself as an outage or to pass.
	grace = 250 * time.Millisecond
)

var (
	errClientGone       = errors.New("the client has gone")
	errOverOutageBudget = errors.New("the database has all the misses that it may take")
)

// interrupted takes a call whose link has failed.
func (s *session) interrupted(c *call, err error, sent bool) {
	switch t := &c.trip; {
	case errors.Is(err, flight.ErrTooLarge):
		s.noteSize(c, bulkyReply)
		s.askAgain(c)
	case !sent && !t.passedOn:
		s.failed(c, err)
	case c.repeatable() && t.received == 0 && t.losses < maxLosses:
		t.losses, t.discarding = t.losses+1, false
		s.failed(c, err)
	default:
		s.lost(c, err)
	}
}

// failed takes a call that has not run, or may run again.
func (s *session) failed(c *call, err error) {
	c.trip.fail(err, s.resends.sent, s.now)
	s.resends.add(c)
}

// lost ends the client at a call that may have run. A cluster's client is told, as its other commands have their replies.
func (s *session) lost(c *call, err error) {
	c.write.mayHaveRun = true
	if c.trip.received > 0 { // the policy has seen it
		s.hangUpAt(c, true)
		s.finish(c, nil)
		return
	}
	s.hangUpAt(c, s.topology.traits().failsAsOne || c.blocks || c.spec.IsSubscription())
	s.conclude(c, errorReply(c.trip.node, err, true))
}

// drop ends a call that nobody is left for, or that must not follow what was lost.
func (s *session) drop(c *call) {
	c.write.mayHaveRun = c.showsChangedRow()
	s.hangUpAt(c, true)
	s.conclude(c, errorReply(c.trip.node, errClientGone, false))
}

// showsChangedRow: a write that was only attempted still says that the row has changed.
func (c *call) showsChangedRow() bool {
	return c.write.Script != nil || !c.spec.Has(command.Opaque|command.Flush) && c.spec != command.Exec
}

// hangUpAt makes the call's reply, or the one before it, the last that the client gets.
func (s *session) hangUpAt(c *call, silently bool) {
	slot := &c.whole().slot
	slot.Last, slot.Silent = true, slot.Silent || silently
	s.enter(broken)
}

// retry takes the first of the resends, which has failed.
func (s *session) retry(c *call) {
	t, before := &c.trip, c.trip.node
	s.useRoutes(s.srv.pool.Routes())
	if t.route != viaEveryNode && (c.exec == nil || !c.exec.watched) && (t.hops == 0 || before.Refusal() != nil) {
		t.node, t.asking = s.nodeFor(c.mode, c.spec, &c.req, c.routingKey()), false
	}
	var refusal *link.Refusal
	outOfService := errors.As(t.failure, &refusal) && backend.IsOutOfService(refusal.Reply)
	switch {
	case !outOfService && s.mayGoShared(t):
		t.route, s.flow.sharedUntil = viaShared, s.now.Add(sharedSpell)
	case s.in.ended: // its client may have given up on it, and have written something newer since
		s.drop(c)
		return
	case outOfService && s.isOvertaken(c, true):
		s.fail(c)
		return
	case t.node != before || t.after != s.resends.sent && t.node.Outage() == nil: // another has had its turn since
	case s.answerWithoutRedis(c):
		return
	case s.now >= s.holdEnd(c) || s.blocking.stopped:
		s.fail(c)
		return
	default:
		s.hold(c)
		return
	}
	t.failure = nil
	s.resend(c)
}

// mayGoShared reports whether a call that could get no private link, for whatever reason, can do without. It goes even
// if its client has left, as it would have directly, unless it has waited out an outage.
func (s *session) mayGoShared(t *trip) bool {
	return t.route == viaOptional && t.node.Outage() == nil && t.losses == 0 && s.state() == plain && (!t.held || !s.in.ended)
}

// routingKey returns the key that decides on the call's node, or nil.
func (c *call) routingKey() []byte {
	if c.exec != nil {
		for _, member := range c.exec.members {
			if member.keyAt != 0 {
				return member.key.Name
			}
		}
	}
	return c.key.Name
}

// holdEnd returns until when a call that has failed may wait.
func (s *session) holdEnd(c *call) clock.Time {
	t := &c.trip
	var refusal *link.Refusal
	isRefusal := errors.As(t.failure, &refusal)
	switch outage := t.node.Outage(); {
	case isRefusal && !resp.HasPrefix(refusal.Reply, "-LOADING") && !link.IsFull(refusal.Reply), s.srv.ctx.Err() != nil:
		return 0
	case errors.As(t.failure, new(*backend.LimitError)):
		return t.failedAt.Add(grace)
	case outage != nil:
		return outage.Began.Add(s.config.Hold)
	}
	return t.failedAt.Add(max(s.config.Hold, grace))
}

// hold waits until something may have changed.
func (s *session) hold(c *call) {
	t, changed := &c.trip, s.srv.pool.Changed()
	pause := min(max(s.now.Sub(t.failedAt), time.Millisecond), 50*time.Millisecond)
	if t.node.Refusal() != nil && !t.overBudget {
		pause = grace
	}
	if !t.held && t.node.Outage() != nil {
		t.held = true
		s.count(status.OutageHeld)
	}
	pause = min(pause, s.holdEnd(c).Sub(s.now))
	s.resends.sent++ // which has it tried again
	s.resendAfter(c, func() {
		timer := time.NewTimer(pause)
		defer timer.Stop()
		select {
		case <-changed:
		case <-timer.C:
		}
	})
}

// fail answers a call that has not run with the reason.
func (s *session) fail(c *call) {
	err := c.trip.failure
	var refusal *link.Refusal
	isRefusal, atLimit := errors.As(err, &refusal), errors.As(err, new(*backend.LimitError))
	reply := errorReply(c.trip.node, err, false)
	switch {
	case atLimit:
		s.refused(refusedPrivate, err.Error())
	case !isRefusal:
		s.count(status.OutageFailed)
		if s.invitesRetry(c) {
			reply = asLoading(reply)
		}
	}
	c.write.mayHaveRun = !atLimit && (!isRefusal || link.IsPassing(refusal.Reply)) && c.showsChangedRow()
	switch {
	case isRefusal && refusal.Credentials: // the client's login is lost with the connection that had it
		s.srv.pool.Rejected(c.group.Identity.Credentials)
		s.hangUpAt(c, false)
	case s.losesState(c):
		// After a lost connection libraries subscribe again, and some send again what had no reply. An error would
		// end the first, and have the second replay a transaction without its MULTI.
		s.hangUpAt(c, !isRefusal && !atLimit && (c.spec.IsSubscription() || s.hasMoreInput(c)))
	}
	s.conclude(c, reply)
}

// losesState reports whether a client cannot go on after this call has failed: it might not look at the reply, and
// take itself to be subscribed, in a transaction, in another database or another user.
func (s *session) losesState(c *call) bool {
	switch {
	case c.inMulti || c.exec != nil && c.exec.watched || c.spec.Has(command.Conn) && !c.spec.Has(command.State) && s.txn.Watching:
		return true
	case c.mode >= stranger && s.who.access == locked: // Redis will refuse whatever it sends
		return false
	case c.spec.Name == "select":
		return *clientcmd.ReadChange(c.spec, &c.req).DB != c.group.Identity.DB
	}
	return c.spec.Has(command.State) || c.spec == command.Exec && !s.topology.traits().queuesHere || c.spec == command.Discard
}

// invitesRetry reports whether the error should be LOADING, the one that libraries take for a passing outage. Queue
// workers exit on any other. But some libraries then drop the connection, which copies could still have served, or
// repeat the whole pipeline, part of which has run on a cluster's other nodes.
func (s *session) invitesRetry(c *call) bool {
	return !s.hasMoreInput(c) && !s.who.readsCache && s.topology.traits().failsAsOne
}

func asLoading(reply []byte) []byte {
	if text, ok := bytes.CutPrefix(reply, []byte("-ERR")); ok {
		return append([]byte("-LOADING"), text...)
	}
	return reply
}

// retryHint ends the error of a command that an outage has kept from Redis. By that word BullMQ knows an error that is
// worth a pause and another try. On any other its worker spins, and a job that it has finished is run again.
const retryHint = "; retry as after ECONNREFUSED"

// errorReply says why Redis did not answer, and whether the command may have run.
func errorReply(node *backend.Node, err error, sent bool) []byte {
	var refusal *link.Refusal
	switch {
	case errors.As(err, &refusal) && !sent:
		return refusal.Reply
	case errors.As(err, new(*backend.LimitError)):
		return ownError(err.Error())
	case errors.Is(err, breaker.ErrLoading) && !sent && !node.Capabilities().Cluster: // see invitesRetry
		return resp.Error("LOADING Redis is loading the dataset in memory" + retryHint)
	case sent:
		return ownError(fmt.Sprintf("the connection to Redis at %s was lost, and the command may have run: %v", node.Addr, err))
	}
	return ownError(fmt.Sprintf("Redis at %s is unavailable, and the command was not sent: %v", node.Addr, err) + retryHint)
}

// replyOrError turns the result of a request to the node into a frame.
func replyOrError(node *backend.Node) func(reply []byte, err error) []byte {
	return func(reply []byte, err error) []byte {
		if err != nil {
			return errorReply(node, err, errors.As(err, new(*link.Unanswered)))
		}
		return reply
	}
}
