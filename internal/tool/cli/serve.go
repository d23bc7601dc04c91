package cli

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
	"seawall/internal/base/certs"
	"seawall/internal/base/netio"
	"seawall/internal/service/admin"
	"seawall/internal/service/source"
	"seawall/policy"
	"seawall/proxy"
)

// adminGrace is how long a request to the admin port may take to finish at shutdown.
const adminGrace = time.Second

type serveCommand struct{}

// A service is a running Seawall.
type service struct {
	log     *logger
	ports   *ports
	filters *source.Filters
	proxy   *proxy.Server
	binlog  *follower
	admin   *admin.Server // also without its port, for the fleet
	config  *conf.Config  // written only by reload, which has ended before stop reads it
	failed  chan error    // one place for each listener
}

// Run serves until a signal ends ctx, a new process takes over, or a listener fails.
func (serveCommand) Run(ctx context.Context, cfg *conf.Config, sources conf.Sources) error {
	// Uncaught, each of these would end the process; SIGPIPE comes when the log's reader goes away.
	hangUps, handOvers := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	signal.Notify(handOvers, syscall.SIGUSR2)
	signal.Ignore(syscall.SIGPIPE)

	limitHeap()
	s, err := start(ctx, cfg)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ticker := time.NewTicker(conf.PollInterval)
	defer ticker.Stop()
	var watching sync.WaitGroup
	watching.Go(func() { sources.Watch(ctx, cfg, hangUps, ticker.C, s.reload) })
	go s.ports.handOverOn(ctx, handOvers, s.log.Logger)

	signalled, handedOver := false, false
	select {
	case <-ctx.Done():
		signalled = true
	case err = <-s.failed:
	case <-s.ports.handedOver():
		handedOver = true
	}
	cancel()
	watching.Wait()
	if signalled {
		s.leaveBalancer()
	}
	s.stop(handedOver)
	return err
}

func start(ctx context.Context, cfg *conf.Config) (*service, error) {
	s := &service{log: newLogger(cfg), config: cfg, failed: make(chan error, 4)}
	serverTLS, err := certs.Server(cfg.TLS, s.log.Logger)
	if err != nil {
		return nil, err
	}
	backendTLS, err := certs.Client(cfg.Backend.TLS, s.log.Logger)
	if err != nil {
		return nil, err
	}
	if s.ports, err = openPorts(ctx, cfg); err != nil {
		return nil, err
	}
	dashboard := "off"
	if s.ports.admin != nil {
		dashboard = "http://" + s.ports.admin.Addr().String()
	}
	s.log.Info("starting", "version", buildVersion(), "pid", os.Getpid(), "listen", s.ports.proxy.Addr().String(), "cluster_listen", cmp.Or(cfg.ClusterListen, "off"),
		"tls", serverTLS != nil, "admin", dashboard, "backend", cfg.Backend.String(), "config", cmp.Or(cfg.File, "none"))

	registry := prometheus.NewRegistry()
	s.filters = source.NewFilters(s.log.Logger, registry)
	s.filters.Apply(cfg)
	s.proxy = proxy.New(cfg, proxy.Options{Log: s.log.Logger, BackendTLS: backendTLS, Filters: s.filterOf, Descriptors: admin.Descriptors + 1})
	s.binlog = &follower{sink: s.proxy, log: s.log.Logger, registry: registry}
	if err := s.binlog.apply(cfg); err != nil {
		return nil, err
	}
	s.admin = admin.New(admin.Options{
		Source: s.proxy, Control: s.proxy, Config: cfg, Registry: registry, Log: s.log.Logger, Version: buildVersion(),
		Filters: s.filters.Status, AddIDs: s.filters.AddIDs, Binlog: s.binlog.status,
	})
	if s.ports.admin != nil {
		go func() { s.failed <- s.admin.Serve(s.ports.admin) }()
	}
	serve := func(as func(net.Listener) error, port net.Listener) {
		if serverTLS != nil {
			port = netio.ListenTLS(port, serverTLS)
		}
		go func() { s.failed <- as(port) }()
	}
	serve(s.proxy.Serve, s.ports.proxy)
	if s.ports.front != nil {
		serve(s.proxy.ServeFront, s.ports.front)
		serve(s.proxy.ServeRoom, s.ports.room)
	}
	return s, s.ports.ready()
}

// filterOf keeps a nil *source.Filter from becoming an interface that is not nil.
func (s *service) filterOf(rule *conf.Rule) policy.Filter {
	if filter := s.filters.For(rule); filter != nil {
		return filter
	}
	return nil
}

func (s *service) reload(r conf.Reload) {
	err := r.Err
	if err == nil {
		err = s.binlog.apply(r.Config) // first, as the only step that can fail
	}
	if err != nil {
		s.admin.ReloadFailed(err)
		s.log.Error("the settings were not reloaded; the previous ones stay in force", "error", err)
		return
	}
	s.config = r.Config
	s.filters.Apply(r.Config)
	s.proxy.Reload(r.Config)
	s.admin.Reload(r.Config, r.NeedsRestart...)
	s.log.apply(r.Config)
	if len(r.NeedsRestart) > 0 {
		s.log.Warn("some settings changed that need a restart or SIGUSR2", "settings", r.NeedsRestart)
	}
	s.log.Info("reloaded the settings", "rules", len(r.Config.Rules))
}

// leaveBalancer goes on serving while unready, since a load balancer sends new clients until its probes have noticed.
func (s *service) leaveBalancer() {
	if s.config.DrainDelay == 0 {
		return
	}
	s.admin.Drain()
	s.log.Info("unready, and still serving", "drain_delay", conf.FormatDuration(s.config.DrainDelay))
	time.Sleep(s.config.DrainDelay)
}

func (s *service) stop(handedOver bool) {
	if handedOver {
		// The probes are now the new process's to answer: an unready from this one would take both out of service.
		s.stopAdmin()
		s.log.Info("a new process has taken over")
	} else {
		s.admin.Drain()
		defer s.stopAdmin()
	}
	s.ports.release()
	s.binlog.close()
	s.log.Info("draining", "limit", conf.FormatDuration(s.config.Drain))
	ctx, cancel := context.WithTimeout(context.Background(), s.config.Drain)
	defer cancel()
	if err := s.proxy.Shutdown(ctx); err != nil {
		s.log.Warn("the drain was not complete", "error", err)
	}
	s.filters.Close()
	s.log.Info("stopped")
}

func (s *service) stopAdmin() {
	ctx, cancel := context.WithTimeout(context.Background(), adminGrace)
	defer cancel()
	_ = s.admin.Shutdown(ctx) // at worst a request is cut off
}
