package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strconv"
	"time"

	"seawall/conf"
	"seawall/internal/certs"
	"seawall/internal/netio"
	"seawall/internal/resp"
)

// dialer opens connections. Every dial looks the name up again, so a DNS endpoint that moves is followed.
type dialer struct {
	settings conf.Backend
	tls      *tls.Config
}

// wire is a connection before it becomes a link: it sends, then waits.
type wire struct {
	*netio.Conn
	in netio.Buffer
}

// network is TCP for a cluster's members, even if the cluster was found through a Unix socket.
func (d *dialer) network(addr string) string {
	if addr == d.settings.Addrs[0] {
		return d.settings.Network
	}
	return "tcp"
}

func (d *dialer) dial(ctx context.Context, addr string) (*wire, error) {
	conn, err := (&net.Dialer{Timeout: d.settings.Timeout}).DialContext(ctx, d.network(addr), addr)
	if err != nil {
		return nil, err
	}
	if d.tls != nil {
		host, _, _ := net.SplitHostPort(addr)
		conn = tls.Client(conn, certs.ForHost(d.tls, host))
	}
	return &wire{Conn: netio.Wrap(conn)}, nil
}

// exchange pipelines the requests. If ctx ends first, the connection is closed.
func (w *wire) exchange(ctx context.Context, requests ...[]byte) (replies [][]byte, err error) {
	stop := context.AfterFunc(ctx, func() { _ = w.Close() })
	defer func() {
		if !stop() {
			replies, err = nil, context.Cause(ctx)
		}
	}()
	if err := w.WriteAll(bytes.Join(requests, nil)); err != nil {
		return nil, err
	}
	var scanner resp.ReplyScanner
	for len(replies) < len(requests) {
		size, err := scanner.Next(w.in.Bytes())
		if err != nil {
			return nil, err
		}
		if size > 0 {
			replies = append(replies, bytes.Clone(w.in.Bytes()[:size]))
			w.in.Discard(size)
			continue
		}
		n, err := w.Read(w.in.Space(privateReadSize))
		w.in.Commit(n)
		switch {
		case err == nil || n > 0:
		case len(replies) > 0 && resp.IsError(replies[0]): // such as "max number of clients reached"
			return nil, &Refusal{Reply: replies[0]}
		case errors.Is(err, io.EOF):
			return nil, errHungUp
		default:
			return nil, err
		}
	}
	return replies, nil
}

var errSilent = errors.New("no answer within the timeout")

// connect dials and takes on the link's identity. No client's command is written until Redis has agreed to all of it.
func (l *Link) connect() (*netio.Conn, error) {
	d := &l.node.pool.dialer
	ctx, cancel := context.WithTimeoutCause(l.ctx, time.Duration(VerySlow)*d.settings.Timeout, errSilent)
	defer cancel()
	w, err := d.dial(ctx, l.node.Addr)
	if err != nil {
		return nil, err
	}
	if err := l.handshake(ctx, w); err != nil {
		_ = w.Close()
		return nil, err
	}
	return w.Conn, nil
}

func (l *Link) handshake(ctx context.Context, w *wire) error {
	if l.identity.Auth == "" && !l.identity.Own {
		if err := l.node.pool.dialer.signOut(ctx, w); err != nil {
			return err
		}
	}
	var requests [][]byte
	if l.identity.Auth != "" {
		requests = append(requests, []byte(l.identity.Auth))
	}
	if l.identity.RESP3 {
		requests = append(requests, resp.Command("HELLO", "3"))
	}
	if l.identity.DB != 0 {
		requests = append(requests, resp.Command("SELECT", strconv.Itoa(l.identity.DB)))
	}
	required := len(requests)
	if l.group == nil && l.identity.Role == Data && l.node.Capabilities().Client {
		requests = append(requests, resp.Command("CLIENT", "ID"))
	}
	if len(requests) == 0 {
		return nil
	}
	replies, err := w.exchange(ctx, requests...)
	if err != nil {
		return err
	}
	for i, reply := range replies {
		switch {
		case i < required && resp.IsError(reply) || isFull(reply):
			l.node.sawError(reply)
			return &Refusal{Reply: reply, Credentials: i == 0 && l.identity.Auth != "" && !isPassing(reply)}
		case reply[0] == ':':
			id, _ := resp.Header(reply)
			l.clientID.Store(id)
		}
	}
	return nil
}

var errStaysSignedIn = &Refusal{Reply: resp.Error("NOAUTH Authentication required. Redis signs Seawall's certificate in, and refuses RESET.")}

// signOut makes a new connection a stranger's. With tls-auth-clients-user, Seawall's certificate has signed it in.
func (d *dialer) signOut(ctx context.Context, w *wire) error {
	if !d.hasCertificate() {
		return nil
	}
	reply, err := first(w.exchange(ctx, resp.Command("RESET")))
	if err == nil && resp.IsError(reply) && !isPassing(reply) { // a server from before RESET signs nobody in
		reply, err = first(w.exchange(ctx, resp.Command("ACL", "WHOAMI")))
	}
	switch {
	case err != nil:
		return err
	case isPassing(reply):
		return &Refusal{Reply: reply}
	case reply[0] == '$' && string(resp.Text(reply)) != "default":
		return errStaysSignedIn
	}
	return nil
}

func (d *dialer) hasCertificate() bool { return d.settings.TLS != nil && d.settings.TLS.Cert != "" }

// pingAsStranger returns what a client without credentials gets for PING on a new connection.
func (d *dialer) pingAsStranger(ctx context.Context, addr string) ([]byte, error) {
	w, err := d.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }()
	if err := d.signOut(ctx, w); errors.Is(err, errStaysSignedIn) {
		return errStaysSignedIn.Reply, nil
	} else if err != nil {
		return nil, err
	}
	return first(w.exchange(ctx, ping))
}

// isPassing reports whether an error speaks of the server's present state and not of the request.
func isPassing(reply []byte) bool {
	return resp.HasPrefix(reply, "-LOADING") || resp.HasPrefix(reply, "-BUSY ") || isFull(reply)
}

func isFull(reply []byte) bool { return resp.HasPrefix(reply, "-ERR max number of clients") }
