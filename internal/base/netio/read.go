package netio

import (
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"seawall/internal/base/clock"
)

// ReadSize is the most that one read brings.
const ReadSize = 128 << 10

var readBuffers = sync.Pool{New: func() any { return new([ReadSize]byte) }}

// Reader takes a connection's input.
type Reader interface {
	// Receive gets bytes that it must not keep.
	Receive(data []byte) Next
	// AwaitRoom follows a Pause. It blocks for as long as the other end should be held back, and returns the most that
	// the next read may bring.
	AwaitRoom() int
}

// Next is how a read loop goes on.
type Next uint8

// Go reads until the socket says that it is empty: two system calls for each request. A short read says the same,
// so the loop can wait at once. That misses only an end of input that arrived with the data, until recheckAfter.
const (
	Wait  Next = iota // for more input
	Poll              // the same; all is answered, so more may be only microseconds away
	Watch             // read again first, as an end of input must be noticed at once
	Pause             // call AwaitRoom
)

const recheckAfter = 200 * time.Millisecond

var never time.Time

// Interrupt ends ReadLoop. Unlike Close, it does not wait for the loop's reader to return.
func (c *Conn) Interrupt() {
	c.interrupted.Store(true)
	_ = c.SetReadDeadline(time.Unix(1, 0))
}

// ReadLoop gives the reader all input, until that ends or Interrupt is called.
func (c *Conn) ReadLoop(reader Reader) error {
	if c.raw == nil {
		return c.plainReadLoop(reader)
	}
	loop := rawLoop{conn: c, reader: reader, size: ReadSize, poller: new(poller)}
	for readable := loop.readable; !c.interrupted.Load(); {
		switch err := c.raw.Read(readable); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			loop.deadlineSet = false
			_ = c.SetReadDeadline(never)
		case err == nil && loop.paused:
			loop.paused, loop.size = false, reader.AwaitRoom()
		default:
			return errors.Join(err, loop.err)
		}
	}
	return nil
}

type rawLoop struct {
	conn                *Conn
	reader              Reader
	size                int
	paused, deadlineSet bool
	poller              *poller // apart, as it can outlive the connection
	err                 error
}

// readable returns false to wait for more input.
func (l *rawLoop) readable(fd uintptr) bool {
	buffer := readBuffers.Get().(*[ReadSize]byte)
	defer readBuffers.Put(buffer)
	for polls := false; !l.conn.interrupted.Load(); {
		space := buffer[:l.size]
		n, err := readFD(fd, space)
		for polls && wouldBlock(err) && l.poller.stillPolls(clock.Now()) {
			n, err = readFD(fd, space)
		}
		if wouldBlock(err) {
			return false
		}
		l.err, l.size = err, ReadSize
		if err != nil || n == 0 {
			return true
		}
		l.poller.arrived(clock.Now())
		next := l.reader.Receive(space[:n])
		polls = next == Poll && n < len(space) && l.poller.answered(clock.Now())
		switch {
		case polls && l.poller.keepsTurn():
		case next == Pause:
			l.paused = true
			return true
		case next <= Poll && n < len(space):
			for polls && !hasInput(fd) {
				polls = l.poller.stillPolls(clock.Now())
			}
			if !l.deadlineSet {
				l.deadlineSet = true
				_ = l.conn.SetReadDeadline(time.Now().Add(recheckAfter))
			}
			return l.conn.interrupted.Load()
		case n == len(space): // while this goroutine keeps its thread, no other may be looking at the network
			runtime.Gosched()
		}
	}
	return true
}

func (c *Conn) plainReadLoop(reader Reader) error {
	buffer := make([]byte, 16<<10) // one TLS record
	for size := len(buffer); ; {
		n, err := c.Read(buffer[:size])
		size = len(buffer)
		if n > 0 && reader.Receive(buffer[:n]) == Pause {
			size = min(size, reader.AwaitRoom())
		}
		if errors.Is(err, io.EOF) || c.interrupted.Load() {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
