// Package netio moves bytes with as few system calls as it can: they are the main cost of a proxy.
package netio

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const readSize = 64 << 10

var readBuffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// Conn adds a write that never waits, and a read loop that holds no buffer while idle, to a connection.
// One goroutine at a time may read, and one may write.
type Conn struct {
	net.Conn
	raw         syscall.RawConn // nil under TLS
	interrupted atomic.Bool

	// The callbacks of RawConn are made once and work on these fields, so that a call allocates nothing.
	reading, writing transfer
	readOnce         func(fd uintptr) bool
	writeOnce        func(fd uintptr) bool
}

type transfer struct {
	data []byte
	done int
	err  error
}

// Wrap takes over conn.
func Wrap(conn net.Conn) *Conn {
	c := &Conn{Conn: conn}
	if socket, ok := conn.(syscall.Conn); ok {
		c.raw, _ = socket.SyscallConn()
	}
	c.readOnce = func(fd uintptr) bool {
		c.reading.done, c.reading.err = readFD(fd, c.reading.data)
		return !wouldBlock(c.reading.err)
	}
	c.writeOnce = func(fd uintptr) bool {
		c.writing.done, c.writing.err = writeFD(fd, c.writing.data)
		return true
	}
	return c
}

func wouldBlock(err error) bool { return err != nil && errors.Is(err, syscall.EAGAIN) }

// Read is net.Conn's, without the scheduler's bookkeeping for a call that might block.
func (c *Conn) Read(p []byte) (int, error) {
	if c.raw == nil {
		return c.Conn.Read(p)
	}
	c.reading.data = p
	err := c.raw.Read(c.readOnce)
	c.reading.data = nil
	switch {
	case err != nil:
		return 0, err
	case c.reading.err == nil && c.reading.done == 0:
		return 0, io.EOF
	}
	return c.reading.done, c.reading.err
}

// TryWrite writes what the socket takes at once, which may be nothing. An error is left for Write to report.
func (c *Conn) TryWrite(p []byte) int {
	if c.raw == nil {
		return 0
	}
	c.writing = transfer{data: p}
	_ = c.raw.Write(c.writeOnce)
	c.writing.data = nil
	return c.writing.done
}

// WriteAll writes p, waiting if it must.
func (c *Conn) WriteAll(p []byte) error {
	if p = p[c.TryWrite(p):]; len(p) == 0 {
		return nil
	}
	_, err := c.Write(p)
	return err
}

// CloseWrite tells the other end that nothing more will come.
func (c *Conn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return c.Close()
}

// Reset closes the connection and drops what the kernel has yet to deliver.
func (c *Conn) Reset() {
	socket := c.Conn
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = socket.Close()
}

// Interrupt ends ReadLoop. Unlike Close, it does not wait for the loop's handler to return.
func (c *Conn) Interrupt() {
	c.interrupted.Store(true)
	_ = c.SetReadDeadline(time.Unix(1, 0))
}

// recheckAfter bounds how long an end of input that came together with data can go unnoticed.
const recheckAfter = 200 * time.Millisecond

// ReadLoop gives handle all input, in buffers that it must not keep, until the input ends or Interrupt is called.
//
// Go reads until the socket says that it is empty: two system calls for each request. A short read says the same,
// so the loop waits at once. That misses only an end of input that arrived with the data; a deadline finds it
// soon after, or handle returns true to have it looked for now.
func (c *Conn) ReadLoop(handle func(data []byte) (watchClosely bool)) error {
	if c.raw == nil {
		return c.plainReadLoop(handle)
	}
	var ended error
	var deadlineSet bool
	readable := func(fd uintptr) bool {
		buf := readBuffers.Get().(*[readSize]byte)
		defer readBuffers.Put(buf)
		for !c.interrupted.Load() {
			n, err := readFD(fd, buf[:])
			if wouldBlock(err) {
				return false
			}
			if ended = err; err != nil || n == 0 {
				return true
			}
			if watchClosely := handle(buf[:n]); !watchClosely && n < len(buf) {
				if !deadlineSet {
					deadlineSet = true
					_ = c.SetReadDeadline(time.Now().Add(recheckAfter))
				}
				return c.interrupted.Load()
			}
		}
		return true
	}
	for !c.interrupted.Load() {
		if err := c.raw.Read(readable); !errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Join(err, ended)
		}
		deadlineSet = false
		_ = c.SetReadDeadline(time.Time{})
	}
	return nil
}

func (c *Conn) plainReadLoop(handle func(data []byte) bool) error {
	buf := make([]byte, 16<<10) // one TLS record
	for {
		n, err := c.Conn.Read(buf)
		if n > 0 {
			handle(buf[:n])
		}
		if errors.Is(err, io.EOF) || c.interrupted.Load() {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
