package netio

import "seawall/internal/base/bytepool"

// Buffer is input that has yet to be framed, in one piece. Its cost is linear in what passes through it, and it takes
// no memory when it is empty. The zero value is empty.
type Buffer struct {
	data []byte
	head int
}

// Len returns the number of bytes held.
func (b *Buffer) Len() int { return len(b.data) - b.head }

// Bytes returns the bytes held, valid until the buffer changes.
func (b *Buffer) Bytes() []byte { return b.data[b.head:] }

// Append adds p.
func (b *Buffer) Append(p []byte) {
	if len(p) > cap(b.data)-len(b.data) && b.head > 0 && b.head >= b.Len()/2 {
		b.data, b.head = append(b.data[:0], b.Bytes()...), 0
	}
	b.data = bytepool.Append(b.data, p)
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
	bytepool.Put(b.data)
	*b = Buffer{}
}
