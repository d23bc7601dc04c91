package plan

import (
	"fmt"
	"strings"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
)

// onCluster changes a plan that was made for one server. spec is the command as it was looked up.
func (p *Plan) onCluster(conn *Situation, spec *command.Spec, req *resp.Request) {
	switch name := p.Spec.Name; {
	case conn.Mode == Queuing:
		p.inClusterTransaction(spec, req)
	case p.Step == Relay:
		p.answer(Answer, notOnCluster(string(req.Arg(0))))
	case p.Step == Subscription:
		p.Drained = true
		if conn.Mode < Stranger && len(cluster.KeyspaceNames(spec, req)) > 0 {
			p.Step = MirroredSubscription
		}
	case conn.Mode >= Subscribed:
		if p.Step == Transaction { // there is no state to assume
			p.Step = Forward
		}
	case p.Step == Transaction:
		p.Step, p.Drained, p.Alone = ShardedTransaction, spec != command.Multi || conn.Mode != Plain, true
	case p.Spec.Has(command.Node):
		p.answer(Answer, notOnCluster(strings.ToUpper(strings.ReplaceAll(name, "|", " "))))
	case cluster.IsLoose(p.Spec, req):
		p.Step, p.Drained = LooseScript, true
	case name == "script|kill" || name == "function|kill" || name == "function|stats":
		p.Step = BusyServer
	case name == "cluster" && clientcmd.OfOneNode(clientcmd.Subcommand(req)):
		p.answer(Answer, notOnCluster("this CLUSTER subcommand"))
	case name == "client|tracking" && clientcmd.RedirectPosition(req) < req.Len():
		p.answer(Answer, resp.OwnError("CLIENT TRACKING with REDIRECT does not work on a cluster; use RESP3"))
	case name == "client|caching":
		p.Step = Caching
	case p.Spec.Has(command.All) || name == "client|pause" || name == "client|unpause":
		p.Route, p.Drained, p.Alone = ViaEveryNode, true, true
	case !p.Spec.Has(command.Unknown|command.Channel|command.Conn) && p.Spec.FirstKey(req) == 0: // PUBLISH follows the SET before it
		p.Drained = true
	}
}

func (p *Plan) inClusterTransaction(spec *command.Spec, req *resp.Request) {
	switch name := spec.Name; {
	case !spec.Accepts(req):
		p.answer(Doom, resp.Error(fmt.Sprintf("ERR wrong number of arguments for '%s' command", name)))
	case name == "exec" || name == "discard":
		*p = Plan{Step: ShardedTransaction, Spec: spec, Route: ViaPrivate, Drained: name == "discard", Alone: true}
	case name == "multi":
		p.answer(Answer, resp.Error("ERR MULTI calls can not be nested"))
	case name == "watch":
		p.answer(Answer, resp.Error("ERR WATCH inside MULTI is not allowed"))
	case name == "quit" || name == "reset" || name == "post" || name == "host:":
		p.Route = ViaShared
	case spec.Has(command.Conn) && name != "unwatch" && name != "info" || spec.Has(command.All|command.Node):
		p.answer(Doom, resp.OwnError(fmt.Sprintf("'%s' cannot be part of a transaction on a cluster", name)))
	default:
		*p = Plan{Step: Enqueue, Spec: spec, Drained: spec.FirstKey(req) == 0} // as outside a transaction
	}
}

func notOnCluster(what string) []byte {
	return resp.OwnError(what + " concerns one node, and Seawall stands for a whole cluster; send it to the node itself")
}
