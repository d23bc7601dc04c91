package warm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"seawall/internal/base/keyname"
	"seawall/internal/service/control"
)

const (
	// A pipeline holds Redis for about a millisecond at these sizes, and they bound the memory in use.
	maxBatchKeys, maxBatchBytes = 1000, 4 << 20
	// minBatchesPerSecond spreads a low rate over the second.
	minBatchesPerSecond = 10
	// A dry run shows so many keys, and so much of each value.
	previewKeys, previewBytes = 5, 200
)

func (j *job) openSink(ctx context.Context) (sink, error) {
	if j.DryRun {
		return &preview{out: j.Stdout}, nil
	}
	client, err := control.Open(ctx, j.backend)
	if err != nil {
		return nil, err
	}
	w := &cacheWriter{job: j, client: client, batch: client.Pipeline(), batchKeys: maxBatchKeys}
	limit := rate.Inf
	if j.Rate > 0 {
		limit, w.batchKeys = rate.Limit(j.Rate), min(max(j.Rate/minBatchesPerSecond, 1), maxBatchKeys)
	}
	w.limiter = rate.NewLimiter(limit, w.batchKeys)
	return w, nil
}

// cacheWriter sends keys to Redis in pipelines.
type cacheWriter struct {
	job     *job
	client  *control.Client
	limiter *rate.Limiter

	batch                 redis.Pipeliner
	batchKeys, batchBytes int
	written, existed      int64
}

func (w *cacheWriter) put(ctx context.Context, key, value []byte) error {
	var args redis.SetArgs
	if w.job.TTL > 0 {
		args.TTL = w.job.TTL - rand.N(w.job.TTL-w.job.shortestTTL()+1)
	}
	if !w.job.Overwrite {
		args.Mode = "NX"
	}
	w.batch.SetArgs(ctx, string(key), string(value), args)
	if w.batchBytes += len(key) + len(value); w.batch.Len() < w.batchKeys && w.batchBytes < maxBatchBytes {
		return nil
	}
	return w.flush(ctx)
}

// flush stops at a refusal: one such as OOM, READONLY or NOPERM would meet the remaining rows too.
func (w *cacheWriter) flush(ctx context.Context) error {
	if err := w.limiter.WaitN(ctx, w.batch.Len()); err != nil {
		return fmt.Errorf("stopped before the last row: %w", err)
	}
	w.batchBytes = 0
	commands, _ := w.batch.Exec(ctx) // each command has its own error
	var failure error
	for _, command := range commands {
		switch err := command.Err(); {
		case err == nil:
			w.written++
		case errors.Is(err, redis.Nil):
			w.existed++
		case failure == nil:
			failure = fmt.Errorf("writing to %s: %w", w.job.backend, err)
		}
	}
	return failure
}

func (w *cacheWriter) summary() string {
	return fmt.Sprintf("%d written, %d already cached", w.written, w.existed)
}

func (w *cacheWriter) close() { _ = w.client.Close() }

// preview is the sink of a dry run.
type preview struct {
	out  io.Writer
	keys int64
}

func (p *preview) put(_ context.Context, key, value []byte) error {
	if p.keys++; p.keys > previewKeys {
		return nil
	}
	shown := keyname.Escape(string(value[:min(len(value), previewBytes)]))
	if len(value) > previewBytes {
		shown += fmt.Sprintf("... (%d bytes)", len(value))
	}
	_, err := fmt.Fprintf(p.out, "%s = %s\n", keyname.Escape(string(key)), shown)
	return err
}

func (p *preview) flush(context.Context) error { return nil }
func (p *preview) summary() string             { return fmt.Sprintf("%d to write (dry run)", p.keys) }
func (p *preview) close()                      {}
