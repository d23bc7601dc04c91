// Package shop simulates a web shop that caches its products in Redis, and the customers who browse it.
// The shop knows nothing of Seawall: the demo and the benchmarks only change the address that it connects to.
package shop

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Cached values that the shop gives a meaning to.
const (
	NoProduct = "{}"
	Busy      = `{"busy":true}`
)

// Answers other than a product.
var (
	ErrNoProduct = errors.New("no such product")
	ErrBusy      = errors.New("the shop is busy")
)

// Database is where products live.
type Database interface {
	// Product returns a product's row, or ErrNoProduct.
	Product(ctx context.Context, id int64) (string, error)
}

// Storefront answers customers: an App, or a Guarded one.
type Storefront interface {
	Product(ctx context.Context, id int64) (string, error)
	// Cache stores a row as a refill does, but in a pipeline and with the given TTL.
	Cache(ctx context.Context, pipe redis.Pipeliner, id int64, row string, ttl time.Duration)
}

// App is plain cache-aside: read the cache, and on a miss or an error read the database and fill the cache.
type App struct {
	Redis    *redis.Client
	Database Database
	TTL      time.Duration // 0 caches for ever
}

// Key is a product's cache key.
func Key(id int64) string { return "product:" + strconv.FormatInt(id, 10) }

// Row is the content of a version of a product.
func Row(id int64, version int) string {
	return fmt.Sprintf(`{"id":%d,"name":"Product %d","price":%d,"version":%d}`, id, id, 100+id%900, version)
}

// Product implements Storefront.
func (a *App) Product(ctx context.Context, id int64) (string, error) {
	cached, readErr := a.Redis.Get(ctx, Key(id)).Result()
	if readErr == nil {
		return decode(cached)
	}
	row, err := a.Database.Product(ctx, id)
	if err == nil && errors.Is(readErr, redis.Nil) {
		a.fill(ctx, id, row, a.TTL)
	}
	return row, err
}

// Cache implements Storefront.
func (a *App) Cache(ctx context.Context, pipe redis.Pipeliner, id int64, row string, ttl time.Duration) {
	pipe.Set(ctx, Key(id), row, ttl)
}

// fill outlives a customer who gave up, as a server's thread does. If it fails, the next reader tries again.
func (a *App) fill(ctx context.Context, id int64, row string, ttl time.Duration) {
	a.Redis.Set(context.WithoutCancel(ctx), Key(id), row, ttl)
}

func decode(cached string) (string, error) {
	switch cached {
	case NoProduct:
		return "", ErrNoProduct
	case Busy:
		return "", ErrBusy
	}
	return cached, nil
}

// Warm caches the products from first to last with one TTL, and returns the TTL that each was really given.
func Warm(ctx context.Context, client *redis.Client, front Storefront, first, last int64, ttl time.Duration) ([]time.Duration, error) {
	const batch = 500
	var given []time.Duration
	for start := first; start <= last; start += batch {
		pipe := client.Pipeline()
		var replies []*redis.DurationCmd
		for id := start; id <= min(last, start+batch-1); id++ {
			front.Cache(ctx, pipe, id, Row(id, 0), ttl)
			replies = append(replies, pipe.PTTL(ctx, Key(id)))
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, fmt.Errorf("warm the cache: %w", err)
		}
		for _, reply := range replies {
			given = append(given, reply.Val())
		}
	}
	return given, nil
}

// IDList returns the ids from 1 to products, one a line, as a Bloom filter's source.
func IDList(products int64) []byte {
	var list []byte
	for id := range products {
		list = append(strconv.AppendInt(list, id+1, 10), '\n')
	}
	return list
}
