package proxy

// Where an operator's actions meet the path of a command. internal/action decides, and this carries it out.

import (
	"slices"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/action"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/glob"
	"seawall/internal/keyname"
	"seawall/internal/resp"
	"seawall/proxy/internal/usage"
)

// Actions returns the proxy's board.
func (srv *Server) Actions() *action.Board { return srv.actions }

// throttle is what limits are doing to a session.
type throttle struct {
	paid      bool       // the first command of the backlog has had its delay
	heldSince clock.Time // 0 once the backlog has been worked off
}

// applyActions checks the command being dispatched against the operator's actions. It is refused, waits in the backlog, or goes on.
func (s *session) applyActions(actions *action.Set, spec *command.Spec, req *resp.Request) (refusal []byte, waits bool) {
	x, t := &s.scratch, &s.throttle
	c := action.Command{Spec: spec, Request: req, Host: s.who.client.Host, Name: s.who.client.Name, Dangerous: usage.IsDangerous(spec), Now: s.now}
	if actions.HasKeys {
		x.positions = spec.AppendKeys(x.positions[:0], req)
		if spec.Has(command.Unknown) && req.Len() > 1 { // a module's command mostly has its key first
			x.positions = append(x.positions, 1)
		}
		if x.decoded == nil {
			x.decoded = make([]byte, 0, 256)
		}
		c.Keys, c.Scratch, x.positions = x.positions, x.decoded, kept(x.positions)
	}
	if x.situation.streamed { // it can be neither refused nor judged in part, so it waits for the rest of itself
		return nil, actions.Touches(&c) || actions.HasKeys && !namesAllKeys(spec, req)
	}
	if s.who.access == locked { // a stranger uses up no limit, and learns of no action
		if actions.Touches(&c) {
			return noAuth, false
		}
		return nil, false
	}
	if s.in.backlog.Len() == 0 || t.heldSince == 0 {
		t.heldSince = s.now
	}
	refusal = actions.Refusal(&c)
	if !t.paid {
		var delay time.Duration
		actions.Observe(&c)
		if refusal == nil {
			delay, refusal = actions.Pace(&c, s.now.Sub(t.heldSince))
		}
		if delay > 0 {
			s.delay(delay)
			return nil, true
		}
	}
	t.paid = false
	if len(s.in.rest) == 0 {
		t.heldSince = 0
	}
	return refusal, false
}

// delay leaves the command in the backlog, where it holds up nobody but its own connection.
func (s *session) delay(d time.Duration) {
	s.throttle.paid, s.in.wait = true, forWork
	s.stats.own.Delayed++
	time.AfterFunc(d, func() {
		s.locked(func() { s.in.wait, s.in.at = forRoom, s.now }) // the delay is no time spent on the command
	})
}

// unacceptable stands in for a refused command where Redis has to know of the refusal. It has too few arguments.
var (
	echo         = command.Named("echo")
	unacceptable = resp.NewRequest("ECHO")
)

// forbid refuses the command being dispatched as an ACL would: inside MULTI, that fails the transaction.
func (s *session) forbid(refusal []byte) {
	s.stats.own.Blocked++
	switch x := &s.scratch; {
	case x.situation.mode == relaying:
		s.relay(echo, unacceptable)
	case x.situation.mode == queuing && !s.topology.traits().queuesHere:
		x.plan, x.keyAt = plan{spec: echo, route: viaPrivate}, 0
		c := s.newCall(unacceptable)
		c.then = func([]byte) []byte { return refusal }
		s.forward(c)
	default:
		s.txn.Doomed = s.txn.Doomed || x.situation.mode == queuing
		s.reply(refusal)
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
			cfg.Rules = append(cfg.Rules, conf.Rule{Match: pin, Cache: true, Wait: conf.DefaultRule(pin).Wait})
		}
	}
	srv.engine.Reload(&cfg)
	srv.pool.Reload(cfg.Acting())
}

func (srv *Server) pin(pins []glob.Pattern) {
	srv.changeRules(func(r *rules) { r.pins = pins })
	// Nothing checks the copies of a pin that has ended, so the next pin must not find them.
	srv.copies.Evict(func(key string) bool { return srv.engine.DeclaredBy([]byte(key)) == "" })
}

// Copies returns how many keys that match have copies.
func (srv *Server) Copies(pattern glob.Pattern) int {
	return srv.copies.Count(func(key string) bool { return pattern.Match(keyname.Decode([]byte(key), nil)) })
}
