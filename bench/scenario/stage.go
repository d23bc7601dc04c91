package scenario

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

const (
	// patience is the client timeout of Rails and WordPress.
	patience = time.Second
	longTTL  = time.Hour
	// heating is how long a key is read before it is relied on to be hot.
	heating = 1500 * time.Millisecond
)

// route is how the application reaches Redis.
type route int

const (
	direct route = iota
	guarded
	throughSeawall
	routeCount
)

var routeNames = [routeCount]string{"direct", "in-application", "Seawall"}

type scenario struct {
	name, title string
	connections int
	queryCost   time.Duration
	jitter      float64  // by which both kinds of defence may shorten a TTL
	rule        []string // Seawall's other settings for product:*
	play        func(*stage) measurement
	judge       func(by measurements) []rig.Target
}

// stage is one playing of a scenario, with a Redis of its own.
type stage struct {
	scenario
	t      testenv.T
	ctx    context.Context
	route  route
	scale  float64
	db     *database
	server *testenv.RedisServer
	addr   string // of Redis or of Seawall
	client *redis.Client
}

func (sc scenario) run(ctx context.Context, db *database, scale float64) (result, error) {
	r := result{Name: sc.name, Title: sc.title, Setup: sc.setup()}
	for route := range routeCount {
		err := testenv.Run(func(t testenv.T) {
			s := &stage{scenario: sc, t: t, ctx: ctx, route: route, scale: scale, db: db}
			s.start()
			r.By[route] = sc.play(s)
			r.By[route].Route = routeNames[route]
			rig.Must(t, ctx.Err())
		})
		if err != nil {
			return r, fmt.Errorf("%s, %s: %w", sc.name, routeNames[route], err)
		}
	}
	r.Targets = sc.judge(r.By)
	return r, nil
}

func (sc scenario) settings() string {
	return strings.Join(append([]string{fmt.Sprintf("jitter: -%g%%", sc.jitter*100)}, sc.rule...), ", ")
}

func (sc scenario) setup() string {
	return fmt.Sprintf("database: %d connections, %v a query; timeout: %v; rule: {%s}", poolSize, sc.queryCost, patience, sc.settings())
}

func (s *stage) start() {
	s.server = testenv.Redis(s.t)
	s.addr = s.server.Addr
	if s.route == throughSeawall {
		dir := s.t.TempDir()
		rig.WriteFile(s.t, dir, "ids.txt", shop.IDList(products))
		proxy := rig.StartSeawall(s.t, s.server.URL(), dir, fmt.Sprintf(`rules: [{match: "product:*", %s}]`, s.settings()))
		testenv.Eventually(s.t, "the Bloom filter to load", func() bool {
			page, err := proxy.Get("/metrics")
			return err == nil && (!strings.Contains(s.settings(), "bloom") || bytes.Contains(page, []byte(filterReady)))
		})
		s.addr = proxy.Addr
	}
	s.client = s.connect("shop", s.connections)
}

func (s *stage) connect(name string, connections int) *redis.Client {
	client, err := shop.Connect(s.ctx, "tcp", s.addr, name, connections)
	rig.Must(s.t, err)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// open returns the route's shop, whose refills have the given TTL.
func (s *stage) open(ttl time.Duration) shop.Storefront {
	app := &shop.App{Redis: s.client, Database: catalogue{s.db, s.queryCost}, TTL: ttl}
	if s.route == guarded {
		return shop.Guard(app, products, s.jitter)
	}
	return app
}

// warm caches the products up to last, and returns the TTLs that they were given.
func (s *stage) warm(front shop.Storefront, last int64, ttl time.Duration) []time.Duration {
	given, err := shop.Warm(s.ctx, s.client, front, 1, last, ttl)
	rig.Must(s.t, err)
	return given
}

func (s *stage) scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * s.scale).Round(time.Millisecond)
}

// browse starts a crowd, and returns the function that waits for it.
func (s *stage) browse(customers int, rate float64, length time.Duration, request shop.Request) func() shop.Tally {
	tally := make(chan shop.Tally, 1)
	go func() {
		tally <- shop.Crowd{Customers: customers, Rate: rate, Patience: patience}.Sustain(s.ctx, length, request)
	}()
	return sync.OnceValue(func() shop.Tally { return <-tally })
}

// measure counts the queries that the database receives during work.
func (s *stage) measure(work func() shop.Tally) measurement {
	runtime.GC() // so that the setup's garbage is not collected on the clock
	stop := s.db.watch(s.t)
	tally := work()
	return newMeasurement(tally, stop())
}

func (s *stage) sleep(d time.Duration) { rig.Must(s.t, shop.Sleep(s.ctx, d)) }
