package link

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/memory"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
)

const (
	// streamAbove is the size from which an incomplete reply is offered in pieces.
	streamAbove = 32 << 10
	// maxReply is eight of Redis's largest values.
	maxReply = 4 << 30
	// borrowedRuns is how many runs the reader takes from the link at once, so that it takes the lock seldom.
	borrowedRuns = 256
	// longestHoldBack is how long one reply may keep a shared link waiting for memory. Its client may never read.
	longestHoldBack = time.Second
)

// ErrHungUp is why a link ends when Redis closes it.
var ErrHungUp = errors.New("connection closed by Redis")

var (
	errTooLarge    = errors.New("a reply is over 4 GB")
	errUnsolicited = errors.New("a reply that nobody asked for")
)

// reader matches replies with requests. It belongs to the goroutine of Run.
type reader struct {
	link    *Link
	conn    *netio.Conn
	scanner resp.ReplyScanner
	partial netio.Buffer // the start of a reply
	share   memory.Share
	batch   Batch
	heard   bool
	err     error

	streamer Streamer      // has had the start of the present reply
	heldBack time.Duration // for that reply

	borrowed []run
	done     int   // runs of borrowed
	answered int32 // requests of the next run
}

func (r *reader) run() error {
	err := r.conn.ReadLoop(r)
	r.partial.Reset()
	r.share.Set(r.link.options.Memory, 0)
	return cmp.Or(r.err, err, ErrHungUp)
}

// Receive implements netio.Reader.
func (r *reader) Receive(data []byte) netio.Next {
	r.batch.Now = clock.Now()
	if r.partial.Len() == 0 {
		r.partial.Append(data[r.deliverAll(data):])
	} else {
		r.partial.Append(data)
		r.partial.Discard(r.deliverAll(r.partial.Bytes()))
	}
	r.share.Set(r.link.options.Memory, r.partial.Len())
	r.exchangeRuns(0)
	r.batch.Finish()
	switch owner := r.link.owner.Load(); {
	case r.err != nil:
		r.conn.Interrupt()
	case owner != nil && (*owner).Congested(), owner == nil && r.lacksMemory():
		return netio.Pause
	case owner != nil:
		return netio.Watch
	}
	return netio.Wait
}

func (r *reader) lacksMemory() bool {
	return r.streamer != nil && r.heldBack < longestHoldBack && r.link.options.Memory.Scarce()
}

// AwaitRoom implements netio.Reader.
func (r *reader) AwaitRoom() int {
	r.link.paused.Store(true)
	defer r.link.paused.Store(false)
	if owner := r.link.owner.Load(); owner != nil {
		(*owner).AwaitRoom()
		return netio.ReadSize
	}
	for ; r.lacksMemory(); r.heldBack += time.Millisecond {
		time.Sleep(time.Millisecond)
	}
	return netio.ReadSize
}

// deliverAll returns the bytes that it is done with.
func (r *reader) deliverAll(data []byte) (used int) {
	for used < len(data) && r.err == nil {
		rest := data[used:]
		size := len(rest)
		if !r.link.unframed.Load() {
			size, r.err = r.scanner.Next(rest)
		}
		switch {
		case r.err != nil:
		case size == 0:
			return used + r.stream(rest)
		case r.streamer != nil:
			streamer := r.streamer
			r.streamer, r.batch.SentAt = nil, r.oldest().sentAt
			r.countAnswer()
			streamer.Piece(rest[:size], true, &r.batch)
		default:
			r.err = r.deliver(rest[:size])
		}
		used += size
	}
	return used
}

// stream passes on what it can of an incomplete reply, and returns how much that was.
func (r *reader) stream(head []byte) int {
	if r.streamer == nil && len(head) >= streamAbove && head[0] != '>' && head[0] != '-' {
		if streamer, ok := r.oldest().receiver.(Streamer); ok && streamer.Streams(head) {
			r.streamer, r.heldBack = streamer, 0
		}
	}
	if r.streamer == nil {
		if int64(len(head)) > maxReply {
			r.err = errTooLarge
		}
		return 0
	}
	n := r.scanner.Release(head)
	r.streamer.Piece(head[:n], false, &r.batch)
	return n
}

func (r *reader) deliver(frame []byte) error {
	if !r.heard && (IsFull(frame) || resp.HasPrefix(frame, "-DENIED ")) { // this is Redis hanging up, and no reply
		return &Refusal{Reply: bytes.Clone(frame), Unread: true}
	}
	oldest := r.oldest()
	r.heard, r.batch.SentAt = true, oldest.sentAt
	if owner := r.link.owner.Load(); owner != nil {
		if (*owner).Intercept(frame, oldest.receiver, &r.batch) {
			return nil
		}
	} else if frame[0] == '>' {
		return nil
	}
	switch {
	case oldest.receiver == nil && frame[0] == '-':
		return &Refusal{Reply: bytes.Clone(frame)}
	case oldest.receiver == nil:
		return errUnsolicited
	case frame[0] == '-':
		r.link.options.OnError(frame)
	}
	r.countAnswer()
	oldest.receiver.Reply(frame, &r.batch)
	return nil
}

// oldest has no receiver if no request waits.
func (r *reader) oldest() run {
	if r.done == len(r.borrowed) {
		r.exchangeRuns(borrowedRuns)
		if len(r.borrowed) == 0 {
			return run{}
		}
	}
	return r.borrowed[r.done]
}

func (r *reader) countAnswer() {
	r.answered++
	if r.answered == r.borrowed[r.done].count {
		r.done, r.answered = r.done+1, 0
	}
}

// exchangeRuns takes the answered requests off the link, and borrows up to want more runs.
func (r *reader) exchangeRuns(want int) {
	l := r.link
	clear(r.borrowed)
	l.mu.Lock()
	l.pending.remove(r.done, r.answered)
	l.reads, l.readAt = l.reads+1, r.batch.Now
	r.borrowed, r.done, r.answered = append(r.borrowed[:0], l.pending.onWire(want)...), 0, 0
	l.mu.Unlock()
}
