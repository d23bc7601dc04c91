// Package scan answers KEYS by SCAN.
package scan

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/memory"
	"seawall/internal/base/resp"
)

const (
	// A step grows until it keeps Redis busy for about stepTime, so that round trips add little to a long scan.
	firstCount, maxCount = 1000, 64_000
	stepTime             = 3 * time.Millisecond
	// keyOverhead is about what remembering a key takes beside its bytes.
	keyOverhead = 48
)

var errGiveUp = errors.New("the scan cannot stand in for KEYS")

// Job is one KEYS.
type Job struct {
	Identity auth.Identity
	Pattern  string
	Memory   *memory.Budget
	MaxBytes int64

	mu    sync.Mutex
	keys  map[string]struct{} // as frames: SCAN may repeat a key
	bytes int
	share memory.Share
}

// Run scans the nodes together, and returns the reply. It returns nil if Redis has to answer for itself.
func (j *Job) Run(ctx context.Context, nodes []*backend.Node) []byte {
	j.keys = map[string]struct{}{}
	defer j.share.Set(j.Memory, 0)
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		group.Go(func() error { return j.scan(ctx, node) })
	}
	if group.Wait() != nil {
		return nil
	}
	reply := resp.AppendArray(make([]byte, 0, j.bytes-keyOverhead*len(j.keys)+32), len(j.keys))
	for key := range j.keys {
		reply = append(reply, key...)
	}
	return reply
}

func (j *Job) scan(ctx context.Context, node *backend.Node) (err error) {
	l, err := node.Acquire(j.Identity, backend.ForClient, nil)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil { // a transaction may be open, or a reply on its way
			l.Spoil()
		}
		l.Release()
	}()
	roundTrip, err := j.checkRight(ctx, l)
	if err != nil {
		return err
	}
	for cursor, count := "0", firstCount; ; {
		began := time.Now()
		reply, err := link.First(l.Do(ctx, link.Slow, resp.Command("SCAN", cursor, "MATCH", j.Pattern, "COUNT", strconv.Itoa(count))))
		if err != nil {
			return err
		}
		if took := time.Since(began) - roundTrip; took < stepTime/2 {
			count = min(2*count, maxCount)
		} else if took > 2*stepTime {
			count = max(count/2, firstCount)
		}
		page := resp.Elements(reply)
		if len(page) != 2 || !j.add(resp.Elements(page[1])) {
			return errGiveUp
		}
		cursor = string(resp.Text(page[0]))
		if cursor == "0" {
			return nil
		}
	}
}

// checkRight makes sure that the scan gets round no ACL, and that the server has KEYS at all. Redis checks a command as
// it queues it. MULTI goes first and alone, as without it the KEYS would run.
func (j *Job) checkRight(ctx context.Context, l *backend.Link) (roundTrip time.Duration, err error) {
	if reply, err := link.First(l.Do(ctx, link.Quick, resp.Command("MULTI"))); err != nil || !bytes.Equal(reply, resp.OK) {
		return 0, errGiveUp
	}
	began := time.Now()
	replies, err := l.Do(ctx, link.Quick, resp.Command("KEYS", j.Pattern), resp.Command("DISCARD"))
	if err != nil || !bytes.Equal(replies[0], resp.Queued) || !bytes.Equal(replies[1], resp.OK) {
		return 0, errGiveUp
	}
	return time.Since(began), nil
}

// add reports whether there is room for the keys. Redis's own reply to KEYS would be streamed, and need none.
func (j *Job) add(frames [][]byte) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, frame := range frames {
		if _, seen := j.keys[string(frame)]; !seen {
			j.keys[string(frame)] = struct{}{}
			j.bytes += len(frame) + keyOverhead
		}
	}
	j.share.Set(j.Memory, j.bytes)
	return int64(j.bytes) <= j.MaxBytes && !j.Memory.Scarce()
}
