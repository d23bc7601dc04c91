// Package netio moves bytes with as few system calls as it can: they are the main cost of a proxy.
package netio

import (
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
)

// Conn adds a write that never waits, and a read loop that holds no buffer while idle, to a connection.
// One goroutine at a time may read, and one may write.
type Conn struct {
	net.Conn
	raw         syscall.RawConn // nil under TLS
	socket      *tlsSocket      // nil without TLS
	interrupted atomic.Bool

	// The callback of RawConn is made once and works on these fields, so that a write allocates nothing.
	writing   []byte
	written   int
	writeOnce func(fd uintptr) bool
}

// Wrap takes over conn. From then on, only Flush and WriteQueue may write to it.
func Wrap(conn net.Conn) *Conn {
	c := &Conn{Conn: conn}
	switch conn := conn.(type) {
	case syscall.Conn:
		c.raw, _ = conn.SyscallConn()
	case *tls.Conn:
		c.socket, _ = conn.NetConn().(*tlsSocket)
		if c.socket != nil {
			c.socket.stopWaiting()
		}
	}
	c.writeOnce = func(fd uintptr) bool {
		c.written, _ = writeFD(fd, c.writing)
		return true
	}
	return c
}

func wouldBlock(err error) bool { return err != nil && errors.Is(err, syscall.EAGAIN) }

// tryWrite writes what the connection takes at once, which may be nothing. An error is left for WriteQueue to report.
func (c *Conn) tryWrite(p []byte) int {
	switch {
	case c.raw != nil:
		c.writing, c.written = p, 0
		_ = c.raw.Write(c.writeOnce)
		c.writing = nil
		return c.written
	case c.socket != nil && c.socket.drained():
		n, _ := c.Write(p)
		return n
	}
	return 0
}

// Flush writes what the connection takes at once. Unless it reports that all is written, WriteQueue must follow,
// even if q is empty.
func (c *Conn) Flush(q *Queue) (done bool) {
	for q.Len() > 0 {
		front := q.front()
		n := c.tryWrite(front)
		q.discard(n)
		if n < len(front) {
			return false
		}
	}
	return c.socket == nil || c.socket.drained()
}

// WriteQueue writes all of q, waiting if it must. It leaves q empty.
func (c *Conn) WriteQueue(q *Queue) error {
	defer q.Reset()
	for {
		if c.socket != nil {
			if err := c.socket.drain(); err != nil {
				return err
			}
		}
		if q.Len() == 0 {
			return nil
		}
		front := q.front()
		if n := c.tryWrite(front); n < len(front) {
			if _, err := c.Write(front[n:]); err != nil {
				return err
			}
		}
		q.discard(len(front))
	}
}

// CloseWrite tells the other end that nothing more will come.
func (c *Conn) CloseWrite() error {
	conn, ok := c.Conn.(interface{ CloseWrite() error })
	if !ok {
		return c.Close()
	}
	if c.socket == nil {
		return conn.CloseWrite()
	}
	_ = conn.CloseWrite() // it leaves the socket's deadline in the past
	return errors.Join(c.SetWriteDeadline(never), c.socket.drain())
}

// Reset closes the connection and drops what the kernel has yet to deliver.
func (c *Conn) Reset() {
	if c.socket != nil {
		c.socket.Reset()
		return
	}
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
}
