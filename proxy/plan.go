package proxy

// A plan says what is to become of a command: it waits, is refused, or takes a step by some route. Making one changes
// nothing, so a command that has waited is simply planned again.

import (
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/proxy/internal/clientcmd"
)

// mode is the state of a client's connection, as far as it bears on the next command. The order matters:
//
//	mode >= pinned      commands go by a private link
//	mode >= exact       a read must go to Redis, and its reply come back unchanged
//	mode >= subscribed  Redis refuses most commands, so on a cluster they go to one node and are not split
type mode uint8

const (
	plain      mode = iota
	pinned          // keeps its link: for WAIT, as a target of invalidations, or as nobody shares its credentials
	configured      // its links need settings of its own
	exact           // under WATCH, tracking or MONITOR, subscribed in RESP3, or after an unknown command
	queuing         // after MULTI
	subscribed      // in RESP2
	relaying        // replies can no longer be counted
	stranger        // has yet to sign in
	newcomer        // may have to: Redis has not been asked
)

// situation is all that a plan depends on, beside the command.
type situation struct {
	mode      mode
	onPrivate bool // it holds a private link
	heavy     bool // its replies are so many or so large that a private link is better
	inFlight  bool // some command is unanswered
	queued    bool // some reply is not yet in the output
	// diverted is set if the command could overtake one in flight that went another way: in a shared read, or by older routes.
	diverted   bool
	streamed   bool // only its first arguments are at hand
	triedLogin bool // more often than a handshake would, so it must wait like any other command
	sentinel   bool // Seawall stands for a Sentinel too
	scannable  bool // it is a KEYS that could list only declared keys, and is not queued
}

// wait is what the first command of the backlog waits for.
type wait uint8

const (
	noWait     wait = iota
	forInput        // its own remaining bytes
	forRoom         // see hasRoom
	forAnswers      // to everything before it
	forReplies      // to everything before it, parked reads too
	forAccess       // Redis's word on whether the client needs a password
	forWork         // a goroutine
)

type route uint8

const (
	viaShared   route = iota
	viaOptional       // a private link, if one can be had
	viaPrivate
	viaEveryNode
)

// step names the code that takes a command on. The table of steps is in dispatch.go.
type step uint8

const (
	stepForward step = iota
	stepRead
	stepWrite
	stepRefuse
	stepRelay
	stepQuit
	stepHTTP
	stepTransaction
	stepSubscription
	stepIdentity
	stepValidate
	stepClient
	stepWait
	stepMonitor
	stepBusyServer
	stepInfo
	stepCluster
	stepSentinel
	stepScriptFlush
	stepScan
	// On a cluster.
	stepDoom // a refusal that fails the transaction
	stepShardedTransaction
	stepEnqueue
	stepMirroredSubscription
	stepCaching
	stepLooseScript
	stepCount
)

type plan struct {
	wait    wait
	step    step
	route   route
	drained bool          // nothing may be in flight before it
	alone   bool          // nothing follows it until it has finished
	blocks  bool          // it may wait for another client
	spec    *command.Spec // as which it is treated
	refusal []byte
}

// largeRequest is the least that Redis can be set to hang up on. A request of that size gets a private connection,
// where it can neither end nor delay other clients' commands.
const largeRequest = 1 << 20

// make plans a command for one server, and lets the topology change that.
func (p *plan) make(t topology, conn *situation, spec *command.Spec, req *resp.Request) {
	*p = plan{spec: spec, alone: req.Irregular} // Redis may hang up on a request that is oddly framed
	switch {
	case conn.mode == newcomer && !mayPrecedeAccess(conn, spec, req):
		p.wait = forAccess
		return
	case conn.diverted:
		p.wait = forAnswers
		return
	case conn.mode == relaying:
		p.step = stepRelay
		return
	case conn.mode >= pinned && (conn.mode != newcomer || conn.onPrivate) || req.Irregular || len(req.Raw) >= largeRequest || conn.streamed:
		p.route = viaPrivate
	case conn.onPrivate || conn.heavy && !spec.Has(command.Conn):
		p.route = viaOptional
	}
	switch {
	case !conn.streamed && !spec.Accepts(req): // Redis will refuse it, unless this one knows more of the command than Seawall does
		p.unlisted(conn, req)
	case spec.Has(command.Conn):
		p.connection(conn, req)
	default:
		p.data(conn, req)
	}
	t.refine(p, conn, spec, req)
	if conn.scannable && p.step == stepForward { // the scan goes by links of its own
		p.step, p.drained, p.alone = stepScan, true, true
	}
	changesLinks := !conn.onPrivate && (p.route == viaOptional || p.route == viaPrivate)
	switch {
	case p.step == stepRelay && (conn.inFlight || conn.queued):
		p.wait = forReplies
	case conn.inFlight && (p.drained || changesLinks):
		p.wait = forAnswers
	}
}

