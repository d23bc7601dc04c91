package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"seawall/conf"
	"seawall/internal/base/certs"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
)

// Dialer opens connections. Every dial looks the name up again, so a DNS endpoint that moves is followed.
type Dialer struct {
	Settings conf.Backend
	TLS      *tls.Config
	Open     func(ctx context.Context, network, addr string) (net.Conn, error) // nil for the real network
}

// Network is TCP for a cluster's members, even if the cluster was found through a Unix socket.
func (d *Dialer) Network(addr string) string {
	if addr == d.Settings.Addrs[0] {
		return d.Settings.Network
	}
	return "tcp"
}

// Connect opens a connection for a client library.
func (d *Dialer) Connect(ctx context.Context, addr string) (net.Conn, error) {
	open := d.Open
	if open == nil {
		open = (&net.Dialer{Timeout: d.Settings.Timeout}).DialContext
	}
	conn, err := open(ctx, d.Network(addr), addr)
	if err != nil || d.TLS == nil {
		return conn, err
	}
	host, _, _ := net.SplitHostPort(addr)
	secure, err := netio.ClientTLS(ctx, conn, certs.ForHost(d.TLS, host, d.Settings.Hosts()...))
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return secure, err
}

// Dial opens a connection for Seawall.
func (d *Dialer) Dial(ctx context.Context, addr string) (*Wire, error) {
	conn, err := d.Connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	return &Wire{Conn: netio.Wrap(conn)}, nil
}

// Wire is a connection before it becomes a link: it sends, then waits.
type Wire struct {
	*netio.Conn
	in netio.Buffer
}

// HasMore reports whether more has arrived than the replies that were asked for.
func (w *Wire) HasMore() bool { return w.in.Len() > 0 }

// Exchange pipelines the requests. If ctx ends first, the connection is closed.
func (w *Wire) Exchange(ctx context.Context, requests ...[]byte) (replies [][]byte, err error) {
	stop := context.AfterFunc(ctx, func() { _ = w.Close() })
	defer func() {
		if !stop() {
			replies, err = nil, context.Cause(ctx)
		}
	}()
	var out netio.Queue
	out.Append(bytes.Join(requests, nil))
	writeErr := w.WriteQueue(&out) // a server that has hung up may have said why
	var scanner resp.ReplyScanner
	for space := make([]byte, 4<<10); len(replies) < len(requests); {
		size, err := scanner.Next(w.in.Bytes())
		if err != nil {
			return nil, err
		}
		if size > 0 {
			replies = append(replies, bytes.Clone(w.in.Bytes()[:size]))
			w.in.Discard(size)
			continue
		}
		n, err := w.Read(space)
		w.in.Append(space[:n])
		switch {
		case err == nil || n > 0:
		case len(replies) > 0 && resp.IsError(replies[0]): // such as "max number of clients reached"
			return nil, &Refusal{Reply: replies[0]}
		case writeErr != nil:
			return nil, writeErr
		case errors.Is(err, io.EOF):
			return nil, ErrHungUp
		default:
			return nil, err
		}
	}
	return replies, nil
}
