package demo

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
	"seawall/internal/base/status"
	"seawall/internal/service/source"
	"seawall/internal/tool/shop"
	"seawall/policy"
	"seawall/proxy"
)

const (
	// products is the size of the shop's catalogue. A rule finds their ids in the file ids.txt.
	products = 10_000

	startLimit = 20 * time.Second
	drainLimit = time.Second
)

// quiet keeps the outage that the demo stages from interrupting its table.
var quiet = slog.New(slog.DiscardHandler)

// wall is the real proxy, in front of an embedded store.
type wall struct {
	*proxy.Server
	config   *conf.Config
	filters  *source.Filters
	registry *prometheus.Registry
	dir      string
	served   chan struct{}
}

// startWall serves on listener, which it takes over, and returns once the proxy and its filters are ready.
func startWall(ctx context.Context, listener net.Listener, backend *store, settings string) (*wall, error) {
	w := &wall{registry: prometheus.NewRegistry(), served: make(chan struct{})}
	if err := w.configure(fmt.Sprintf("backend: %s\ntimeout: %s\n%s", backend.Addr(), patience, settings)); err != nil {
		_ = listener.Close()
		_ = os.RemoveAll(w.dir)
		return nil, err
	}
	w.config.Listen = listener.Addr().String()
	w.filters = source.NewFilters(quiet, w.registry)
	w.filters.Apply(w.config)
	w.Server = proxy.New(w.config, proxy.Options{Log: quiet, Filters: func(rule *conf.Rule) policy.Filter {
		if filter := w.filters.For(rule); filter != nil {
			return filter
		}
		return nil
	}})
	go func() {
		defer close(w.served)
		_ = w.Serve(listener) // a failure shows as the shop's failure to connect
	}()

	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for !w.ready() {
		if err := shop.Sleep(ctx, 5*time.Millisecond); err != nil {
			w.shutDown()
			return nil, fmt.Errorf("wait for the proxy: %w", err)
		}
	}
	return w, nil
}

func (w *wall) configure(settings string) (err error) {
	if w.dir, err = os.MkdirTemp("", "seawall-demo-"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(w.dir, "ids.txt"), shop.IDList(products), 0o600); err != nil {
		return err
	}
	w.config, err = conf.Parse(filepath.Join(w.dir, "demo.yaml"), []byte(settings))
	return err
}

func (w *wall) ready() bool {
	return w.Backend().Ready &&
		!slices.ContainsFunc(w.filters.Status(), func(f source.FilterStatus) bool { return f.State != source.Ready })
}

// heaviestClient names the application that has caused the most database loads. There must be one.
func (w *wall) heaviestClient() string {
	return slices.MaxFunc(w.Clients(), func(a, b status.Application) int { return cmp.Compare(a.Totals.Loads, b.Totals.Loads) }).Name
}

func (w *wall) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	_ = w.Shutdown(ctx) // whoever is still connected is cut off
	<-w.served
	w.filters.Close()
	_ = os.RemoveAll(w.dir)
}
