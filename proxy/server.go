package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"seawall/bigkey"
	"seawall/conf"
	"seawall/hotkey"
	"seawall/internal/action"
	"seawall/internal/backend"
	"seawall/internal/clock"
	"seawall/internal/keyhash"
	"seawall/internal/memory"
	"seawall/internal/status"
	"seawall/policy"
	"seawall/policy/lease"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/copies"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/flight"
	"seawall/proxy/internal/scripts"
	"seawall/proxy/internal/slowlog"
	"seawall/proxy/internal/usage"
)

// Options are what a Server needs beside its configuration.
type Options struct {
	Log        *slog.Logger
	BackendTLS *tls.Config
	Filters    func(*conf.Rule) policy.Filter // the Bloom filter of a rule that has one
	// Descriptors is how many the rest of the process needs.
	Descriptors int
	// Patience replaces lease.DefaultPatience, unless it is 0.
	Patience time.Duration
}

// Server is the proxy.
type Server struct {
	log    *slog.Logger
	acting atomic.Pointer[conf.Config]

	pool     *backend.Pool
	engine   *policy.Engine
	detector *hotkey.Detector
	copies   *copies.Keeper
	bigKeys  *bigkey.Tracker
	deleter  *deleter.Deleter
	flights  flight.Table
	scripts  scripts.Store
	shards   cluster.Memory
	apps     lease.Apps
	bulky    bulkyReads
	memory   memory.Budget
	stats    stats
	clients  clients
	usage    usage.Table
	slowLog  slowlog.Reader
	actions  *action.Board
	rules    rules

	ctx         context.Context // ends when the last client has gone
	cancel      context.CancelFunc
	background  sync.WaitGroup
	unreachable chan struct{} // signals that some node does not answer
}

// New starts connecting to Redis, and returns at once.
func New(cfg *conf.Config, options Options) *Server {
	srv := &Server{
		log:         cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		detector:    hotkey.NewDetector(cfg.HotKeys.ReadsPerSecond, clock.System{}),
		bigKeys:     bigkey.NewTracker(cfg.BigKeys, clock.System{}),
		unreachable: make(chan struct{}, 1),
	}
	srv.acting.Store(cfg.Acting())
	srv.detector.SetInFleet(cfg.Fleet && cfg.AdminToken != "")
	srv.stats.init()
	srv.ctx, srv.cancel = context.WithCancel(context.Background())
	srv.clients.init(srv.ctx, options.Descriptors)
	srv.engine = policy.New(cfg, policy.Options{
		Clock: clock.System{}, Log: srv.log, Outcomes: &srv.stats.outcomes, Filters: options.Filters, Arbiter: &fleet{srv},
		Patience: cmp.Or(options.Patience, lease.DefaultPatience),
	})
	srv.pool = backend.NewPool(cfg.Acting(), backend.Options{
		TLS: options.BackendTLS, Events: backendEvents{srv}, Log: srv.log, Memory: &srv.memory, Descriptors: srv.clients.descriptorsLeft,
	})
	srv.copies = &copies.Keeper{
		Replica: hotkey.NewReplica(cfg.HotKeys.ReplicaSize, clock.System{}), Pool: srv.pool, LivesUntil: srv.livesUntil,
		MaxFields: func() int64 { return srv.acting.Load().BigKeys.Elements },
	}
	srv.deleter = &deleter.Deleter{
		Pool: srv.pool, Queue: srv.engine.Deletes, Config: srv.acting.Load, Outcomes: &srv.stats.outcomes, Log: srv.log,
		RuleOf: srv.engine.DeclaredBy, Deleted: srv.deleted,
	}
	srv.memory.SetLimit(cfg.Limits.TotalBuffers)
	srv.slowLog.Ask = srv.askNode
	srv.rules.configured = cfg
	srv.actions = action.NewBoard(action.Options{Clock: clock.System{}, Log: srv.log, Pinned: srv.pin, Evict: srv.copies.Evict})
	srv.actions.Deny(cfg.Deny)
	srv.logDefences(cfg)
	srv.pool.Start()
	srv.every(hotkey.TickInterval, srv.detector.Tick, srv.engine.Tick, srv.actions.Expire)
	srv.every(time.Second, srv.countUsage)
	srv.every(time.Second, srv.readSlowLogs)
	srv.every(time.Second, srv.copies.Sweep, func() { srv.apps.Sweep(clock.Now()) })
	srv.every(time.Second, func() { srv.bigKeys.Recheck(srv.askAsOwn) })
	srv.every(time.Second, func() { srv.engine.Expiries.AskAfterScripts(srv.askAsOwn, clock.System{}) })
	srv.background.Go(func() { srv.deleter.Run(srv.ctx) })
	srv.background.Go(srv.rescueReads)
	return srv
}

// Reload puts new rules, switches and limits in force. No connection is touched.
func (srv *Server) Reload(cfg *conf.Config) {
	srv.acting.Store(cfg.Acting())
	srv.changeRules(func(r *rules) { r.configured = cfg })
	srv.actions.Deny(cfg.Deny)
	srv.detector.SetThreshold(cfg.HotKeys.ReadsPerSecond)
	srv.detector.SetInFleet(cfg.Fleet && cfg.AdminToken != "")
	srv.copies.SetLimit(cfg.HotKeys.ReplicaSize)
	srv.bigKeys.SetLimits(cfg.BigKeys)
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

func (srv *Server) livesUntil(hash uint64, expiresAt clock.Time) {
	now := clock.Now()
	srv.engine.Leases.LivesUntil(hash, cmp.Or(expiresAt, now.Add(24*time.Hour)), now)
}

func (srv *Server) rescueReads() {
	for {
		select {
		case <-srv.ctx.Done():
			return
		case <-srv.unreachable:
		}
		if srv.engine.LongestOutage() > 0 {
			for _, s := range srv.allSessions() {
				s.mu.Lock()
				if s.replies.Len() > 0 {
					s.now = clock.Now()
					s.rescueReads()
					s.advance()
				}
				s.mu.Unlock()
			}
		}
	}
}

// backendEvents passes on what the nodes say.
type backendEvents struct{ srv *Server }

func (e backendEvents) Invalidated(_ *backend.Node, key []byte) {
	if hash := keyhash.Name(key); e.srv.copies.EndCopies(key, hash, hotkey.Pushed) {
		e.srv.stats.outcomes.Add(hash, status.ReplicaInvalidated, 1)
	}
}

func (e backendEvents) Flushed() { e.srv.flushed() }

func (srv *Server) flushed() {
	srv.copies.DropAll()
	srv.engine.Purged()
}

func (e backendEvents) Unreachable() {
	select {
	case e.srv.unreachable <- struct{}{}:
	default:
	}
}

func (e backendEvents) Recovered() {
	e.srv.copies.Recovered()
	e.srv.engine.Recovered()
}

func (e backendEvents) Probed(node *backend.Node) { e.srv.logCapabilities(node) }
