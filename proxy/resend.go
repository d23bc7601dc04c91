package proxy

// A command that has not run can be sent again: after a redirection, a refused rewrite, a reply that was dropped, or
// while Redis is away. To keep its commands in order, the connection stops dispatching, waits until all that it has in
// flight is answered, and then sends such commands in their own order, each after the reply to the one before.

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
)

type resends struct {
	calls []*call
	from  uint64 // while not 0, the shared links' replies from this serial on are dropped; see asksAgain
	sent  uint32 // how many have gone
}

// setback is why a call is to be sent again.
type setback struct {
	hops    int    // redirections
	pauses  bool   // before the next
	doubted []byte // a script's reply that may or may not be a redirection

	failure    error      // why it was not sent, or was not answered
	failedAt   clock.Time // the first time
	after      uint32     // resends.sent at the last
	losses     uint8      // of connections that had it
	held       bool
	passesDebt bool // it is a read, and Redis cannot take the delete that is owed for its key
	overBudget bool // it could have had a miss, had the outage's budget allowed
}

func (b *setback) fail(err error, resent uint32, now clock.Time) {
	b.failure, b.after, b.failedAt = err, resent, cmp.Or(b.failedAt, now)
}

func (r *resends) pending() bool { return len(r.calls) > 0 || r.from != 0 }

func bySerial(a, b *call) int { return cmp.Compare(a.slot.Serial, b.slot.Serial) }

func (r *resends) add(c *call) {
	r.calls = slices.Insert(r.calls, sort.Search(len(r.calls), func(i int) bool { return bySerial(r.calls[i], c) > 0 }), c)
}

func (r *resends) take() *call {
	c := r.calls[0]
	r.calls[0], r.calls = nil, r.calls[1:]
	if len(r.calls) == 0 {
		r.calls = nil
	}
	return c
}

// precede reports whether one of them comes before the call.
func (r *resends) precede(c *call) bool { return len(r.calls) > 0 && bySerial(r.calls[0], c) < 0 }

func (s *session) resendDue() {
	r := &s.resends
	if r.from != 0 && s.flow.inFlight == 0 {
		r.from = 0
	}
	for len(r.calls) > 0 && s.flow.inFlight == 0 {
		switch c := r.take(); {
		case s.phase >= broken:
			s.drop(c)
		case c.trip.failure != nil:
			s.retry(c)
		case c.trip.doubted != nil:
			s.confirmRedirection(c)
		case c.trip.pauses:
			c.trip.pauses = false
			s.resendAfter(c, func() { time.Sleep(movePause) })
		case s.owesDelete(c):
			s.payDeletes(c)
		default:
			s.resend(c)
		}
	}
}

// resendAfter keeps the call first among the resends while work runs.
func (s *session) resendAfter(c *call, work func()) {
	s.resends.calls = slices.Insert(s.resends.calls, 0, c)
	s.offload(work, func() {})
}

func (s *session) resend(c *call) {
	s.useRoutes(s.srv.pool.Routes())
	if s.isOvertaken(c, false) {
		s.conclude(c, outOfOrder)
		return
	}
	s.resends.sent++
	c.fitScript()
	if c.exec != nil && c.trip.preceding > 0 {
		c.assemble()
	}
	s.forgetInClient(c)
	if c.split.whole != nil || c.trip.hops > 0 {
		s.send(c)
	} else {
		s.dropPieces(c)
		s.forward(c)
	}
}

var outOfOrder = resp.Error("TRYAGAIN seawall: the command did not run, and a later one on the same key already has")

// isOvertaken reports whether sending the call now would put it after a later command on one of its keys or, with
// anyKey, on its node. That happens when Redis turns away one command, and runs the next.
func (s *session) isOvertaken(c *call, anyKey bool) bool {
	whole := c.whole()
	if c.keyAt == 0 && !anyKey || whole.read.putOff { // a parked read is meant to see later writes
		return false
	}
	var keys map[string]bool
	for slot := whole.slot.Next(); slot != nil; slot = slot.Next() {
		later := slot.Call
		if later.keyAt == 0 || whole.write.Spec == nil && later.write.Spec == nil || !s.hasRunIn(later, c) {
			continue
		}
		if anyKey && later.trip.node == c.trip.node {
			return true
		}
		if keys == nil {
			keys = map[string]bool{}
			for _, position := range c.spec.AppendKeys(nil, &c.req) {
				keys[string(c.req.Arg(position))] = true
			}
		}
		if slices.ContainsFunc(later.spec.AppendKeys(nil, &later.req), func(at int) bool { return keys[string(later.req.Arg(at))] }) {
			return true
		}
	}
	return false
}

// hasRunIn reports whether a call, or its part for the slot of c, has run. Nothing is in flight.
func (s *session) hasRunIn(later, c *call) bool {
	if later.slot.Done() {
		return !later.queued
	}
	waiting := s.resends.calls
	for i, _ := slices.BinarySearchFunc(waiting, later, bySerial); i < len(waiting) && waiting[i].whole() == later; i++ {
		if waiting[i] == later || s.topology.slot(waiting[i].key.Name) == s.topology.slot(c.key.Name) {
			return false
		}
	}
	return true
}

