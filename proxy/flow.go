package proxy

// Memory is bounded by holding the faster side back, and a client is closed only when that cannot be done.
//
//	A client is read      until its backlog has its share; but on and on while it does not read, or it could never finish
//	Its commands go       while its window has room, and it takes its replies
//	A private link is read while the client takes its replies; Redis holds the rest, under its own limits
//	A shared link is read always. So a client with deep pipelines or large replies moves to a private one
//
// Shares shrink when the memory of all clients together is tight.

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/backend"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/memory"
)

const (
	// The window is the number of a client's commands that Redis may have at once. It shrinks as replies grow, so that
	// about windowBytes of them can be on their way.
	firstWindow = 128
	maxWindow   = 2048
	windowBytes = 4 << 20
	// maxQueued bounds the commands that wait behind a parked read: a second of a very busy connection.
	maxQueued = 1 << 17

	// The shares of one client, in bytes. Each is smallShare while memory is tight.
	backlogShare = 256 << 10
	outputShare  = 1 << 20
	queueShare   = 16 << 20
	smallShare   = 64 << 10

	// A client moves off the shared links for privateSpell when it has sharedDepth commands in flight, or asks for a
	// reply of bulkyReply bytes. Where Redis closes connections whose replies pile up, cautiousDepth are enough, and
	// those in sight count too: the first few replies of a pipeline can take a shared link down by themselves.
	sharedDepth   = 64
	cautiousDepth = 4
	bulkyReply    = 256 << 10
	privateSpell  = time.Second
	// sharedSpell is how long it stays after no private link could be had.
	sharedSpell = 5 * time.Second
)

// flow is what a session has under way.
type flow struct {
	inFlight   int   // calls that Redis, or a goroutine, has yet to answer
	sharing    int   // those of them that are in a shared read
	writes     int   // unanswered
	window     int   // the limit of inFlight
	barrier    *call // nothing is dispatched until it has finished
	assembling int   // bytes of replies that are being put together from parts
	// lastOnce is the serial of the last command that must not run twice.
	lastOnce uint64
	// links are the shared ones that have carried the calls in flight. Later calls follow them, dead or alive, so
	// that none can overtake another on a new link.
	links []sharedLink

	privateUntil, sharedUntil clock.Time

	share   memory.Share
	room    sync.Cond
	waiters int
}

type sharedLink struct {
	group *backend.Group
	*backend.Link
}

// exceeds reports whether so many bytes are over a share.
func (s *session) exceeds(bytes, share int) bool {
	return bytes >= smallShare && (bytes >= share || s.srv.memory.Tight())
}

// congested reports whether the client is not taking its replies. One that writes a long pipeline before it reads
// makes Seawall hold either its requests or their replies, so the replies may grow as large as the backlog.
func (s *session) congested() bool {
	unsent := s.replies.Unsent()
	return s.exceeds(unsent, outputShare) && unsent > s.in.backlog.Len()
}

func (s *session) hasRoom() bool {
	f, q := &s.flow, &s.replies
	switch {
	case s.in.stream.active: // resends wait for its reply, so it cannot wait for them
		return s.in.stream.flows() && !s.outrunsRedis()
	case s.resends.pending():
		return false
	case s.private.Relaying && s.outrunsRedis():
		return false
	}
	return f.inFlight < f.window && f.barrier == nil && q.Len() < maxQueued && !s.congested() &&
		!s.exceeds(q.RequestBytes()+q.ReplyBytes(), queueShare)
}

func (s *session) pausesInput() bool {
	share := backlogShare
	if c := s.flow.barrier; c != nil && c.blocks { // only reading shows that the client has left, and must be popped no job
		share = queueShare
	}
	return s.in.wait != forInput && s.exceeds(s.in.backlog.Len(), share) && !s.congested()
}

// awaitRoom waits, under the lock, for as long as the session lives and something is true.
func (s *session) awaitRoom(while func() bool) {
	s.flow.waiters++
	for s.phase != closed && while() {
		s.flow.room.Wait()
	}
	s.flow.waiters--
}

