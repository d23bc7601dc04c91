package client

import (
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
)

// Input is what the client has sent and Seawall has not yet dispatched.
type Input struct {
	Parser  resp.RequestParser
	Limits  resp.Limits
	Args    resp.Request // of the command being dispatched
	Rest    []byte       // what follows it
	Backlog netio.Buffer
	Wait    plan.Wait // of the first command in the backlog
	Stream  Stream
	At      clock.Time // all of it had arrived by then
	Ended   bool       // nothing more will come

	// PipelineFrom is the serial of the first command of the pipeline that is being dispatched. A pipeline can arrive in
	// pieces. It is taken to go on until the input pauses after a whole command.
	PipelineFrom uint64
	// Overlaps is set once a new pipeline has come while an earlier one was waiting for its replies.
	Overlaps bool
	wroteIn  uint64 // the last PipelineFrom that had a write
	lastRead int
}

// Stream is a command whose first arguments have been dispatched, and whose others are passed on as they come.
type Stream struct {
	Active  bool
	Request *request.Request // nil once it has been answered: the rest is then dropped
}

// HasInSight reports whether so many commands with keys follow the one being dispatched.
func (in *Input) HasInSight(commands int) bool {
	for key, rest := resp.PeekKey(in.Rest); key != nil && commands > 0; key, rest = resp.PeekKey(rest) {
		commands--
	}
	return commands <= 0
}

// Exhausted reports whether no whole command is left.
func (in *Input) Exhausted() bool { return in.Backlog.Len() == 0 || in.Wait == plan.ForInput }

// shortRead is the size of a read while memory is tight. It divides the usual size, and is that of a TLS record.
const shortRead = SmallShare / 4

const (
	// bufferUnit divides the sizes of buffers, Seawall's and the libraries'. Input that has filled one shows no pause.
	bufferUnit = 8 << 10
	// overlapAfter is longer than the network leaves between the pieces of one write.
	overlapAfter = 2 * time.Millisecond
)

// Received records that some bytes have come.
func (c *Conn) Received(data []byte) {
	in := &c.In
	c.Now = clock.Now()
	c.Stats.BytesIn.Add(uint64(len(data)))
	if !in.Stream.Active && (in.lastRead == 0 || in.lastRead%bufferUnit != 0) && c.Barrier == nil {
		if in.Backlog.Len() == 0 {
			in.PipelineFrom = c.Replies.Serial() + 1
		}
		in.Overlaps = in.Overlaps || c.isOtherCaller(data)
	}
	in.At, in.lastRead = c.Now, len(data)
}

// isOtherCaller reports whether input has come while an earlier pipeline waits for its replies. Commands without a key do
// not count, as a pool sends PING on connections that are in use.
func (c *Conn) isOtherCaller(data []byte) bool {
	head := c.Replies.Head()
	switch {
	case head == nil || head.Call.KeyAt == 0:
		return false
	case c.In.Backlog.Len() > 0:
		return head.Call.State() == request.Held && c.Now.Sub(c.In.At) >= overlapAfter
	case !head.Call.Read.PutOff && c.Now.Sub(head.Call.ArrivedAt) < overlapAfter:
		return false
	}
	key, _ := resp.PeekKey(data)
	return key != nil
}

// AwaitRoom implements part of netio.Reader.
func (c *Conn) AwaitRoom() int {
	c.Lock()
	defer c.Unlock()
	c.WaitWhile(c.PausesInput)
	if c.Memory.Tight() {
		return shortRead
	}
	return netio.ReadSize
}

// IsUnblocked reports whether what the backlog's first command waits for has happened, flow control aside.
func (c *Conn) IsUnblocked() bool {
	if c.In.Backlog.Len() == 0 || c.Phase == Closed {
		return false
	}
	switch c.In.Wait {
	case plan.ForRoom:
		return true
	case plan.ForAccess:
		return !c.Muted
	case plan.ForAnswers:
		return c.InFlight == 0
	case plan.ForReplies:
		return c.InFlight == 0 && c.Replies.Len() == 0
	}
	return false
}
