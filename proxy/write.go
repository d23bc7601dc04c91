package proxy

// The path of a write.
//
//	write → the policy and the rewrites → its copies end → forward → … → wrote → its copies end again → finish

import (
	"bytes"
	"cmp"
	"strings"

	"seawall/bigkey"
	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/keyhash"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
)

// writeState is what a call knows of itself as a write. Its Spec is nil if it is none.
type writeState struct {
	policy.Write
	followUps  []followUp
	mayHaveRun bool // though its reply is an error: it may have run, or was meant to
}

func keyHash(db int, name []byte) uint64 { return keyhash.InDB(keyhash.Name(name), db) }

func (s *session) write(c *call) {
	if !s.knowsRights(c, (*session).write) {
		return
	}
	if refusal := s.beforeWrite(c); refusal != nil {
		s.finish(c, ownError(refusal.Error()))
		return
	}
	if away, isAway := absenceOf(c.trip.node); isAway && s.flow.writes == 1 && s.keepRefill(c, away) {
		return
	}
	s.endCopies(c, false)
	s.forward(c)
}

// knowsRights has a command for which another may stand in wait, once for each user, until Redis has said what is
// allowed. If it returns false, next takes the call on later.
func (s *session) knowsRights(c *call, next func(*session, *call)) bool {
	spec, rule, on := c.spec, c.key.Rule, &s.config.Defences
	needed := spec == command.Del && on.Unlink || rule != nil && on.Jitter && (spec == command.SetEx || spec == command.Expire) ||
		rule != nil && rule.DefaultTTL+rule.AbsentTTL > 0 && hasNoPlaceForTTL(spec) && !s.config.Shadow
	if !needed || c.group.Rights(c.trip.node, c.key.Name, s.now) != nil {
		return true
	}
	group, node, key := c.group, c.trip.node, bytes.Clone(c.key.Name)
	s.prepare(c, func() { group.AwaitRights(node, key) }, next)
	return false
}

var noRights auth.Rights

func (s *session) rights(c *call) *auth.Rights {
	if rights := c.group.Rights(c.trip.node, c.key.Name, s.now); rights != nil {
		return rights
	}
	return &noRights
}

// beforeWrite shows the call to the detector and the policy, and rewrites it as they ask. Only a write that is a read
// too can be refused, and none in a transaction.
func (s *session) beforeWrite(c *call) (refusal error) {
	w := &c.write.Write
	*w = policy.Write{
		Spec: c.spec, Request: &c.req, Conn: s.parking.conn, Owner: c.group, Now: s.now, Watched: s.txn.Watching,
	}
	s.flow.writes++
	c.verbatim = c.verbatim || c.mode == subscribed // Redis's refusal names the command
	if !c.trip.streamed {
		w.Store = policy.ReadStore(c.spec, &c.req)
		c.read.set(c.spec, &c.req)
	}
	// A command more would show in the reply to EXEC, or run in a state that is not the client's.
	if c.verbatim || hasNoPlaceForTTL(c.spec) && (c.inMulti || s.private.Unknown > 0) {
		w.Store.Open = false
	}
	s.identifyScript(c)
	if c.read.style != command.NoMiss {
		c.read.heat, refusal = s.arrive(&c.key, &c.read.question)
	}
	if refusal != nil {
		return refusal
	}
	if s.parking.later != nil && c.writesUnnamed() {
		s.parking.sealedAll = c.slot.Serial
	}
	s.eachKey(c, func(key *policy.Key, position int) {
		w.Position = position
		if c.read.style == command.NoMiss {
			s.srv.detector.Write(hotKey(key), s.who.client)
		}
		s.noteWrite(c, key)
		s.apply(c, key, s.srv.engine.BeforeWrite(key, w))
	})
	if c.spec == command.Del && s.config.Defences.Unlink && !c.verbatim {
		s.unlink(c)
	}
	return nil
}

// writesUnnamed reports whether a write has keys that are not in its request, as far as it is known.
func (c *call) writesUnnamed() bool {
	return c.spec.Has(command.Unknown) && c.spec.Has(command.Opaque) || c.keyAt == 0 && c.spec != command.Exec || c.trip.streamed && !namesAllKeys(c.spec, &c.req)
}

