// Package admin serves the admin port: the dashboard, its API, Prometheus metrics and the health probes.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/access"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/admin/health"
	"seawall/internal/service/admin/history"
	"seawall/internal/service/admin/metrics"
	"seawall/internal/service/fleet"
	"seawall/internal/service/source"
)

const (
	headerTimeout  = 5 * time.Second
	requestTimeout = 30 * time.Second // a profile extends its own
	idleTimeout    = 2 * time.Minute  // over the usual scrape intervals
	maxHeaderBytes = 128 << 10        // for a listed key of binary bytes, which take six each in /api/explain
)

// Options are what a Server needs. Source and Config are required.
type Options struct {
	Source status.Source
	Config *conf.Config
	// Registry may hold the caller's own metrics. New adds the proxy's, the Go runtime's and the process's.
	Registry *prometheus.Registry
	Log      *slog.Logger
	Version  string

	// Control may be nil, for a source without clients that takes no actions.
	Control Control

	// Filters reports the Bloom filters.
	Filters func() []source.FilterStatus
	// AddIDs adds ids to the Bloom filter of the rule with the given glob.
	AddIDs func(rule string, ids []string) error
	// Binlog reports the binlog follower, or nil when there is none. A binlog.Status converts to an api.Binlog.
	Binlog func() *api.Binlog
}

// Server is the admin port of one proxy.
type Server struct {
	options  Options
	started  time.Time
	http     *http.Server
	history  *history.History
	health   *health.Monitor
	logins   *access.Logins
	sessions *access.Sessions

	member     *fleet.Member // nil without Control
	fleetChart fleetChart

	config        atomic.Pointer[conf.Config]
	reloadProblem atomic.Pointer[string] // empty while the file in force is the latest
	needsRestart  atomic.Pointer[[]string]
	draining      atomic.Bool

	stop       context.CancelFunc
	background sync.WaitGroup
}

// New starts sampling the source and taking part in a fleet, neither of which needs Serve. Shutdown ends both.
func New(options Options) *Server {
	if options.Registry == nil {
		options.Registry = prometheus.NewRegistry()
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{options: options, started: time.Now(), stop: stop}
	s.Reload(options.Config)
	s.history = history.New(options.Source, s.started)
	s.health = health.New(options.Config.Backend, clock.System{})
	s.logins = access.NewLogins(access.AskRedis(options.Config.Backend, options.Source), clock.System{})
	s.sessions = access.NewSessions(clock.System{})
	s.http = &http.Server{
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return ctx }, // so that Shutdown cuts a profile short
	}
	if options.Control != nil {
		s.member = fleet.NewMember(fleet.Options{Config: s.config.Load, Summary: s.summary, Board: options.Control.Actions(), Log: options.Log})
		s.background.Go(func() { s.member.Run(ctx) })
	}
	options.Registry.MustRegister(
		metrics.New(options.Source, options.Version),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "seawall_config_last_reload_successful",
			Help: "0 when the last reload failed, and the settings before it are still in force.",
		}, s.reloadSucceeded),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "seawall_actions",
			Help: "An operator's actions that are in force.",
		}, func() float64 { return float64(len(s.actions())) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "seawall_fleet_joined",
			Help: "1 while this proxy exchanges summaries and actions with a fleet.",
		}, s.fleetJoined),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	s.background.Go(func() { s.history.Run(ctx) })
	return s
}

// Serve answers on listener until Shutdown, and then returns nil. Call it once.
func (s *Server) Serve(listener net.Listener) error {
	bounded := bound(listener)
	s.http.Handler, s.http.ConnState = s.routes(listener.Addr()), bounded.track
	if err := s.http.Serve(bounded); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("admin port: %w", err)
	}
	return nil
}

// Reload puts new settings in force, the token among them. needsRestart names those whose change is not yet in force.
func (s *Server) Reload(config *conf.Config, needsRestart ...string) {
	s.config.Store(config)
	s.needsRestart.Store(&needsRestart)
	s.reloadProblem.Store(new(""))
}

// ReloadFailed shows on the dashboard and in a metric, until the next Reload, that new settings were refused.
func (s *Server) ReloadFailed(cause error) { s.reloadProblem.Store(new(api.Cause(cause))) }

func (s *Server) reloadSucceeded() float64 {
	if *s.reloadProblem.Load() != "" {
		return 0
	}
	return 1
}

// Drain turns /readyz unready for good, so that a load balancer sends no more clients.
func (s *Server) Drain() { s.draining.Store(true) }

// Shutdown stops the server. Requests under way may finish until ctx ends, and are then cut off.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	defer s.background.Wait()
	defer s.health.Close()
	defer s.logins.Close()
	if s.http.Shutdown(ctx) != nil {
		return s.http.Close()
	}
	return nil
}
