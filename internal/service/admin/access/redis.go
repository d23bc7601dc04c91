package access

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"seawall/conf"
	"seawall/internal/base/status"
	"seawall/internal/service/control"
)

// AskRedis returns a Judge that asks one of the proxy's primaries.
func AskRedis(settings conf.Backend, source status.Source) Judge {
	return func(ctx context.Context, login control.Login, known bool) (bool, error) {
		node, found := choose(source.Backend().Nodes)
		if !found {
			return false, errors.New("no primary is known")
		}
		// Redis takes any password for a nopass user, except in the one-argument AUTH of the default user.
		if login.User == "default" {
			login.User = ""
		}
		allowed, err := control.MayListKeys(ctx, settings, node.Network, node.Addr, login)
		if !allowed || login.User == "" || known {
			return allowed, err
		}
		nopass, err := control.TakesAnyPassword(ctx, settings, node.Network, node.Addr, login.User)
		return !nopass, err
	}
}

// choose takes the first primary that is up. When none is, any may be the first to return.
func choose(nodes []status.Node) (status.Node, bool) {
	if len(nodes) == 0 {
		return status.Node{}, false
	}
	if i := slices.IndexFunc(nodes, func(node status.Node) bool { return node.Up }); i >= 0 {
		return nodes[i], true
	}
	return nodes[rand.IntN(len(nodes))], true
}
