package control

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/redis/go-redis/v9"

	"seawall/conf"
)

// Login is a Redis user and its password. An empty User is the default user, and the zero Login signs in as nobody.
type Login struct {
	User     string
	Password conf.Secret
}

// MayListKeys asks a node whether the login may list keys. An error means that the node gave no verdict.
//
// The question is a SCAN of one step, which costs the same on any keyspace. Redis does not filter SCAN by a user's key
// patterns, so whoever may run it can read every name.
func MayListKeys(ctx context.Context, backend conf.Backend, network, addr string, login Login) (bool, error) {
	return verdict(ctx, backend, network, addr, login, func(conn *redis.Conn) error {
		stranger := login == Login{}
		if stranger && backend.TLS != nil && backend.TLS.Cert != "" {
			// Seawall's certificate may have signed the connection in, and RESET signs it out.
			if err := conn.Do(ctx, "reset").Err(); err != nil {
				return err
			}
		}
		err := conn.Scan(ctx, 0, "", 1).Err()
		if stranger && redis.HasErrorPrefix(err, "unknown command") { // which is said before NOAUTH
			return conn.Ping(ctx).Err()
		}
		return err
	})
}

// TakesAnyPassword reports whether a named user is set to nopass, so that signing in as it proves nothing.
func TakesAnyPassword(ctx context.Context, backend conf.Backend, network, addr, user string) (bool, error) {
	return verdict(ctx, backend, network, addr, Login{User: user, Password: conf.Secret(rand.Text())}, func(*redis.Conn) error { return nil })
}

// verdict signs in on a new connection, since a connection stays signed in when its password changes, and then asks.
func verdict(ctx context.Context, backend conf.Backend, network, addr string, login Login, ask func(*redis.Conn) error) (bool, error) {
	backend.Username, backend.Password, backend.PasswordFile, backend.DB = login.User, login.Password, "", 0
	d, err := newDialer(backend)
	if err != nil {
		return false, err
	}
	options := d.nodeOptions(network, addr)
	options.OnConnect = nil
	client := redis.NewClient(options)
	defer func() { _ = client.Close() }()
	// go-redis heeds only a context's deadline once it is reading, so a cancellation must close the socket under it.
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	conn := client.Conn()
	defer func() { _ = conn.Close() }()

	if err = d.signIn(ctx, conn); err == nil {
		err = ask(conn)
	}
	if errors.Is(err, errNoAuthCommand) || isRefusal(err) && !isPassing(err) {
		return false, nil
	}
	return err == nil, err
}

// isPassing reports whether an error reply tells of the server's state, and not of the caller's rights.
func isPassing(err error) bool {
	return redis.IsLoadingError(err) || redis.IsMaxClientsError(err) || redis.IsMasterDownError(err) ||
		redis.IsClusterDownError(err) || redis.IsTryAgainError(err) || redis.HasErrorPrefix(err, "BUSY")
}
