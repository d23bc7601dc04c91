// Package flight lets identical reads of a hot key share one command.
//
// The command is sent after all of its reads have arrived, so its reply is one that each could have had from Redis. A
// read that comes while a command is on its way waits for the next. Nothing is delayed to gather more.
package flight

import (
	"bytes"
	"errors"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
)

// LargestReply is the most that is shared. Each reader takes a copy of it.
const LargestReply = 256 << 10

// ErrTooLarge fails the reads whose reply is larger. Each can be sent by itself.
var ErrTooLarge = errors.New("the reply is too large to share")

// Route is where a read goes.
type Route struct {
	Sender   backend.Sender
	Scope    uint64
	Node     *backend.Node
	Patience link.Patience
}

// Table holds the flights. The zero value is empty.
type Table [64]shard

type shard struct {
	mu      sync.Mutex
	flights map[uint64]*Flight
	spare   []*Flight
}

// Flight is the reads of one request by one route.
type Flight struct {
	shard   *shard
	id      uint64
	route   Route
	request []byte
	flying  []link.Receiver // the command on its way answers these
	waiting []link.Receiver
}

// Join adds a read, and reports whether it rides on another's command. Start must follow. It returns nil if the
// request's place is taken by another.
func (t *Table) Join(route Route, request []byte, reader link.Receiver) (_ *Flight, rides bool) {
	id := keyhash.Name(request) ^ route.Scope
	s := &t[id%uint64(len(t))]
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flights[id]
	if f == nil {
		f = s.open(id)
		f.route, f.request = route, append(f.request[:0], request...)
	} else if f.route != route || !bytes.Equal(f.request, request) {
		return nil, false
	}
	f.waiting = append(f.waiting, reader)
	return f, len(f.waiting) > 1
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

// Start sends the command, unless one is on its way. On a flight that has since been reused it does no harm.
func (f *Flight) Start() {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	f.send()
}

func (f *Flight) send() {
	if len(f.flying) > 0 || len(f.waiting) == 0 {
		return
	}
	f.flying, f.waiting = f.waiting, f.flying
	if err := f.route.Sender.Send(f.route.Node, f.id, f.request, (*receiver)(f), 1, f.route.Patience); err != nil {
		go func() { // the caller may hold the lock of one of the readers
			batch := link.Batch{Now: clock.Now()}
			(*receiver)(f).Fail(err, false, &batch)
			batch.Finish()
		}()
	}
}

func (f *Flight) readers() []link.Receiver {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	return f.flying
}

const (
	maxSpares      = 8
	longestKeptKey = 4 << 10
)

func (f *Flight) land() {
	s := f.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(f.flying)
	f.flying = f.flying[:0]
	if len(f.waiting) > 0 {
		f.send()
		return
	}
	delete(s.flights, f.id)
	f.route = (Route{})
	if len(s.spare) < maxSpares && cap(f.request) <= longestKeptKey {
		s.spare = append(s.spare, f)
	}
}

// receiver is a flight as link.Streamer.
type receiver Flight

func (r *receiver) Reply(frame []byte, batch *link.Batch) {
	for _, reader := range (*Flight)(r).readers() {
		reader.Reply(frame, batch)
	}
	(*Flight)(r).land()
}

func (r *receiver) Fail(err error, sent bool, batch *link.Batch) {
	for _, reader := range (*Flight)(r).readers() {
		reader.Fail(err, sent, batch)
	}
	(*Flight)(r).land()
}

func (*receiver) Streams(head []byte) bool { return len(head) > LargestReply }

func (r *receiver) Piece(_ []byte, last bool, batch *link.Batch) {
	if last {
		r.Fail(ErrTooLarge, false, batch)
	}
}
