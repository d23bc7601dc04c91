package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/internal/tool/shop"
)

const (
	stampedeEvery = 5 * time.Second
	// saleLength is how long one product is on sale, and hot, before the next.
	saleLength = 30 * time.Second
	// feed is a list whose length is over the limit for a big key.
	feed, feedLength = "feed:orders", 8000
	// rogue is the application that a visitor is to find and limit.
	rogue = "report-job"
)

// An application is one named client of the proxy. Every key that it writes expires, or is one of a fixed few.
type application struct {
	name        string
	connections int
	habits      func(*redis.Client) []habit
}

// A habit is a request that an application makes rate times a second.
type habit struct {
	rate    float64
	request shop.Request
}

var applications = []application{
	{"storefront", 30, storefront},
	{"mobile-api", 10, mobileAPI},
	{"checkout", 5, checkout},
	{"crawler", 5, idCrawler},
	{"flash-sale", rushers, flashSale},
	{rogue, 4, reportJob},
}

// startTraffic returns once every application is connected. stop waits for them to leave.
func startTraffic(ctx context.Context, proxy net.Addr) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	for _, app := range applications {
		client, err := shop.Connect(ctx, proxy.Network(), proxy.String(), app.name, app.connections)
		if err != nil {
			stop()
			return nil, err
		}
		running.Go(func() {
			defer client.Close()
			var habits sync.WaitGroup
			for _, h := range app.habits(client) {
				habits.Go(func() { h.keep(ctx) })
			}
			habits.Wait()
		})
	}
	return stop, nil
}

// keep goes on through errors, since a visitor may do anything to the keys. Rounds bound what a tally holds.
func (h habit) keep(ctx context.Context) {
	crowd := shop.Crowd{Customers: 1 + int(h.rate/20), Rate: h.rate, Patience: 2 * time.Second}
	for ctx.Err() == nil {
		next := time.Now().Add(stampedeEvery)
		crowd.Sustain(ctx, stampedeEvery, h.request)
		_ = shop.Sleep(ctx, time.Until(next))
	}
}

func liveShop(client *redis.Client, latency, ttl time.Duration) *shop.App {
	return &shop.App{Redis: client, Database: &shop.SimulatedDatabase{Products: products, Latency: latency}, TTL: ttl}
}

func storefront(client *redis.Client) []habit {
	app, opened := liveShop(client, 20*time.Millisecond, 45*time.Second), time.Now()
	onSale := func() int64 { return 100 + int64(time.Since(opened)/saleLength)%10 }
	category, page := shop.Zipf(300), "<html>"+strings.Repeat("<li>A product</li>", 10_000)
	return []habit{
		{400, shop.Browse(app, shop.Only(1))},
		{180, shop.Browse(app, onSale)},
		{250, shop.Browse(app, shop.Zipf(800))},
		{60, func(ctx context.Context) error {
			return cacheAside(ctx, client, fmt.Sprint("category:", category()), `{"products":[1,2,3]}`, 20*time.Second)
		}},
		{2, func(ctx context.Context) error { return cacheAside(ctx, client, "page:home", page, time.Minute) }},
	}
}

func mobileAPI(client *redis.Client) []habit {
	caller := shop.Uniform(1, 40)
	return []habit{
		{150, shop.Browse(liveShop(client, 20*time.Millisecond, 45*time.Second), shop.Only(1))},
		{140, func(ctx context.Context) error { return cacheAside(ctx, client, "config:flags", `{"sale":true}`, 0) }},
		{30, func(ctx context.Context) error {
			key := fmt.Sprint("throttle:api:", caller())
			if calls, err := client.Incr(ctx, key).Result(); err != nil || calls > 1 {
				return err
			}
			return client.Expire(ctx, key, 10*time.Second).Err()
		}},
	}
}

func checkout(client *redis.Client) []habit {
	logins := make([]string, 50)
	for i := range logins {
		logins[i] = fmt.Sprintf("session:%x", rand.Text()[:16])
	}
	login, order := shop.Uniform(0, int64(len(logins)-1)), shop.InTurn(1000, 9999)
	return []habit{
		{25, func(ctx context.Context) error {
			key := logins[login()]
			client.Get(ctx, key)
			return client.Set(ctx, key, "cart|a:0:{}", 24*time.Minute).Err()
		}},
		{8, func(ctx context.Context) error {
			key := fmt.Sprint("lock:order:", order())
			client.SetNX(ctx, key, rand.Text(), 10*time.Second)
			_ = shop.Sleep(ctx, 15*time.Millisecond)
			return client.Del(ctx, key).Err()
		}},
		{1, func(ctx context.Context) error { return recordOrders(ctx, client) }},
	}
}

// recordOrders keeps a list that is too long.
func recordOrders(ctx context.Context, client *redis.Client) error {
	length, err := client.RPush(ctx, feed, "order").Result()
	if err == nil && length < feedLength {
		return client.RPush(ctx, feed, strings.Fields(strings.Repeat("order ", feedLength))).Err()
	}
	return client.LTrim(ctx, feed, -feedLength, -1).Err()
}

func idCrawler(client *redis.Client) []habit {
	app := liveShop(client, 20*time.Millisecond, usualTTL)
	return []habit{
		{40, shop.Browse(app, shop.Uniform(products+1, 1_000_000_000))},
		{5, shop.Browse(app, shop.Uniform(-1000, 0))},
	}
}

// reportJob polls for new orders without a pause, and looks for its reports with KEYS.
func reportJob(client *redis.Client) []habit {
	return []habit{
		{1200, func(ctx context.Context) error { return client.LLen(ctx, feed).Err() }},
		{1 / stampedeEvery.Seconds(), func(ctx context.Context) error { return client.Keys(ctx, "report:*").Err() }},
	}
}

const rushers = 80

func flashSale(client *redis.Client) []habit {
	app, next := liveShop(client, 80*time.Millisecond, 20*time.Second), shop.InTurn(9000, 9099)
	return []habit{{1 / stampedeEvery.Seconds(), func(ctx context.Context) error {
		return shop.Crowd{Customers: rushers, Patience: time.Second}.Rush(ctx, shop.Browse(app, shop.Only(next()))).Failure
	}}}
}

func cacheAside(ctx context.Context, client *redis.Client, key, value string, ttl time.Duration) error {
	if err := client.Get(ctx, key).Err(); !errors.Is(err, redis.Nil) {
		return err
	}
	if err := shop.Sleep(ctx, 30*time.Millisecond); err != nil {
		return err
	}
	return client.Set(ctx, key, value, ttl).Err()
}
