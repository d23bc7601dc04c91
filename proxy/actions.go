package proxy

// Where an operator's actions meet the path of a command. internal/service/action decides, and this carries it out.

import (
	"slices"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
	"seawall/internal/service/action"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/usage"
	"seawall/proxy/internal/verbs"
)

// Actions returns the proxy's board.
func (srv *Server) Actions() *action.Board { return srv.actions }

// throttle is what limits are doing to a session.
type throttle struct {
	paid      bool       // the first command of the backlog has had its delay
	heldSince clock.Time // 0 once the backlog has been worked off
	positions []int      // scratch space for a command's keys, and for one of them decoded
	decoded   []byte
}

// applyActions checks the command being dispatched against the operator's actions. It is refused, waits in the backlog, or goes on.
func (s *session) applyActions(actions *action.Set, spec *command.Spec, args *resp.Request) (refusal []byte, waits bool) {
	conn, t := &s.conn, &s.throttle
	c := action.Command{Spec: spec, Request: args, Host: s.mode.Client.Host, Name: s.mode.Client.Name, Dangerous: usage.IsDangerous(spec), Now: conn.Now}
	if actions.HasKeys {
		t.positions = spec.AppendKeys(t.positions[:0], args)
		if spec.Has(command.Unknown) && args.Len() > 1 { // a module's command mostly has its key first
			t.positions = append(t.positions, 1)
		}
		if t.decoded == nil {
			t.decoded = make([]byte, 0, 256)
		}
		c.Keys, c.Scratch, t.positions = t.positions, t.decoded, request.Kept(t.positions)
	}
	switch {
	case s.next.situation.Streamed: // it can be neither refused nor judged in part, so it waits for the rest of itself
		return nil, actions.Touches(&c) || actions.HasKeys && !request.NamesAllKeys(spec, args)
	case s.mode.Access == client.Locked && actions.Touches(&c): // a stranger uses up no limit, and learns of no action
		return verbs.NoAuth, false
	case s.mode.Access == client.Locked:
		return nil, false
	case conn.In.Backlog.Len() == 0 || t.heldSince == 0:
		t.heldSince = conn.Now
	}
	refusal = actions.Refusal(&c)
	if !t.paid {
		var delay time.Duration
		actions.Observe(&c)
		if refusal == nil {
			delay, refusal = actions.Pace(&c, conn.Now.Sub(t.heldSince))
		}
		if delay > 0 { // in the backlog, the command holds up nobody but its own connection
			t.paid, conn.In.Wait = true, plan.ForWork
			conn.Stats.Own.Delayed++
			time.AfterFunc(delay, func() {
				conn.Locked(func() { conn.In.Wait, conn.In.At = plan.ForRoom, conn.Now }) // the delay is no time spent on it
			})
			return nil, true
		}
	}
	t.paid = false
	if len(conn.In.Rest) == 0 {
		t.heldSince = 0
	}
	return refusal, false
}

// unacceptable stands in for a refused command where Redis has to know of the refusal. It has too few arguments.
var (
	echo         = command.Named("echo")
	unacceptable = resp.NewRequest("ECHO")
)

// forbid refuses the command being dispatched as an ACL would: inside MULTI, that fails the transaction.
func (s *session) forbid(refusal []byte) {
	s.conn.Stats.Own.Blocked++
	switch next := &s.next; {
	case next.situation.Mode == plan.Relaying:
		s.lane.Relay(unacceptable)
	case next.situation.Mode == plan.Queuing && !next.situation.Sharded:
		next.plan, next.key = plan.Plan{Spec: echo, Route: plan.ViaPrivate}, nil
		r := s.newRequest(unacceptable)
		r.Then = func([]byte) []byte { return refusal }
		s.lane.Forward(r)
	default:
		s.mode.Txn.Doomed = s.mode.Txn.Doomed || next.situation.Mode == plan.Queuing
		s.conn.Reply(refusal)
	}
}

// rules are those that the policy follows: the configured ones, and then the pins. So a pin declares only keys that no
// rule speaks of, and can neither undo an exception nor take away a rule's defences.
type rules struct {
	mu         sync.Mutex
	configured *conf.Config
	pins       []glob.Pattern
}

// changeRules tells the pool too, which makes the checks that copies need only while some key is declared.
func (srv *Server) changeRules(change func(*rules)) {
	r := &srv.rules
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r)
	cfg := *r.configured
	cfg.Rules = slices.Clone(cfg.Rules)
	for _, pin := range r.pins {
		if !slices.ContainsFunc(cfg.Rules, func(rule conf.Rule) bool { return rule.Match.String() == pin.String() }) {
			// It asks for copies. TTLs stay as they are written, and an outage makes up no miss.
			cfg.Rules = append(cfg.Rules, conf.Rule{Match: pin, Cache: true, Wait: conf.DefaultWait})
		}
	}
	srv.cache.Engine.Reload(&cfg)
	srv.pool.Reload(cfg.Acting())
}

func (srv *Server) pin(pins []glob.Pattern) {
	srv.changeRules(func(r *rules) { r.pins = pins })
	// Nothing checks the copies of a pin that has ended, so the next pin must not find them.
	srv.cache.Copies.Evict(func(key string) bool { return srv.cache.Engine.DeclaredBy([]byte(key)) == "" })
}

// Copies returns how many keys that match have copies.
func (srv *Server) Copies(pattern glob.Pattern) int {
	return srv.cache.Copies.Count(func(key string) bool { return pattern.Match(keyname.Decode([]byte(key), nil)) })
}
