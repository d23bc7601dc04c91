package admin

import (
	"net"
	"net/http"
	"sync"
	"time"

	"seawall/internal/service/admin/access"
	"seawall/internal/service/fleet"
)

const (
	// maxConnections is five browsers' worth, with room for probes and scrapes.
	maxConnections = 32
	// Descriptors is the most that the admin port holds open, beside its listener and one connection to each primary:
	// its callers, one more that waits for a place, the checks of logins, and the fleet's connections.
	Descriptors = maxConnections + 1 + access.MaxChecks + fleet.Connections

	// While a newcomer waits, a connection may go without a request for idleGrace, and spend activeGrace on one.
	idleGrace   = 250 * time.Millisecond
	activeGrace = 3 * time.Second
)

// boundedListener serves at most maxConnections. It makes room for a newcomer by closing the connection that has been
// idle longest: if it only made newcomers wait, a few forgotten sockets would time the health probes out.
type boundedListener struct {
	net.Listener
	changed chan struct{} // holds one signal that states has changed

	mu     sync.Mutex
	states map[net.Conn]connState
}

type connState struct {
	active bool
	safe   time.Time // until when it is not closed
}

func bound(listener net.Listener) *boundedListener {
	return &boundedListener{Listener: listener, changed: make(chan struct{}, 1), states: map[net.Conn]connState{}}
}

// Accept returns a connection once there is a place for it. http.Server tracks that one before it accepts the next.
func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for wait := l.makeRoom(); wait > 0; wait = l.makeRoom() {
		select {
		case <-l.changed:
		case <-time.After(wait):
		}
	}
	return conn, nil
}

// makeRoom returns how long to wait before it is tried again, or 0 when there is room.
func (l *boundedListener) makeRoom() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.states) < maxConnections {
		return 0
	}
	var victim net.Conn
	var worst connState
	for conn, state := range l.states {
		if victim == nil || worst.active && !state.active || worst.active == state.active && state.safe.Before(worst.safe) {
			victim, worst = conn, state
		}
	}
	if wait := time.Until(worst.safe); wait > 0 {
		return wait
	}
	delete(l.states, victim)
	_ = victim.Close()
	return 0
}

// track is the server's ConnState hook.
func (l *boundedListener) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, held := l.states[conn]; !held && state != http.StateNew {
		return
	}
	switch state {
	case http.StateNew, http.StateIdle:
		l.states[conn] = connState{safe: time.Now().Add(idleGrace)}
	case http.StateActive:
		l.states[conn] = connState{active: true, safe: time.Now().Add(activeGrace)}
	case http.StateClosed, http.StateHijacked:
		delete(l.states, conn)
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
}
