package proxy

// From a command to its way to Redis.

import (
	"errors"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/proxy/internal/cache"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/room"
	"seawall/proxy/internal/stats"
	"seawall/proxy/internal/txn"
	"seawall/proxy/internal/usage"
	"seawall/proxy/internal/verbs"
)

// upcoming is what has been worked out about the command being dispatched.
type upcoming struct {
	situation plan.Situation
	plan      plan.Plan
	key       *policy.Key // its first; nil without one
	keyAt     int
}

// dispatch takes on one command, or returns false if it has to wait.
func (s *session) dispatch(args *resp.Request, streamed bool) bool {
	spec, next := command.Lookup(args), &s.next
	if spec == command.Unlisted { // the server may have described it
		spec = s.conn.Pool.Routes().Any().Lookup(args)
	}
	s.makePlan(spec, args, streamed)
	if next.plan.Wait != plan.NoWait {
		s.waitFor(next.plan.Wait)
		return false
	}
	var refusal []byte
	if actions, waits := s.srv.actions.InForce(), false; actions != nil {
		refusal, waits = s.applyActions(actions, spec, args)
		if waits {
			return false
		}
	}

	s.mode.LastCommand = spec
	s.conn.Stats.Command(spec)
	if next.plan.Step != plan.Write { // a write may be the refill that is waited for
		s.parts.Caller.Active(s.conn.Now)
	}
	if usage.IsDangerous(spec) {
		s.srv.audit(s, spec, args, refusal != nil)
	}
	if refusal != nil {
		s.forbid(refusal)
		return true
	}
	if (spec == command.Keys || spec == command.Scan) && next.situation.Mode < plan.Stranger {
		s.cache.Writes.Searches(spec, args)
	}
	switch p := &next.plan; p.Step {
	case plan.Read:
		s.read(args)
	case plan.Answer, plan.Doom:
		s.mode.Txn.Doomed = s.mode.Txn.Doomed || p.Step == plan.Doom
		s.conn.Reply(p.Reply)
	case plan.Relay:
		if spec.Has(command.Write) || spec == command.Exec {
			s.srv.cache.Copies.DropAll()
		}
		s.lane.Relay(args)
	default:
		s.take(p.Step, s.newRequest(args))
	}
	if s.mode.Access == client.Unverified && s.mode.State() == plan.Plain {
		s.mode.Access = client.Unchecked
	}
	return true
}

func (s *session) makePlan(spec *command.Spec, args *resp.Request, streamed bool) {
	conn, next, keyHash := &s.conn, &s.next, uint64(0)
	next.key, next.keyAt = nil, 0
	if streamed || spec.Accepts(args) {
		next.keyAt = spec.FirstKey(args)
	}
	if next.keyAt != 0 {
		next.key = s.cache.Keys.Resolve(s.mode.Group.Identity.DB, args.Arg(next.keyAt))
		keyHash = next.key.Hash
		s.cache.Keys.Prefetch(conn.In.Rest, spec.Has(command.Write))
	}
	now := &next.situation
	s.lane.Assess(now, spec, args, keyHash)
	now.Mode, now.Queued, now.Streamed, now.Assumed = s.mode.Current(), conn.Replies.Len() > 0, streamed, false
	now.DB = s.mode.Group.Identity.DB
	if now.Mode == plan.Newcomer && !streamed {
		isAdmitted := s.opening.Admit(spec, args, next.key)
		if now.Assumed = s.opening.MayAssume(spec, args); isAdmitted || now.Assumed {
			now.Mode = s.mode.State()
		}
	}
	now.Switches = spec == command.Select && !streamed && s.logins.MaySwitch(now, args)
	now.TriedLogin, now.Sentinel = s.mode.Logins >= client.HandshakeLogins, conn.Config.Backend.Sentinel != nil
	now.Scannable = spec == command.Keys && !streamed && verbs.Server{Parts: &s.parts}.MayScan(args)
	if next.plan.Make(now, spec, args); now.Mode == plan.Newcomer && conn.Muted {
		next.plan.Wait = plan.ForAccess
	}
	if s.mode.Node.Port != room.Ordinary && now.Mode < plan.Queuing && !streamed {
		next.plan.OnClusterPort(s.mode.Node.Answer(spec, args, s.mode.Group.Identity.RESP3))
	}
}

// newRequest takes on the command being dispatched, as planned.
func (s *session) newRequest(args *resp.Request) *request.Request {
	next, p := &s.next, &s.next.plan
	r := s.conn.NewRequest(p.Spec, args, next.situation.Mode, s.mode.Group)
	if next.key != nil && p.Spec != command.Unlisted {
		r.TakeKey(next.key, next.keyAt)
	}
	s.lane.Admit(r, p.Route)
	r.Alone, r.Blocks, r.InMulti = p.Alone, p.Blocks, s.mode.Txn.Open
	r.Trip.Streamed, r.Verbatim = next.situation.Streamed, args.Irregular || next.situation.Streamed
	if r.Alone {
		s.conn.Barrier = r
	}
	if r.InMulti && txn.IsMember(r.Spec) {
		r.Retain()
		s.mode.Txn.Add(r, len(args.Raw))
	}
	if r.Blocks || r.Spec.Has(command.Unknown) {
		s.mode.BeginOpenEnded(r, !r.Blocks && r.Spec == command.Unlisted && p.Step != plan.Enqueue)
	}
	return r
}

