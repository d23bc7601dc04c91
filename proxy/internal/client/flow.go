package client

// Memory is bounded by holding the faster side back. A client is closed only when that cannot be done.
//
//	Seawall reads a client        until its backlog has its share. One that takes no replies is read on, or it could never finish
//	It sends the client's commands while the client takes its replies, and its route's window has room
//	It reads a private link       while the client takes its replies. Redis holds the rest, under its own limits
//	It reads a shared link        always. So a client with deep pipelines or large replies moves to a private one

import (
	"fmt"

	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/stats"
)

// The limits of one client.
const (
	// MaxQueued bounds the commands behind a parked read: a second of a very busy connection.
	MaxQueued = 1 << 17

	// The shares of one client, in bytes. Each shrinks to SmallShare while the memory of all clients together is tight.
	backlogShare = 256 << 10
	OutputShare  = 1 << 20
	QueueShare   = 16 << 20
	SmallShare   = 64 << 10

	// beforeAuthLimit is far above any handshake.
	beforeAuthLimit = 1 << 20
	// maxInput keeps offsets within a request in 32 bits.
	maxInput = 1<<32 - 1<<20
)

// Exceeds reports whether so many bytes are over a share.
func (c *Conn) Exceeds(bytes, share int) bool {
	return bytes >= SmallShare && (bytes >= share || c.Memory.Tight())
}

// Congested reports whether the client is not taking its replies. One that writes a long pipeline before it reads
// makes Seawall hold either its requests or their replies, so the replies may grow as large as the backlog.
func (c *Conn) Congested() bool {
	unsent := c.Replies.Unsent()
	return c.Exceeds(unsent, OutputShare) && unsent > c.In.Backlog.Len()
}

// HasRoom reports whether another command may be dispatched.
func (c *Conn) HasRoom() bool {
	q := &c.Replies
	return c.Barrier == nil && q.Len() < MaxQueued && !c.Congested() && !c.Exceeds(q.RequestBytes()+q.ReplyBytes(), QueueShare)
}

// PausesInput reports whether the socket should not be read for now.
func (c *Conn) PausesInput() bool {
	share := backlogShare
	if c.Barrier != nil && c.Barrier.Blocks { // only reading shows that the client has left, and must be popped no job
		share = QueueShare
	}
	return c.In.Wait != plan.ForInput && c.Exceeds(c.In.Backlog.Len(), share) && !c.Congested()
}

// WaitWhile lets go of the lock for as long as the connection lives and something is true.
func (c *Conn) WaitWhile(holds func() bool) {
	c.waiters++
	for c.Phase != Closed && holds() {
		c.room.Wait()
	}
	c.waiters--
}

// Signal has those in WaitWhile look again.
func (c *Conn) Signal() {
	if c.waiters > 0 {
		c.room.Broadcast()
	}
}

// Held returns the bytes that the client makes Seawall hold. Its open transaction holds the given ones.
func (c *Conn) Held(transaction int) (in, out int) {
	return c.In.Backlog.Len() + max(c.Replies.RequestBytes(), transaction), c.Replies.ReplyBytes() + c.Replies.Held() + c.Assembling
}

// EnforceLimits ends a client that makes Seawall hold too much, though it is being held back.
func (c *Conn) EnforceLimits(m *Mode) {
	in, out := c.Held(m.Txn.Bytes())
	c.share.Set(c.Memory, in+out)
	switch limits := &c.Config.Limits; {
	case in+out < SmallShare:
	case m.Access == Locked && in+out > beforeAuthLimit && !m.isLoggingIn(c.Barrier):
		c.Evict(stats.BeforeAuth, "over 1 MB is held for a client that has not authenticated")
	case int64(in) > min(limits.ClientInput, maxInput):
		c.Evict(stats.ClientInput, fmt.Sprintf("over %d bytes of commands are waiting; see limits.client_input", limits.ClientInput))
	case int64(out) > limits.ClientOutput:
		c.Evict(stats.ClientOutput, fmt.Sprintf("over %d bytes of replies are unread; see limits.client_output", limits.ClientOutput))
	case in+out > backlogShare+OutputShare && c.Memory.Exceeded(): // those that keep to their shares are not to blame
		c.Evict(stats.TotalBuffers, fmt.Sprintf("all clients together may hold only %d bytes; see limits.total_buffers", limits.TotalBuffers))
	}
}
