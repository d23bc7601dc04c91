package simulation

import (
	"slices"
	"strings"
	"time"

	"seawall/internal/base/resp"
)

// style is how an application's callers come by a connection.
type style string

const (
	own         style = "a connection each"
	fixedPool   style = "a fixed pool"
	growingPool style = "a growing pool"
	shared      style = "one shared connection"
)

// A reply is a value, or one of these.
const (
	null   = "(nil)"
	failed = "(failed)"
)

// pod is one process of the application.
type pod struct {
	*run
	host  byte
	open  int
	idle  []*conn // the last is used first
	queue []chan *conn
}

type conn struct {
	*run
	end
	input   []byte
	pending []*call
	closed  bool
}

type call struct {
	args   []string
	sentAt time.Duration
	reply  chan string
}

func (p *pod) dial() *conn {
	near, far := p.connect(ofClients, p.clientLatency)
	c := &conn{run: p.run, end: near}
	near.in.receive = c.receive
	p.accept(far, p.host)
	p.conns = append(p.conns, c)
	return c
}

func (c *conn) receive(data []byte) {
	c.input = append(c.input, data...)
	for frame, rest := resp.Cut(c.input); frame != nil && !c.closed; frame, rest = resp.Cut(rest) {
		if len(c.pending) == 0 {
			c.fail("%q answers no request", frame)
			return
		}
		call, reply := c.pending[0], string(resp.Text(frame))
		c.input, c.pending = rest, c.pending[1:]
		switch {
		case resp.IsNil(frame):
			reply = null
		case resp.IsError(frame):
			reply = failed
		case frame[0] == ':':
			reply = "a number"
		}
		c.answered(call, reply)
		call.reply <- reply
	}
	if data == nil {
		for _, call := range c.pending {
			c.answered(call, failed)
		}
		c.close()
	}
}

func (c *conn) close() {
	for _, call := range c.pending {
		call.reply <- failed
	}
	c.pending, c.closed = nil, true
	c.out.send(nil)
}

// caller is one thread of a pod.
type caller struct {
	*pod
	turn turn
	own  *conn
}

func (c *caller) sleep(d time.Duration) { time.Sleep(c.turn.after(d)) }

// borrow returns under the world's lock.
func (c *caller) borrow() *conn {
	c.Lock()
	slot := &c.own
	switch {
	case c.style == own:
	case c.style == shared:
		c.idle = append(c.idle, nil)[:1]
		slot = &c.idle[0]
	case len(c.idle) > 0:
		c.own, c.idle = c.idle[len(c.idle)-1], c.idle[:len(c.idle)-1]
	case c.open < c.poolSize:
		c.own, c.open = nil, c.open+1
	default:
		handed := make(chan *conn, 1)
		c.queue = append(c.queue, handed)
		c.Unlock()
		c.own = <-handed
		c.sleep(0)
		c.Lock()
	}
	if *slot == nil || (*slot).closed {
		*slot = c.dial()
	}
	return *slot
}

func (c *caller) giveBack(borrowed *conn) {
	c.Lock()
	defer c.Unlock()
	switch {
	case c.style == own || c.style == shared:
	case len(c.queue) > 0:
		c.queue[0] <- borrowed
		c.queue = c.queue[1:]
	default:
		c.idle = append(c.idle, borrowed)
	}
}

// pipeline sends the commands together, and returns their replies.
func (c *caller) pipeline(lines ...string) (replies []string) {
	borrowed := c.borrow()
	for _, line := range lines {
		args := strings.Fields(line)
		borrowed.pending = append(borrowed.pending, &call{args, c.now(), make(chan string, 1)})
		borrowed.out.send(resp.Command(args...))
	}
	calls := slices.Clone(borrowed.pending[len(borrowed.pending)-len(lines):])
	c.Unlock()
	for _, call := range calls {
		replies = append(replies, <-call.reply)
	}
	c.sleep(0)
	c.giveBack(borrowed)
	return replies
}

func (c *caller) do(line string) string { return c.pipeline(line)[0] }