// endCopies ends the freshness of the copies of the call's keys, before it is sent and again once it is answered. It
// reports whether it has changed a value that had any.
func (s *session) endCopies(c *call, answered bool) (found bool) {
	w := &c.write.Write
	keepsValue := w.ChangesNoValue() && !c.inMulti && !c.verbatim          // there its reply, which has the new TTL, is not seen
	if s.srv.copies.Empty() || keepsValue && c.trip.node.Outage() != nil { // what is kept for the outage is to answer it
		return false
	}
	ofKey, ofFields := hotkey.Overwriting, hotkey.Overwriting
	switch {
	case keepsValue || w.Script != nil: // a framework's script changes only the fields that it names
		ofKey = hotkey.Renewing
	case c.spec.Has(command.Remove | command.Expiry):
		ofKey = hotkey.Removing
	}
	if w.RemovesFields() {
		ofFields = hotkey.Removing
	}
	if answered {
		ofKey, ofFields = ofKey.Answered(), ofFields.Answered()
	}
	s.eachKey(c, func(key *policy.Key, _ int) {
		found = s.srv.copies.EndCopies(key.Name, key.NameHash, ofKey) && !keepsValue || found
		if w.Script == nil || w.ChangesNoValue() {
			return
		}
		for field := range w.Fields() {
			s.srv.copies.EndCopies(key.Name, keyhash.Field(key.Hash, field), ofFields)
		}
	})
	return found
}

// wrote tells the defences of a write before its client hears of it.
func (s *session) wrote(c *call, frame []byte) {
	var opaque bool
	if c.spec == command.Exec {
		opaque = s.executed(c, frame)
	} else {
		opaque = s.afterWrite(c, frame)
	}
	switch replica := s.srv.copies; {
	case !opaque || replica.Empty():
	case c.write.mayHaveRun && frame[0] == '-':
		replica.Distrust()
	default:
		c.trip.node.RanScript(clock.Now())
		s.fence()
	}
}

// fence is called before the client gets news of writes. Its own later reads must wait for their invalidations too.
func (s *session) fence() {
	if !s.srv.copies.Empty() {
		s.in.at = clock.Now()
		s.routes.Fence(s.in.at)
	}
}

// isNews reports whether a reply hands the client a job or a message.
func isNews(spec *command.Spec, frame []byte) bool {
	return spec.Has(command.News) && frame[0] != '-' && !resp.IsNil(frame) || spec.Has(command.Read) && runsScript(spec)
}

// afterWrite reports whether the command may have written keys that it does not name.
func (s *session) afterWrite(c *call, frame []byte) (opaque bool) {
	spec, w, engine := c.spec, &c.write.Write, s.srv.engine
	if s.endCopies(c, true) {
		s.count(status.ReplicaInvalidated)
	}
	s.noteScriptReply(c, frame)
	if c.writesUnnamed() && !neverRan(frame) {
		s.srv.copies.DistrustUntracked()
	}
	if frame[0] == '-' && !c.write.mayHaveRun { // but a script can fail after it has written
		return spec.Has(command.Opaque) && !neverRan(frame)
	}
	declined := w.Store.NX && resp.IsNil(frame) || (w.Store.NX || spec.Has(command.Expiry)) && resp.HasPrefix(frame, ":0")
	w.Now, w.Changed = s.now, frame[0] != '-' && !declined
	if isNews(spec, frame) || w.Changed && (w.Store.NX || spec.Name == "hsetnx" && frame[1] == '1') {
		s.fence()
	}
	if sent := c.outgoing(); c.isRewritten() {
		engine.Expiries.Observe(c.group.Identity.DB, command.Lookup(sent), sent, frame, s.now)
	} else {
		engine.Expiries.Observe(c.group.Identity.DB, spec, sent, frame, s.now)
	}
	s.eachKey(c, func(key *policy.Key, position int) {
		w.Position = position
		engine.Wrote(key, w)
		switch size := cmp.Or(int64(len(w.Value())), c.trip.nextArgument); {
		case frame[0] == '-':
			s.oweDelete(c, key)
		case w.Changed && (w.Value() != nil || c.trip.streamed && policy.StoresString(spec)):
			s.srv.bigKeys.Observe(key.DB, key.Name, key.Hash, bigkey.String, size, 0)
		}
	})
	if w.Changed {
		s.afterFollowUps(c)
	}
	if spec.Has(command.Flush) {
		s.flushed(c)
	}
	return spec.Has(command.Opaque) && w.Script == nil || c.trip.streamed && c.writesUnnamed()
}

func neverRan(frame []byte) bool {
	return resp.IsUnknownCommand(frame) || resp.HasPrefix(frame, "-ERR wrong number of arguments") ||
		resp.HasPrefix(frame, "-NOAUTH") || resp.HasPrefix(frame, "-NOSCRIPT") || resp.HasPrefix(frame, "-NOPERM") ||
		resp.HasPrefix(frame, "-ERR seawall:") || resp.HasPrefix(frame, "-LOADING") || resp.HasPrefix(frame, "-BUSY ") || backend.IsOutOfService(frame)
}

func (s *session) flushed(c *call) {
	s.srv.flushed()
	if strings.HasPrefix(c.spec.Name, "acl|") {
		s.srv.pool.RightsChanged()
	}
	for _, node := range s.routes.Nodes { // so that the node's own count of it does not end the next copies
		node.CheckSoon()
	}
}
