// Package plan decides what becomes of a command: it waits, is refused, or takes a step by some route.
//
// Making a plan changes nothing, so a command that has waited is simply planned again.
package plan

import (
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/clientcmd"
)

// Mode is the state of a client's connection, as far as it bears on the next command. The order matters:
//
//	mode >= Pinned      commands go by a private link
//	mode >= Exact       a read must go to Redis, and its reply must come back unchanged
//	mode >= Subscribed  Redis refuses most commands, so on a cluster they go to one node and are not split
type Mode uint8

// The modes.
const (
	Plain      Mode = iota
	Pinned          // keeps its link: for WAIT, as a target of invalidations, or because nobody shares its credentials
	Configured      // its links need settings of its own
	Exact           // under WATCH, tracking or MONITOR, subscribed in RESP3, or after an unknown command
	Queuing         // after MULTI
	Subscribed      // in RESP2
	Relaying        // replies can no longer be counted
	Stranger        // has yet to sign in
	Newcomer        // may have to sign in: Redis has not been asked
)

// Situation is all that a plan depends on, beside the command.
type Situation struct {
	Mode      Mode
	DB        int
	Sharded   bool // the backend is a cluster
	OnPrivate bool // the client holds a private link
	Heavy     bool // its replies are so many or so large that a private link is better
	InFlight  bool // some command is unanswered
	Aside     bool // each of those is another command, and went by a link that carries no data
	Pipelined bool // some command is unanswered, or follows this one
	MayBlock  bool // it could block now, and nothing in flight would have to wait for it to end
	Queued    bool // some reply is not yet in the output
	// Diverted is set if the command could overtake one that went another way: in a shared read, or by older routes.
	Diverted   bool
	Streamed   bool // only the command's first arguments have arrived
	TriedLogin bool // more often than a handshake would, so a login must wait like any other command
	Assumed    bool // the command changes who the client is, and later ones need not wait for that
	Switches   bool // the same for a SELECT that its private link is ready to carry
	Sentinel   bool // Seawall stands for a Sentinel too
	Scannable  bool // the command is a KEYS that could list only declared keys
}

// Wait is what a command waits for before it is planned again.
type Wait uint8

// The waits.
const (
	NoWait     Wait = iota
	ForInput        // its own remaining bytes
	ForRoom         // flow control
	ForAnswers      // Redis's answers to everything before it
	ForReplies      // the replies to everything before it, parked reads too
	ForAccess       // Redis's word on whether the client needs a password
	ForWork         // a goroutine
)

// Route is the kind of link that carries a command.
type Route uint8

// The routes.
const (
	ViaShared   Route = iota
	ViaOptional       // a private link, if one can be had
	ViaPrivate
	ViaEveryNode
)

// Step names the code that takes a command on.
type Step uint8

// The steps.
const (
	Forward Step = iota
	Read
	Write
	Answer
	Relay
	Quit
	HTTP
	Transaction
	Subscription
	Identity
	AssumedIdentity
	Switch
	Validate
	Client
	WaitForReplicas
	Monitor
	BusyServer
	Info
	Cluster
	Sentinel
	ScriptFlush
	Scan
	Subscribers

	// These are taken only on a cluster.
	Doom // a refusal that fails the transaction
	ShardedTransaction
	Enqueue
	MirroredSubscription
	Caching
	LooseScript
)

// Plan is what is to become of a command.
type Plan struct {
	Wait    Wait
	Step    Step
	Route   Route
	Drained bool          // nothing may be in flight before it
	Alone   bool          // nothing follows it until it has finished
	Blocks  bool          // it may wait for another client
	Spec    *command.Spec // the command as which it is treated
	Reply   []byte
}

// LargeRequest is the least that Redis can be set to hang up on. A request of that size gets a private link, where it
// can neither end nor delay other clients' commands.
const LargeRequest = 1 << 20

// Make plans a command.
func (p *Plan) Make(conn *Situation, spec *command.Spec, req *resp.Request) {
	*p = Plan{Spec: spec, Alone: req.Irregular} // Redis may hang up on a request that is oddly framed
	switch {
	case conn.Mode == Newcomer && !mayPrecedeAccess(conn, spec, req):
		p.Wait = ForAccess
		return
	case conn.Diverted:
		p.Wait = ForAnswers
		return
	case conn.Mode == Relaying:
		p.Step = Relay
		return
	case conn.Mode >= Pinned && (conn.Mode != Newcomer || conn.OnPrivate) || req.Irregular || len(req.Raw) >= LargeRequest || conn.Streamed:
		p.Route = ViaPrivate
	case conn.OnPrivate || conn.Heavy && !spec.Has(command.Conn):
		p.Route = ViaOptional
	}
	switch {
	case !conn.Streamed && !spec.Accepts(req): // Redis will refuse it, unless this one knows more of the command than Seawall does
		p.unlisted(conn, req)
	case spec.Has(command.Conn):
		p.connection(conn, req)
	default:
		p.data(conn, req)
	}
	if conn.Sharded {
		p.onCluster(conn, spec, req)
	}
	if conn.Scannable && p.Step == Forward { // the scan goes by links of its own
		p.Step, p.Drained, p.Alone = Scan, true, true
	}
	changesLinks := !conn.OnPrivate && (p.Route == ViaOptional || p.Route == ViaPrivate)
	switch {
	case p.Step == Relay && (conn.InFlight || conn.Queued):
		p.Wait = ForReplies
	case conn.InFlight && (p.Drained || changesLinks):
		p.Wait = ForAnswers
	}
}

