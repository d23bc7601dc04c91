package proxy

// How a write is changed on its way: another TTL, UNLINK for DEL, a script's text for its name.

import (
	"bytes"
	"strconv"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
	"seawall/policy/expiry"
	"seawall/policy/preset"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/scripts"
)

var wordUnlink, wordPX, wordPSetEx, wordPExpire, wordEval = []byte("UNLINK"), []byte("PX"), []byte("PSETEX"), []byte("PEXPIRE"), []byte("EVAL")

func (s *session) apply(c *call, key *policy.Key, rewrite policy.Rewrite) {
	switch {
	case rewrite.TTL == 0:
	case !hasNoPlaceForTTL(c.spec):
		s.setTTL(c, rewrite.TTL)
	case !rewrite.UnlessTimed || c.trip.node.AtLeast(7, 0):
		c.write.followUps = append(c.write.followUps, followUp{bytes.Clone(key.Name), rewrite.TTL, rewrite.UnlessTimed})
	}
}

// setTTL has the write carry another TTL, to the millisecond where the user may send the command for that.
func (s *session) setTTL(c *call, ttl time.Duration) {
	store, name, unit := &c.write.Store, c.req.Arg(0), time.Millisecond
	switch spec := c.spec; {
	case spec == command.SetEx && s.rights(c).PSetEx:
		name = wordPSetEx
	case spec == command.Expire && s.rights(c).PExpire:
		name = wordPExpire
	case spec == command.SetEx || spec == command.Expire:
		unit = time.Second
	}
	number, further := strconv.AppendInt(s.scratch.merged[:0], int64((ttl+unit-1)/unit), 10), 0
	s.scratch.merged = number
	if store.TTLArg == 0 {
		further = 2
	}
	c.rewrite(further, func(i int, arg []byte) []byte {
		switch {
		case i == 0:
			return name
		case i == store.TTLArg:
			return number
		case i == store.TTLArg-1 && (c.spec == command.Set || c.spec == command.GetEx):
			return wordPX
		}
		return arg
	})
	if further > 0 {
		c.rewritten.Add(wordPX)
		c.rewritten.Add(number)
	}
}

func hasNoPlaceForTTL(spec *command.Spec) bool {
	return spec == command.MSet || spec == command.SetNX || spec == command.GetSet || spec.Has(command.Adds)
}

// followUp is a TTL that goes right behind its write, so that one which the application sets next still wins.
type followUp struct {
	key         []byte
	ttl         time.Duration
	unlessTimed bool
}

func (f *followUp) request(rights *auth.Rights) []byte {
	args := []string{"PEXPIRE", string(f.key), strconv.FormatInt(f.ttl.Milliseconds(), 10)}
	if !rights.PExpire {
		args[0], args[2] = "EXPIRE", strconv.FormatInt(int64((f.ttl+time.Second-1)/time.Second), 10)
	}
	if f.unlessTimed {
		args = append(args, "NX")
	}
	return resp.Command(args...)
}

// sendFollowUps takes a write, or a part of one, that has just been sent. Only the reply to a SETNX tells whose value
// the TTL would go to.
func (s *session) sendFollowUps(c *call) {
	whole := c.whole()
	for i := range whole.write.followUps {
		if f := &whole.write.followUps[i]; c.spec != command.SetNX && s.topology.slot(f.key) == s.topology.slot(c.key.Name) {
			s.sendBehind(c, f.request(s.rights(c)))
		}
	}
}

func (s *session) sendBehind(c *call, request []byte) {
	if l := s.private.To(c.trip.node, s.routes); l != nil && c.trip.isPrivate() && s.state() < queuing && !s.in.stream.active {
		_ = l.Send(request, link.Ignore{}, 1, link.Quick)
	} else if l, err := s.sharedTo(c.group, c.trip.node); err == nil {
		_ = l.Send(request, link.Ignore{}, 1, link.Quick)
	}
}

// afterFollowUps takes a write that has stored its values.
func (s *session) afterFollowUps(c *call) {
	for i := range c.write.followUps {
		f, db := &c.write.followUps[i], c.group.Identity.DB
		if c.spec == command.SetNX {
			for later := c.slot.Next(); later != nil; later = later.Next() {
				if later.Call.write.Spec != nil && later.Call.key.Hash == c.key.Hash {
					return
				}
			}
			s.sendBehind(c, f.request(s.rights(c)))
		}
		if !f.unlessTimed {
			s.srv.engine.Expiries.Set(expiry.Key{DB: db, Hash: keyHash(db, f.key)}, f.ttl, s.now)
		}
	}
}

func (s *session) unlink(c *call) {
	if !deleter.AsUnlink(c.trip.node, c.req.Len()-1, s.rights(c).Unlink) {
		s.count(status.DelKept)
		return
	}
	s.count(status.Unlinked)
	c.rewrite(0, func(i int, arg []byte) []byte {
		if i == 0 {
			return wordUnlink
		}
		return arg
	})
}

// scriptState is what a call knows of the script that it runs.
type scriptState struct {
	sent        *scripts.Script // nil unless the client has sent its text
	incarnation uint64          // of the server that the call goes to
}

var evalRO, evalSHARO = command.Named("eval_ro"), command.Named("evalsha_ro")

// identifyScript remembers an EVAL, finds the text of an EVALSHA, and recognises a framework's scripts.
func (s *session) identifyScript(c *call) {
	var digest preset.Digest
	switch spec, store := c.spec, &s.srv.scripts; {
	case c.verbatim:
		return
	case spec == command.Eval || spec == evalRO:
		c.script.sent = s.scripts.Remember(store, c.req.Arg(1))
		if c.script.sent == nil {
			return
		}
		digest = c.script.sent.Digest
	case spec != command.EvalSHA && spec != evalSHARO || digest.UnmarshalText(c.req.Arg(1)) != nil:
		return
	default:
		c.script.sent = s.scripts.Find(store, digest)
	}
	// On one server the client's own EVAL counts whatever becomes of it, so that NOSCRIPT comes just when it would.
	c.fitScript()
	if c.script.sent != nil && c.spec == command.Eval && s.topology.traits().keepsScripts {
		c.script.sent.Reached(c.script.incarnation, 1)
	}
	script, of := preset.ForScript(digest)
	if script == nil || script.Field != 0 && policy.ScriptArgument(&c.req, script.Field) == 0 {
		return
	}
	c.write.Script = script
	if script.Does == preset.Reads {
		c.read.style, c.read.field, c.read.preset = command.MissNil, policy.ScriptArgument(&c.req, script.Field), of
	}
}

// fitScript makes an EVALSHA into an EVAL if its node may lack the script.
func (c *call) fitScript() {
	script := c.script.sent
	if script == nil {
		return
	}
	c.script.incarnation = c.trip.node.Incarnation()
	if c.spec == command.EvalSHA && !script.IsOn(c.script.incarnation) {
		c.rewrite(0, func(i int, arg []byte) []byte { return [...][]byte{wordEval, script.Text(), arg}[min(i, 2)] })
	}
}

// noteScriptReply: after any other error the script may not be loaded, and sending it once more does no harm.
func (s *session) noteScriptReply(c *call, frame []byte) {
	if c.script.sent != nil && (frame[0] != '-' || auth.RefusesCommand(frame)) {
		c.script.sent.Reached(c.script.incarnation, len(s.routes.Nodes))
	}
}

func (s *session) flushScripts(c *call) {
	c.then = unlessError(func(reply []byte) []byte {
		s.srv.scripts.Flushed()
		return reply
	})
	s.forward(c)
}
