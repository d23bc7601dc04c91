package cache

// How a write is changed on its way: another TTL, UNLINK for DEL, a script's text for its name.

import (
	"bytes"
	"cmp"
	"strconv"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/policy/expiry"
	"seawall/policy/preset"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/scripts"
)

var wordUnlink, wordPX, wordPSetEx, wordPExpire = []byte("UNLINK"), []byte("PX"), []byte("PSETEX"), []byte("PEXPIRE")

// Await returns nil if the write can be taken on, or else a function that waits for what it needs.
func (c *Writes) Await(r *request.Request) func() {
	if r.Spec.Has(command.Remove) && r.Args.Len() == 2 { // what follows it is out of sight after a wait
		next, key, _ := command.Peek(c.conn.In.Rest)
		r.Write.Clears = r.Write.Clears || next != nil && next.Has(command.Adds) && bytes.Equal(key, r.Key.Name)
	}
	if wait := c.awaitRights(r); wait != nil {
		return wait
	}
	return c.askFleet(r)
}

// awaitRights is for a write that another command may stand in for. Redis must first say what its user may do, once for
// each user.
func (c *Writes) awaitRights(r *request.Request) func() {
	spec, rule, config := r.Spec, r.Key.Rule, c.conn.Config
	needed := spec == command.Del && config.Defences.Unlink || rule != nil && config.Defences.Jitter && (spec == command.SetEx || spec == command.Expire) ||
		rule != nil && (rule.DefaultTTL+rule.AbsentTTL > 0 && hasNoPlaceForTTL(spec) || rule.DeleteAgain > 0) && !config.Shadow
	if !needed || r.Group.Rights(r.Trip.Node, r.Key.Name, c.conn.Now) != nil {
		return nil
	}
	group, node, key := r.Group, r.Trip.Node, bytes.Clone(r.Key.Name)
	return func() { group.AwaitRights(node, key) }
}

var noRights auth.Rights

func (c *Writes) rights(r *request.Request) *auth.Rights {
	return cmp.Or(r.Group.Rights(r.Trip.Node, r.Key.Name, c.conn.Now), &noRights)
}

func hasNoPlaceForTTL(spec *command.Spec) bool {
	return spec == command.MSet || spec == command.SetNX || spec == command.GetSet || spec.Has(command.Adds)
}

// setTTL has the write carry the TTL that the policy asks for, to the millisecond if the user may send a command for that.
func (c *Writes) setTTL(r *request.Request, key *policy.Key, rewrite policy.Rewrite) {
	if rewrite.TTL == 0 {
		return
	}
	store, name, unit := &r.Write.Store, r.Args.Arg(0), time.Millisecond
	switch spec := r.Spec; {
	case hasNoPlaceForTTL(spec):
		c.addFollowUp(r, key, rewrite)
		return
	case spec == command.SetEx && c.rights(r).PSetEx:
		name = wordPSetEx
	case spec == command.Expire && c.rights(r).PExpire:
		name = wordPExpire
	case spec == command.SetEx || spec == command.Expire:
		unit = time.Second
	}
	c.number = strconv.AppendInt(c.number[:0], int64((rewrite.TTL+unit-1)/unit), 10)
	if r.Spec == command.Set && store.TTLArg == r.Args.Len()-1 { // the usual form, whose value need not be framed again
		r.Rewritten.CopyFirst(&r.Args, store.TTLArg-1)
		r.Rewritten.Add(wordPX)
		r.Rewritten.Add(c.number)
		return
	}
	further := 0
	if store.TTLArg == 0 {
		further = 2
	}
	r.Rewrite(further, func(i int, arg []byte) []byte {
		switch {
		case i == 0:
			return name
		case i == store.TTLArg:
			return c.number
		case i == store.TTLArg-1 && (r.Spec == command.Set || r.Spec == command.GetEx):
			return wordPX
		}
		return arg
	})
	if further > 0 {
		r.Rewritten.Add(wordPX)
		r.Rewritten.Add(c.number)
	}
}