func mayPrecedeAccess(conn *situation, spec *command.Spec, req *resp.Request) bool {
	return !conn.triedLogin && clientcmd.IsLogin(spec, req) || spec.Name == "quit" || spec.Name == "post" || spec.Name == "host:"
}

func (p *plan) unlisted(conn *situation, req *resp.Request) {
	p.spec = command.Unlisted
	p.data(conn, req)
	// EXEC with a wrong arity ends the transaction in some versions.
	p.alone = p.alone || conn.mode == queuing && req.Is(0, "exec")
}

// data plans a command that leaves the connection's state alone.
func (p *plan) data(conn *situation, req *resp.Request) {
	spec := p.spec
	if spec.Has(command.Block) && spec.Blocks(req) {
		// Inside MULTI it does not block, but that is certain only when all is answered.
		p.drained, p.blocks = true, conn.mode != queuing
	}
	if p.blocks || spec.Has(command.Unknown|command.Conn) {
		p.route, p.alone = viaPrivate, p.alone || p.blocks
	}
	switch {
	case conn.mode == stranger: // it reaches no defence
	case spec.Has(command.Write):
		p.step = stepWrite
	case spec.Has(command.Read) && !p.blocks && spec.FirstKey(req) != 0:
		p.step = stepRead
	case spec.Name == "script|flush":
		p.step, p.alone = stepScriptFlush, true
	}
}

// connection plans a command that concerns the connection or the topology.
func (p *plan) connection(conn *situation, req *resp.Request) {
	switch spec := p.spec; {
	case spec.Name == "quit":
		p.step, p.route = stepQuit, viaShared
	case spec.Name == "post" || spec.Name == "host:": // a browser has been made to post here
		p.step, p.route = stepHTTP, viaShared
	case spec == command.Multi || spec == command.Watch:
		p.step, p.route = stepTransaction, viaPrivate
	case spec == command.Exec || spec == command.Discard || spec == command.Unwatch:
		p.step = stepTransaction
	case conn.mode == queuing && (spec.IsSubscription() || spec.Name == "client|reply"): // it would tear EXEC's reply
		p.step = stepRelay
	case spec.IsSubscription():
		p.step, p.route = stepSubscription, viaPrivate
	default: // the rest are rare, and may change what later commands mean
		p.drained, p.alone = true, true
		p.rare(conn, req)
	}
}

func (p *plan) rare(conn *situation, req *resp.Request) {
	switch p.spec.Name {
	case "auth", "hello", "select", "reset":
		p.step = stepIdentity
	case "wait", "waitaof":
		p.step, p.route, p.blocks = stepWait, viaPrivate, conn.mode != queuing
	case "monitor":
		p.step, p.route = stepMonitor, viaPrivate
	case "sync", "psync", "replconf", "script|debug":
		p.step = stepRelay
		if conn.mode == stranger {
			p.step = stepForward
			p.unlisted(conn, req)
		}
	case "script|kill", "function|kill", "function|stats", "shutdown":
		p.step = stepBusyServer
		if p.route == viaPrivate {
			p.step = stepForward
		}
	case "debug":
		p.data(conn, req)
	case "info":
		p.step = stepInfo
	case "cluster":
		p.step = stepCluster
	case "sentinel":
		if conn.sentinel && conn.mode != queuing {
			p.step = stepSentinel
		} else {
			p.unlisted(conn, req)
		}
	case "readonly", "readwrite", "asking":
		p.step = stepValidate
	case "client|tracking", "client|no-evict", "client|no-touch", "client|import-source":
		p.step, p.route = stepClient, viaPrivate
	default:
		p.step = stepClient
	}
}

func (p *plan) refuse(step step, reply []byte) { *p = plan{step: step, spec: p.spec, refusal: reply} }
