package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"seawall/internal/tool/shop"
)

const (
	// patience is far above any scene's waits, so that a busy machine makes the demo slower and not wrong.
	patience = 2 * time.Minute
	// usualTTL outlasts every scene.
	usualTTL = 10 * time.Minute
)

// A scene is one failure, played twice by the same code: against the store, and against Seawall in front of a store.
type scene struct {
	name      string
	defence   string
	settings  string // of the rule for product:*, as the inside of a YAML flow mapping
	customers int
	play      func(*stage) []figure
}

// A figure is one measurement. Its label is the same on both sides.
type figure struct {
	label string
	value int
}

// stage is what one playing of a scene has to itself. Its steps do nothing once one of them has failed.
type stage struct {
	ctx       context.Context // ends at the first failure
	fail      context.CancelCauseFunc
	store     *store
	wall      *wall // nil on the direct side
	redis     *redis.Client
	customers int
}

func (sc scene) perform(ctx context.Context, protected bool) ([]figure, error) {
	backend, err := startStore()
	if err != nil {
		return nil, err
	}
	defer backend.shutDown()

	var w *wall
	addr := backend.Addr()
	if protected {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", anyPort)
		if err != nil {
			return nil, err
		}
		w, err = startWall(ctx, listener, backend, fmt.Sprintf(`rules: [{match: "product:*", %s}]`, sc.settings))
		if err != nil {
			return nil, err
		}
		defer w.shutDown()
		addr = listener.Addr().String()
	}
	client, err := shop.Connect(ctx, "tcp", addr, "shop", sc.customers)
	if err != nil {
		return nil, err
	}
	defer client.Close()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	figures := sc.play(&stage{ctx: ctx, fail: fail, store: backend, wall: w, redis: client, customers: sc.customers})
	return figures, context.Cause(ctx)
}

// open returns a shop with a database of its own, which takes latency over each query.
func (s *stage) open(latency, ttl time.Duration) (*shop.App, *shop.SimulatedDatabase) {
	db := &shop.SimulatedDatabase{Products: products, Latency: latency}
	return &shop.App{Redis: s.redis, Database: db, TTL: ttl}, db
}

// rush has every customer ask for a product at the same moment.
func (s *stage) rush(app *shop.App, pick func() int64) shop.Tally {
	return s.checked(shop.Crowd{Customers: s.customers, Patience: patience}.Rush(s.ctx, shop.Browse(app, pick)))
}

// browse has the customers ask for products, rate times a second.
func (s *stage) browse(app *shop.App, pick func() int64, rate float64, length time.Duration) shop.Tally {
	crowd := shop.Crowd{Customers: s.customers, Rate: rate, Patience: patience}
	return s.checked(crowd.Sustain(s.ctx, length, shop.Browse(app, pick)))
}

// visit asks once for each product from first to last.
func (s *stage) visit(app *shop.App, first, last int64) {
	var visits errgroup.Group
	visits.SetLimit(s.customers)
	for id := first; id <= last && s.ctx.Err() == nil; id++ {
		visits.Go(func() error {
			if _, err := app.Product(s.ctx, id); !errors.Is(err, shop.ErrNoProduct) {
				return err
			}
			return nil
		})
	}
	s.must(visits.Wait())
}

// heat caches a product and reads it until it is a hot key.
func (s *stage) heat(id int64) {
	app, _ := s.open(0, usualTTL)
	s.visit(app, id, id)
	s.browse(app, shop.Only(id), 500, 1200*time.Millisecond)
}

func (s *stage) checked(tally shop.Tally) shop.Tally {
	s.must(tally.Failure)
	if tally.TimedOut > 0 {
		s.fail(fmt.Errorf("%d requests had no answer within %v", tally.TimedOut, patience))
	}
	return tally
}

func (s *stage) must(err error) {
	if err != nil {
		s.fail(err)
	}
}
