package verbs

import (
	"bytes"
	"net"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/room"
)

// Logins takes the commands that change who a client is.
type Logins struct {
	*Parts
	// signedOutDB is the database that it was in when a wrong password signed it out. A stranger cannot SELECT it.
	signedOutDB int
}

// CheckAccess asks Redis whether a client without credentials is let in. It runs without the lock.
func (v *Logins) CheckAccess() {
	needsPassword, err := v.Conn.Pool.Routes().Any().NeedsPassword()
	v.Conn.Lock()
	defer v.Conn.Unlock()
	v.Mode.Access, v.Mode.Private.SignsOut = client.Admitted, false
	switch {
	case err != nil:
		v.Mode.Access = client.Unverified
	case needsPassword:
		v.Mode.Access = client.Locked
	}
	v.Lane.UseRoutes()
}

// startOver makes the client a stranger without a name.
func (v *Logins) startOver() {
	v.SetName("")
	v.Lane.Release(false)
	_ = v.become(auth.Identity{}, false) // if it fails, the client is closed
}

func (v *Logins) showsCluster(node *backend.Node) bool {
	return v.Mode.Node.Port != room.Ordinary || v.Conn.Config.AdvertiseCluster && node.Capabilities().Cluster
}

// Validate is for commands such as SELECT and CLIENT SETNAME, which Seawall applies to the client and must not apply
// to a shared link. Redis still checks the syntax and the user's right, so that the reply is its own in every version.
func (p *Parts) Validate(r *request.Request) { p.validateVia(r, r.Group.Validator()) }

// validateVia sends the command by a link that carries no data or, if the client has one, by its private link.
func (p *Parts) validateVia(r *request.Request, via backend.Sender) {
	r.Trip.Via, r.Spoils = via, true
	if r.Trip.Route == plan.ViaOptional {
		r.Trip.Route = plan.ViaPrivate
	}
	p.Lane.Forward(r)
}

// SetName also puts the client among the connections of its application: those from one host, with one name.
func (p *Parts) SetName(name string) {
	host := "unix"
	if remote, ok := p.Conn.Socket.RemoteAddr().(*net.TCPAddr); ok {
		host = remote.IP.String()
	}
	p.Mode.Client = &hotkey.Client{ID: p.Conn.ID, Host: host, Name: name}
	if p.Conn.Phase != client.Closed {
		p.Caller.Join(host+" "+name, p.Conn.Now)
	}
}

// Change takes on AUTH, HELLO, SELECT or RESET.
func (v *Logins) Change(r *request.Request) {
	conn, mode := v.Conn, v.Mode
	change, via, isReset, isHello := clientcmd.ReadChange(r.Spec, &r.Args), r.Group.Validator(), r.Spec.Name == "reset", r.Spec.Name == "hello"
	switch {
	case change.Login != nil:
		via = conn.Pool.Logins()
		mode.Logins++
		if mode.Private.Listener() != nil || mode.Private.Tracking.On { // behind a push, Redis 7.2 and later leave a wrong password unanswered
			mode.BeginOpenEnded(r, false)
		}
		// The link for logins may be signed out, and Redis hangs up on large requests then.
		if r.Args.Len() > resp.UnauthenticatedArguments || len(r.Args.Raw) > resp.UnauthenticatedBulk {
			r.Trip.Route = plan.ViaPrivate
		}
	case change.DB != nil && r.Group.Identity.DB != 0 && r.Read.Pipelined && !v.Lane.Routes.Sharded(): // see switch.go
		v.Lane.PreferPrivate()
	case isReset:
		via = conn.Pool.Logins()
		off, _ := conn.Replies.Silenced()
		r.Slot.Silent = r.Slot.Silent && !off
		if !r.Trip.Node.AtLeast(7, 0) || len(mode.Private.Links) > 0 { // 6.2 judges it by who is signed in
			r.Trip.Route = plan.ViaPrivate
		}
	case isHello && r.Args.Len() == 1: // its reply has the form of the client's protocol
		via = r.Group
	}

	raw, node := bytes.Clone(r.Args.Raw), r.Trip.Node
	r.Then = conn.OnSuccess(func(reply []byte) []byte {
		next := change.Apply(mode.Group.Identity)
		switch {
		case isReset:
			next = auth.Identity{}
			v.reset()
		case isHello:
			reply = clientcmd.OwnHello(reply, conn.ID, v.showsCluster(node))
		}
		if change.Name != nil {
			v.SetName(string(change.Name))
		}
		mode.Private.Repeat(raw, v.Lane.Own(node))
		v.Lane.Mirrors.Repeat(raw)
		if err := v.become(next, change.Login != nil); err != nil {
			return resp.OwnError(err.Error())
		}
		return reply
	})
	if change.Login != nil {
		r.Then = v.aroundLogin(r.Then, change.Apply(r.Group.Identity))
	}
	v.validateVia(r, via)
}

