package verbs

// Some clients use several databases on one connection, and pipeline a SELECT at each change, as StackExchange.Redis does.
// Each database has its own shared links, so every change would wait for the earlier replies and then for its own.
//
// From its second change, such a client gets a private link. Its SELECTs go there in order with its other commands, so
// Redis runs each command in the database that it would use directly. Seawall presumes that they work. If one does not,
// or the link is lost first, the client is closed and no later reply is used.

import (
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
)

// MaySwitch reports whether a SELECT is likely to work, and has a private link ready for it.
func (v *Logins) MaySwitch(now *plan.Situation, args *resp.Request) bool {
	// A newcomer's SELECT may be assumed on another link, and would leave this one behind.
	if v.Mode.Current() > plan.Pinned || v.Conn.Muted {
		return false
	}
	if !now.Heavy || now.Sharded || now.InFlight && !now.OnPrivate || args.Len() != 2 || args.Irregular {
		return false
	}
	db, ok := resp.ParseInt(args.Arg(1))
	if !ok || int(db) == now.DB || !v.Conn.Pool.Accepted(v.Mode.Group.Identity.Credentials, int(db)) {
		return false
	}
	l, err := v.Lane.PrivateTo(v.Lane.Home(), now.Mode)
	isReady := err == nil && l.Connected()
	if !isReady && !now.OnPrivate { // asking by another link is quicker than waiting for this one
		v.Lane.Release(true)
	}
	return isReady
}

// Switch takes on such a SELECT.
func (v *Logins) Switch(r *request.Request) {
	change := clientcmd.ReadChange(r.Spec, &r.Args)
	group, err := v.Conn.Pool.Join(change.Apply(r.Group.Identity))
	if err != nil {
		v.Conn.Enter(client.Closing)
		v.Conn.Finish(r, resp.OwnError(err.Error()))
		return
	}
	v.Lane.PreferPrivate()
	v.Lane.Own(r.Trip.Node).Switch(r, *change.DB)
	v.Lane.Send(r)
	v.Mode.Group.Leave()
	v.Mode.Group = group
}
