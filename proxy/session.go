// Package proxy serves clients. A command flows one way:
//
//	client → frame → plan → policy ─┬─ a copy ───────────────────────────────┐
//	        input.go plan.go        │                                        ↓
//	                       read.go  └─ link → Redis → policy sees the reply → replies → client
//	                       write.go    send.go ↑           │
//	                                           └─ parked ←─┘ a miss, if the policy says so
//
// A session is a state machine under one lock, and nothing blocks while holding it. Input runs it on the session's
// goroutine and replies on the link's; either writes to the client if the socket takes the bytes at once. Every event
// ends in advance, which does all that has become possible.
//
// A session's lock comes before those of the policy, the replica and links. No session takes another's while holding
// its own.
package proxy

import (
	"net"
	"sync"

	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/clock"
	"seawall/internal/netio"
	"seawall/policy/lease"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/replies"
	"seawall/proxy/internal/scripts"
	"seawall/proxy/internal/txn"
)

// session is one client connection.
type session struct {
	srv   *Server
	id    uint64
	conn  *netio.Conn
	stats *sessionStats
	done  chan struct{}

	mu       sync.Mutex
	phase    phase
	now      clock.Time      // of the latest event
	config   *conf.Config    // as it acts
	routes   *backend.Routes // under which the calls in flight were sent
	topology topology
	flushDue bool // a link's batch will flush the session

	in       input
	replies  replies.Queue[*call]
	flow     flow
	resends  resends
	who      identity
	private  private.Set
	txn      txn.Transaction[*call]
	mirrors  *cluster.Mirrors // nil unless it listens to a cluster's keyspace notifications
	blocking blocking
	parking  parking
	written  writeLog
	scripts  scripts.Client
	timings  timings
	counts   pipelineCounts
	throttle throttle
	scratch  scratch
}

// phase is how near a session is to its end. It only moves on.
type phase uint8

const (
	open    phase = iota
	leaving       // to be closed as soon as that loses nothing
	closing       // nothing more is dispatched
	broken        // nor sent again: what the client knows of its connection is no longer true
	closed
)

func (s *session) enter(next phase) { s.phase = max(s.phase, next) }

func newSession(srv *Server, id uint64, conn net.Conn, group *backend.Group) *session {
	s := &session{
		srv: srv, id: id, conn: netio.Wrap(conn), stats: srv.stats.forSession(id), done: make(chan struct{}),
		config: srv.acting.Load(), now: clock.Now(),
	}
	s.replies.Conn, s.flow.window, s.flow.room.L = s.conn, firstWindow, &s.mu
	s.who = identity{group: group, connectedAt: s.now}
	s.parking.conn = new(lease.Conn)
	s.setName("")
	s.useRoutes(srv.pool.Routes())
	return s
}

func (s *session) run() {
	err := s.conn.ReadLoop((*receiver)(s))
	s.locked(func() {
		// Whatever arrived is still carried out, as Redis would: a client may write and leave.
		s.in.ended = true
		if err != nil {
			s.replies.Discard()
		}
	})
	<-s.done
}

// locked runs f on behalf of a goroutine other than the session's or a link's, and then lets the session go on.
func (s *session) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = clock.Now()
	f()
	s.advance()
}

// offload runs work that may block as if it were a call in flight, and then done under the lock.
func (s *session) offload(work, done func()) {
	s.flow.inFlight++
	go func() {
		work()
		s.locked(func() {
			s.flow.inFlight--
			done()
		})
	}()
}

// touch has the session go on at the end of a link's batch, so that its replies leave in one write.
func (s *session) touch(batch *link.Batch) {
	s.now = max(s.now, batch.Now)
	if !s.flushDue {
		s.flushDue = true
		batch.Later(s)
	}
}

// Flush implements link.Flusher.
func (s *session) Flush() {
	s.mu.Lock()
	s.flushDue = false
	s.advance()
	s.mu.Unlock()
}

// advance does all that the last event has made possible.
func (s *session) advance() {
	for {
		s.settleParked()
		s.resendDue()
		s.releaseIfClean()
		if s.mayResume() {
			s.pumpBacklog()
			continue
		}
		s.flush()
		if !s.mayResume() {
			break
		}
	}
	if s.phase == closed {
		return
	}
	s.enforceLimits()
	if s.flow.waiters > 0 {
		s.flow.room.Broadcast()
	}
	if s.in.ended && s.blocking.calls > 0 {
		s.stopBlockingAfterEnd()
	}
	if s.isOver() {
		s.close()
	}
}

func (s *session) isOver() bool {
	switch answered := s.replies.Delivered(); {
	case s.phase == open && !s.in.ended:
		return false
	case s.phase == broken:
		return answered || s.replies.Ended() && s.replies.Idle()
	case s.in.ended && s.in.exhausted():
		return s.in.stream.active || answered && !s.private.Relaying
	case s.phase == leaving:
		return s.idle()
	default:
		return answered && s.phase == closing
	}
}

// idle reports whether closing the connection now would lose nothing.
func (s *session) idle() bool {
	return s.replies.Delivered() && s.in.backlog.Len() == 0 && !s.txn.Open && !s.txn.Watching
}

// close ends the session. Calls in flight still get their answers, so that their writes pass the policy.
func (s *session) close() {
	if s.phase == closed {
		return
	}
	s.enter(closed)
	s.replies.Discard()
	s.releasePrivate(s.flow.inFlight == 0 && s.state() <= pinned && !s.who.group.Unshared())
	s.settleParked()
	s.resendDue()
	s.scripts.Forget(&s.srv.scripts)
	s.in.backlog = netio.Buffer{} // it may be being read, so it is not given back
	s.flow.share.Set(&s.srv.memory, 0)
	s.flow.room.Broadcast()
	s.handOverLast()
	s.srv.apps.Leave(s.parking.conn, s.now)
	s.who.group.Leave()
	s.conn.Interrupt()
	close(s.done)
}
