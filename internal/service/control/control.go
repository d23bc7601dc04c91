// Package control opens go-redis clients for Seawall's own work: scanning, warming and reading INFO. Clients' commands
// never pass through here.
package control

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/redis/go-redis/v9"

	"seawall/conf"
	"seawall/internal/base/resp"
)

// ErrSentinel marks a failure to learn the master's address, as opposed to a failure of the master.
var ErrSentinel = errors.New("no Sentinel names the master")

// Client reaches the whole backend, whatever its topology. A command waits for at most 30 s, or its context's deadline.
// On a cluster go-redis may send a command again after a lost connection, so send only those that bear repeating.
type Client struct {
	redis.UniversalClient
	Topology string // "standalone", "sentinel" or "cluster"

	dialer *dialer
}

// Open connects to the backend and finds its topology.
func Open(ctx context.Context, backend conf.Backend) (*Client, error) {
	d, err := newDialer(backend)
	if err != nil {
		return nil, err
	}
	client := &Client{dialer: d}
	if backend.Sentinel != nil {
		err = client.openSentinel(ctx)
	} else {
		err = client.openDirect(ctx)
	}
	if err != nil {
		if client.UniversalClient != nil {
			_ = client.Close()
		}
		return nil, fmt.Errorf("cannot use %s: %w%s", backend, resp.WithoutArguments(err), advice(err, backend))
	}
	return client, nil
}

// advice is the likely mend for a failure to connect, as a clause to follow it.
func advice(err error, backend conf.Backend) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, ErrSentinel):
		return ""
	case untrusted:
		return "; set backend_tls.ca to the CA's file, or backend_tls.server_name to the name in the certificate"
	case redis.HasErrorPrefix(err, "NOAUTH"):
		return "; set backend_password_file or SEAWALL_BACKEND_PASSWORD"
	case redis.IsAuthError(err):
		return "; check the user and the password"
	case backend.TLS == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		return "; if the server wants TLS, write rediss://"
	case backend.TLS != nil && (notTLS || errors.Is(err, context.DeadlineExceeded)):
		return "; if the server has no TLS on this port, write redis://"
	default:
		return ""
	}
}

// Node returns a client for one known node. It connects on first use.
func Node(backend conf.Backend, network, addr string) (*redis.Client, error) {
	d, err := newDialer(backend)
	if err != nil {
		return nil, err
	}
	return redis.NewClient(d.nodeOptions(network, addr)), nil
}

func (c *Client) openDirect(ctx context.Context) error {
	backend := c.dialer.backend
	c.UniversalClient, c.Topology = redis.NewClient(c.dialer.nodeOptions(backend.Network, backend.Addrs[0])), "standalone"
	if err := c.ping(ctx); err != nil {
		return err
	}
	// A refusal means that this is no cluster, or that CLUSTER is hidden and the server must be taken as one node.
	slots, err := c.Do(ctx, "cluster", "slots").Slice()
	if err != nil && !isRefusal(err) {
		return err
	}
	if len(slots) > 0 {
		_ = c.Close()
		c.UniversalClient, c.Topology = redis.NewClusterClient(c.dialer.clusterOptions()), "cluster"
	}
	return nil
}

func (c *Client) openSentinel(ctx context.Context) error {
	// go-redis reports any failure here as "all sentinels are unreachable", so ask first for the real cause.
	if _, err := c.dialer.master(ctx); err != nil {
		return err
	}
	c.UniversalClient, c.Topology = redis.NewFailoverClient(c.dialer.failoverOptions()), "sentinel"
	return c.ping(ctx)
}

// ping takes NOPERM for an answer: a user with few rights may still have those that the work needs.
func (c *Client) ping(ctx context.Context) error {
	if err := c.Ping(ctx).Err(); !redis.HasErrorPrefix(err, "NOPERM") {
		return err
	}
	return nil
}

// EachPrimary calls visit for every primary, concurrently on a cluster, and returns the first error. The clients that
// it lends must not be closed.
func (c *Client) EachPrimary(ctx context.Context, visit func(ctx context.Context, addr string, node *redis.Client) error) error {
	if cluster, ok := c.UniversalClient.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			return visit(ctx, node.Options().Addr, node)
		})
	}
	node, _ := c.UniversalClient.(*redis.Client)
	addr := c.dialer.backend.Addrs[0]
	if c.dialer.backend.Sentinel != nil {
		var err error
		if addr, err = c.dialer.master(ctx); err != nil {
			return err
		}
	}
	return visit(ctx, addr, node)
}

// isRefusal tells an error reply from a failure to get any.
func isRefusal(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
