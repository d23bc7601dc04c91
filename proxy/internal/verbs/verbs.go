// Package verbs carries out the commands that concern a client's connection or the server, and not keys: logins,
// CLIENT, transactions, subscriptions, WAIT and discovery.
package verbs

import (
	"seawall/policy/callers"
	"seawall/proxy/internal/cache"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/route"
)

// Parts are those of one client that its commands act on.
type Parts struct {
	Conn   *client.Conn
	Mode   *client.Mode
	Lane   *route.Lane
	Cache  *cache.Cache
	Caller *callers.Conn
}
