package soak

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

const (
	catalogue = 50_000
	// round bounds what a crowd's tally holds.
	round    = 10 * time.Second
	patience = 5 * time.Second
)

type counters struct {
	requests, connections, errors atomic.Int64
	failure                       atomic.Pointer[string] // the first error
}

type traffic struct {
	addr   string
	client *redis.Client
	counts *counters
}

// startTraffic returns the function that ends the traffic and closes its connections.
func startTraffic(ctx context.Context, t testenv.T, addr string, counts *counters) (stop func()) {
	client, err := shop.Connect(ctx, "tcp", addr, "soak", 200)
	rig.Must(t, err)
	tr := traffic{addr, client, counts}
	app := &shop.App{Redis: client, Database: &shop.SimulatedDatabase{Products: catalogue, Latency: 5 * time.Millisecond}, TTL: 20 * time.Second}
	product := shop.Zipf(catalogue)

	ctx, cancel := context.WithCancel(ctx)
	var crowds sync.WaitGroup
	// rate is a ceiling: on a slow machine the load eases, where a fixed rate would only build a queue.
	keep := func(customers, rate int, request shop.Request) {
		crowd := shop.Crowd{Customers: customers, Pause: time.Second / time.Duration(rate) * time.Duration(customers), Patience: patience}
		crowds.Go(func() {
			for ctx.Err() == nil {
				crowd.Sustain(ctx, round, tr.counted(ctx, request))
			}
		})
	}
	keep(100, 5000, shop.Browse(app, product))
	keep(30, 1000, shop.Browse(app, shop.Uniform(catalogue+1, 1<<40)))
	keep(5, 200, func(ctx context.Context) error { return client.Del(ctx, shop.Key(product())).Err() })
	keep(10, 1000, tr.neverSeenKey)
	keep(5, 200, tr.transaction)
	keep(5, 100, tr.script)
	keep(5, 50, tr.bigValue)
	keep(10, 100, tr.queue)
	keep(20, 300, tr.visit)

	stop = sync.OnceFunc(func() {
		cancel()
		crowds.Wait()
		_ = client.Close()
	})
	t.Cleanup(stop)
	return stop
}

// counted leaves out the requests that the end of the run cuts short.
func (tr traffic) counted(run context.Context, request shop.Request) shop.Request {
	return func(ctx context.Context) error {
		err := request(ctx)
		tr.counts.requests.Add(1)
		if err != nil && !errors.Is(err, shop.ErrNoProduct) && run.Err() == nil {
			tr.counts.errors.Add(1)
			tr.counts.failure.CompareAndSwap(nil, new(err.Error()))
		}
		return err
	}
}

// neverSeenKey brings a new name, and a new family, every time.
func (tr traffic) neverSeenKey(ctx context.Context) error {
	return tr.readBack(ctx, strings.ToLower(rand.Text()[:6])+":"+rand.Text(), rand.Text())
}

func (tr traffic) bigValue(ctx context.Context) error {
	return tr.readBack(ctx, "upload:"+rand.Text(), strings.Repeat(rand.Text(), 8000))
}

func (tr traffic) readBack(ctx context.Context, key, value string) error {
	if got, err := tr.client.Get(ctx, key).Result(); !errors.Is(err, redis.Nil) {
		return expect("GET of a new key", got, "(nil)", err)
	}
	if err := tr.client.Set(ctx, key, value, 2*patience).Err(); err != nil {
		return err
	}
	got, err := tr.client.Get(ctx, key).Result()
	return expect("GET after SET", got, value, err)
}

func (tr traffic) transaction(ctx context.Context) error {
	key := "order:" + rand.Text()
	return tr.client.Watch(ctx, func(tx *redis.Tx) error {
		pipe := tx.TxPipeline()
		count := pipe.IncrBy(ctx, key, 7)
		pipe.Del(ctx, key)
		_, err := pipe.Exec(ctx)
		return expect("INCRBY in MULTI", count.Val(), 7, err)
	}, key)
}

func (tr traffic) script(ctx context.Context) error {
	token := rand.Text()
	got, err := tr.client.Eval(ctx, "redis.call('set', KEYS[1], ARGV[1], 'px', 1000) return ARGV[1]", []string{"lock:" + token}, token).Text()
	return expect("EVAL", got, token, err)
}

func (tr traffic) queue(ctx context.Context) error {
	job := rand.Text()
	if err := tr.client.RPush(ctx, "jobs:"+job, job).Err(); err != nil {
		return err
	}
	got, err := tr.client.BLPop(ctx, time.Second, "jobs:"+job).Result()
	return expect("BLPOP", strings.Join(got, " "), "jobs:"+job+" "+job, err)
}

// farewells are what a short-lived client sends before it vanishes. Most leave the proxy something to clear up.
var farewells = [][]string{
	{testenv.Encode("QUIT")},
	{testenv.Encode("HELLO", "3"), testenv.Encode("SELECT", "3"), testenv.Encode("GET", "a")},
	{testenv.Encode("SUBSCRIBE", "news")},
	{testenv.Encode("BLPOP", "no-jobs", "0")},
	{testenv.Encode("WATCH", "a"), testenv.Encode("MULTI"), testenv.Encode("INCR", "a")},
	{testenv.Encode("GET", "product:0")},
	{"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$100000\r\nhalf a value"},
}

func (tr traffic) visit(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", tr.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	farewell := farewells[tr.counts.connections.Add(1)%int64(len(farewells))]
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, testenv.Encode("PING")+strings.Join(farewell, "")); err != nil {
		return err
	}
	pong := make([]byte, len("+PONG\r\n"))
	_, err = io.ReadFull(conn, pong)
	return expect("PING", string(pong), "+PONG\r\n", err)
}

func expect[Value string | int64](what string, got, want Value, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	if got != want {
		return fmt.Errorf("%s gave %.40q, want %.40q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}
