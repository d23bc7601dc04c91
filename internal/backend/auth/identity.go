// Package auth is what is said to Redis to be somebody: the handshake of a client's connection, Seawall's own login,
// and the questions that show what a user may do. Redis decides all of it; Seawall has no users of its own.
package auth

import (
	"context"
	"errors"
	"strconv"

	"seawall/conf"
	"seawall/internal/backend/link"
	"seawall/internal/base/resp"
)

// Credentials are those of an AUTH. The zero value is a client that has sent none.
type Credentials struct {
	Command conf.Secret // the encoded AUTH
	User    string      // empty unless it was an argument of its own
	Own     bool        // for Seawall's own work, so Seawall's certificate may sign it in
}

// FromArguments returns the credentials of an AUTH with these arguments.
func FromArguments(args ...string) Credentials {
	c := Credentials{Command: conf.Secret(resp.Command(append([]string{"AUTH"}, args...)...))}
	if len(args) == 2 {
		c.User = args[0]
	}
	return c
}

// longestPassword is twice what managed services allow. AWS's and Azure's tokens are longer still.
const longestPassword = 256

// IsToken reports whether the credentials are too long for a password, and so are likely to expire.
func (c Credentials) IsToken() bool {
	return c.User != "" && len(c.Command)-len(c.User) > longestPassword
}

// Identity is all the state of a connection that clients can share.
type Identity struct {
	Credentials
	DB    int
	RESP3 bool
}

var ping = resp.Command("PING")

// A greeting shows that Redis has taken a new connection, before a client's write is on it.
var (
	AskID = resp.Command("CLIENT", "ID")
	Ping  = ping // for a server without that
)

// Assume gives a new connection the identity, and then sends the greeting unless that is nil. After AskID it returns
// Redis's id for the connection.
func (id Identity) Assume(ctx context.Context, d *link.Dialer, w *link.Wire, greeting []byte) (clientID int64, _ error) {
	var requests [][]byte
	var err error
	switch {
	case id.Own:
		err = assumeOwn(ctx, d, w)
	case id.Command == "":
		err = signOut(ctx, d, w)
	default:
		requests = append(requests, []byte(id.Command))
	}
	if err != nil {
		return 0, err
	}
	if id.RESP3 {
		requests = append(requests, resp.Command("HELLO", "3"))
	}
	if id.DB != 0 {
		requests = append(requests, resp.Command("SELECT", strconv.Itoa(id.DB)))
	}
	required := len(requests)
	if greeting != nil {
		requests = append(requests, greeting)
	}
	if len(requests) == 0 {
		return 0, nil
	}
	replies, err := w.Exchange(ctx, requests...)
	for i, reply := range replies {
		switch {
		case i < required && resp.IsError(reply) || link.IsFull(reply):
			return 0, &link.Refusal{Reply: reply, Credentials: i == 0 && id.Command != "" && !link.IsPassing(reply)}
		case reply[0] == ':':
			clientID, _ = resp.Header(reply)
		}
	}
	return clientID, err
}

var errStaysSignedIn = &link.Refusal{
	Reply: resp.Error("NOAUTH Authentication required. Redis signs Seawall's certificate in, and refuses RESET."),
}

func hasCertificate(d *link.Dialer) bool { return d.Settings.TLS != nil && d.Settings.TLS.Cert != "" }

// signOut makes a new connection a stranger's. With tls-auth-clients-user, Seawall's certificate has signed it in.
func signOut(ctx context.Context, d *link.Dialer, w *link.Wire) error {
	if !hasCertificate(d) {
		return nil
	}
	reply, err := link.First(w.Exchange(ctx, resp.Command("RESET")))
	if err == nil && resp.IsError(reply) && !link.IsPassing(reply) { // a server from before RESET signs nobody in
		reply, err = link.First(w.Exchange(ctx, resp.Command("ACL", "WHOAMI")))
	}
	switch {
	case err != nil:
		return err
	case link.IsPassing(reply):
		return &link.Refusal{Reply: reply}
	case reply[0] == '$' && string(resp.Text(reply)) != "default":
		return errStaysSignedIn
	}
	return nil
}

// PingAsStranger returns what a client without credentials gets for PING on a new connection.
func PingAsStranger(ctx context.Context, d *link.Dialer, addr string) ([]byte, error) {
	w, err := d.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }()
	if err := signOut(ctx, d, w); errors.Is(err, errStaysSignedIn) {
		return errStaysSignedIn.Reply, nil
	} else if err != nil {
		return nil, err
	}
	return link.First(w.Exchange(ctx, ping))
}
