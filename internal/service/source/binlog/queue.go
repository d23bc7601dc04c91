package binlog

import (
	"context"
	"sync"
)

// maxQueueBytes bounds the keys that wait for Redis. Beyond it the binlog itself is the queue.
const maxQueueBytes = 64 << 20

// queue carries batches from one goroutine to another. Small batches merge while they wait.
type queue struct {
	limit          int64
	mu             sync.Mutex
	batches        []*batch
	bytes          int64
	filled, popped chan struct{}
}

func newQueue(limit int64) *queue {
	return &queue{limit: limit, filled: make(chan struct{}, 1), popped: make(chan struct{}, 1)}
}

// push adds a batch, and then waits for as long as the queue is over its limit.
func (q *queue) push(ctx context.Context, b *batch) error {
	q.mu.Lock()
	if last := len(q.batches) - 1; last >= 0 &&
		len(q.batches[last].keys)+len(b.keys) <= maxBatchKeys && (b.bytes == 0 || q.batches[last].bytes+b.bytes <= maxBatchBytes) {
		q.batches[last].absorb(b)
	} else {
		q.batches = append(q.batches, b)
	}
	q.bytes += b.bytes
	q.mu.Unlock()
	notify(q.filled)

	for q.size() > q.limit {
		if err := await(ctx, q.popped); err != nil {
			return err
		}
	}
	return nil
}

// pop waits for the oldest batch.
func (q *queue) pop(ctx context.Context) (*batch, error) {
	for {
		if b := q.take(); b != nil {
			notify(q.popped)
			return b, nil
		}
		if err := await(ctx, q.filled); err != nil {
			return nil, err
		}
	}
}

func (q *queue) take() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) == 0 {
		return nil
	}
	b := q.batches[0]
	q.batches[0], q.batches, q.bytes = nil, q.batches[1:], q.bytes-b.bytes
	return b
}

func (q *queue) size() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
