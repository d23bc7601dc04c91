package verbs

import (
	"bytes"
	"cmp"
	"context"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/backend/topology"
	"seawall/internal/base/glob"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/room"
	"seawall/proxy/internal/route"
	"seawall/proxy/internal/scan"
)

// Server takes the commands that concern the server as a whole.
type Server struct{ *Parts }

func (v Server) endpoint() clientcmd.Endpoint {
	return clientcmd.EndpointAt(cmp.Or(v.Conn.Config.Advertise, v.Conn.Socket.LocalAddr().String()), v.Mode.Group.Identity.RESP3)
}

// Cluster has Redis answer first, so that a server that is no cluster, or a user without the right, gets its error.
func (v Server) Cluster(r *request.Request) {
	me, subcommand := v.endpoint(), clientcmd.Subcommand(&r.Args)
	switch slot, isNumber := resp.ParseInt(r.Args.Arg(min(2, r.Args.Len()-1))); {
	case clientcmd.ListsOthers(subcommand):
		r.Replace(resp.Command("CLUSTER", "MYID"))
	case subcommand != "countkeysinslot" && subcommand != "getkeysinslot":
	case isNumber && slot >= 0 && slot < topology.Slots && r.Mode < plan.Subscribed:
		r.Trip.Node = v.Lane.Routes.ForSlot(int(slot))
	}
	r.Then = request.UnlessError(func(reply []byte) []byte { return me.Cluster(subcommand, reply) })
	v.Lane.Send(r)
}

// Sentinel needs no AUTH. Clients often have no password for their Sentinels, and they learn only the address that they
// have already reached.
func (v Server) Sentinel(r *request.Request) {
	v.Conn.Finish(r, v.endpoint().Sentinel(v.Conn.Config.Backend.Sentinel.Master, &r.Args))
}

// AskBusy uses a new connection, as the shared ones may be stuck behind the very script that is to be killed.
func (v Server) AskBusy(r *request.Request) {
	name, nodes, raw := r.Spec.Name, v.Lane.Routes.Nodes, bytes.Clone(r.Args.Raw)
	identity := auth.Identity{Credentials: r.Group.Identity.Credentials, RESP3: r.Group.Identity.RESP3 && name == "function|stats"}
	var reply []byte
	v.Conn.Work(r, func() {
		for _, node := range nodes {
			l, err := node.Acquire(identity, backend.Once, nil)
			if err != nil {
				reply = route.ErrorReply(node, err, false)
				continue
			}
			reply, err = link.First(l.Do(v.Conn.Context, link.Forever, raw))
			l.Release()
			if err != nil && name == "shutdown" { // a server that shuts down hangs up without a word
				return
			}
			reply = route.ReplyOrError(node)(reply, err)
			if !resp.IsError(reply) {
				return
			}
		}
	}, func() {
		if reply == nil {
			v.Conn.Enter(client.Closing)
		}
		v.Conn.Finish(r, reply)
	})
}

// Info takes on INFO. On a cluster one primary answers as usual. If that reply has figures to add up, all are then asked.
func (v Server) Info(r *request.Request) {
	if v.Lane.Routes.Sharded() {
		v.mergeInfo(r)
	}
	if node, merge := v.Mode.Node, r.Then; node.Port != room.Ordinary {
		r.Then = request.UnlessError(node.Info)
		if show := r.Then; merge != nil {
			r.Then = func(reply []byte) []byte { return show(merge(reply)) }
		}
	}
	v.Lane.Forward(r)
}

