package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"seawall/bigkey"
	"seawall/conf"
	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/memory"
	"seawall/internal/base/status"
	"seawall/internal/service/action"
	"seawall/policy"
	"seawall/policy/expiry"
	"seawall/proxy/internal/cache"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/copies"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/route"
	"seawall/proxy/internal/slowlog"
	"seawall/proxy/internal/stats"
	"seawall/proxy/internal/usage"
)

// Options are what a Server needs beside its configuration.
type Options struct {
	Log        *slog.Logger
	BackendTLS *tls.Config
	Filters    func(*conf.Rule) policy.Filter // the Bloom filter of a rule that has one
	// Descriptors is how many the rest of the process needs.
	Descriptors int
	// Dial and Clock replace the network and the leases' timers, in a simulation.
	Dial  func(ctx context.Context, network, addr string) (net.Conn, error)
	Clock clock.Clock
}

// Server is the proxy.
type Server struct {
	log    *slog.Logger
	acting atomic.Pointer[conf.Config]

	pool    *backend.Pool
	shared  client.Shared
	cache   cache.Shared
	lanes   route.Shared
	memory  memory.Budget
	stats   *stats.Server
	clients clients
	usage   usage.Table
	slowLog slowlog.Reader
	actions *action.Board
	rules   rules

	ctx         context.Context // ends when the last client has gone
	cancel      context.CancelFunc
	background  sync.WaitGroup
	unreachable chan struct{} // signals that some node does not answer
}

// New starts connecting to Redis, and returns at once.
func New(cfg *conf.Config, options Options) *Server {
	srv := &Server{log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), unreachable: make(chan struct{}, 1)}
	srv.stats = stats.New(srv.log)
	srv.cache.Detector, srv.cache.BigKeys = hotkey.NewDetector(cfg.HotKeys.ReadsPerSecond, clock.System{}), bigkey.NewTracker(cfg.BigKeys, clock.System{})
	srv.acting.Store(cfg.Acting())
	srv.cache.Detector.SetInFleet(cfg.Fleet && cfg.AdminToken != "")
	srv.ctx, srv.cancel = context.WithCancel(context.Background())
	srv.clients.init(srv.ctx, options.Descriptors)
	fleet := &fleet{srv}
	srv.cache.Fleet = fleet
	srv.cache.Engine = policy.New(cfg, policy.Options{
		Clock: cmp.Or[clock.Clock](options.Clock, clock.System{}), Log: srv.log, Outcomes: &srv.stats.Outcomes, Filters: options.Filters, Arbiter: fleet,
	})
	srv.pool = backend.NewPool(cfg.Acting(), backend.Options{
		TLS: options.BackendTLS, Dial: options.Dial, Events: backendEvents{srv}, Log: srv.log, Memory: &srv.memory, Descriptors: srv.clients.descriptorsLeft,
	})
	srv.cache.Copies = &copies.Keeper{
		Replica: hotkey.NewReplica(cfg.HotKeys.ReplicaSize, clock.System{}), Pool: srv.pool,
		MaxFields: func() int64 { return srv.acting.Load().BigKeys.Elements },
	}
	srv.cache.Deleter = &deleter.Deleter{
		Pool: srv.pool, Config: srv.acting.Load, Outcomes: &srv.stats.Outcomes, Log: srv.log,
		RuleOf: srv.cache.Engine.DeclaredBy, Deleted: srv.deleted,
	}
	srv.shared, srv.lanes.Deleter = client.Shared{Context: srv.ctx, Pool: srv.pool, Memory: &srv.memory, Totals: srv.stats}, srv.cache.Deleter
	srv.lanes.Flights.Clock = clock.System{}
	srv.memory.SetLimit(cfg.Limits.TotalBuffers)
	srv.slowLog.Ask = srv.askNode
	srv.rules.configured = cfg
	srv.actions = action.NewBoard(action.Options{Clock: clock.System{}, Log: srv.log, Pinned: srv.pin, Evict: srv.cache.Copies.Evict})
	srv.actions.Deny(cfg.Deny)
	srv.logDefences(cfg)
	srv.pool.Start()
	srv.every(hotkey.TickInterval, srv.cache.Detector.Tick, srv.cache.Engine.Tick, srv.actions.Expire)
	srv.every(time.Second, srv.countUsage)
	srv.every(time.Second, srv.readSlowLogs)
	srv.every(time.Second, srv.cache.Copies.Sweep)
	srv.every(time.Second, func() { srv.cache.BigKeys.Recheck(srv.askAsOwn) })
	srv.every(time.Second, func() { srv.cache.Engine.Expiries.AskAfterScripts(srv.askAsOwn, clock.System{}) })
	srv.background.Go(func() { srv.cache.Deleter.Run(srv.ctx) })
	srv.background.Go(srv.rescueReads)
	return srv
}

