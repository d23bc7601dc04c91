// Package replies gives one client its replies in the order of its commands, whatever order they come in.
//
// Each command has a Slot in a Queue. A reply goes straight to the Output if its slot is the first, and else waits in
// the slot. Nothing here is safe for concurrent use: the client's session guards it.
package replies

// Call is what a slot belongs to.
type Call interface {
	// Release is called when the slot has left the queue.
	Release()
}

// Slot is the place of one command.
type Slot[C Call] struct {
	Call   C
	Serial uint64 // rises with each command of the client
	Silent bool   // its reply is dropped
	Last   bool   // the client gets nothing after it

	next         *Slot[C]
	done         bool
	requestBytes int
	reply        spool
	after        spool // pushes, and the replies of later commands that needed no slot
}

// Next returns the slot behind it, or nil.
func (s *Slot[C]) Next() *Slot[C] { return s.next }

// Done reports whether it has its whole reply.
func (s *Slot[C]) Done() bool { return s.done }

// Queue is the slots of one client. The zero value is empty, but its Output needs a connection.
type Queue[C Call] struct {
	Output
	head, tail *Slot[C]
	answered   *Slot[C] // the last whose reply a push must not overtake
	serial     uint64
	length     int

	requestBytes, replyBytes int
	off, skip                bool // CLIENT REPLY
}

// Head returns the first slot, or nil.
func (q *Queue[C]) Head() *Slot[C] { return q.head }

// Tail returns the last slot, or nil.
func (q *Queue[C]) Tail() *Slot[C] { return q.tail }

// Len returns the number of slots.
func (q *Queue[C]) Len() int { return q.length }

// Delivered reports whether every command has its reply, and every reply is written.
func (q *Queue[C]) Delivered() bool { return q.Len() == 0 && q.Idle() }

// Serial returns that of the client's latest command.
func (q *Queue[C]) Serial() uint64 { return q.serial }

// RequestBytes returns the size of the requests that have a slot.
func (q *Queue[C]) RequestBytes() int { return q.requestBytes }

// ReplyBytes returns the size of the replies that wait for an earlier one.
func (q *Queue[C]) ReplyBytes() int { return q.replyBytes }

// Silence sets what CLIENT REPLY has asked for: no replies, or none to the next command.
func (q *Queue[C]) Silence(off, skip bool) { q.off, q.skip = off, skip }

// Silenced returns what Silence has set, and is still in force.
func (q *Queue[C]) Silenced() (off, skip bool) { return q.off, q.skip }

// next counts a command, and reports whether its reply is dropped.
func (q *Queue[C]) next() (silent bool) {
	silent, q.skip, q.serial = q.off || q.skip, false, q.serial+1
	return silent
}

// Add gives the next command a slot, which must not be in a queue.
func (q *Queue[C]) Add(s *Slot[C], call C, requestBytes int) {
	s.Call, s.Silent, s.Last, s.next, s.done, s.requestBytes = call, q.next(), false, nil, false, requestBytes
	s.Serial = q.serial
	if q.tail == nil {
		q.head = s
	} else {
		q.tail.next = s
	}
	q.tail, q.length, q.requestBytes = s, q.length+1, q.requestBytes+requestBytes
}

// Reply answers the next command at once, with a header that may be nil and a frame.
func (q *Queue[C]) Reply(header, frame []byte) { q.reply(header, frame, false) }

// ReplyShared is Reply for a frame that will never change. A large one is not copied.
func (q *Queue[C]) ReplyShared(header, frame []byte) { q.reply(header, frame, len(frame) >= lendFrom) }

func (q *Queue[C]) reply(header, frame []byte, lend bool) {
	switch {
	case q.next():
	case q.tail == nil:
		q.emit(header, false)
		q.emit(frame, lend)
	default:
		q.replyBytes += q.tail.after.add(header, false) + q.tail.after.add(frame, lend)
	}
}

// Write adds a part of the slot's reply.
func (q *Queue[C]) Write(s *Slot[C], part []byte) {
	switch {
	case s.Silent:
	case s == q.head:
		q.emit(part, false)
	default:
		q.replyBytes += s.reply.add(part, false)
	}
}

// Finish adds the last part of the slot's reply, and sends on whatever is now in order. The slot may be released.
func (q *Queue[C]) Finish(s *Slot[C], part []byte) {
	q.Write(s, part)
	for s.done = true; q.head != nil && q.head.done; {
		q.pop()
	}
}

func (q *Queue[C]) pop() {
	s := q.head
	if s.Last {
		q.ended = true
	}
	q.replyBytes -= q.take(&s.after)
	q.head = s.next
	if q.head == nil {
		q.tail = nil
	} else {
		q.replyBytes -= q.take(&q.head.reply)
	}
	if s == q.answered {
		q.answered = nil
	}
	q.length, q.requestBytes = q.length-1, q.requestBytes-s.requestBytes
	s.Call.Release()
}

// Answered has later pushes wait for the slot's reply. An invalidation that overtook it would leave the client caching
// the old value.
func (q *Queue[C]) Answered(s *Slot[C]) {
	if q.answered == nil || s.Serial > q.answered.Serial {
		q.answered = s
	}
}

// Push sends a message that answers no command.
func (q *Queue[C]) Push(frame []byte) {
	if q.answered == nil {
		q.emit(frame, false)
	} else {
		q.replyBytes += q.answered.after.add(frame, false)
	}
}
