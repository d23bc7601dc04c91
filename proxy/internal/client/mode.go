package client

import (
	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/status"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/room"
	"seawall/proxy/internal/txn"
)

// Mode is the state that a client's own commands have put its connection in.
type Mode struct {
	// These say who the client is. Only Redis's replies change them.
	Group  *backend.Group
	Access Access
	Logins int // attempts since the last that worked

	Client              *hotkey.Client
	LibName, LibVersion string
	Library             Library
	Node                room.Node
	ConnectedAt         clock.Time
	LastCommand         *command.Spec
	ReadsCache          bool // it has read a declared key, and its library is not known to keep its connection after LOADING

	Txn     txn.Transaction[*request.Request]
	Private private.Set

	// OpenEnded counts its commands that may wait for ever: those that block, those that Seawall does not know, and a
	// login on a connection that gets pushes.
	OpenEnded int
}

// Access is whether Redis lets the client in. The commands of an Unverified or Locked client go on a connection of
// their own, where Redis judges them.
type Access uint8

// The kinds of access.
const (
	Unchecked  Access = iota
	Unverified        // Redis could not be asked, and is asked again for the next command
	Locked
	Admitted
)

// HandshakeLogins is the most that a client tries before it finds the form that the server takes.
const HandshakeLogins = 3

// State returns the mode, whether or not the client has signed in.
func (m *Mode) State() plan.Mode {
	p := &m.Private
	isSubscribed := p.Subscribing > 0 || len(p.Links) > 0 && p.Subscriptions().Any()
	switch {
	case p.Relaying:
		return plan.Relaying
	case isSubscribed && !m.Group.Identity.RESP3:
		return plan.Subscribed
	case m.Txn.Open:
		return plan.Queuing
	case isSubscribed || m.Txn.Watching || p.Tracking.On || p.Unknown > 0 || p.SignsOut || len(p.Links) > 0 && p.Listener() != nil:
		return plan.Exact
	case p.Configured():
		return plan.Configured
	case p.Kept || p.Target || m.Group.Unshared():
		return plan.Pinned
	}
	return plan.Plain
}

// Current returns the mode in which the next command is planned.
func (m *Mode) Current() plan.Mode {
	switch m.Access {
	case Admitted:
		return m.State()
	case Unchecked:
		return plan.Newcomer
	}
	return plan.Stranger
}

// isLoggingIn reports whether Redis is judging a handshake, behind which a client may have pipelined any amount.
func (m *Mode) isLoggingIn(barrier *request.Request) bool {
	return barrier != nil && m.Logins <= HandshakeLogins && clientcmd.IsLogin(barrier.Spec, &barrier.Args)
}

// BeginOpenEnded counts a request that may wait for ever. An unknown one may also change its connection in any way.
func (m *Mode) BeginOpenEnded(r *request.Request, unknown bool) {
	r.OpenEnded, r.Unknown = true, unknown
	m.OpenEnded++
	if unknown {
		m.Private.Unknown++
	}
}

// EndOpenEnded takes any request's reply, or nil for a command that was only queued.
func (m *Mode) EndOpenEnded(r *request.Request, frame []byte) {
	if !r.OpenEnded {
		return
	}
	r.OpenEnded = false
	m.OpenEnded--
	if r.Unknown && frame != nil && request.NeverRan(frame) {
		m.Private.Unknown--
	}
}

// LosesState reports whether the client cannot go on after this request has failed. It might not look at the reply,
// and take itself to be subscribed, in a transaction, in another database or another user.
func (m *Mode) LosesState(r *request.Request, sharded bool) bool {
	switch {
	case r.InMulti || r.Exec != nil && r.Exec.Watched || r.Spec.Has(command.Conn) && !r.Spec.Has(command.State) && m.Txn.Watching:
		return true
	case r.Mode >= plan.Stranger && m.Access == Locked: // Redis will refuse whatever it sends
		return false
	case r.Spec == command.Select:
		return *clientcmd.ReadChange(r.Spec, &r.Args).DB != r.Group.Identity.DB
	}
	return r.Spec.Has(command.State) || r.Spec == command.Exec && !sharded || r.Spec == command.Discard
}

// IsShared reports whether callers share the connection.
func (m *Mode) IsShared(c *Conn) bool {
	return m.Library >= Queueing || m.Library == Unnamed && c.In.Overlaps
}

// Application returns whose connection it is.
func (m *Mode) Application() status.Who {
	who := status.Who{Host: m.Client.Host, Name: m.Client.Name, Library: m.LibName}
	if who.Library != "" && m.LibVersion != "" {
		who.Library += " " + m.LibVersion
	}
	return who
}
