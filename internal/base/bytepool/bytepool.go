// Package bytepool reuses buffers by size, so that large commands and replies leave no garbage.
package bytepool

import pool "github.com/libp2p/go-buffer-pool"

const (
	// largest is twice the size from which a write is streamed. The pool rounds sizes up to a power of two, which
	// would waste too much on the rare buffer above it.
	largest = 8 << 20
	// kept is the most that is cheaper to hold on to than to fetch again.
	kept = 4 << 10
)

// Get returns an empty buffer with room for size bytes.
func Get(size int) []byte {
	if size > largest {
		return make([]byte, 0, size)
	}
	return pool.Get(size)[:0]
}

// Put takes back a buffer. Nothing may refer to it afterwards.
func Put(b []byte) {
	if cap(b) <= largest {
		pool.Put(b)
	}
}

// Grow returns b with room for size more bytes. It may take b back.
func Grow(b []byte, size int) []byte {
	if size <= cap(b)-len(b) {
		return b
	}
	grown := append(Get(len(b)+len(b)/2+size), b...)
	Put(b)
	return grown
}

// Append adds p to b. It may take b back.
func Append(b, p []byte) []byte { return append(Grow(b, len(p)), p...) }

// Trim empties a buffer that its owner will use again. A large one is taken back.
func Trim(b []byte) []byte {
	if cap(b) <= kept {
		return b[:0]
	}
	Put(b)
	return nil
}
