package link

import (
	"runtime"

	"seawall/internal/base/clock"
	"seawall/internal/base/netio"
)

const (
	// fullBatch is worth a system call of its own. Gathering more would leave Redis idle meanwhile, and then Seawall.
	fullBatch = 8 << 10
	// After loneRun requests in a row that found the link empty, there is nothing to gather, and waking the writer
	// would only add to the latency.
	loneRun = 8
)

// batchFor returns the bytes that are worth a system call. Large requests cost Redis more in reading them than in
// running them, so they leave when another would not fit in the queue's block.
func batchFor(request int) int {
	return max(fullBatch, min(16*request, netio.BlockSize-request))
}

// outbox is the requests that are not yet written. The link's lock guards it, except that sending belongs to whoever
// has set writing.
type outbox struct {
	conn       *netio.Conn // nil until the handshake is done
	queued     netio.Queue
	sending    netio.Queue // counts as sent
	taken      int         // the size of sending when its turn began
	writing    bool
	lone       int64 // requests in a row that found the link empty
	halfClosed bool

	wake       chan struct{}
	writerIdle bool
}

func (l *Link) unlockAndWake() {
	wake := l.out.writerIdle && l.hasWork()
	l.out.writerIdle = l.out.writerIdle && !wake
	l.mu.Unlock()
	if wake {
		l.out.wake <- struct{}{}
	}
}

func (l *Link) hasWork() bool {
	out := &l.out
	return l.Dead() || !out.writing && (out.queued.Len() > 0 || out.taken > 0 || out.halfClosed)
}

// beginWrite takes the turn to write, and adds the queued requests to what is being sent.
func (l *Link) beginWrite() {
	out := &l.out
	out.writing, out.taken = true, out.taken+out.queued.Len()
	out.sending.Take(&out.queued)
	l.pending.markWritten(clock.Now())
}

// writeNow writes what the socket takes at once, on the sender's goroutine.
func (l *Link) writeNow() {
	out := &l.out
	if out.conn == nil || out.writing || out.taken > 0 {
		return
	}
	l.beginWrite()
	l.mu.Unlock()
	done := out.conn.Flush(&out.sending)
	l.mu.Lock()
	out.writing = false
	if done {
		out.taken = 0
	}
}

func (l *Link) writeLoop(conn *netio.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out.conn = conn
	for l.tellOwner(); ; {
		idle := !l.hasWork()
		l.out.writerIdle = idle
		l.mu.Unlock()
		if idle {
			<-l.out.wake
		}
		// Let every client that is ready add its commands first: one write then carries them all.
		runtime.Gosched()
		l.mu.Lock()
		if l.Dead() || l.hasWork() && !l.writeBatch() {
			return
		}
	}
}

// writeBatch returns false if nothing more can be written. The turn is then never given back.
func (l *Link) writeBatch() bool {
	out := &l.out
	l.beginWrite()
	last, bulky := out.halfClosed, out.taken >= fullBatch
	l.mu.Unlock()
	// The reader reports a broken connection, after it has delivered whatever Redis said last.
	err := out.conn.WriteQueue(&out.sending)
	if last {
		_ = out.conn.CloseWrite()
	}
	l.mu.Lock()
	if err != nil || last {
		return false
	}
	out.writing, out.taken = false, 0
	if bulky {
		l.tellOwner()
	}
	return true
}

// tellOwner says that the link can take more. It lets go of the lock meanwhile.
func (l *Link) tellOwner() {
	if owner := l.owner.Load(); owner != nil {
		l.mu.Unlock()
		(*owner).Written()
		l.mu.Lock()
	}
}

// Connected reports whether the handshake is done. Until then, a failure leaves every request unsent.
func (l *Link) Connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.conn != nil
}

// Unwritten returns the bytes that the socket has yet to take. While they are over 16 KB, the owner's Written will be
// called.
func (l *Link) Unwritten() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.queued.Len() + l.out.taken
}