func (c *Writes) addFollowUp(r *request.Request, key *policy.Key, rewrite policy.Rewrite) {
	args := []string{"PEXPIRE", string(key.Name), strconv.FormatInt(rewrite.TTL.Milliseconds(), 10)}
	if !c.rights(r).PExpire {
		args[0], args[2] = "EXPIRE", strconv.FormatInt(int64((rewrite.TTL+time.Second-1)/time.Second), 10)
	}
	if rewrite.UnlessTimed {
		args = append(args, "NX")
	}
	if !rewrite.UnlessTimed || r.Trip.Node.AtLeast(7, 0) {
		r.Write.FollowUps = append(r.Write.FollowUps, request.FollowUp{
			Key: bytes.Clone(key.Name), TTL: rewrite.TTL, UnlessTimed: rewrite.UnlessTimed, Request: resp.Command(args...),
		})
	}
}

// afterFollowUps takes a write that has stored its values. Only now is it known that a SETNX's value is its own.
func (c *Writes) afterFollowUps(r *request.Request, behind func(*request.Request, []byte)) {
	for _, f := range r.Write.FollowUps {
		if r.Spec == command.SetNX {
			for later := r.Slot.Next(); later != nil; later = later.Next() {
				if later.Call.Write.Spec != nil && later.Call.Key.Hash == r.Key.Hash {
					return
				}
			}
			behind(r, f.Request)
		}
		if db := r.Group.Identity.DB; !f.UnlessTimed {
			c.Engine.Expiries.Set(expiry.Key{DB: db, Hash: keyhash.InDB(keyhash.Name(f.Key), db)}, f.TTL, c.conn.Now)
		}
	}
}

func (c *Writes) unlink(r *request.Request) {
	if !deleter.AsUnlink(r.Trip.Node, r.Args.Len()-1, c.rights(r).Unlink) {
		c.conn.Stats.Count(status.DelKept)
		return
	}
	c.conn.Stats.Count(status.Unlinked)
	r.RewriteArg(0, wordUnlink)
}

var evalRO, evalSHARO = command.Named("eval_ro"), command.Named("evalsha_ro")

// IsReadScript reports whether the command runs a script that may not write.
func IsReadScript(spec *command.Spec) bool { return spec == evalRO || spec == evalSHARO }

// BeginReadScript takes such a command. It has no copy, and a miss only if it is a preset's.
func (c *Writes) BeginReadScript(r *request.Request) {
	r.Read.Set(r.Spec, &r.Args)
	c.identifyScript(r)
	r.Read.Heat = c.reads.note(&r.Key, &r.Read.Question, r.Mode)
}

// Script returns the script that the client has sent under a name, or nil.
func (c *Writes) Script(name []byte) *scripts.Script {
	var digest preset.Digest
	if digest.UnmarshalText(name) != nil {
		return nil
	}
	return c.scripts.Find(&c.Scripts, digest)
}

// ForgetScripts is called when the client has gone.
func (c *Writes) ForgetScripts() { c.scripts.Forget(&c.Scripts) }

// identifyScript remembers an EVAL, finds the text of an EVALSHA, and recognises a framework's scripts.
func (c *Writes) identifyScript(r *request.Request) {
	var digest preset.Digest
	switch spec := r.Spec; {
	case r.Verbatim:
		return
	case spec == command.Eval || spec == evalRO:
		r.Script = c.scripts.Remember(&c.Scripts, r.Args.Arg(1))
		if r.Script == nil {
			return
		}
		digest = r.Script.Digest
	case spec != command.EvalSHA && spec != evalSHARO || digest.UnmarshalText(r.Args.Arg(1)) != nil:
		return
	default:
		r.Script = c.scripts.Find(&c.Scripts, digest)
	}
	// On one server the client's own EVAL counts whatever becomes of it, so that NOSCRIPT comes just when it would.
	r.FitScript()
	if r.Script != nil && r.Spec == command.Eval && !c.conn.Pool.Routes().Sharded() {
		r.ScriptReached(1)
	}
	script, of := preset.ForScript(digest)
	if script == nil || script.Field != 0 && policy.ScriptArgument(&r.Args, script.Field) == 0 {
		return
	}
	r.Write.Script = script
	if script.Does == preset.Reads {
		r.Read.Style, r.Read.Field, r.Read.Preset = command.MissNil, policy.ScriptArgument(&r.Args, script.Field), of
	}
}
