package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/bench/load"
	"seawall/bench/rig"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

const (
	loadTime = 5 * time.Millisecond
	// timeout is that of Rails and WordPress.
	timeout = time.Second
	// The most read of every popularShare keys are surely copied once they have had enoughReads since their last write.
	popularShare = 500
	enoughReads  = 4
)

// outage is what an application saw without Redis.
type outage struct {
	Loads         int64 `json:"loads"`
	Failed        int64 `json:"failed_reads"`
	Popular       int64 `json:"reads_of_keys_with_a_copy"`
	PopularFailed int64 `json:"failed_among_those"`
}

// application is cache-aside: on a miss or an error it loads the row, and it caches what it loaded after a miss.
type application struct {
	cache    *redis.Client
	workload load.Workload
	deletes  bool
	reads    []atomic.Int32 // of each popular key, while Redis was up and since its last write
	down     bool

	loads, failed, popular, popularFailed atomic.Int64
}

func (a *application) read(ctx context.Context, number int64) {
	err := a.cache.Get(ctx, load.Key(number)).Err()
	failed := err != nil && !errors.Is(err, redis.Nil)
	if a.hasCopy(number) {
		if a.popular.Add(1); err != nil {
			a.popularFailed.Add(1)
		}
	}
	if err == nil {
		return
	}
	if a.loads.Add(1); failed {
		a.failed.Add(1)
	} else if shop.Sleep(ctx, loadTime) == nil {
		a.cache.Set(ctx, load.Key(number), a.workload.Value(), 0)
	}
}

// hasCopy counts a read that has been answered, and reports whether Redis is down and the key must have a copy.
func (a *application) hasCopy(number int64) bool {
	if number >= int64(len(a.reads)) {
		return false
	}
	if !a.down {
		a.reads[number].Add(1)
	}
	return a.down && a.reads[number].Load() >= enoughReads
}

func (a *application) write(ctx context.Context, number int64) {
	if number < int64(len(a.reads)) {
		a.reads[number].Store(0)
	}
	if a.deletes {
		a.cache.Del(ctx, load.Key(number))
	} else {
		a.cache.Set(ctx, load.Key(number), a.workload.Value(), 0)
	}
}

// serve starts requests at a steady rate, however slow their answers are, and waits for the last.
func (a *application) serve(ctx context.Context, rate float64, length time.Duration) {
	var requests sync.WaitGroup
	pick, began := shop.Zipf(a.workload.KeyCount()), time.Now()
	for i := range int(rate * length.Seconds()) {
		if shop.Sleep(ctx, time.Until(began.Add(time.Duration(float64(i)/rate*float64(time.Second))))) != nil {
			break
		}
		if number := pick(); i%a.workload.Pipeline == 0 {
			requests.Go(func() { a.write(ctx, number) })
		} else {
			requests.Go(func() { a.read(ctx, number) })
		}
	}
	requests.Wait()
}

func (c *Command) playOutage(ctx context.Context, t testenv.T, w load.Workload, server *testenv.RedisServer, addr string, before time.Duration) outage {
	client := redis.NewClient(&redis.Options{
		Addr: addr, PoolSize: int(2 * c.Rate), ReadTimeout: timeout, MaxRetries: -1, DialerRetries: 1, Protocol: 2,
	})
	defer client.Close()
	a := &application{cache: client, workload: w, deletes: c.Writes == "del", reads: make([]atomic.Int32, w.KeyCount()/popularShare+1)}
	a.serve(ctx, c.Rate, before)
	a.loads.Store(0)
	a.failed.Store(0)
	a.down = true
	server.Kill()
	a.serve(ctx, c.Rate, c.Down)
	rig.Must(t, ctx.Err())
	return outage{a.loads.Load(), a.failed.Load(), a.popular.Load(), a.popularFailed.Load()}
}