func (f *flow) fitWindow(replySize int) {
	if replySize*f.window > windowBytes {
		f.window = max(windowBytes/replySize, 1)
	} else if f.window < maxWindow {
		f.window++
	}
}

// isHeavy reports whether the client's next command had better not go by a shared link.
func (s *session) isHeavy(spec *command.Spec, hasKey bool) bool {
	f := &s.flow
	depth := f.inFlight - f.sharing
	if depth >= sharedDepth || s.routes.Nodes[0].Pressure().DropsClients && s.in.hasInSight(cautiousDepth-depth) ||
		hasKey && s.srv.bulky.has(s.scratch.key.Hash, spec) {
		f.privateUntil = s.now.Add(privateSpell)
	}
	return s.now < f.privateUntil && s.now >= f.sharedUntil
}

// bulkyReads remembers which commands, on which keys, have lately had a bulky reply.
type bulkyReads [1024]atomic.Uint64

func (b *bulkyReads) cell(hash uint64, spec *command.Spec) (*atomic.Uint64, uint64) {
	mark := hash + uint64(spec.ID)
	return &b[mark%uint64(len(b))], mark
}

func (b *bulkyReads) has(hash uint64, spec *command.Spec) bool {
	cell, mark := b.cell(hash, spec)
	return cell.Load() == mark
}

func (b *bulkyReads) note(hash uint64, spec *command.Spec, size int) {
	switch cell, mark := b.cell(hash, spec); {
	case size >= bulkyReply:
		cell.Store(mark)
	case cell.Load() == mark:
		cell.Store(0)
	}
}

// flush sends what the socket takes at once, and leaves the rest to a goroutine: a slow client stalls no link.
func (s *session) flush() {
	s.flushCounts()
	written, blocked := s.replies.Flush()
	if written > 0 {
		s.stats.bytesOut.Add(uint64(written))
	}
	if blocked {
		go s.writeRest()
	}
}

func (s *session) writeRest() {
	s.locked(func() {
		s.stats.bytesOut.Add(uint64(s.replies.WriteRest(&s.mu)))
		s.now = clock.Now()
	})
}

// held returns the bytes that the client makes Seawall hold.
func (s *session) held() (in, out int) {
	return s.in.backlog.Len() + max(s.replies.RequestBytes(), s.txn.Bytes()),
		s.replies.ReplyBytes() + s.replies.Held() + s.flow.assembling
}

// account brings the session's part of the server's total up to date.
func (s *session) account() {
	if in, out := s.held(); s.phase != closed {
		s.flow.share.Set(&s.srv.memory, in+out)
	}
}

const (
	// beforeAuthLimit is far above any handshake.
	beforeAuthLimit = 1 << 20
	// maxInput keeps offsets within a request in 32 bits.
	maxInput = 1<<32 - 1<<20
)

// enforceLimits closes a client that makes Seawall hold too much, though it is being held back.
func (s *session) enforceLimits() {
	in, out := s.held()
	s.flow.share.Set(&s.srv.memory, in+out)
	switch limits := &s.config.Limits; {
	case in+out < smallShare:
	case s.who.access == locked && !s.loggingIn() && in+out > beforeAuthLimit:
		s.evict(refusedBeforeAuth, "over 1 MB is held for a client that has not authenticated")
	case int64(in) > min(limits.ClientInput, maxInput):
		s.evict(refusedInput, fmt.Sprintf("over %d bytes of commands are waiting; see limits.client_input", limits.ClientInput))
	case int64(out) > limits.ClientOutput:
		s.evict(refusedOutput, fmt.Sprintf("over %d bytes of replies are unread; see limits.client_output", limits.ClientOutput))
	case in+out > backlogShare+outputShare && s.srv.memory.Exceeded(): // those that keep to their shares are not to blame
		s.evict(refusedTotal, fmt.Sprintf("all clients together may hold only %d bytes; see limits.total_buffers", limits.TotalBuffers))
	}
}

// evict closes the client at once. It is told why unless that would land in the middle of its replies.
func (s *session) evict(reason refusal, why string) {
	s.refused(reason, why)
	if s.replies.Delivered() {
		s.reply(ownError(why))
		s.flush()
	}
	s.close()
}