// Reload puts new rules, switches and limits in force. No connection is touched.
func (srv *Server) Reload(cfg *conf.Config) {
	srv.acting.Store(cfg.Acting())
	srv.changeRules(func(r *rules) { r.configured = cfg })
	srv.actions.Deny(cfg.Deny)
	srv.cache.Detector.SetThreshold(cfg.HotKeys.ReadsPerSecond)
	srv.cache.Detector.SetInFleet(cfg.Fleet && cfg.AdminToken != "")
	srv.cache.Copies.SetLimit(cfg.HotKeys.ReplicaSize)
	srv.cache.BigKeys.SetLimits(cfg.BigKeys)
	srv.memory.SetLimit(cfg.Limits.TotalBuffers)
	srv.logDefences(cfg)
}

// every runs the tasks in turn, at an interval, on a goroutine of their own.
func (srv *Server) every(interval time.Duration, tasks ...func()) {
	srv.background.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-srv.ctx.Done():
				return
			case <-ticks:
			}
			for _, task := range tasks {
				task()
			}
		}
	})
}

func (srv *Server) askAsOwn(db int, key, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(srv.ctx, time.Second)
	defer cancel()
	return srv.pool.AskAsOwn(ctx, srv.pool.Routes().ForKey(key), db, request)
}

func (srv *Server) askNode(node *backend.Node, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(srv.ctx, time.Second)
	defer cancel()
	return srv.pool.AskAsOwn(ctx, node, 0, request)
}

func (srv *Server) rescueReads() {
	for {
		select {
		case <-srv.ctx.Done():
			return
		case <-srv.unreachable:
		}
		for _, s := range srv.clients.all() {
			s.conn.Lock()
			if s.conn.Replies.Len() > 0 {
				s.conn.Now = clock.Now()
				s.rescueReads()
				s.advance()
			}
			s.conn.Unlock()
		}
	}
}

// backendEvents passes on what the nodes say.
type backendEvents struct{ srv *Server }

func (e backendEvents) Invalidated(key []byte) {
	if hash := keyhash.Name(key); e.srv.cache.Copies.EndCopies(key, hash, hotkey.Pushed) {
		e.srv.stats.Outcomes.Add(hash, status.ReplicaInvalidated, 1)
	}
}

func (e backendEvents) Flushed() { e.srv.cache.Flushed() }

func (e backendEvents) Unreachable() {
	select {
	case e.srv.unreachable <- struct{}{}:
	default:
	}
}

func (e backendEvents) Recovered() { e.srv.cache.Copies.Recovered() }

func (e backendEvents) Emptied() {
	e.srv.cache.Engine.Emptied()
	// The forecast does not know a key's node. On a cluster it is better too high than blind to the other nodes.
	if len(e.srv.pool.Routes().Nodes) == 1 {
		e.srv.cache.Engine.Expiries.Flush(expiry.AllDatabases)
	}
}

func (e backendEvents) Probed(node *backend.Node) { e.srv.logCapabilities(node) }
