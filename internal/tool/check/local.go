package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"seawall/conf"
	"seawall/internal/base/certs"
)

// renewalNotice is how long before its expiry a certificate is warned of.
const renewalNotice = 14 * 24 * time.Hour

func (r *report) settings(cfg *conf.Config) {
	r.print("Settings\n")
	r.add(fine, "valid, from "+cmp.Or(cfg.File, "flags and variables"))
	for _, text := range cfg.Warnings {
		r.add(warning, text)
	}
	for _, rule := range cfg.Rules {
		if rule.Cache {
			r.add(fine, fmt.Sprintf("%s is cache (%s)", rule.Match, strings.Join(rule.Settings(), ", ")))
			r.breadth(rule)
		} else {
			r.add(fine, rule.Match.String()+" is not cache, and is left alone")
		}
	}
}

func (r *report) ports(ctx context.Context, cfg *conf.Config) {
	r.section("Ports")
	network, address := cfg.ListenAddress()
	r.port(ctx, cfg, "clients", network, address)
	r.certificate(cfg.TLS)
	if cfg.Admin == "" {
		r.add(unused, "the admin port is off, so there is no dashboard, metrics or health probe")
		return
	}
	r.port(ctx, cfg, "the dashboard and metrics", "tcp", cfg.Admin)
	if !isLoopback(cfg.Admin) && cfg.AdminToken == "" {
		r.add(warning, "the admin port is open to other hosts, which need a Redis login for the dashboard; set admin_token to get in without one, and while Redis is down")
	}
}

func (r *report) port(ctx context.Context, cfg *conf.Config, purpose, network, address string) {
	switch err := tryListen(ctx, network, address); {
	case err == nil:
		r.add(fine, address+" is free for "+purpose)
	case !errors.Is(err, syscall.EADDRINUSE):
		r.add(problem, err.Error())
	case cfg.Admin == "":
		r.add(warning, address+" is in use, which is fine only if that is the Seawall that these settings are for")
	case isSeawall(ctx, cfg.AdminTarget()):
		r.add(fine, address+" is in use, and a Seawall is running at "+cfg.Admin)
	default:
		r.add(problem, address+" is in use by another program; stop it, or choose another address for "+purpose)
	}
}

func tryListen(ctx context.Context, network, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, network, address)
	if err == nil {
		return listener.Close()
	}
	if info, statErr := os.Lstat(address); network == "unix" && statErr == nil && info.Mode().Type() == os.ModeSocket {
		conn, dialErr := new(net.Dialer).DialContext(ctx, network, address)
		if errors.Is(dialErr, syscall.ECONNREFUSED) {
			return nil // a stale socket file, which Seawall replaces
		}
		if dialErr == nil {
			_ = conn.Close()
		}
	}
	return err
}

func isSeawall(ctx context.Context, admin string) bool {
	const patience, maxMetrics = 2 * time.Second, 4 << 20
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+admin+"/metrics", http.NoBody)
	if err != nil {
		return false
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	metrics, _ := io.ReadAll(io.LimitReader(response.Body, maxMetrics))
	return bytes.Contains(metrics, []byte("seawall_build_info"))
}

func (r *report) certificate(settings conf.ServerTLS) {
	config, err := certs.Server(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		r.add(problem, err.Error())
	}
	if config == nil {
		return
	}
	expiry := config.Certificates[0].Leaf.NotAfter
	switch left, date := time.Until(expiry), expiry.UTC().Format(time.DateOnly); {
	case left <= 0:
		r.add(problem, "the TLS certificate expired on "+date)
	case left < renewalNotice:
		r.add(warning, "the TLS certificate expires on "+date+"; Seawall takes a renewed one without a restart")
	default:
		r.add(fine, "clients connect with TLS; the certificate is good until "+date)
	}
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}
