package proxy

import (
	"time"

	"seawall/internal/command"
)

// blocking is a session's commands that may wait for ever: those that block, those that Seawall does not know, and a
// login on a connection that gets pushes.
type blocking struct {
	calls         int
	stopped       bool // Redis has been told that the client has left
	stopScheduled bool
}

func (s *session) beginOpenEnded(c *call) {
	if !c.blocks && c.spec == command.Unlisted && s.scratch.plan.step != stepEnqueue {
		c.unknown = true
		s.private.Unknown++
	}
	c.openEnded = true
	s.blocking.calls++
}

// endOpenEnded takes the reply, or nil for a command that was only queued.
func (s *session) endOpenEnded(c *call, frame []byte) {
	if !c.openEnded {
		return
	}
	c.openEnded = false
	s.blocking.calls--
	if c.unknown && frame != nil && neverRan(frame) {
		s.private.Unknown--
	}
}

// stopGrace is how long a command that may not be blocking at all goes on after its client has left.
const stopGrace = time.Second

// stopBlockingAfterEnd ends the input at once only if that can cost nothing which Redis would have run. It could cost
// the commands behind an unknown one, or a WAIT whose markers are still on their way.
func (s *session) stopBlockingAfterEnd() {
	if c := s.flow.barrier; c == nil && s.in.exhausted() || c != nil && c.blocks && !c.spec.Has(command.Conn) {
		s.stopBlocking()
		return
	}
	if b, serial := &s.blocking, s.replies.Serial(); !b.stopScheduled {
		b.stopScheduled = true
		time.AfterFunc(stopGrace, func() {
			s.locked(func() {
				b.stopScheduled = false
				if s.replies.Serial() == serial && b.calls > 0 && s.replies.Idle() {
					s.stopBlocking()
				}
			})
		})
	}
}

// stopBlocking ends the wait of a client that has left. Redis sees the end of input just as it would have without
// Seawall, so an element is either in a reply or still in its list.
func (s *session) stopBlocking() {
	for _, l := range s.private.Links {
		s.blocking.stopped = true
		l.Spoil()
		l.HalfClose()
	}
}
