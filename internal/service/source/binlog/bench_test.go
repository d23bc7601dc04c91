//go:build alltests

package binlog

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"seawall/internal/test/testenv"
)

// timedSink deletes from a real Redis, and notes when Redis confirmed each key.
type timedSink struct {
	client    *redis.Client
	confirmed sync.Map // key to time.Time
}

func (s *timedSink) RowAdded(int, string) {}

func (s *timedSink) Delete(ctx context.Context, _ int, keys []string) error {
	if err := s.client.Unlink(ctx, keys...).Err(); err != nil {
		return err
	}
	now := time.Now()
	for _, key := range keys {
		s.confirmed.LoadOrStore(key, now)
	}
	return nil
}

// BenchmarkCommitToDelete commits 2,000 one-row transactions a second, and times each from the sending of its
// statement, which is before its commit, to Redis's confirmation. Run it with -benchtime 20000x.
func BenchmarkCommitToDelete(b *testing.B) {
	const rowsPerSecond, writers = 2000, 16
	r := newRig(b, shared, idAndSKU, "{id}")
	r.timing = defaultTiming
	sink := &timedSink{client: testenv.Redis(b).Client}
	r.launch(sink)
	r.awaitFollowing()

	b.ResetTimer()
	began, sent := time.Now(), make([]time.Time, b.N)
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() error {
			for id := writer; id < b.N; id += writers {
				time.Sleep(time.Until(began.Add(time.Duration(id) * time.Second / rowsPerSecond)))
				sent[id] = time.Now()
				if _, err := shared.DB.Exec("INSERT INTO " + r.schema + ".item VALUES (" + strconv.Itoa(id) + ", 'sku')"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(b, group.Wait())
	b.StopTimer()
	r.settle()

	delays := make([]time.Duration, b.N)
	for id := range delays {
		confirmed, found := sink.confirmed.Load(strconv.Itoa(id))
		if !found {
			b.Fatalf("row %d was missed", id)
		}
		delays[id] = confirmed.(time.Time).Sub(sent[id])
	}
	slices.Sort(delays)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(1000*delays[b.N/2].Seconds(), "p50-ms")
	b.ReportMetric(1000*delays[b.N*99/100].Seconds(), "p99-ms")
}
