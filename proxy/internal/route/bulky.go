package route

// A large reply goes to its client in pieces, as it comes. On a private link Redis is then read no faster than the
// client reads. A shared link cannot be held back. So when memory is short the reply is dropped there, and the read is
// asked again on a private link.

import (
	"sync/atomic"
	"time"

	"seawall/conf"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/stats"
)

const (
	// The window is the number of a client's commands that Redis may have at once. It shrinks as replies grow, so that
	// about windowBytes of them can be on their way.
	firstWindow = 128
	maxWindow   = 2048
	windowBytes = 4 << 20
	// privateWindow is the limit on a link of the client's own.
	privateWindow = 16 << 10

	// A client moves off the shared links for privateSpell when it has sharedDepth commands in flight, or asks for a
	// reply of bulkyReply bytes. Where Redis closes connections whose replies pile up, cautiousDepth are enough, and
	// those in sight count too: the first few replies of a pipeline can take a shared link down by themselves.
	sharedDepth   = 64
	cautiousDepth = 4
	bulkyReply    = 256 << 10
	privateSpell  = time.Second
	// sharedSpell is how long it stays on the shared links after no private one could be had.
	sharedSpell = 5 * time.Second
	// aloneSpell is how long it shares no reads after one of those has held up another of its commands.
	aloneSpell = 10 * time.Second

	// smallReply is never worth asking for again.
	smallReply = client.SmallShare / 4
)

// window is how much of a client's traffic the links may carry.
type window struct {
	size     int    // the limit of requests in flight
	sharing  int    // requests in flight that are in a shared read
	private  int    // and those on a private link
	lastOnce uint64 // the serial of the last command that must not run twice

	privateUntil, sharedUntil, aloneUntil clock.Time
}

// PreferPrivate moves the client off the shared links for a while.
func (l *Lane) PreferPrivate() { l.window.privateUntil = l.conn.Now.Add(privateSpell) }

// movesSoon reports whether the pipeline at hand will need a private link. Changing links on the way would have its later
// commands wait for the replies to the earlier ones.
func (l *Lane) movesSoon() bool {
	rest := l.conn.In.Rest
	for range sharedDepth {
		var spec *command.Spec
		if spec, _, rest = command.Peek(rest); spec == nil {
			return false
		}
		if spec == command.Multi || spec == command.Watch || spec.Has(command.Block) {
			return true
		}
	}
	return true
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

func (l *Lane) noteSize(r *request.Request, size int) {
	w := &l.window
	if size*w.size > windowBytes {
		w.size = max(windowBytes/size, 1)
	} else if w.size < maxWindow {
		w.size++
	}
	if size >= bulkyReply {
		l.PreferPrivate()
	}
	switch cell, mark := l.shared.bulky.cell(r.Key.Hash, r.Spec); {
	case r.KeyAt == 0:
	case size >= bulkyReply:
		cell.Store(mark)
	case r.Trip.Route == plan.ViaOptional && cell.Load() == mark:
		cell.Store(0)
	}
}

// LargestHeld is the size of the largest reply for a declared key that is taken whole, and so can become a copy.
func LargestHeld(cfg *conf.Config) int { return max(int(cfg.HotKeys.ReplicaSize/8), bulkyReply) }

// Streams implements request.Carrier.
func (l *Lane) Streams(r *request.Request, head []byte) bool {
	conn, t := l.conn, &r.Trip
	conn.Lock()
	defer conn.Unlock()
	size := len(head)
	if declared, _ := resp.Header(head); head[0] == '$' {
		size = int(declared)
	}
	switch {
	case t.Skip > 0 || t.IsPrivate() && l.mode.Private.Listener() != nil: // it may be a message
		return false
	case t.Orphaned:
		return true
	case r.Parts.Whole != nil: // parts cannot be streamed, and merging them takes as much memory again
		merged := len(head) + r.Parts.Whole.PieceBytes()
		t.Discarding = int64(merged) > conn.Config.Limits.TotalBuffers/2 || merged > client.OutputShare && conn.Memory.Exceeded()
		return t.Discarding
	case r.Then != nil || r.Spec.Has(command.Conn) && !r.Exec.IsPlain():
		return false
	}
	if size >= bulkyReply {
		l.noteSize(r, size)
	}
	worthHolding := bulkyReply
	if r.Read.Copyable || r.Read.Style == command.MissNils && r.Key.Rule != nil { // the defences should see all of it
		worthHolding = LargestHeld(conn.Config)
	}
	switch {
	case size <= worthHolding && conn.Memory.HasRoom(int64(size)):
		return false
	case l.asksAgain(r, size):
		t.Discarding = true
	case !l.owner.BeginReply(r, head):
		t.Discarding, t.Unwanted = true, true
	default:
		conn.Replies.Answered(&r.Slot) // no push may land inside it
		if p := l.Own(t.Node); p != nil && t.IsPrivate() {
			p.Transaction.Confirm(r.Spec, head)
		}
	}
	return true
}

// Piece implements request.Carrier.
func (l *Lane) Piece(r *request.Request, data []byte, last bool, batch *link.Batch) {
	conn, t := l.conn, &r.Trip
	conn.Lock()
	defer conn.Unlock()
	if !t.Orphaned && !t.Discarding {
		t.Received += len(data)
		conn.Replies.Write(&r.Slot, data)
		conn.Touch(batch)
	}
	switch {
	case !last || !l.returned(r, batch):
	case t.Discarding && r.Parts.Whole != nil:
		const why = "the reply to this MGET is too large to put together; see limits.total_buffers"
		conn.Refused(stats.TotalBuffers, why)
		l.Conclude(r, resp.OwnError(why))
	case t.Unwanted:
		l.Conclude(r, r.FirstReply)
	case t.Discarding:
		l.askAgain(r)
	default:
		l.noteSize(r, t.Received)
		l.Conclude(r, nil)
	}
}

// asksAgain reports whether a reply of that size is to be dropped. Those behind it then are too, so that the client's
// reads still run in their order.
func (l *Lane) asksAgain(r *request.Request, size int) bool {
	switch from, serial := l.resends.from, r.Slot.Serial; {
	case size < smallReply && from == 0 || r.Trip.Route != plan.ViaShared || r.Trip.Via != nil:
		return false
	case from != 0 && serial >= from:
		return true
	case size < smallReply || l.window.lastOnce >= serial || r.Group != l.mode.Group || l.conn.Now < l.window.sharedUntil || l.conn.Memory.HasRoom(int64(size)):
		return false
	default:
		l.resends.from = serial
		return true
	}
}

func (l *Lane) askAgain(r *request.Request) {
	r.Trip.Route, r.Trip.Discarding = plan.ViaOptional, false
	l.PreferPrivate()
	l.resends.add(r)
}
