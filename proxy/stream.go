package proxy

// Two kinds of input go to a private link as they come: a write that is too large to hold, and all that follows a
// command after which replies cannot be counted.

import (
	"seawall/internal/backend/link"
	"seawall/internal/command"
	"seawall/internal/resp"
)

const (
	// streamFrom is the size from which an incomplete request is streamed, while memory is not tight. A streamed one
	// keeps its own TTL, and cannot follow a cluster's redirection.
	streamFrom = 4 << 20
	// maxUnwritten is how far such input may run ahead of Redis.
	maxUnwritten = 256 << 10
)

// stream is a request whose first arguments have been dispatched.
type stream struct {
	active bool
	call   *call // nil once it has been answered: the rest is then dropped
}

// flows reports whether the rest of the request has somewhere to go. Its start may still be waiting to be sent.
func (st *stream) flows() bool { return st.call == nil || st.call.trip.inFlight }

// beginStream takes an incomplete request, and returns how much of it has been dispatched.
func (s *session) beginStream(data []byte) int {
	if len(data) < smallShare || len(data) < streamFrom && !s.srv.memory.Tight() {
		return 0
	}
	req := &s.in.req
	s.in.parser.Head(data, req)
	if req.Len() < 2 {
		return 0
	}
	spec := command.Lookup(req)
	switch showsKeys := namesAllKeys(spec, req); {
	case !spec.Has(command.Write) && spec.Name != "publish" || spec.Has(command.Conn|command.Block|command.Unknown|command.Flush):
		return 0
	case !showsKeys && !s.srv.memory.Tight() || s.mode() > queuing || !s.topology.streams(showsKeys, s.txn.Open):
		return 0
	case !s.dispatch(req, true):
		return 0
	}
	s.in.stream = stream{active: true}
	if last := s.replies.Tail(); last != nil && last.Serial == s.replies.Serial() && !last.Done() { // it was not refused
		s.in.stream.call = last.Call
		last.Call.trip.nextArgument = s.in.parser.NextSize(data)
	}
	return s.in.parser.Release(data)
}

// namesAllKeys reports whether the first arguments of a request hold all of its keys.
func namesAllKeys(spec *command.Spec, head *resp.Request) bool {
	if spec.Has(command.Script) && head.Len() > 2 {
		count, _ := resp.ParseInt(head.Arg(2))
		return count <= int64(head.Len()-3)
	}
	return spec.Name == "publish" || spec.FirstKey(head) == 1 && !spec.HasKeyList()
}

func (s *session) continueStream(data []byte) int {
	c := s.in.stream.call
	size, err := s.in.parser.Next(data, &s.in.limits, &s.in.req)
	switch {
	case err != nil:
		s.evict(refusedProtocol, err.Error())
		return len(data)
	case size == 0:
		size = s.in.parser.Release(data)
	default:
		s.in.stream = stream{}
	}
	if c != nil && size > 0 {
		c.trip.passedOn = true
		if l := s.private.To(c.trip.node, s.routes); l != nil {
			_ = l.Send(data[:size], nil, 0, link.Forever) // if the link is dead, the call hears of it
		}
	}
	return size
}

// outrunsRedis reports whether such input must wait for its link. None goes to one that is still connecting: if Redis
// turned that away, the request could not be sent again.
func (s *session) outrunsRedis() bool {
	for _, l := range s.private.Links {
		if !l.Connected() || l.Unwritten() > maxUnwritten {
			return true
		}
	}
	return false
}

// relay passes a command on with nobody to count its replies. The first one turns the link into a pipe.
func (s *session) relay(spec *command.Spec, req *resp.Request) {
	if !s.private.Relaying {
		l, err := s.privateTo(s.home(), s.mode())
		if err != nil {
			s.reply(errorReply(s.home(), err, false))
			s.enter(broken)
			return
		}
		l.Spoil()
		l.Unframe()
		s.private.Relaying = true
		s.blocking.calls++
	}
	if spec.Has(command.Write) || spec == command.Exec {
		s.srv.copies.DropAll()
	}
	if len(s.private.Links) == 0 || s.private.Links[0].Send(req.Raw, nil, 0, link.Forever) != nil {
		s.enter(broken)
	}
}
