package proxy

import (
	"fmt"
	"strings"

	"seawall/internal/backend"
	slots "seawall/internal/backend/topology"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
)

// topology is all that differs between one server, found directly or through Sentinels, and a cluster.
type topology interface {
	// refine changes a plan that was made for one server. spec is the command as it was looked up.
	refine(p *plan, conn *situation, spec *command.Spec, req *resp.Request)
	// slot returns the same number for keys that one command may name together.
	slot(key []byte) int
	// streams reports whether a request can be sent before all of it has come.
	streams(showsKeys, inMulti bool) bool
	traits() traits
}

// traits are what a session may rely on, or must do itself, while it carries out a plan.
type traits struct {
	failsAsOne        bool // no command of a client has run elsewhere when its server is lost
	keepsScripts      bool // a script that was sent is there for any key
	replicatesPublish bool
	spreadsKeys       bool // a command's keys may be on several nodes, and may move
	// queuesHere: Seawall collects a transaction, as only its keys say which node is to get it.
	queuesHere bool
}

func (s *session) useRoutes(routes *backend.Routes) {
	s.routes, s.topology = routes, (single{})
	if routes.Sharded() {
		s.topology = sharded{}
	}
	s.in.limits = routes.Any().Limits()
	s.in.limits.Unauthenticated = s.who.access == unchecked || s.who.access == locked
}

// lookup returns a command's spec from the table or, failing that, from what the server has said of it.
func (s *session) lookup(req *resp.Request) *command.Spec {
	if spec := command.Lookup(req); spec != command.Unlisted {
		return spec
	}
	return s.srv.pool.Routes().Any().Lookup(req)
}

// nodeFor returns the node for a command whose first key, if it has one, is given.
func (s *session) nodeFor(m mode, spec *command.Spec, req *resp.Request, key []byte) *backend.Node {
	switch {
	case m >= subscribed:
	case key != nil:
		return s.routes.ForKey(key)
	case spec.Has(command.Channel|command.Unknown) && req.Len() > 1: // for an unknown command a guess, which MOVED corrects
		return s.routes.ForKey(req.Arg(1))
	}
	return s.home()
}

// connectWhileValid opens the links of a client that has just signed in with credentials of its own. A token may have
// expired by the client's first command, or by its first on some node of a cluster. Each link then lasts as a direct
// connection would. A link that cannot be had now is tried again when it is needed.
func (s *session) connectWhileValid() {
	if s.who.group.Unshared() {
		for _, node := range s.routes.Nodes {
			_, _ = s.privateTo(node, pinned)
		}
	}
}

// home returns the node for commands without keys.
func (s *session) home() *backend.Node {
	if l := s.private.Listener(); l != nil {
		return l.Node()
	}
	return s.routes.Any()
}

type single struct{}

func (single) refine(*plan, *situation, *command.Spec, *resp.Request) {}
func (single) slot([]byte) int                                        { return 0 }
func (single) streams(_, _ bool) bool                                 { return true }

func (single) traits() traits {
	return traits{failsAsOne: true, keepsScripts: true, replicatesPublish: true}
}

type sharded struct{}

func (sharded) slot(key []byte) int                  { return slots.Slot(key) }
func (sharded) streams(showsKeys, inMulti bool) bool { return showsKeys && !inMulti }
func (sharded) traits() traits                       { return traits{spreadsKeys: true, queuesHere: true} }

func (t sharded) refine(p *plan, conn *situation, spec *command.Spec, req *resp.Request) {
	switch name := p.spec.Name; {
	case conn.mode == queuing:
		t.inTransaction(p, spec, req)
	case p.step == stepRelay:
		p.refuse(stepRefuse, notOnCluster(string(req.Arg(0))))
	case p.step == stepSubscription:
		p.drained = true
		if conn.mode < stranger && len(cluster.KeyspaceNames(spec, req)) > 0 {
			p.step = stepMirroredSubscription
		}
	case conn.mode >= subscribed:
		if p.step == stepTransaction { // there is no state to assume
			p.step = stepForward
		}
	case p.step == stepTransaction:
		p.step, p.drained, p.alone = stepShardedTransaction, true, true
	case p.spec.Has(command.Node):
		p.refuse(stepRefuse, notOnCluster(strings.ToUpper(strings.ReplaceAll(name, "|", " "))))
	case cluster.IsLoose(p.spec, req):
		p.step, p.drained = stepLooseScript, true
	case name == "script|kill" || name == "function|kill" || name == "function|stats":
		p.step = stepBusyServer
	case name == "cluster" && clientcmd.OfOneNode(clientcmd.Subcommand(req)):
		p.refuse(stepRefuse, notOnCluster("this CLUSTER subcommand"))
	case name == "client|tracking" && redirectPosition(req) < req.Len():
		p.refuse(stepRefuse, ownError("CLIENT TRACKING with REDIRECT does not work on a cluster; use RESP3"))
	case name == "client|caching":
		p.step = stepCaching
	case p.spec.Has(command.All) || name == "client|pause" || name == "client|unpause":
		p.route, p.drained, p.alone = viaEveryNode, true, true
	case !p.spec.Has(command.Unknown|command.Channel) && p.spec.FirstKey(req) == 0: // PUBLISH follows the SET before it
		p.drained = true
	}
}

func (sharded) inTransaction(p *plan, spec *command.Spec, req *resp.Request) {
	switch name := spec.Name; {
	case !spec.Accepts(req):
		p.refuse(stepDoom, resp.Error(fmt.Sprintf("ERR wrong number of arguments for '%s' command", name)))
	case name == "exec" || name == "discard":
		*p = plan{step: stepShardedTransaction, spec: spec, route: viaPrivate, drained: true, alone: true}
	case name == "multi":
		p.refuse(stepRefuse, resp.Error("ERR MULTI calls can not be nested"))
	case name == "watch":
		p.refuse(stepRefuse, resp.Error("ERR WATCH inside MULTI is not allowed"))
	case name == "quit" || name == "reset" || name == "post" || name == "host:":
		p.route = viaShared
	case spec.Has(command.Conn) && name != "unwatch" && name != "info" || spec.Has(command.All|command.Node):
		p.refuse(stepDoom, ownError(fmt.Sprintf("'%s' cannot be part of a transaction on a cluster", name)))
	default:
		*p = plan{step: stepEnqueue, spec: spec}
	}
}

func notOnCluster(what string) []byte {
	return ownError(what + " concerns one node, and Seawall stands for a whole cluster; send it to the node itself")
}
