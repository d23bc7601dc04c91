package proxy

// From Redis's reply, or its silence, to the client's.

import (
	"seawall/hotkey"
	"seawall/internal/base/command"
	"seawall/proxy/internal/cache"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/route"
	"seawall/proxy/internal/verbs"
)

// Answered implements route.Owner.
func (s *session) Answered(r *request.Request, frame []byte) { s.cache.Reads.Answered(r, frame) }

// Conclude implements route.Owner.
func (s *session) Conclude(r *request.Request, frame []byte) {
	if frame == nil { // the client has had it in pieces
		s.cache.Reads.Measure(r, r.FirstReply, r.Trip.Received)
		s.conn.Finish(r, nil)
		return
	}
	s.observe(r, frame)
	if r.Then != nil && r.Trip.IsPrivate() { // it holds the reply up. An EXEC has only just got its own
		s.conn.Replies.Answered(&r.Slot)
	}
	s.cache.Reads.Measure(r, frame, len(frame))
	if r.Read.Style != command.NoMiss {
		s.carryOut(r, s.cache.Reads.Conclude(r, frame))
	} else {
		s.conn.Complete(r, frame)
	}
}

// keptHead is as much of a streamed reply as is needed to judge it.
const keptHead = 4 << 10

// BeginReply implements route.Owner.
func (s *session) BeginReply(r *request.Request, head []byte) bool {
	if !s.cache.Reads.BeginReply(r) {
		return false
	}
	r.KeepFirstReply(head[:min(len(head), keptHead)])
	r.Write.MayHaveRun = r.Exec != nil // the replies of its members are not looked at
	s.observe(r, r.FirstReply)
	return true
}

// observe takes the reply, or its start, before the client has any of it.
func (s *session) observe(r *request.Request, frame []byte) {
	s.mode.EndOpenEnded(r, frame)
	switch spec := r.Spec; {
	case r.Write.Spec == command.Exec:
		verbs.Transactions{Parts: &s.parts}.Executed(r, frame)
	case r.Write.Spec != nil:
		s.cache.Writes.After(r, frame, s.lane.SendBehind)
	case spec.IsSubscription():
		verbs.Subscriptions{Parts: &s.parts}.Subscribed(r, frame)
	case spec == command.Watch && s.lane.Routes.Sharded() && r.Mode < plan.Subscribed:
		verbs.Transactions{Parts: &s.parts}.Watched(r, frame)
	case r.Mode == plan.Stranger && spec.Has(command.Write) && frame[0] != '-': // it needed no password after all
		s.srv.cache.Copies.DropAll()
	default:
		s.cache.Writes.NoteNews(r, frame)
	}
}

// WithoutRedis implements route.Owner.
func (s *session) WithoutRedis(r *request.Request) bool {
	away, ok := cache.Away(r.Trip.Node)
	if !ok && route.IsOutOfService(r.Trip.Failure) {
		away, ok = hotkey.Outage{Epoch: r.Trip.Node.Epoch(), Since: r.Trip.FailedAt}, true
	}
	result := cache.Result{Next: cache.Hold}
	switch {
	case !ok:
	case r.Mode < plan.Stranger && (r.Spec.Has(command.Read) || r.Read.Style != command.NoMiss):
		result = s.cache.Outage.Read(r, away)
	case r.Mode < plan.Stranger && r.Write.Spec != nil:
		result = s.cache.Outage.Write(r, away)
	default:
		serves := s.conn.Config.Defences.Replica && s.conn.Now.Sub(away.Since) < s.srv.cache.Engine.LongestOutage()
		if reply := s.logins.Greet(r, serves); reply != nil {
			s.lane.Conclude(r, reply)
			return true
		}
	}
	switch {
	case result.Next == cache.Hold:
		return false
	case r.Parts.Whole != nil:
		s.lane.Conclude(r, nil)
	default:
		s.carryOut(r, result)
	}
	return true
}

// DatabaseIsBusy implements route.Owner.
func (s *session) DatabaseIsBusy() bool { return s.srv.cache.Engine.Recovery.IsBusy() }

// rescueReads answers the reads at the head of the queue that were sent to a node which has since fallen silent.
func (s *session) rescueReads() {
	for slot := s.conn.Replies.Head(); slot != nil && s.conn.Phase != client.Closed; slot = s.conn.Replies.Head() {
		r, t := slot.Call, &slot.Call.Trip
		if r.State() != request.Sent || t.Received > 0 || t.Discarding || !r.Spec.Has(command.Read) && !r.Read.PutOff || t.Node.UnreachableSince() == 0 {
			return
		}
		reply := s.cache.Outage.Rescue(r)
		if reply == nil {
			return
		}
		s.lane.Abandon(r)
		s.conn.Finish(r, reply)
	}
}
