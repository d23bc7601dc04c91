package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/room"
	"seawall/proxy/internal/route"
	"seawall/proxy/internal/stats"
	"seawall/proxy/internal/verbs"
)

const protectedMode = "DENIED Seawall is running in protected mode: Redis has no password, so connections are " +
	"accepted only from the loopback interface. Set a password in Redis, require client certificates, or, if the " +
	"network is trusted, set protected_mode: false in Seawall's configuration."

const (
	handshakeTimeout = 10 * time.Second
	// acceptPause gives descriptors time to be freed.
	acceptPause = 50 * time.Millisecond
	// Closing on unread input would reset a connection, refusal and all. So maxLingering of them wait for that input.
	maxLingering = 16
	lingerFor    = 100 * time.Millisecond
	// ownDescriptors are for listeners, logs, files and lingering refusals. A quarter of the rest, up to
	// backendDescriptors, is kept for connections to Redis.
	ownDescriptors     = 16 + maxLingering
	backendDescriptors = 2048
)

// clients is who is connected.
type clients struct {
	descriptors int64        // that clients and Redis may have between them
	open        atomic.Int64 // connections, admitted or not yet
	lingering   chan struct{}
	running     sync.WaitGroup
	admitting   context.Context // ends when a shutdown no longer waits for handshakes
	turnAway    context.CancelFunc

	mu        sync.Mutex
	draining  bool
	listeners []net.Listener
	sessions  map[uint64]*session
	lastID    uint64
}

func (c *clients) init(ctx context.Context, reserved int) {
	c.descriptors = max(netio.DescriptorLimit()-int64(reserved)-ownDescriptors, 8)
	c.lingering, c.sessions = make(chan struct{}, maxLingering), map[uint64]*session{}
	c.admitting, c.turnAway = context.WithCancel(ctx)
}

func (c *clients) descriptorsLeft() int64 { return c.descriptors - c.open.Load() }

// hasPlace reports whether a connection that has just been counted can stay.
func (srv *Server) hasPlace() (bool, stats.Refusal) {
	c := &srv.clients
	if open := c.open.Load(); open > int64(srv.acting.Load().Limits.Clients) {
		return false, stats.MaxClients
	} else if open > c.descriptors-max(min(c.descriptors/4, backendDescriptors), srv.pool.Connections()) {
		return false, stats.NoDescriptors
	}
	return true, 0
}

// Serve accepts clients until the listener is closed, which Shutdown does.
func (srv *Server) Serve(listener net.Listener) error { return srv.serve(listener, room.Ordinary) }

// ServeFront is Serve for the first port of cluster_listen.
func (srv *Server) ServeFront(listener net.Listener) error { return srv.serve(listener, room.Front) }

// ServeRoom is Serve for the second.
func (srv *Server) ServeRoom(listener net.Listener) error { return srv.serve(listener, room.Room) }

func (srv *Server) serve(listener net.Listener, port room.Port) error {
	c := &srv.clients
	c.mu.Lock()
	if c.draining {
		c.mu.Unlock()
		return listener.Close()
	}
	c.listeners = append(c.listeners, listener)
	c.running.Add(1)
	c.mu.Unlock()
	defer c.running.Done()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			srv.accept(conn, port)
		case errors.Is(err, net.ErrClosed):
			return nil
		default:
			srv.stats.Refused(stats.NoDescriptors, "", err.Error())
			time.Sleep(acceptPause)
		}
	}
}

var tooManyClients = resp.Error("ERR max number of clients reached")

func (srv *Server) accept(conn net.Conn, port room.Port) {
	c := &srv.clients
	srv.stats.Accepted.Add(1)
	c.open.Add(1)
	ok, reason := srv.hasPlace()
	if ok {
		c.running.Go(func() {
			defer c.open.Add(-1)
			defer func() { _ = conn.Close() }()
			srv.serveClient(conn, port)
		})
		return
	}
	c.open.Add(-1)
	srv.stats.Refused(reason, conn.RemoteAddr().String(), "max number of clients reached; see limits.clients, and ulimit -n")
	select {
	case c.lingering <- struct{}{}:
		c.running.Go(func() {
			turnAway(conn, tooManyClients)
			_ = conn.Close()
			<-c.lingering
		})
	default:
		if _, secure := conn.(*tls.Conn); !secure {
			_, _ = conn.Write(tooManyClients)
		}
		_ = conn.Close()
	}
}

func turnAway(conn net.Conn, reply []byte) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(reply)
	_ = conn.SetDeadline(time.Now().Add(lingerFor))
	_, _ = conn.Read(make([]byte, 4<<10))
}

func (srv *Server) serveClient(conn net.Conn, port room.Port) {
	c := &srv.clients
	admitted := context.AfterFunc(c.admitting, func() { _ = conn.Close() })
	s := srv.admit(conn, port)
	admitted()
	if s == nil {
		return
	}
	s.run()
	c.mu.Lock()
	delete(c.sessions, s.conn.ID)
	c.mu.Unlock()
}

// admit makes the session for a new connection, or tells the client why not.
func (srv *Server) admit(conn net.Conn, port room.Port) *session {
	refuse := func(reason stats.Refusal, reply []byte) {
		srv.stats.Refused(reason, conn.RemoteAddr().String(), string(resp.Text(reply)))
		turnAway(conn, reply)
	}
	certified, err := handshake(conn)
	if err != nil {
		srv.stats.Refused(stats.BadHandshake, conn.RemoteAddr().String(), err.Error())
		return nil
	}
	<-srv.pool.Attempted() // until then not even the topology is known
	if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok && srv.acting.Load().ProtectedMode && !remote.IP.IsLoopback() && !certified {
		node := srv.pool.Routes().Any()
		switch needsPassword, err := node.NeedsPassword(); {
		case err != nil:
			refuse(stats.ProtectedMode, route.ErrorReply(node, err, false))
			return nil
		case !needsPassword:
			refuse(stats.ProtectedMode, resp.Error(protectedMode))
			return nil
		}
	}
	group, err := srv.pool.Join(auth.Identity{})
	if err != nil {
		refuse(stats.MaxClients, resp.OwnError(err.Error()))
		return nil
	}
	c := &srv.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.sessions[c.lastID] = newSession(srv, c.lastID, conn, port, group)
	return c.sessions[c.lastID]
}

// handshake reports whether the client showed a certificate that the client CA signed.
func handshake(conn net.Conn) (certified bool, err error) {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return false, nil
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	if err := secure.Handshake(); err != nil {
		return false, err
	}
	return len(secure.ConnectionState().VerifiedChains) > 0, conn.SetDeadline(time.Time{})
}

// all lists the clients, oldest first.
func (c *clients) all() []*session {
	c.mu.Lock()
	sessions := slices.Collect(maps.Values(c.sessions))
	c.mu.Unlock()
	slices.SortFunc(sessions, func(a, b *session) int { return cmp.Compare(a.conn.ID, b.conn.ID) })
	return sessions
}

func (c *clients) parts() (parts []*verbs.Parts) {
	for _, s := range c.all() {
		parts = append(parts, &s.parts)
	}
	return parts
}
