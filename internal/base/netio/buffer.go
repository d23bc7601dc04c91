package netio

import "sync"

// keptCapacity bounds what the pool takes back. It has room for two reads.
const keptCapacity = 4 * ReadSize

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Buffer is input that has yet to be framed, in one piece. Its cost is linear in what passes through it, and it takes
// no memory when it is empty. The zero value is empty.
type Buffer struct {
	data *[]byte
	head int
}

// Len returns the number of bytes held.
func (b *Buffer) Len() int { return len(b.Bytes()) }

// Bytes returns the bytes held, valid until the buffer changes.
func (b *Buffer) Bytes() []byte {
	if b.data == nil {
		return nil
	}
	return (*b.data)[b.head:]
}

// Append adds p.
func (b *Buffer) Append(p []byte) {
	if len(p) == 0 {
		return
	}
	if b.data == nil {
		b.data = buffers.Get().(*[]byte)
	}
	if len(p) > cap(*b.data)-len(*b.data) {
		b.makeRoom(len(p))
	}
	*b.data = append(*b.data, p...)
}

// Discard drops the first n bytes.
func (b *Buffer) Discard(n int) {
	b.head += n
	if b.Len() == 0 {
		b.Reset()
	}
}

// Reset empties the buffer.
func (b *Buffer) Reset() {
	if b.data != nil && cap(*b.data) <= keptCapacity {
		*b.data = (*b.data)[:0]
		buffers.Put(b.data)
	}
	*b = Buffer{}
}

func (b *Buffer) makeRoom(size int) {
	held, room := b.Bytes(), (*b.data)[:0]
	if b.head < len(held)/2 || len(held)+size > cap(room) {
		room = make([]byte, 0, len(held)+len(held)/2+size)
	}
	room = append(room, held...)
	*b.data, b.head = room, 0
}
