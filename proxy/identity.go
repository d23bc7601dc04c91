package proxy

import (
	"bytes"
	"net"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/private"
)

// identity is who the client is. Only Redis's replies change it.
type identity struct {
	group  *backend.Group
	access access
	logins int // attempts since the last that worked
	// signedOutDB is the database that it was in when a wrong password signed it out. A stranger cannot SELECT it.
	signedOutDB int

	client              *hotkey.Client
	libName, libVersion string
	connectedAt         clock.Time
	lastCommand         *command.Spec
	readsCache          bool // it has read a declared key
}

// access is whether Redis lets the client in.
type access uint8

const (
	unchecked access = iota
	// unverified and locked clients are strangers. Their commands go on a connection of their own, where Redis judges them.
	unverified // Redis could not be asked, and is asked again for the next command
	locked
	admitted
)

// handshakeLogins is the most that a client tries before it finds the form that the server takes.
const handshakeLogins = 3

// loggingIn reports whether Redis is judging a handshake, behind which a client may have pipelined any amount.
func (s *session) loggingIn() bool {
	c := s.flow.barrier
	return c != nil && s.who.logins <= handshakeLogins && clientcmd.IsLogin(c.spec, &c.req)
}

// checkAccess asks Redis whether a client without credentials is let in. It runs without the lock.
func (s *session) checkAccess() {
	needsPassword, err := s.srv.pool.Routes().Any().NeedsPassword()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.who.access = admitted
	switch {
	case err != nil:
		s.who.access = unverified
	case needsPassword:
		s.who.access = locked
	}
	s.useRoutes(s.srv.pool.Routes())
}

// validate is for commands such as SELECT and CLIENT SETNAME, which Seawall applies to the session and must not apply
// to a shared link. Redis still checks the syntax and the user's right, so that the reply is its own in every version.
// The command goes by a link that carries no data or, if the client has one, by its private link.
func (s *session) validate(c *call) { s.validateVia(c, c.group.Validator()) }

func (s *session) validateVia(c *call, via backend.Sender) {
	c.trip.via, c.spoils = via, true
	if c.trip.route == viaOptional {
		c.trip.route = viaPrivate
	}
	s.forward(c)
}

// changeIdentity takes on AUTH, HELLO, SELECT or RESET.
func (s *session) changeIdentity(c *call) {
	change, via, isReset := clientcmd.ReadChange(c.spec, &c.req), c.group.Validator(), c.spec.Name == "reset"
	switch {
	case change.Login != nil:
		via = s.srv.pool.Logins()
		s.who.logins++
		if s.private.Listener() != nil || s.private.Tracking.On { // behind a push, Redis 7.2 and later leave a wrong password unanswered
			s.beginOpenEnded(c)
		}
		// The link for logins may be signed out, and Redis hangs up on large requests then.
		if c.req.Len() > resp.UnauthenticatedArguments || len(c.req.Raw) > resp.UnauthenticatedBulk {
			c.trip.route = viaPrivate
		}
	case isReset:
		via = s.srv.pool.Logins()
		off, _ := s.replies.Silenced()
		c.slot.Silent = c.slot.Silent && !off
		if !c.trip.node.AtLeast(7, 0) || len(s.private.Links) > 0 { // 6.2 judges it by who is signed in
			c.trip.route = viaPrivate
		}
	case c.spec.Name == "hello" && c.req.Len() == 1: // its reply has the form of the client's protocol
		via = c.group
	}
	request, isHello, node := bytes.Clone(c.req.Raw), c.spec.Name == "hello", c.trip.node
	c.then = s.onSuccess(func(reply []byte) []byte {
		next := change.Apply(s.who.group.Identity)
		switch {
		case isReset:
			next = auth.Identity{}
			s.reset()
		case isHello:
			reply = clientcmd.OwnHello(reply, s.id, s.config.AdvertiseCluster)
		}
		if change.Name != nil {
			s.setName(string(change.Name))
		}
		s.private.Repeat(request, s.private.To(node, s.routes))
		s.mirrors.Repeat(request)
		if err := s.become(next, change.Login != nil); err != nil {
			s.enter(closing)
			return ownError(err.Error())
		}
		return reply
	})
	if change.Login != nil {
		s.thenFindCluster(c, change.Apply(c.group.Identity))
		s.thenSignOut(c)
	}
	s.validateVia(c, via)
}

// thenSignOut has a wrong password end the client's login, as it does before Redis 6. Only those releases use this text.
func (s *session) thenSignOut(c *call) {
	signIn := c.then
	c.then = func(reply []byte) []byte {
		if string(reply) != "-ERR invalid password\r\n" {
			return signIn(reply)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.who.access, s.who.signedOutDB = locked, max(s.who.signedOutDB, s.who.group.Identity.DB)
		if err := s.become(auth.Identity{}, false); err != nil {
			s.enter(closing)
		}
		return reply
	}
}

func (s *session) become(next auth.Identity, signedIn bool) error {
	if s.phase == closed {
		return nil
	}
	if signedIn && s.who.signedOutDB != 0 {
		next.DB, s.who.signedOutDB = s.who.signedOutDB, 0
	}
	group, err := s.srv.pool.Join(next)
	if err != nil {
		return err
	}
	if signedIn && group.Identity.Credentials != s.who.group.Identity.Credentials {
		group.SignedIn()
	}
	if signedIn {
		s.who.access, s.who.logins = admitted, 0
	}
	s.who.group.Leave()
	s.who.group = group
	s.useRoutes(s.srv.pool.Routes())
	if signedIn {
		s.connectWhileValid()
	}
	return nil
}

// setName also puts the client among the connections of its application: those from one host, with one name.
func (s *session) setName(name string) {
	host := "unix"
	if remote, ok := s.conn.RemoteAddr().(*net.TCPAddr); ok {
		host = remote.IP.String()
	}
	s.who.client = (&hotkey.Client{ID: s.id, Host: host, Name: name})
	if s.phase != closed {
		s.srv.apps.Join(s.parking.conn, host+" "+name, s.now)
	}
}

func (s *session) reset() {
	s.who.access = unchecked
	s.replies.Silence(false, false)
	s.setName("")
	s.txn.End()
	s.releasePrivate(false)
	s.private, s.blocking = private.Set{}, blocking{}
}

func (s *session) quit(c *call) {
	s.enter(closing)
	s.finish(c, resp.OK)
}

func (s *session) refuseHTTP(c *call) {
	s.refused(refusedProtocol, "an HTTP request")
	s.enter(closing)
	s.finishSilently(c)
}
