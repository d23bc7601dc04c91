package proxy

import (
	"errors"
	"strings"

	"seawall/internal/clock"
	"seawall/internal/netio"
	"seawall/internal/resp"
	"seawall/proxy/internal/flight"
)

// input is what the client has sent and Seawall has not yet dispatched.
type input struct {
	parser  resp.RequestParser
	limits  resp.Limits
	req     resp.Request // the one being dispatched
	rest    []byte       // what follows it
	backlog netio.Buffer
	wait    wait // of the first command in the backlog
	stream  stream
	at      clock.Time     // all of it had arrived by then
	launch  *flight.Flight // to be started when the input at hand has been dispatched
	ended   bool           // nothing more will come

	lastRead   int // bytes that the last read brought
	prefetched int // commands in rest whose keys need no prefetch
}

// hasInSight reports whether so many commands with keys follow the one being dispatched.
func (in *input) hasInSight(commands int) bool {
	for key, rest := resp.PeekKey(in.rest); key != nil && commands > 0; key, rest = resp.PeekKey(rest) {
		commands--
	}
	return commands <= 0
}

// exhausted reports whether no whole command is left.
func (in *input) exhausted() bool { return in.backlog.Len() == 0 || in.wait == forInput }

// shortRead is the size of a read while memory is tight. It divides the usual size, and is that of a TLS record.
const shortRead = smallShare / 4

// hasPaused reports whether the input so far has ended after a whole command, and not because a buffer was full.
func (in *input) hasPaused() bool {
	return in.backlog.Len() == 0 && !in.stream.active && (in.lastRead == 0 || in.lastRead%shortRead != 0)
}

// receiver is a session as netio.Reader.
type receiver session

func (r *receiver) Receive(data []byte) netio.Next {
	s := (*session)(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = clock.Now()
	s.in.at = s.now
	s.stats.bytesIn.Add(uint64(len(data)))
	s.parking.noteInput(s.now)
	if s.in.hasPaused() && s.flow.barrier == nil {
		s.parking.pipelineFrom = s.replies.Serial() + 1
	}
	s.in.lastRead = len(data)
	switch in := &s.in; {
	case s.phase >= closing:
	case in.backlog.Len() == 0:
		in.backlog.Append(data[s.pump(data, len(data)):])
	default:
		in.backlog.Append(data)
		if in.wait == forInput {
			in.wait = forRoom
		}
	}
	s.advance()
	switch {
	case s.in.backlog.Len() > 0 && s.pausesInput():
		return netio.Pause
	case s.in.backlog.Len() > 0 || len(s.private.Links) > 0 || len(s.resends.calls) > 0 || s.replies.Ended():
		return netio.Watch
	}
	if off, _ := s.replies.Silenced(); off {
		return netio.Watch
	}
	if s.replies.Delivered() {
		return netio.Poll
	}
	return netio.Wait
}

func (r *receiver) AwaitRoom() int {
	s := (*session)(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitRoom(s.pausesInput)
	if s.srv.memory.Tight() {
		return shortRead
	}
	return netio.ReadSize
}

func (s *session) mayResume() bool {
	if s.in.backlog.Len() == 0 || s.phase == closed {
		return false
	}
	switch drained := s.flow.inFlight == 0; s.in.wait {
	case forRoom:
	case forAnswers:
		if !drained {
			return false
		}
	case forReplies:
		if !drained || s.replies.Len() > 0 {
			return false
		}
	default:
		return false
	}
	return s.hasRoom()
}

// turn is the most commands of a backlog that are dispatched in one go. A link's reader may be the one doing it.
const turn = 1024

func (s *session) pumpBacklog() {
	s.now = clock.Now()
	if used := s.pump(s.in.backlog.Bytes(), turn); s.phase != closed {
		s.in.backlog.Discard(used)
	}
}

// pump dispatches commands until one has to wait, and returns the bytes used.
func (s *session) pump(data []byte, commands int) (used int) {
	in := &s.in
	s.config, in.wait, in.prefetched = s.srv.acting.Load(), forInput, 0
	s.correctTransaction()
	for size := -1; size != 0 && used < len(data); used += size {
		commands--
		switch {
		case s.phase >= closing:
			size = len(data) - used
		case !s.hasRoom():
			size, in.wait = 0, forRoom
		case commands < 0:
			size = 0
			s.await(func() {})
		case in.stream.active:
			size = s.continueStream(data[used:])
		default:
			size = s.dispatchNext(data[used:])
		}
	}
	in.rest, in.req = nil, (resp.Request{})
	if in.launch != nil {
		in.launch.Start()
		in.launch = nil
	}
	return used
}

// dispatchNext returns the size of the command that it has taken on, or 0.
func (s *session) dispatchNext(data []byte) int {
	in := &s.in
	size, err := in.parser.Next(data, &in.limits, &in.req)
	in.rest = data[size:]
	switch {
	case err != nil:
		return s.malformed(err, len(data))
	case size == 0:
		return s.beginStream(data)
	case in.req.Len() > 0 && !s.dispatch(&in.req, false):
		return 0
	}
	return size
}

// malformed answers as Redis does, and returns the bytes that it is done with.
func (s *session) malformed(err error, size int) int {
	var text resp.ProtocolError
	if errors.As(err, &text) && s.who.access == unchecked && strings.HasPrefix(string(text), "unauthenticated") {
		s.waitFor(forAccess) // the limit may not apply
		return 0
	}
	s.refused(refusedProtocol, err.Error())
	s.reply(resp.Error("ERR " + err.Error()))
	s.enter(closing)
	return size
}

// waitFor leaves the first command in the backlog.
func (s *session) waitFor(reason wait) {
	switch {
	case reason != forAccess:
		s.in.wait = reason
	case s.flow.inFlight > 0:
		s.in.wait = forAnswers
	default:
		s.await(s.checkAccess)
	}
}

// await leaves the first command in the backlog until work, which runs without the lock and may block, is done.
func (s *session) await(work func()) {
	s.in.wait = forWork
	go func() {
		work()
		s.locked(func() { s.in.wait = forRoom })
	}()
}

// hasMoreInput reports whether the client has sent anything behind the call.
func (s *session) hasMoreInput(c *call) bool {
	return c.whole().slot.Serial != s.replies.Serial() || s.in.backlog.Len() > 0
}
