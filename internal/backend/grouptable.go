package backend

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/base/clock"
)

const (
	// maxGroups bounds the identities in use: credentials times databases times protocols. With a token for each
	// client, that is up to three for every one.
	maxGroups = 200_000
	// groupLifetime is how long an identity is remembered after its last client. In an outage it can sign in again.
	groupLifetime = 5 * time.Minute
)

var errTooManyIdentities = errors.New("over 200000 combinations of credentials, database and protocol are in use")

// login is what the groups with the same credentials have in common.
type login struct {
	account   *Account
	validator *Group
	groups    int // guarded by the table's lock
	clients   atomic.Int64
	rejected  atomic.Bool
	// expired is set once a probe of rights could not sign in. Its clients carry on, and more probes would only count
	// as failed logins, on which operators have alarms.
	expired atomic.Bool
}

// groupTable finds the group of an identity. Clients use it when they sign in, and not for each command.
type groupTable struct {
	pool *Pool

	mu       sync.Mutex
	groups   map[auth.Identity]*Group
	logins   map[auth.Credentials]*login
	accounts map[auth.Credentials]*Account
	lastID   uint64
	sweptAt  clock.Time // to make room
}

func (t *groupTable) init(p *Pool) {
	t.pool, t.groups = p, map[auth.Identity]*Group{}
	t.logins, t.accounts = map[auth.Credentials]*login{}, map[auth.Credentials]*Account{}
}

func (t *groupTable) join(identity auth.Identity) (*Group, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.groups[identity]
	if g == nil {
		if now := clock.Now(); len(t.groups) >= maxGroups && now.Sub(t.sweptAt) > time.Second {
			t.sweptAt = now
			t.removeUnused(math.MaxInt64)
		}
		if len(t.groups) >= maxGroups {
			return nil, errTooManyIdentities
		}
		g = newGroup(identity, t.pool.lanes)
		g.login = t.loginFor(identity.Credentials)
		g.login.groups++
		g.Scope = g.login.account.id<<32 | uint64(identity.DB)<<1
		if identity.RESP3 {
			g.Scope++
		}
		t.groups[identity] = g
	}
	g.users.Add(1)
	g.login.validator.users.Add(1)
	return g, nil
}

// accountKey drops the password where the user is named beside it. A single argument can hide any user.
func accountKey(c auth.Credentials) auth.Credentials {
	if c.User != "" {
		return auth.Credentials{User: c.User}
	}
	return c
}

func (t *groupTable) loginFor(credentials auth.Credentials) *login {
	l := t.logins[credentials]
	if l != nil {
		return l
	}
	account := t.accounts[accountKey(credentials)]
	if account == nil {
		t.lastID++
		account = &Account{id: t.lastID, probing: make(chan struct{}, 1)}
		t.accounts[accountKey(credentials)] = account
	}
	account.logins++
	l = &login{account: account, validator: newGroup(auth.Identity{Credentials: credentials}, 1)}
	t.logins[credentials] = l
	return l
}

func (t *groupTable) sweep(leftBefore clock.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeUnused(leftBefore)
}

func (t *groupTable) removeUnused(leftBefore clock.Time) {
	for identity, g := range t.groups {
		if g.users.Load() > 0 || g.leftAt.Load() >= leftBefore {
			continue
		}
		delete(t.groups, identity)
		g.login.groups--
		if g.login.groups > 0 {
			continue
		}
		delete(t.logins, identity.Credentials)
		g.login.account.logins--
		if g.login.account.logins == 0 {
			delete(t.accounts, accountKey(identity.Credentials))
		}
	}
}

func (t *groupTable) accepted(credentials auth.Credentials, db int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.logins[credentials]
	return l != nil && !l.rejected.Load() && (db == 0 ||
		t.groups[auth.Identity{Credentials: credentials, DB: db}] != nil ||
		t.groups[auth.Identity{Credentials: credentials, DB: db, RESP3: true}] != nil)
}

func (t *groupTable) reject(credentials auth.Credentials) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.logins[credentials]; l != nil {
		l.rejected.Store(true)
	}
}

// forgetRights also ends the memory of who may sign in, until Redis next accepts them.
func (t *groupTable) forgetRights() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for credentials, l := range t.logins {
		l.account.ForgetRights()
		l.rejected.Store(credentials.Command != "")
	}
}
