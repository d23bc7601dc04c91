package testenv

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"time"
)

// Conn is a raw RESP connection. It sends no handshake and never reconnects. An error reply is a
// Reply; a broken connection fails the test, except in the Try methods, which suit other goroutines too.
type Conn struct {
	t      T
	Socket net.Conn
	in     *bufio.Reader
}

// Dial connects to host:port or unix:///path, until cleanup.
func Dial(t T, addr string) *Conn {
	t.Helper()
	network := "tcp"
	if path, found := strings.CutPrefix(addr, "unix://"); found {
		network, addr = "unix", path
	}
	socket, err := net.DialTimeout(network, addr, Patience)
	must(t, err)
	return Wrap(t, socket)
}

// Wrap speaks RESP over a connection made elsewhere, such as one with TLS.
func Wrap(t T, socket net.Conn) *Conn {
	c := &Conn{t: t, Socket: socket, in: bufio.NewReader(socket)}
	t.Cleanup(c.Close)
	return c
}

// Encode returns a command as a client would send it.
func Encode(args ...string) string {
	wire := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		wire = fmt.Appendf(wire, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return string(wire)
}

// Do sends a command and returns the next reply.
func (c *Conn) Do(args ...string) Reply {
	c.t.Helper()
	reply, err := c.TryDo(args...)
	if err != nil {
		c.t.Fatalf("%.60q: %v", args, err)
	}
	return reply
}

// TryDo is Do for a connection that may break.
func (c *Conn) TryDo(args ...string) (Reply, error) {
	if err := c.TryWrite(Encode(args...)); err != nil {
		return Reply{}, err
	}
	return c.TryRead(Patience)
}

// Send sends a command without waiting for its reply.
func (c *Conn) Send(args ...string) {
	c.t.Helper()
	c.Write(Encode(args...))
}

// Write sends bytes as they are.
func (c *Conn) Write(wire string) {
	c.t.Helper()
	must(c.t, c.TryWrite(wire))
}

// TryWrite is Write for a connection that may break.
func (c *Conn) TryWrite(wire string) error {
	if err := c.Socket.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.Socket.Write([]byte(wire))
	return err
}

// Read returns the next reply or push.
func (c *Conn) Read() Reply {
	c.t.Helper()
	reply, err := c.TryRead(Patience)
	if err != nil {
		c.t.Fatalf("reading a reply: %v", err)
	}
	return reply
}

// TryRead is Read for a connection that may close or stay silent. If no reply begins within wait, the
// error is os.ErrDeadlineExceeded and the connection remains usable.
func (c *Conn) TryRead(wait time.Duration) (Reply, error) {
	if err := c.Socket.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return Reply{}, err
	}
	if _, err := c.in.Peek(1); err != nil {
		return Reply{}, err
	}
	if err := c.Socket.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return Reply{}, err
	}
	return readReply(c.in, 0)
}

// Pipeline sends all the commands in one write, and then reads one reply for each.
func (c *Conn) Pipeline(commands ...[]string) []Reply {
	c.t.Helper()
	var wire strings.Builder
	for _, command := range commands {
		wire.WriteString(Encode(command...))
	}
	c.Write(wire.String())
	replies := make([]Reply, len(commands))
	for i := range replies {
		replies[i] = c.Read()
	}
	return replies
}

// CloseWrite ends the input of a TCP connection. Replies can still be read.
func (c *Conn) CloseWrite() {
	c.t.Helper()
	must(c.t, c.Socket.(*net.TCPConn).CloseWrite())
}

// Close closes the connection. It may be called again.
func (c *Conn) Close() { _ = c.Socket.Close() }
