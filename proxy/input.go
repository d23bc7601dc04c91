package proxy

// From a client's bytes to its commands.

import (
	"errors"
	"strings"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/stats"
)

// Receive implements netio.Reader.
func (s *session) Receive(data []byte) netio.Next {
	conn, in := &s.conn, &s.conn.In
	conn.Lock()
	defer conn.Unlock()
	conn.Received(data)
	switch {
	case conn.Phase >= client.Closing:
	case in.Backlog.Len() == 0:
		if used := s.pump(data, len(data)); conn.Phase != client.Closed {
			in.Backlog.Append(data[used:])
		}
	default:
		in.Backlog.Append(data)
		if in.Wait == plan.ForInput {
			in.Wait = plan.ForRoom
		}
	}
	s.advance()

	switch off, _ := conn.Replies.Silenced(); {
	case in.Backlog.Len() > 0 && conn.PausesInput():
		return netio.Pause
	case in.Backlog.Len() > 0 || len(s.mode.Private.Links) > 0 || s.lane.Resending() || conn.Replies.Ended() || off:
		return netio.Watch
	case conn.Replies.Delivered():
		return netio.Poll
	}
	return netio.Wait
}

// AwaitRoom implements netio.Reader.
func (s *session) AwaitRoom() int { return s.conn.AwaitRoom() }

func (s *session) mayResume() bool { return s.conn.IsUnblocked() && s.lane.HasRoom() }

// turn is the most commands of a backlog that are dispatched in one go. A link's reader may be the one doing it.
const turn = 1024

func (s *session) pumpBacklog() {
	s.conn.Now = clock.Now()
	if used := s.pump(s.conn.In.Backlog.Bytes(), turn); s.conn.Phase != client.Closed {
		s.conn.In.Backlog.Discard(used)
	}
}

// pump dispatches commands until one has to wait, and returns the bytes used.
func (s *session) pump(data []byte, commands int) (used int) {
	conn, in := &s.conn, &s.conn.In
	conn.Config, in.Wait = s.srv.acting.Load(), plan.ForInput
	s.cache.Keys.BeginInput()
	s.lane.CorrectTransaction()
	for size := -1; size != 0 && used < len(data); used += size {
		commands--
		switch {
		case conn.Phase >= client.Closing:
			size = len(data) - used
			s.abandon(data[used:])
		case !s.lane.HasRoom():
			size, in.Wait = 0, plan.ForRoom
		case commands < 0:
			size = 0
			conn.Await(func() {})
		case in.Stream.Active:
			size = s.continueStream(data[used:])
		default:
			size = s.dispatchNext(data[used:])
		}
	}
	in.Rest, in.Args = nil, resp.Request{}
	s.lane.Launch()
	return used
}

// abandon takes input that will never be dispatched. If that is because of a failure, the cache is shown its writes.
func (s *session) abandon(data []byte) {
	var parser resp.RequestParser
	for in := &s.conn.In; s.conn.Phase == client.Broken && !in.Stream.Active; {
		size, err := parser.Next(data, &in.Limits, &in.Args)
		if err != nil || size == 0 || in.Args.Len() == 0 {
			return
		}
		spec := command.Lookup(&in.Args)
		if spec == command.Select || spec == command.Discard || clientcmd.IsLogin(spec, &in.Args) {
			return
		}
		s.cache.Writes.Abandon(s.mode.Group, spec, &in.Args)
		data = data[size:]
	}
}

// dispatchNext returns the size of the command that it has taken on, or 0.
func (s *session) dispatchNext(data []byte) int {
	in := &s.conn.In
	size, err := in.Parser.Next(data, &in.Limits, &in.Args)
	in.Rest = data[size:]
	switch {
	case err != nil:
		return s.malformed(err, len(data))
	case size == 0:
		return s.beginStream(data)
	case in.Args.Len() > 0 && !s.dispatch(&in.Args, false):
		return 0
	case in.Args.Len() > 0 && s.conn.Muted:
		s.opening.Dispatched(&in.Args)
	}
	return size
}

// malformed answers as Redis does, and returns the bytes that it is done with.
func (s *session) malformed(err error, size int) int {
	if text, ok := errors.AsType[resp.ProtocolError](err); s.conn.Muted || ok && s.mode.Access == client.Unchecked && strings.HasPrefix(string(text), "unauthenticated") {
		s.waitFor(plan.ForAccess) // the limit may not apply
		return 0
	}
	s.conn.Refused(stats.BadProtocol, err.Error())
	s.conn.Reply(resp.Error("ERR " + err.Error()))
	s.conn.Enter(client.Closing)
	return size
}

// waitFor leaves the first command in the backlog.
func (s *session) waitFor(reason plan.Wait) {
	switch {
	case reason != plan.ForAccess:
		s.conn.In.Wait = reason
	case s.conn.Muted: // Redis is being asked already
		s.conn.In.Wait = plan.ForAccess
	case s.conn.InFlight > 0:
		s.conn.In.Wait = plan.ForAnswers
	default:
		s.conn.Await(s.logins.CheckAccess)
	}
}

// streamFrom is the size from which an incomplete write is passed on as it comes, while memory is not tight. A streamed
// write keeps its own TTL, and cannot follow a cluster's redirection.
const streamFrom = 4 << 20

// beginStream takes an incomplete command, and returns how much of it has been dispatched.
func (s *session) beginStream(data []byte) int {
	conn, args := &s.conn, &s.conn.In.Args
	if len(data) < client.SmallShare || len(data) < streamFrom && !conn.Memory.Tight() {
		return 0
	}
	conn.In.Parser.Head(data, args)
	if args.Len() < 2 {
		return 0
	}
	spec := command.Lookup(args)
	switch showsKeys := request.NamesAllKeys(spec, args); {
	case !spec.Has(command.Write) && spec.Name != "publish" || spec.Has(command.Conn|command.Block|command.Unknown|command.Flush):
		return 0
	case !showsKeys && !conn.Memory.Tight() || s.mode.Current() > plan.Queuing || s.lane.Routes.Sharded() && (!showsKeys || s.mode.Txn.Open):
		return 0
	case !s.dispatch(args, true):
		return 0
	}
	conn.In.Stream = client.Stream{Active: true}
	if last := conn.Replies.Tail(); last != nil && last.Serial == conn.Replies.Serial() && !last.Done() { // it was not refused
		conn.In.Stream.Request = last.Call
		last.Call.Trip.NextArgument = conn.In.Parser.NextSize(data)
	}
	return conn.In.Parser.Release(data)
}

func (s *session) continueStream(data []byte) int {
	in := &s.conn.In
	r := in.Stream.Request
	size, err := in.Parser.Next(data, &in.Limits, &in.Args)
	switch {
	case err != nil:
		s.conn.Evict(stats.BadProtocol, err.Error())
		return len(data)
	case size == 0:
		size = in.Parser.Release(data)
	default:
		in.Stream = client.Stream{}
	}
	if r != nil && size > 0 {
		s.lane.PassOn(r, data[:size])
	}
	return size
}