func (s *session) take(step plan.Step, r *request.Request) {
	server, transactions, subscriptions := verbs.Server{Parts: &s.parts}, verbs.Transactions{Parts: &s.parts}, verbs.Subscriptions{Parts: &s.parts}
	switch step {
	case plan.Write:
		s.write(r)
	case plan.Quit:
		s.conn.Enter(client.Closing)
		s.conn.Finish(r, resp.OK)
	case plan.HTTP:
		s.conn.Refused(stats.BadProtocol, "an HTTP request")
		s.conn.Enter(client.Closing)
		s.conn.Finish(r, nil)
	case plan.Transaction:
		transactions.OnServer(r)
	case plan.ShardedTransaction:
		transactions.OnCluster(r)
	case plan.Enqueue:
		transactions.Enqueue(r)
	case plan.Subscription:
		subscriptions.Subscribe(r)
	case plan.MirroredSubscription:
		subscriptions.Everywhere(r)
	case plan.Monitor:
		subscriptions.Monitor(r)
	case plan.Identity:
		s.logins.Change(r)
	case plan.AssumedIdentity:
		s.opening.Assume(r)
	case plan.Switch:
		s.logins.Switch(r)
	case plan.Validate:
		s.parts.Validate(r)
	case plan.Client:
		(&verbs.Clients{Parts: &s.parts, All: s.srv.clients.parts}).Take(r)
	case plan.Caching:
		(&verbs.Clients{Parts: &s.parts}).Caching(r)
	case plan.WaitForReplicas:
		server.Wait(r)
	case plan.BusyServer:
		server.AskBusy(r)
	case plan.Info:
		server.Info(r)
	case plan.Cluster:
		server.Cluster(r)
	case plan.Sentinel:
		server.Sentinel(r)
	case plan.Subscribers:
		server.Subscribers(r)
	case plan.ScriptFlush:
		server.FlushScripts(r)
	case plan.Scan:
		server.Scan(r)
	case plan.LooseScript:
		if r.Spec.Has(command.Write) {
			server.VetScript(r, s.write)
		} else {
			server.VetScript(r, s.lane.Forward)
		}
	default:
		s.lane.Forward(r)
	}
}

func (s *session) read(args *resp.Request) {
	next, reads := &s.next, &s.cache.Reads
	switch spec := next.plan.Spec; {
	case spec == command.MGet && args.Len() > 2:
		r := s.newRequest(args)
		reads.BeginMany(r)
		s.lane.Forward(r)
	case cache.IsReadScript(spec):
		r := s.newRequest(args)
		s.cache.Writes.BeginReadScript(r)
		s.lane.Forward(r)
	default:
		if header, value := reads.Arrive(next.key, spec, args, next.situation.Mode); value != nil {
			s.conn.Stats.Time(stats.Timing{Arrived: s.conn.Now})
			s.conn.Replies.ReplyShared(header, value)
			return
		}
		r := s.newRequest(args)
		result := reads.Begin(r)
		if s.lane.IsSharing() { // it must not overtake the same read before it
			result.Next = cache.Share
		}
		s.carryOut(r, result)
	}
}

func (s *session) write(r *request.Request) {
	writes := &s.cache.Writes
	if wait := writes.Await(r); wait != nil {
		s.conn.Prepare(r, wait, s.write)
		return
	}
	writes.Before(r)
	if away, isAway := cache.Away(r.Trip.Node); isAway && s.conn.Writes == 1 {
		if result := s.cache.Outage.Write(r, away); result.Next != cache.Hold {
			s.carryOut(r, result)
			return
		}
	}
	writes.EndCopies(r)
	s.lane.Forward(r)
}

// longestFence: past this, asking Redis is likely to be quicker.
const longestFence = 100 * time.Millisecond

var errOverBudget = errors.New("the database has all the misses that it may take")

// carryOut takes the step that the cache asks for.
func (s *session) carryOut(r *request.Request, result cache.Result) {
	switch result.Next {
	case cache.Answer:
		s.conn.Finish(r, result.Frame)
	case cache.Send:
		s.lane.Forward(r)
	case cache.Share:
		s.lane.Share(r)
	case cache.Reread:
		s.lane.Reread(r)
	case cache.Hold:
		s.lane.Failed(r, errOverBudget)
	case cache.Fence:
		node, arrivedAt := r.Trip.Node, r.ArrivedAt
		s.conn.Stats.Count(status.ReplicaFenced)
		s.conn.Prepare(r, func() { node.AwaitFence(arrivedAt, longestFence) }, func(r *request.Request) { s.carryOut(r, s.cache.Reads.AfterFence(r)) })
	}
}
