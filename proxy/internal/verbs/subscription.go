package verbs

import (
	"time"

	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/stats"
)

// Subscriptions takes the commands after which Redis sends messages.
type Subscriptions struct{ *Parts }

// Monitor takes on MONITOR.
func (v Subscriptions) Monitor(r *request.Request) {
	if l := v.Mode.Private.Listener(); l != nil && l.Monitoring && r.Mode < plan.Queuing {
		v.Conn.Finish(r, nil) // Redis does not answer a second MONITOR
		return
	}
	r.Spoils = true
	v.Lane.Send(r)
}

// Subscribe takes on the beginning or the end of subscriptions. The end concerns whichever links hold such ones, and
// all but those of shard channels are on one link.
func (v Subscriptions) Subscribe(r *request.Request) {
	var nodes []*backend.Node
	isShard := r.Spec.Has(command.Channel)
	for _, l := range v.Mode.Private.Links {
		if isShard && r.Args.Len() == 1 && l.ShardChannels > 0 || !isShard && l.Channels+l.Patterns > 0 {
			nodes = append(nodes, l.Node())
		}
	}
	switch {
	case len(nodes) > 0:
	case isShard && r.Args.Len() > 1:
		nodes = append(nodes, v.Lane.Routes.ForKey(r.Args.Arg(1)))
	default:
		nodes = append(nodes, v.Lane.Home())
	}
	for i, node := range nodes {
		if i > 0 {
			r = v.Conn.NewRequest(r.Spec, &r.Args, r.Mode, r.Group)
			v.Lane.Admit(r, plan.ViaPrivate)
		}
		r.Trip.Node, r.Slot.Silent = node, false // CLIENT REPLY does not silence confirmations
		v.Mode.Private.Subscribing++
		v.Lane.Send(r)
	}
}

// Subscribed takes the last reply to such a command.
func (v Subscriptions) Subscribed(r *request.Request, frame []byte) {
	v.Mode.Private.Subscribing--
	if mirrors := v.Lane.Mirrors; frame[0] != '-' && mirrors != nil {
		mirrors.Joined(r.Spec.Name, cluster.KeyspaceNames(r.Spec, &r.Args), r.Trip.Node)
	}
}

// mirrorInterval is how soon a primary that is new, or back, is listened to.
const mirrorInterval = 250 * time.Millisecond

// Everywhere takes on a subscription to a cluster's keyspace notifications, which each primary sends for itself.
func (v Subscriptions) Everywhere(r *request.Request) {
	if v.Lane.Mirrors == nil {
		v.Lane.Mirrors = cluster.NewMirrors(v.Lane.Listener(), v.Lane.Home())
		v.keepMirrors(v.Lane.Mirrors)
	}
	v.fitMirrors()
	work, err := v.Lane.Mirrors.Prepare(r.Spec.Name, cluster.KeyspaceNames(r.Spec, &r.Args))
	if err != nil {
		v.Conn.Finish(r, resp.OwnError(err.Error()))
		return
	}
	v.Mode.Private.Subscribing++
	v.Conn.Prepare(r, func() { work(v.Conn.Context) }, func(r *request.Request) {
		v.Mode.Private.Subscribing--
		v.Subscribe(r)
	})
}

func (v Subscriptions) keepMirrors(mirrors *cluster.Mirrors) {
	time.AfterFunc(mirrorInterval, func() {
		v.Conn.Locked(func() {
			switch {
			case v.Lane.Mirrors != mirrors:
			case mirrors.Empty() && v.Mode.Private.Subscribing == 0:
				v.Lane.DropMirrors()
			case !v.Conn.Pool.Routes().Has(mirrors.Home): // as a replica, it would repeat its successor's events
				v.Conn.Enter(client.Closing)
			default:
				v.fitMirrors()
				v.keepMirrors(mirrors)
			}
		})
	})
}

func (v Subscriptions) fitMirrors() {
	if err := v.Lane.Mirrors.Fit(v.Conn.Pool.Routes(), v.Mode.Group.Identity); err != nil {
		v.Conn.Refused(stats.PrivateConnections, err.Error())
		v.Conn.Enter(client.Closing)
	}
}
