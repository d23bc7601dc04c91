package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"seawall/conf"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/access"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/control"
)

// sessionHeader carries the dashboard's session. A cookie would also go to every other port of the host, and with
// requests that other sites cause.
const sessionHeader, ticketHeader = "Seawall-Session", "Seawall-Ticket"

const (
	signInFirst      = "key names can be secrets, so sign in with admin_token, or with a Redis login that may run SCAN"
	nothingToSignIn  = "the admin port is not on loopback and Redis asks for no password, so only a token can open it: set admin_token"
	wrongToken       = "the token is missing or wrong"
	wrongLogin       = "this is neither admin_token nor a Redis login that has a password and may run SCAN"
	redisIsAway      = "Redis does not answer, so only admin_token and those who are already signed in get in"
	tooManySignIns   = "too many sign-ins were tried: wait a few seconds"
	noTokenForWrites = "this call always needs a token, and none is configured: set admin_token"
)

// credentials are what a request offers.
type credentials struct {
	control.Login
	bearer bool // it can only be the token, so it is never shown to Redis
}

func (s *Server) credentialsOf(r *http.Request) credentials {
	if login, ok := s.sessions.Login(r.Header.Get(sessionHeader)); ok {
		return credentials{Login: login}
	}
	if user, password, ok := r.BasicAuth(); ok {
		return credentials{Login: control.Login{User: user, Password: conf.Secret(password)}}
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return credentials{Login: control.Login{Password: conf.Secret(token)}, bearer: true}
	}
	return credentials{}
}

func (c credentials) isToken(token conf.Secret) bool {
	// Digests have one length, so the comparison does not reveal the token's.
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(c.Password))
	return token != "" && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

// mayRead reports whether the caller may see key names, and answers the request if not.
func (s *Server) mayRead(w http.ResponseWriter, r *http.Request, onLoopback bool) bool {
	offered, token := s.credentialsOf(r), s.config.Load().AdminToken
	if offered.isToken(token) || onLoopback && token == "" && s.redisIsOpen(r) {
		return true
	}
	if offered.bearer || offered.Password == "" {
		challenge(w, r, s.whatIsMissing(offered, onLoopback))
		return false
	}
	err := s.logins.Check(r.Context(), offered.Login)
	switch {
	case errors.Is(err, access.ErrTooMany):
		w.Header().Set("Retry-After", "1")
		fail(w, http.StatusTooManyRequests, tooManySignIns)
	case errors.Is(err, access.ErrNoAnswer):
		challenge(w, r, redisIsAway)
	case err != nil:
		challenge(w, r, wrongLogin)
	}
	return err == nil
}

func (s *Server) whatIsMissing(offered credentials, onLoopback bool) string {
	hasToken, backend := s.config.Load().AdminToken != "", s.options.Source.Backend()
	switch {
	case hasToken && offered.bearer:
		return wrongToken
	case !hasToken && !backend.Ready:
		return redisIsAway
	case !hasToken && !onLoopback && s.probedAsOpen():
		return nothingToSignIn
	default:
		return signInFirst
	}
}

// redisIsOpen reports whether Redis is known to list its keys to anyone.
func (s *Server) redisIsOpen(r *http.Request) bool {
	err := s.logins.Check(r.Context(), control.Login{})
	if errors.Is(err, access.ErrNoAnswer) { // the first visit comes during an outage
		return s.probedAsOpen()
	}
	// An earlier yes stands during an outage, but the proxy may have met a password since.
	return err == nil && !slices.ContainsFunc(s.options.Source.Backend().Nodes, func(node status.Node) bool {
		return !node.Up && node.Capabilities.NeedsPassword
	})
}

// probedAsOpen reports whether the proxy, with no credentials of its own, found that no primary wants a password.
func (s *Server) probedAsOpen() bool {
	own, nodes := s.config.Load().Backend, s.options.Source.Backend().Nodes
	if own.Username != "" || own.Password != "" || own.TLS != nil && own.TLS.Cert != "" {
		return false
	}
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node status.Node) bool {
		return !node.Capabilities.Probed || node.Capabilities.NeedsPassword
	})
}

// mayWrite reports whether the request carries the token, and answers it if not.
func (s *Server) mayWrite(w http.ResponseWriter, r *http.Request) bool {
	token := s.config.Load().AdminToken
	switch {
	case token == "":
		fail(w, http.StatusForbidden, noTokenForWrites)
	case !s.credentialsOf(r).isToken(token):
		challenge(w, r, wrongToken)
	default:
		return true
	}
	return false
}

// challenge answers 401. A browser is not offered Basic: it would put its own prompt over the dashboard's form, and
// then add the password to requests that other sites cause.
func challenge(w http.ResponseWriter, r *http.Request, message string) {
	scheme := `Basic realm="Seawall", charset="UTF-8"`
	if isBrowser(r) {
		scheme = `Bearer realm="Seawall"`
	}
	w.Header().Set("WWW-Authenticate", scheme)
	fail(w, http.StatusUnauthorized, message)
}

// openSession trades credentials, which the guard has accepted, for a session.
func (s *Server) openSession(w http.ResponseWriter, r *http.Request) {
	offered, token := s.credentialsOf(r), s.config.Load().AdminToken
	session := api.Session{Session: s.sessions.Begin(offered.Login)}
	if offered.isToken(token) && r.Header.Get(sessionHeader) == "" { // or a ticket could renew itself for ever
		session.Ticket = access.NewTicket(token, s.started, time.Now())
	}
	respond(w, http.StatusOK, session)
}

// resumeSession trades a ticket for a session.
func (s *Server) resumeSession(w http.ResponseWriter, r *http.Request) {
	if token := s.config.Load().AdminToken; access.AcceptsTicket(r.Header.Get(ticketHeader), token, s.started, time.Now()) {
		respond(w, http.StatusOK, api.Session{Session: s.sessions.Begin(control.Login{Password: token})})
	} else {
		challenge(w, r, signInFirst)
	}
}

// endSession needs no guard: it must work while Redis cannot check a login, and whoever has a session may end it.
func (s *Server) endSession(w http.ResponseWriter, r *http.Request) {
	s.sessions.End(r.Header.Get(sessionHeader))
	respond(w, http.StatusOK, api.Session{})
}
