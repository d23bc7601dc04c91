package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"sync"

	"seawall/conf"
	"seawall/internal/service/admin"
)

// liveRules leave category:* undeclared, so that the dashboard has a rule to suggest.
const liveRules = `rules:
  - {match: "product:*", ` + placeholder + `, ` + knownIDs + `, valid: '^product:[1-9][0-9]*$'}
  - {match: "page:*", stale: 10s}
`

// Live is a proxy and its dashboard under the shop's continuing traffic.
type Live struct {
	Addr      string // the proxy's
	AdminAddr string // empty when the admin port is off
	// Token is the one that the demo made up, as actions need one. It is empty if the visitor has set their own.
	Token string

	closers []func()
	closing sync.Once
}

// StartLive opens the shop without playing the scenes. An address with port 0 takes a free port.
// The traffic runs until ctx ends, and the servers until Close.
func StartLive(ctx context.Context, listen, admin string) (*Live, error) {
	cfg := conf.Default()
	cfg.Listen, cfg.Admin = listen, admin
	return startLive(ctx, cfg, io.Discard)
}

// Dashboard returns the page's address, which signs the visitor in if the token is the demo's own.
func (l *Live) Dashboard() string {
	if l.Token == "" {
		return "http://" + l.AdminAddr
	}
	return "http://" + l.AdminAddr + "/#token=" + l.Token
}

// Close stops the traffic and the servers, and waits for them.
func (l *Live) Close() {
	l.closing.Do(func() {
		for _, closer := range slices.Backward(l.closers) {
			closer()
		}
	})
}

func startLive(ctx context.Context, cfg *conf.Config, out io.Writer) (*Live, error) {
	l := new(Live)
	if err := l.start(ctx, cfg, out); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Live) start(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	backend, err := startStore()
	if err != nil {
		return err
	}
	l.closers = append(l.closers, backend.shutDown)

	network, addr := cfg.ListenAddress()
	listener, err := listen(ctx, network, addr, conf.Default().Listen, out)
	if err != nil {
		return err
	}
	settings := fmt.Sprintf("shadow: %t\nhot_keys: {reads_per_second: %d}\n%s", cfg.Shadow, cfg.HotKeys.ReadsPerSecond, liveRules)
	w, err := startWall(ctx, listener, backend, settings)
	if err != nil {
		return err
	}
	l.closers, l.Addr = append(l.closers, w.shutDown), listener.Addr().String()

	if cfg.Admin != "" {
		if err := l.startAdmin(ctx, cfg, w, out); err != nil {
			return err
		}
	}
	stop, err := startTraffic(ctx, listener.Addr())
	if err == nil {
		l.closers = append(l.closers, stop)
	}
	return err
}

func (l *Live) startAdmin(ctx context.Context, cfg *conf.Config, w *wall, out io.Writer) error {
	listener, err := listen(ctx, "tcp", cfg.Admin, conf.Default().Admin, out)
	if err != nil {
		return err
	}
	l.AdminAddr = listener.Addr().String()
	settings := *w.config
	settings.Admin, settings.AdminToken = l.AdminAddr, cfg.AdminToken
	if cfg.AdminToken == "" {
		l.Token = rand.Text()
		settings.AdminToken = conf.Secret(l.Token)
	}
	dashboard := admin.New(admin.Options{
		Source: w.Server, Control: w.Server, Config: &settings, Registry: w.registry, Log: quiet, Version: "demo",
		Filters: w.filters.Status, AddIDs: w.filters.AddIDs,
	})
	var serving sync.WaitGroup
	serving.Go(func() { _ = dashboard.Serve(listener) })
	l.closers = append(l.closers, func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
		defer cancel()
		_ = dashboard.Shutdown(ctx) // a browser that lingers is cut off
		serving.Wait()
	})
	return nil
}
