// Package proxy serves clients. It is a shell that wires together the packages under internal, and owns the goroutines.
//
//	client → client.Conn → plan → cache ─┬─ a copy ──────────────────────────┐
//	                                     │                                   ↓
//	                                     └─ route.Lane → Redis → cache → client.Conn → client
//	                                             ↑                 │
//	                                             └──── parked ←────┘ a miss, if its lease says so
//
// A session is a state machine under its connection's lock. Input runs it on the session's goroutine and replies on the
// link's; either writes to the client if the socket takes the bytes at once. Every event ends in advance.
package proxy

import (
	"net"

	"seawall/internal/backend"
	"seawall/proxy/internal/cache"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/room"
	"seawall/proxy/internal/route"
	"seawall/proxy/internal/verbs"
)

// session is one client connection.
type session struct {
	srv   *Server
	conn  client.Conn
	mode  client.Mode
	lane  route.Lane
	cache cache.Cache

	parts    verbs.Parts
	logins   verbs.Logins
	opening  verbs.Opening
	next     upcoming
	throttle throttle
	ended    bool
}

func newSession(srv *Server, id uint64, socket net.Conn, port room.Port, group *backend.Group) *session {
	s := &session{srv: srv}
	s.conn.Init(srv.shared, id, socket, srv.acting.Load(), s.advance)
	s.mode.Group, s.mode.ConnectedAt, s.mode.Node = group, s.conn.Now, room.NewNode(port, s.conn.Config, socket.LocalAddr())
	s.lane.Init(&srv.lanes, &s.conn, &s.mode, s, s.cache.Writes.Fence)
	s.parts = verbs.Parts{Conn: &s.conn, Mode: &s.mode, Lane: &s.lane, Cache: &s.cache, Caller: s.cache.Init(&srv.cache, &s.conn, &s.mode)}
	s.logins.Parts, s.opening.Logins = &s.parts, &s.logins
	s.parts.SetName("")
	return s
}

func (s *session) run() {
	err := s.conn.Socket.ReadLoop(s)
	s.conn.Locked(func() {
		// Whatever arrived is still carried out, as Redis would: a client may write and leave.
		s.conn.In.Ended = true
		if err != nil {
			s.conn.Replies.Discard()
		}
	})
	<-s.conn.Done
}

// advance does all that the last event has made possible.
func (s *session) advance() {
	conn := &s.conn
	for {
		s.moveRequests()
		if s.mayResume() {
			s.pumpBacklog()
			continue
		}
		conn.Write()
		if !s.mayResume() {
			break
		}
	}
	if conn.Phase != client.Closed {
		conn.EnforceLimits(&s.mode)
	}
	conn.Signal()
	if conn.In.Ended && s.mode.OpenEnded > 0 && conn.Phase != client.Closed {
		s.lane.StopAfterEnd()
	}
	if !s.ended && s.isOver() {
		s.end()
	}
}

// moveRequests takes on the parked reads and the resends that are due. Either can make more of the other due.
func (s *session) moveRequests() {
	for {
		s.lane.Advance()
		r, result := s.cache.Reads.Due(s.lane.HasWindow())
		if r == nil {
			return
		}
		s.carryOut(r, result)
	}
}

func (s *session) isOver() bool {
	conn := &s.conn
	switch answered := conn.Replies.Delivered(); {
	case conn.Phase == client.Open && !conn.In.Ended:
		return false
	case conn.Phase == client.Closed:
		return true
	case conn.Phase == client.Broken:
		return answered || conn.Replies.Ended() && conn.Replies.Idle()
	case conn.In.Ended && conn.In.Exhausted():
		return conn.In.Stream.Active || answered && !s.mode.Private.Relaying
	case conn.Phase == client.Leaving:
		return s.idle()
	default:
		return answered && conn.Phase == client.Closing
	}
}

// idle reports whether closing the connection now would lose nothing.
func (s *session) idle() bool {
	return s.conn.Replies.Delivered() && s.conn.In.Backlog.Len() == 0 && !s.mode.Txn.Open && !s.mode.Txn.Watching
}

// end closes the session. Requests in flight still get their answers, so that their writes pass the policy.
func (s *session) end() {
	conn := &s.conn
	s.ended = true
	isClean := conn.InFlight == 0 && s.mode.State() <= plan.Pinned && !s.mode.Group.Unshared()
	s.abandon(conn.In.Backlog.Bytes())
	if conn.Phase == client.Broken {
		for _, member := range s.mode.Txn.Take() {
			s.cache.Writes.Abandon(member.Group, member.Spec, &member.Args)
		}
	}
	conn.Cut()
	s.lane.Release(isClean)
	s.moveRequests()
	s.cache.Writes.ForgetScripts()
	s.srv.noteUsage(s)
	s.parts.Caller.Close(conn.Now)
	s.mode.Group.Leave()
	conn.Socket.Interrupt()
	close(conn.Done)
}
