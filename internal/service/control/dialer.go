package control

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"seawall/conf"
	"seawall/internal/base/certs"
)

const (
	dialTimeout = 3 * time.Second
	// replyTimeout is generous because this work sends long pipelines to servers that may be busy.
	replyTimeout = 30 * time.Second
	// RESP2 is what every supported server speaks, so replies have one form.
	protocol = 2
)

var errNoAuthCommand = errors.New("the server has no AUTH command")

// silenceLibrary stops go-redis from printing, outside the log, errors that its callers get anyway.
var silenceLibrary = sync.OnceFunc(logging.Disable)

// A dialer makes connections and go-redis options from the backend's settings.
type dialer struct {
	backend conf.Backend
	tls     *tls.Config
}

func newDialer(backend conf.Backend) (*dialer, error) {
	silenceLibrary()
	config, err := certs.Client(backend.TLS, slog.Default())
	return &dialer{backend: backend, tls: config}, err
}

func (d *dialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	switch {
	case d.backend.Network == "unix" && addr == d.backend.Addrs[0]:
		network = "unix"
	case err == nil && host == "":
		// A cluster node that announces only a port is on the host that told of it.
		host, _, _ = net.SplitHostPort(d.backend.Addrs[0])
		addr = net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	}
	plain := &net.Dialer{Timeout: dialTimeout}
	if d.tls == nil {
		return plain.DialContext(ctx, network, addr)
	}
	return (&tls.Dialer{NetDialer: plain, Config: certs.ForHost(d.tls, host, d.backend.Hosts()...)}).DialContext(ctx, network, addr)
}

// signIn stands in for go-redis's own, which cannot fall back to the one-argument user:password that DCS takes.
func (d *dialer) signIn(ctx context.Context, conn *redis.Conn) error {
	var err error
	switch user, password := d.backend.Username, string(d.backend.CurrentPassword()); {
	case user != "":
		err = conn.AuthACL(ctx, user, password).Err()
		if isRefusal(err) && conn.Auth(ctx, user+":"+password).Err() == nil {
			err = nil
		}
	case password != "":
		err = conn.Auth(ctx, password).Err()
	}
	if redis.HasErrorPrefix(err, "unknown command") {
		return errNoAuthCommand // its own reply quotes the arguments
	}
	if err != nil || d.backend.DB == 0 {
		return err
	}
	return conn.Select(ctx, d.backend.DB).Err()
}

func (d *dialer) nodeOptions(network, addr string) *redis.Options {
	return &redis.Options{
		Network: network, Addr: addr, Dialer: d.dial, OnConnect: d.signIn,
		Protocol: protocol, DisableIdentity: true, MaintNotificationsConfig: noNotifications(),
		MaxRetries: -1, DialerRetries: 1, DialTimeout: dialTimeout,
		ReadTimeout: replyTimeout, ContextTimeoutEnabled: true,
	}
}

func (d *dialer) clusterOptions() *redis.ClusterOptions {
	return &redis.ClusterOptions{
		Addrs: d.backend.Addrs, Dialer: d.dial, OnConnect: d.signIn,
		Protocol: protocol, DisableIdentity: true, MaintNotificationsConfig: noNotifications(),
		MaxRetries: -1, DialerRetries: 1, DialTimeout: dialTimeout,
		ReadTimeout: replyTimeout, ContextTimeoutEnabled: true,
		TLSConfig:              d.tls, // so that it takes the nodes' TLS ports
		DisableRoutingPolicies: true,  // they need COMMAND, which may be hidden
	}
}

// failoverOptions leaves signing in to go-redis, which would run signIn on the Sentinels too.
func (d *dialer) failoverOptions() *redis.FailoverOptions {
	sentinel := d.backend.Sentinel
	return &redis.FailoverOptions{
		MasterName: sentinel.Master, SentinelAddrs: d.backend.Addrs, Dialer: d.dial,
		SentinelUsername: sentinel.Username, SentinelPassword: string(sentinel.CurrentPassword()),
		CredentialsProvider: func() (string, string) { return d.backend.Username, string(d.backend.CurrentPassword()) },
		DB:                  d.backend.DB,
		Protocol:            protocol, DisableIdentity: true,
		MaxRetries: -1, DialerRetries: 1, DialTimeout: dialTimeout,
		ReadTimeout: replyTimeout, ContextTimeoutEnabled: true,
	}
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// master asks the Sentinels in turn for the master's address.
func (d *dialer) master(ctx context.Context) (string, error) {
	var problems []error
	for _, addr := range d.backend.Addrs {
		master, err := d.askSentinel(ctx, addr)
		if err == nil {
			return master, nil
		}
		problems = append(problems, fmt.Errorf("%s: %w", addr, err))
	}
	return "", fmt.Errorf("%w: %w", ErrSentinel, errors.Join(problems...))
}

func (d *dialer) askSentinel(ctx context.Context, addr string) (string, error) {
	settings := d.backend.Sentinel
	options := d.nodeOptions("tcp", addr)
	options.OnConnect, options.ReadTimeout = nil, dialTimeout
	options.Username, options.Password = settings.Username, string(settings.CurrentPassword())
	sentinel := redis.NewSentinelClient(options)
	defer func() { _ = sentinel.Close() }()
	master, err := sentinel.GetMasterAddrByName(ctx, settings.Master).Result()
	switch {
	case redis.IsAuthError(err):
		return "", fmt.Errorf("check sentinel_username and sentinel_password: %w", err)
	case err != nil && !errors.Is(err, redis.Nil):
		return "", err
	case len(master) != 2:
		return "", fmt.Errorf("it knows no master called %q", settings.Master)
	default:
		return net.JoinHostPort(master[0], master[1]), nil
	}
}
