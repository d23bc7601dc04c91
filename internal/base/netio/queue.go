package netio

import "sync"

// Most queues hold a few small replies, and the rest are written a large block at a time.
const (
	smallBlock = 4 << 10
	largeBlock = BlockSize
)

// BlockSize is the most of a Queue's own bytes that one system call writes. The kernel's largest packet is 64 KB with
// its headers, so a block of that size would leave as one large packet and one tiny one.
const BlockSize = 63 << 10

type block struct {
	data []byte
	read int
	next *block
	lent bool // data belongs to somebody else
}

var (
	smallBlocks = sync.Pool{New: func() any { return &block{data: make([]byte, 0, smallBlock)} }}
	largeBlocks = sync.Pool{New: func() any { return &block{data: make([]byte, 0, largeBlock)} }}
)

func (b *block) recycle() {
	if b.lent {
		return
	}
	b.data, b.read, b.next = b.data[:0], 0, nil
	if cap(b.data) == smallBlock {
		smallBlocks.Put(b)
	} else {
		largeBlocks.Put(b)
	}
}

// Queue is bytes that wait to be written. It keeps them in pooled blocks, so it takes about as much memory as it
// holds, leaves no garbage, and takes none when it is empty. The zero value is empty.
type Queue struct {
	head, tail *block
	size, lent int
}

// Len returns the number of bytes queued.
func (q *Queue) Len() int { return q.size }

// Held returns the part of Len that takes memory of its own.
func (q *Queue) Held() int { return q.size - q.lent }

// Lend queues p, which must never change, without copying it.
func (q *Queue) Lend(p []byte) {
	b := &block{data: p[:len(p):len(p)], lent: true}
	q.Take(&Queue{head: b, tail: b, size: len(p), lent: len(p)})
}

// Append queues a copy of p.
func (q *Queue) Append(p []byte) {
	q.size += len(p)
	for len(p) > 0 {
		if q.tail == nil || len(p) > cap(q.tail.data)-len(q.tail.data) {
			q.makeRoom(len(p))
		}
		n := min(len(p), cap(q.tail.data)-len(q.tail.data))
		q.tail.data, p = append(q.tail.data, p[:n]...), p[n:]
	}
}

func (q *Queue) makeRoom(size int) {
	switch last := q.tail; {
	case last == nil && size <= smallBlock:
		q.head = smallBlocks.Get().(*block)
		q.tail = q.head
	case last == nil || last == q.head && !last.lent && cap(last.data) == smallBlock: // one block is one system call
		q.head = largeBlocks.Get().(*block)
		q.tail = q.head
		if last != nil {
			q.head.data = append(q.head.data, last.data[last.read:]...)
			last.recycle()
		}
	case len(last.data) == cap(last.data):
		last.next = largeBlocks.Get().(*block)
		q.tail = last.next
	}
}

// Take moves all of other to the end of q, without copying.
func (q *Queue) Take(other *Queue) {
	switch {
	case other.head == nil:
		return
	case q.head == nil:
		q.head = other.head
	default:
		q.tail.next = other.head
	}
	q.tail, q.size, q.lent = other.tail, q.size+other.size, q.lent+other.lent
	*other = Queue{}
}

// front returns the first run of bytes of a queue that is not empty.
func (q *Queue) front() []byte { return q.head.data[q.head.read:] }

// discard drops n bytes of the front.
func (q *Queue) discard(n int) {
	first := q.head
	first.read, q.size = first.read+n, q.size-n
	if first.lent {
		q.lent -= n
	}
	if first.read < len(first.data) {
		return
	}
	q.head = first.next
	if q.head == nil {
		q.tail = nil
	}
	first.recycle()
}

// Reset empties the queue.
func (q *Queue) Reset() {
	for q.head != nil {
		q.discard(len(q.front()))
	}
}