// mergeInfo gives an INFO its Then. Libraries send INFO on connecting, so it waits only briefly for a silent primary.
func (v Server) mergeInfo(r *request.Request) {
	advertise, patience := v.Conn.Config.AdvertiseCluster, v.Conn.Config.Backend.Timeout
	var args resp.Request // in a transaction, the request has gone by then
	args.CopyFrom(&r.Args)
	r.Then = request.UnlessError(func(reply []byte) []byte {
		ctx, cancel := context.WithTimeout(v.Conn.Context, patience)
		defer cancel()
		v.Conn.Lock()
		fan, guessed := v.Lane.Fan(ctx, v.Lane.Routes.Nodes, link.Quick), v.Lane.Routes.Guessed
		v.Conn.Unlock()
		if guessed {
			reply = cluster.InfoWithoutSums(&args, reply, route.PrimariesUnknown)
		} else {
			reply = fan.Info(&args, reply)
		}
		if advertise || resp.IsError(reply) {
			return reply
		}
		return clientcmd.HideCluster(reply)
	})
}

// Subscribers takes on PUBSUB NUMSUB from a cluster client, which may add up the counts of both nodes.
func (v Server) Subscribers(r *request.Request) {
	r.Then = request.UnlessError(v.Mode.Node.Subscribers)
	v.Lane.Forward(r)
}

// FlushScripts takes on SCRIPT FLUSH.
func (v Server) FlushScripts(r *request.Request) {
	r.Then = request.UnlessError(func(reply []byte) []byte {
		v.Cache.Writes.Scripts.Flushed()
		return reply
	})
	v.Lane.Forward(r)
}

// VetScript takes a script that no key ties to one node, and refuses it if it would see only that node's keys.
// Otherwise next takes it on.
func (v Server) VetScript(r *request.Request, next func(*request.Request)) {
	var refusal []byte
	judged := func(r *request.Request) {
		if refusal == nil {
			next(r)
			return
		}
		v.Mode.Txn.Doomed = v.Mode.Txn.Doomed || r.InMulti
		v.Conn.Finish(r, refusal)
	}
	switch routes := v.Lane.Routes; {
	case len(routes.Nodes) == 1 && !routes.Guessed:
		next(r)
	case cluster.IsFunction(r.Spec):
		fan := v.Lane.Fan(v.Conn.Context, []*backend.Node{r.Trip.Node}, link.Quick)
		v.Conn.Prepare(r, func() { refusal = fan.VetFunction(&r.Args) }, judged)
	default:
		var text []byte
		if script := v.Cache.Writes.Script(r.Args.Arg(1)); script != nil {
			text = script.Text()
		}
		refusal = v.Lane.Shards().VetScript(r.Spec, &r.Args, text)
		judged(r)
	}
}

const longestPattern = 4 << 10

// MayScan reports whether all that a KEYS could list is declared.
func (v Server) MayScan(args *resp.Request) bool {
	if !v.Conn.Config.Defences.ScanKeys || v.Mode.Current() >= plan.Queuing || args.Len() != 2 || args.Irregular || len(args.Raw) > longestPattern {
		return false
	}
	pattern, err := glob.Compile(string(args.Arg(1)))
	return err == nil && v.Conn.Config.Declares(pattern)
}

// Scan answers such a KEYS from a SCAN. KEYS freezes Redis while it walks every key, and Spring sends it to empty a
// cache. If the scan fails for any reason, Redis gets the KEYS after all, so the client gets what it would have had.
func (v Server) Scan(r *request.Request) {
	conn, routes := v.Conn, v.Lane.Routes
	job := scan.Job{Identity: r.Group.Identity, Pattern: string(r.Args.Arg(1)), Memory: conn.Memory, MaxBytes: conn.Config.Limits.ClientOutput / 2}
	var reply []byte
	conn.Work(r, func() {
		ctx, cancel := context.WithCancel(conn.Context)
		defer cancel()
		go func() {
			select {
			case <-conn.Done:
				cancel()
			case <-ctx.Done():
			}
		}()
		if !routes.Guessed {
			reply = job.Run(ctx, routes.Nodes)
		}
	}, func() {
		switch {
		case conn.Phase == client.Closed:
			conn.Finish(r, nil)
		case reply == nil || routes != conn.Pool.Routes(): // a key may have moved past the scan
			conn.Stats.Count(status.KeysKept)
			v.Lane.Forward(r)
		default:
			conn.Stats.Count(status.KeysScanned)
			conn.Finish(r, reply)
		}
	})
}
