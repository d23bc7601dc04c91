// Package flight lets identical reads of a hot key share one command.
//
// The command is sent after all of its reads have arrived, so its reply is one that each could have had from Redis. A
// read that comes just after a command has left waits for the next. That leaves when the first is answered or, across a
// network, after a moment: waiting for the answer would cost a second round trip.
package flight

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
)

// LargestReply is the most that is shared. Each reader takes a copy of it.
const LargestReply = 256 << 10

// gather is how long reads collect behind a command that is on its way.
const gather = 200 * time.Microsecond

// ErrTooLarge fails the reads whose reply is larger. Each can be sent by itself.
var ErrTooLarge = errors.New("the reply is too large to share")

// Route is where a read goes.
type Route struct {
	Sender   backend.Sender
	Scope    uint64
	Node     *backend.Node
	Patience link.Patience
}

// Table holds the flights.
type Table struct {
	Clock  clock.Clock
	shards [64]shard
}

type shard struct {
	mu      sync.Mutex
	flights map[uint64]*Flight
	spare   []*Flight
}

// Flight is the reads of one request by one route.
type Flight struct {
	clock   clock.Clock
	shard   *shard
	id      uint64
	route   Route
	request []byte
	waiting *command // nil if no read waits
	spare   []*command

	flying int // commands on their way
	leftAt clock.Time
	timer  clock.Timer
	isSet  bool // the timer
}

// command is one that some reads share. It is a link.Streamer.
type command struct {
	flight  *Flight
	readers []link.Receiver
}

// Join adds a read, and reports whether it rides on another's command. Start must follow. It returns nil if the
// request's place is taken by another.
func (t *Table) Join(route Route, request []byte, reader link.Receiver) (_ *Flight, rides bool) {
	id := keyhash.Name(request) ^ route.Scope
	s := &t.shards[id%uint64(len(t.shards))]
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flights[id]
	if f == nil {
		f = s.open(id)
		f.clock, f.route, f.request = t.Clock, route, append(f.request[:0], request...)
	} else if f.route != route || !bytes.Equal(f.request, request) {
		return nil, false
	}
	if n := len(f.spare); f.waiting == nil && n > 0 {
		f.waiting, f.spare = f.spare[n-1], f.spare[:n-1]
	} else if f.waiting == nil {
		f.waiting = &command{flight: f}
	}
	f.waiting.readers = append(f.waiting.readers, reader)
	return f, len(f.waiting.readers) > 1
}

func (s *shard) open(id uint64) (f *Flight) {
	if n := len(s.spare); n > 0 {
		f, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		f = &Flight{shard: s}
	}
	if s.flights == nil {
		s.flights = map[uint64]*Flight{}
	}
	f.id, s.flights[id] = id, f
	return f
}

const (
	maxSpares      = 8
	longestKeptKey = 4 << 10
)

// Start sends the command, unless one has only just left. On a flight that has since been reused it does no harm.
func (f *Flight) Start(now clock.Time) {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	switch {
	case f.waiting == nil:
	case f.flying == 0 || now.Sub(f.leftAt) >= gather:
		f.send(now)
	case f.timer == nil:
		f.isSet, f.timer = true, f.clock.AfterFunc(gather, f.ring)
	case !f.isSet:
		f.isSet = true
		f.timer.Reset(gather)
	}
}

func (f *Flight) ring() {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	if f.isSet = false; f.waiting != nil {
		f.send(f.clock.Now())
	}
}

func (f *Flight) send(now clock.Time) {
	c := f.waiting
	f.waiting, f.flying, f.leftAt = nil, f.flying+1, now
	if err := f.route.Sender.Send(f.route.Node, f.id, f.request, c, 1, f.route.Patience); err != nil {
		go func() { // the caller may hold the lock of one of the readers
			batch := link.Batch{Now: clock.Now()}
			c.Fail(err, false, &batch)
			batch.Finish()
		}()
	}
}

func (c *command) land() {
	f, s := c.flight, c.flight.shard
	clear(c.readers)
	c.readers = c.readers[:0]
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.flying--; len(f.spare) < maxSpares {
		f.spare = append(f.spare, c)
	}
	switch {
	case f.flying > 0:
	case f.waiting != nil:
		f.send(f.clock.Now())
	default:
		delete(s.flights, f.id)
		f.route = Route{}
		if len(s.spare) < maxSpares && cap(f.request) <= longestKeptKey {
			s.spare = append(s.spare, f)
		}
	}
}

func (c *command) Reply(frame []byte, batch *link.Batch) {
	for _, reader := range c.readers {
		reader.Reply(frame, batch)
	}
	c.land()
}

func (c *command) Fail(err error, sent bool, batch *link.Batch) {
	for _, reader := range c.readers {
		reader.Fail(err, sent, batch)
	}
	c.land()
}

func (*command) Streams(head []byte) bool { return len(head) > LargestReply }

func (c *command) Piece(_ []byte, last bool, batch *link.Batch) {
	if last {
		c.Fail(ErrTooLarge, false, batch)
	}
}