func mayPrecedeAccess(conn *Situation, spec *command.Spec, req *resp.Request) bool {
	return !conn.TriedLogin && clientcmd.IsLogin(spec, req) || spec.Name == "quit" || spec.Name == "post" || spec.Name == "host:"
}

func (p *Plan) unlisted(conn *Situation, req *resp.Request) {
	p.Spec = command.Unlisted
	p.data(conn, req)
	// EXEC with a wrong arity ends the transaction in some versions.
	p.Alone = p.Alone || conn.Mode == Queuing && req.Is(0, "exec")
}

// data plans a command that leaves the connection's state alone.
func (p *Plan) data(conn *Situation, req *resp.Request) {
	spec := p.Spec
	if spec.Has(command.Block) && spec.Blocks(req) {
		// Inside MULTI it does not block, but that is certain only when all is answered.
		p.Drained, p.Blocks = conn.Mode != Plain || !conn.MayBlock, conn.Mode != Queuing
	}
	if p.Blocks || spec.Has(command.Unknown|command.Conn) {
		p.Route, p.Alone = ViaPrivate, p.Alone || p.Blocks
	}
	switch {
	case conn.Mode == Stranger: // it reaches no defence
	case spec.Has(command.Write):
		p.Step = Write
	case spec.Has(command.Read) && !p.Blocks && spec.FirstKey(req) != 0:
		p.Step = Read
	case spec.Name == "script|flush":
		p.Step, p.Alone = ScriptFlush, true
	}
}

// connection plans a command that concerns the connection or the topology.
func (p *Plan) connection(conn *Situation, req *resp.Request) {
	switch spec := p.Spec; {
	case conn.Assumed:
		p.Step, p.Route = AssumedIdentity, ViaShared
	case conn.Switches:
		p.Step, p.Route = Switch, ViaPrivate
	case spec.Name == "quit":
		p.Step, p.Route = Quit, ViaShared
	case spec.Name == "post" || spec.Name == "host:": // a browser has been made to post here
		p.Step, p.Route = HTTP, ViaShared
	case spec == command.Multi || spec == command.Watch:
		// Only the replies tell whether the client is still subscribed, and so whether later commands will be queued.
		p.Step, p.Route, p.Drained = Transaction, ViaPrivate, conn.Mode == Subscribed
	case spec == command.Exec || spec == command.Discard || spec == command.Unwatch:
		// If DISCARD is refused, a SELECT behind it is only queued.
		p.Step, p.Alone = Transaction, p.Alone || spec == command.Discard && conn.Heavy
	case conn.Mode == Queuing && (spec.IsSubscription() || spec.Name == "client|reply"): // it would tear EXEC's reply
		p.Step = Relay
	case spec.IsSubscription():
		p.Step, p.Route = Subscription, ViaPrivate
	case IsLabel(spec) && conn.Mode == Plain && !conn.OnPrivate:
		p.Step, p.Drained = Client, spec.Name == "client|setname" && !conn.Aside // the last name must win
	case spec.Name == "client|id" && conn.Mode < Exact:
		p.Step = Client
	case spec.Name == "info" && conn.Mode < Exact && !conn.Sharded:
		p.Step = Info
	case spec == command.Select && conn.Mode < Exact && conn.Pipelined && isNumber(req.Arg(1), conn.DB):
		p.Step = Forward // it changes nothing, even on a shared link
	default: // the rest are rare, and may change what later commands mean
		p.Drained, p.Alone = spec != command.Select || !conn.Aside, true
		p.rare(conn, req)
	}
}

// IsLabel reports whether the command only describes its client. Libraries pipeline those when they connect.
func IsLabel(spec *command.Spec) bool {
	return spec.Name == "client|setname" || spec.Name == "client|setinfo" || spec.Name == "client|maint_notifications" || spec.Name == "client|capa"
}

func isNumber(arg []byte, want int) bool {
	n, ok := resp.ParseInt(arg)
	return ok && n == int64(want)
}

func (p *Plan) rare(conn *Situation, req *resp.Request) {
	switch p.Spec.Name {
	case "auth", "hello", "select", "reset":
		p.Step = Identity
	case "wait", "waitaof":
		p.Step, p.Route, p.Blocks = WaitForReplicas, ViaPrivate, conn.Mode != Queuing
	case "monitor":
		p.Step, p.Route = Monitor, ViaPrivate
	case "sync", "psync", "replconf", "script|debug":
		p.Step = Relay
		if conn.Mode == Stranger {
			p.Step = Forward
			p.unlisted(conn, req)
		}
	case "script|kill", "function|kill", "function|stats", "shutdown":
		p.Step = BusyServer
		if p.Route == ViaPrivate {
			p.Step = Forward
		}
	case "debug":
		p.data(conn, req)
	case "info":
		p.Step = Info
	case "cluster":
		p.Step = Cluster
	case "sentinel":
		if conn.Sentinel && conn.Mode != Queuing {
			p.Step = Sentinel
		} else {
			p.unlisted(conn, req)
		}
	case "readonly", "readwrite", "asking":
		p.Step = Validate
	case "client|tracking", "client|no-evict", "client|no-touch", "client|import-source":
		p.Step, p.Route = Client, ViaPrivate
	default:
		p.Step = Client
	}
}

func (p *Plan) answer(step Step, reply []byte) { *p = Plan{Step: step, Spec: p.Spec, Reply: reply} }

// OnClusterPort changes a plan for a client of the waiting room's ports. reply is nil unless Seawall answers the command.
func (p *Plan) OnClusterPort(reply []byte) {
	switch name := p.Spec.Name; {
	case reply != nil:
		p.answer(Answer, reply)
	case name == "pubsub|numsub" || name == "pubsub|shardnumsub":
		p.Step = Subscribers
	}
}
