package proxy

import (
	"bytes"
	"errors"
	"fmt"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
)

// errorReply says why Redis did not answer, and whether the command may have run.
func errorReply(node *backend.Node, err error, sent bool) []byte {
	var refusal *backend.Refusal
	var limit *backend.LimitError
	switch {
	case errors.As(err, &refusal) && !sent:
		return refusal.Reply
	case errors.As(err, &limit):
		return ownError(limit.Error())
	case errors.Is(err, backend.ErrLoading) && !sent && !node.Capabilities().Cluster: // see invitesRetry
		return resp.Error("LOADING Redis is loading the dataset in memory")
	case sent:
		return ownError(fmt.Sprintf("the connection to Redis at %s was lost, and the command may have run: %v", node.Addr, err))
	}
	return ownError(fmt.Sprintf("Redis at %s is unavailable, and the command was not sent: %v", node.Addr, err))
}

// failed answers a call that Redis will not. If it may have run, it is never sent again.
func (s *session) failed(c *call, err error, sent bool) {
	var refusal *backend.Refusal
	var limit *backend.LimitError
	isRefusal := errors.As(err, &refusal)
	if errors.As(err, &limit) {
		s.srv.refused(refusedPrivate, s.conn.RemoteAddr().String(), limit.Error())
		isRefusal = true
	}
	switch {
	case refusal != nil && refusal.Credentials: // the client's login is lost with the connection that had it
		s.closing = true
	case c.private && s.blockingStopped:
		s.closing, c.silent = true, true
	case s.losesState(c):
		// After a lost connection libraries subscribe again, and some send again what had no reply. An error would
		// end the first, and have the second replay a transaction without its MULTI.
		s.closing = true
		c.silent = c.silent || !isRefusal && c == s.tail && (isSubscription(c.spec) || s.hasMoreInput())
	case isRefusal:
	case s.serveOutage(c, sent):
		return
	case !sent && s.retryIfWaking(c):
		return
	default:
		s.count(status.OutageFailed)
	}
	// A write that was only attempted still says that the row has changed.
	c.countsAsRun = sent || !isRefusal && !c.spec.Has(command.Opaque|command.Flush) && c.spec != command.Exec
	reply := errorReply(c.node, err, sent)
	if !isRefusal && s.invitesRetry(c, sent) {
		reply = asLoading(reply)
	}
	s.giveUp(c, reply)
}

// losesState reports whether a client cannot go on after this call has failed: it might not look at the reply, and
// take itself to be subscribed, in a transaction or in another database.
func (s *session) losesState(c *call) bool {
	switch c.spec.Name {
	case "multi", "watch":
		return c.private
	case "monitor", "reset", "auth", "client|tracking", "client|caching", "client|reply", "client|setname", "client|no-evict", "client|no-touch":
		return true
	case "hello":
		return c.req.Len() > 1
	case "select":
		db, _ := resp.ParseInt(c.req.Arg(1))
		return c.inMulti || int(db) != s.group.Identity.DB
	}
	return c.private && c.inMulti || isSubscription(c.spec)
}

// invitesRetry reports whether the error should be LOADING, the one that libraries take for a passing outage. Queue
// workers exit on any other. But some libraries then drop the connection, which copies could still have served, or
// repeat the whole pipeline, part of which has run on a cluster's other nodes.
func (s *session) invitesRetry(c *call, sent bool) bool {
	return (!sent || c.blocks && c.spec.Has(command.Block)) && c == s.tail && !s.hasMoreInput() && !s.readsCache && !s.routes.Cluster
}

// hasMoreInput reports whether the client has sent anything beyond the last call.
func (s *session) hasMoreInput() bool {
	if s.rest != nil { // that call is being dispatched, perhaps from the backlog
		return len(s.rest) > 0
	}
	return s.backlog.Len() > 0
}

func asLoading(reply []byte) []byte {
	if text, ok := bytes.CutPrefix(reply, []byte("-ERR")); ok {
		return append([]byte("-LOADING"), text...)
	}
	return reply
}

// retryIfWaking has a command that was not sent, and that nothing follows, wait a moment for a silent node.
func (s *session) retryIfWaking(c *call) bool {
	if c != s.tail || s.inFlight > 0 || len(s.resends) > 0 || c.hops > 0 || c.private || !c.node.MayBeWaking(s.now) {
		return false
	}
	c.hops, c.pauses = 1, true
	s.resendLater(c)
	s.resendFirst()
	return true
}

// giveUp answers a call, or a part of one, with an error of Seawall's own.
func (s *session) giveUp(c *call, reply []byte) {
	if c.whole != nil {
		s.finish(c, reply)
	} else {
		s.conclude(c, reply)
	}
}

// serveOutage answers a read from copies and fallbacks, if every key of it has one.
func (s *session) serveOutage(c *call, sent bool) bool {
	if !c.spec.Has(command.Copy) || c.exact || c.req.Len() > 2 && c.spec.HasKeyList() && c.spec != command.MGet {
		return false
	}
	downSince := c.node.DownSince()
	if downSince == 0 && !sent {
		downSince = s.now
	}
	reply, complete := c.values[:0], true
	if c.spec == command.MGet {
		reply = resp.AppendArray(reply, c.req.Len()-1)
	}
	var copies, fallbacks uint64
	var refusal []byte
	s.eachKey(c, func(key *policy.Key, _ int) {
		q := c.query()
		if c.spec == command.MGet {
			q = getQuery(key, c)
		}
		switch value := s.outageCopy(q, key.Rule, downSince); {
		case len(reply) >= pauseAbove:
			complete = false
		case value != nil:
			reply, copies = append(reply, value...), copies+1
		case key.Rule == nil || key.Rule.Fallback == nil || c.spec != command.Get && c.spec != command.MGet:
			complete = false
		case key.Rule.Fallback.Error != "":
			refusal, fallbacks = appendAnswer(nil, key.Rule.Fallback), fallbacks+1
		default:
			reply, fallbacks = appendAnswer(reply, key.Rule.Fallback), fallbacks+1
		}
	})
	if c.values = reply; !complete {
		return false
	}
	s.srv.stats.outcomes.Add(s.id, status.OutageServed, copies)
	s.srv.stats.outcomes.Add(s.id, status.OutageFallback, fallbacks)
	if s.config.Shadow {
		return false
	}
	if refusal != nil {
		reply = refusal
	}
	s.finish(c, reply)
	return true
}

func (s *session) outageCopy(q *hotkey.Query, rule *policy.Rule, downSince clock.Time) []byte {
	if rule == nil || rule.Outage == 0 || !s.config.Defences.Replica || downSince != 0 && s.now.Sub(downSince) >= rule.Outage {
		return nil
	}
	return s.srv.replica.ForOutage(q, downSince, s.now)
}

// recoverFrom looks at an error, and reports whether the call has been dealt with in another way.
func (s *session) recoverFrom(c *call, frame []byte) bool {
	switch {
	case backend.IsOutOfService(frame):
		return s.serveOutage(c, false)
	case c.private && resp.HasPrefix(frame, "-ERR Protocol error") && !c.spec.Has(command.Script):
		s.closing = true
	case c.isWrite && c.isRewritten && c.spec != command.Exec && !c.spec.Has(command.Script) && backend.RefusesCommand(frame):
		// The user has lost the right since it was probed. Nothing ran, so the client's own command can be sent.
		if c.group.ForgetPermits(); !c.inMulti {
			c.isRewritten = false
			return s.resendLater(c)
		}
	default:
		return s.redirect(c, frame)
	}
	return false
}