// aroundLogin has a login that works wait until it is known whether the server is a cluster's member. And it has a wrong
// password sign the client out, as it does before Redis 6. Only those releases use that error's text.
func (v *Logins) aroundLogin(signIn func([]byte) []byte, identity auth.Identity) func([]byte) []byte {
	return func(reply []byte) []byte {
		switch {
		case string(reply) == "-ERR invalid password\r\n":
			v.Conn.Lock()
			defer v.Conn.Unlock()
			v.Mode.Access, v.signedOutDB = client.Locked, max(v.signedOutDB, v.Mode.Group.Identity.DB)
			_ = v.become(auth.Identity{}, false) // if it fails, the client is closed
			return reply
		case !resp.IsError(reply) && !bytes.Equal(reply, resp.Queued):
			v.Conn.Pool.FindCluster(identity)
		}
		return signIn(reply)
	}
}

func (v *Logins) become(next auth.Identity, signedIn bool) error {
	mode := v.Mode
	if v.Conn.Phase == client.Closed {
		return nil
	}
	if signedIn && v.signedOutDB != 0 {
		next.DB, v.signedOutDB = v.signedOutDB, 0
	}
	group, err := v.Conn.Pool.Join(next)
	if err != nil {
		v.Conn.Enter(client.Closing)
		return err
	}
	if signedIn && group.Identity.Credentials != mode.Group.Identity.Credentials {
		group.SignedIn()
	}
	if signedIn {
		mode.Access, mode.Logins, mode.Private.SignsOut = client.Admitted, 0, false
	}
	mode.Group.Leave()
	mode.Group = group
	v.Lane.UseRoutes()
	// A token may have expired by the client's first command on some node. So a client with credentials of its own gets
	// its links now, and each then lasts as a direct connection would. One that fails is tried again when it is needed.
	if signedIn && group.Unshared() {
		for _, node := range v.Lane.Routes.Nodes {
			_, _ = v.Lane.PrivateTo(node, plan.Pinned)
		}
	}
	return nil
}

func (v *Logins) reset() {
	v.Mode.Access = client.Unchecked
	v.Conn.Replies.Silence(false, false)
	v.SetName("")
	v.Mode.Txn.End()
	v.Lane.Release(false)
	v.Mode.Private, v.Mode.OpenEnded = private.Set{}, 0
}

// NoAuth is Redis's reply to a client that has not signed in.
var NoAuth = resp.Error("NOAUTH Authentication required.")

// Greet returns the reply to a command that libraries send on connecting, while Redis is away, or nil. PHP connects for
// every request. serves is set while some declared key is still served.
func (v *Logins) Greet(r *request.Request, serves bool) []byte {
	mode, server, change := v.Mode, *r.Trip.Node.Capabilities(), clientcmd.ReadChange(r.Spec, &r.Args)
	next := change.Apply(r.Group.Identity)
	server.Cluster = server.Cluster || mode.Node.Port != room.Ordinary
	switch {
	case r.Spec.Name == "hello" && server.Probed && !server.Hello:
		return clientcmd.NoHello
	case r.Mode == plan.Stranger && mode.Access == client.Locked && change.Login == nil:
		return NoAuth
	case !serves || mode.State() > plan.Pinned || len(mode.Private.Links) > 0 || change.Login == nil && mode.Access != client.Admitted:
		return nil
	case (change.Login != nil || change.DB != nil) && !v.Conn.Pool.Accepted(next.Credentials, next.DB):
		return nil
	}
	reply := clientcmd.Handshake(r.Spec, &r.Args, &server, r.Group.Identity.RESP3)
	if reply != nil {
		v.Conn.Stats.Count(status.OutageAnswered)
	}
	return reply
}