// recoverFrom looks at an error, and reports whether the call has been dealt with in another way.
func (s *session) recoverFrom(c *call, frame []byte) bool {
	switch {
	case c.inMulti || c.trip.streamed || c.mode >= stranger && !resp.HasPrefix(frame, "-LOADING"):
		s.noteUnrecoverable(c, frame)
	case backend.IsOutOfService(frame) && c.exec == nil && (c.repeatable() || !runsScript(c.spec)): // a script can return any text
		s.failed(c, &link.Refusal{Reply: bytes.Clone(frame)})
		return true
	case c.write.Spec != nil && c.isRewritten() && c.exec == nil && !runsScript(c.spec) && auth.RefusesCommand(frame):
		// The user has lost the right since it was probed. Nothing ran, so the client's own command can be sent.
		c.group.Account().ForgetRights()
		c.rewritten.Raw = c.rewritten.Raw[:0]
		s.resends.add(c)
		return true
	default:
		s.noteUnrecoverable(c, frame)
		return s.redirect(c, frame)
	}
	return false
}

func (s *session) noteUnrecoverable(c *call, frame []byte) {
	switch {
	case c.trip.isPrivate() && resp.HasPrefix(frame, "-ERR Protocol error") && !runsScript(c.spec):
		s.enter(closing)
	case c.inMulti && c.isRewritten() && auth.RefusesCommand(frame):
		c.group.Account().ForgetRights()
	case c.trip.streamed && !runsScript(c.spec):
		s.srv.pool.Follow(c.trip.node, frame) // for the client's next try
	}
}

const (
	// While a slot moves, a command on several of its keys has to wait until they are on one side.
	movePause = 20 * time.Millisecond
	maxHops   = 150
	// quickHops are followed at once. After that, two nodes disagree and need a moment.
	quickHops = 3
)

func isRedirection(frame []byte) bool {
	return resp.HasPrefix(frame, "-MOVED ") || resp.HasPrefix(frame, "-ASK ") || resp.HasPrefix(frame, "-TRYAGAIN Multiple keys")
}

func runsScript(spec *command.Spec) bool {
	return strings.HasPrefix(spec.Name, "eval") || strings.HasPrefix(spec.Name, "fcall")
}

// redirect reports whether the call has been taken care of.
func (s *session) redirect(c *call, frame []byte) bool {
	if c.exec != nil && c.exec.redirect != nil {
		frame, c.exec.redirect = c.exec.redirect, nil
	}
	switch {
	case !isRedirection(frame) || s.phase == closed:
		return false
	case !runsScript(c.spec):
		return s.follow(c, frame)
	case c.keyAt == 0:
		return false
	}
	c.trip.doubted = bytes.Clone(frame) // a script can return any error after it has run
	s.resends.add(c)
	return true
}

// confirmRedirection sends the script's keys with a script that does nothing. Only Redis can redirect that.
func (s *session) confirmRedirection(c *call) {
	args := make([]string, 0, c.req.Len())
	for i := range slices.Max(c.spec.AppendKeys(nil, &c.req)) + 1 {
		args = append(args, string(c.req.Arg(i)))
	}
	args[1] = "return"
	ctx, group, node, doubted := s.srv.ctx, c.group, c.trip.node, c.trip.doubted
	var reply []byte
	c.trip.doubted, s.resends.calls = nil, slices.Insert(s.resends.calls, 0, c)
	s.offload(func() { reply = replyOrError(node)(link.First(group.Do(ctx, node, link.Quick, resp.Command(args...)))) }, func() {
		s.resends.calls = slices.DeleteFunc(s.resends.calls, func(other *call) bool { return other == c })
		switch {
		case isRedirection(reply) && s.follow(c, reply):
		case c.trip.asking && !isRedirection(reply): // the slot has just arrived
			c.trip.asking = false
			s.resends.add(c)
		case resp.HasPrefix(reply, "-ERR seawall:"): // the node is gone
			s.conclude(c, reply)
		default:
			s.conclude(c, doubted)
		}
	})
}

// follow takes a redirection that is Redis's own.
func (s *session) follow(c *call, frame []byte) bool {
	t := &c.trip
	to, ok := backend.Redirect{Node: t.node, Ask: t.asking}, s.topology.traits().spreadsKeys
	if frame[1] != 'T' {
		to, ok = s.srv.pool.Follow(t.node, frame)
	} else if t.asking && c.keyAt != 0 { // the keys may all be back on the slot's owner
		to = backend.Redirect{Node: s.srv.pool.Routes().ForKey(c.key.Name)}
	}
	t.hops++
	switch {
	case !ok:
		return false
	case c.exec != nil && c.exec.watched: // the WATCH stays behind, so the client has to start over
		s.conclude(c, resp.NilArray(c.group.Identity.RESP3))
	case t.hops > maxHops:
		s.conclude(c, resp.Error("TRYAGAIN seawall: the key's slot is still moving"))
	default:
		t.node, t.asking, t.pauses = to.Node, to.Ask, frame[1] == 'T' || t.hops > quickHops
		s.resends.add(c)
	}
	return true
}
