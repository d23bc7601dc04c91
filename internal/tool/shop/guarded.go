package shop

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/redis/go-redis/v9"
)

const (
	lockRetry = 50 * time.Millisecond
	lockTTL   = 10 * time.Second
	nullTTL   = time.Minute
)

// Guarded is the shop with the textbook defences written into it: a SET NX lock around each refill, a Bloom filter
// of the ids that exist, cached nulls and random TTLs. It is what the benchmarks compare Seawall with.
type Guarded struct {
	app    *App
	known  *bloom.BloomFilter
	jitter float64
}

// Guard adds the defences to a shop whose ids run from 1 to products. TTLs are shortened by up to the fraction jitter.
func Guard(app *App, products int64, jitter float64) *Guarded {
	known := bloom.NewWithEstimates(uint(max(products, 1)), 0.0001)
	for id := range products {
		known.AddString(Key(id + 1))
	}
	return &Guarded{app: app, known: known, jitter: jitter}
}

// Product implements Storefront.
func (g *Guarded) Product(ctx context.Context, id int64) (string, error) {
	key := Key(id)
	if !g.known.TestString(key) {
		return "", ErrNoProduct
	}
	for {
		cached, err := g.app.Redis.Get(ctx, key).Result()
		if err == nil {
			return decode(cached)
		}
		if !errors.Is(err, redis.Nil) {
			return g.app.Database.Product(ctx, id)
		}
		locked, err := g.app.Redis.SetNX(ctx, "lock:"+key, "1", lockTTL).Result()
		if err != nil {
			return g.app.Database.Product(ctx, id)
		}
		if locked {
			return g.refillLocked(ctx, id)
		}
		if err := Sleep(ctx, lockRetry); err != nil {
			return "", err
		}
	}
}

// Cache implements Storefront.
func (g *Guarded) Cache(ctx context.Context, pipe redis.Pipeliner, id int64, row string, ttl time.Duration) {
	g.app.Cache(ctx, pipe, id, row, g.spread(ttl))
}

func (g *Guarded) refillLocked(ctx context.Context, id int64) (string, error) {
	defer g.app.Redis.Del(context.WithoutCancel(ctx), "lock:"+Key(id))
	// The previous holder may have finished between this caller's miss and its lock.
	if cached, err := g.app.Redis.Get(ctx, Key(id)).Result(); err == nil {
		return decode(cached)
	}
	row, err := g.app.Database.Product(ctx, id)
	switch {
	case err == nil:
		g.app.fill(ctx, id, row, g.spread(g.app.TTL))
	case errors.Is(err, ErrNoProduct):
		g.app.fill(ctx, id, NoProduct, nullTTL)
	}
	return row, err
}

func (g *Guarded) spread(ttl time.Duration) time.Duration {
	return time.Duration(float64(ttl) * (1 - g.jitter*rand.Float64()))
}
