package netio

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestBufferIsAQueueOfBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var buffer Buffer
	var model []byte
	for step := range 5000 {
		data := make([]byte, random.IntN(1<<random.IntN(12)))
		_, _ = source.Read(data)
		switch random.IntN(3) {
		case 0, 1:
			buffer.Append(data)
			model = append(model, data...)
		default:
			n := random.IntN(len(model) + 1)
			buffer.Discard(n)
			model = model[n:]
		}
		if buffer.Len() != len(model) || !bytes.Equal(buffer.Bytes(), model) {
			t.Fatalf("after step %d the buffer has %d bytes, and differs from a slice of %d", step, buffer.Len(), len(model))
		}
	}
}

func TestBufferThatNeverEmptiesStaysSmall(t *testing.T) {
	var buffer Buffer
	chunk := make([]byte, 1000)
	buffer.Append(chunk)
	for range 10_000 {
		buffer.Append(chunk)
		buffer.Discard(len(chunk))
	}
	if cap(buffer.data) > 8*len(chunk) {
		t.Fatalf("%d bytes hold %d", cap(buffer.data), buffer.Len())
	}
}

func TestQueueKeepsItsOrderAcrossBlocksAndMoves(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var queue Queue
	var model []byte
	for step := range 2000 {
		data := make([]byte, random.IntN(1<<random.IntN(18)))
		_, _ = source.Read(data)
		switch random.IntN(6) {
		case 2:
			queue.Lend(append(data, 0))
			model = append(append(model, data...), 0)
		case 0:
			queue.Append(data)
			model = append(model, data...)
		case 1:
			queue.Take(queueOf(data))
			model = append(model, data...)
		default:
			if queue.Len() == 0 {
				continue
			}
			front := queue.front()
			if !bytes.HasPrefix(model, front) {
				t.Fatalf("after step %d the queue's front differs from a slice's", step)
			}
			n := min(len(front), 1+random.IntN(4*len(front)))
			queue.discard(n)
			model = model[n:]
		}
		if queue.Len() != len(model) || queue.Held() < 0 || queue.Held() > queue.Len() {
			t.Fatalf("after step %d the queue has %d bytes, want %d", step, queue.Len(), len(model))
		}
	}
}
