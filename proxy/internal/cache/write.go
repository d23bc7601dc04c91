package cache

// The path of a write.
//
//	Before: the policy and the rewrites → EndCopies → Redis → After: its copies end again, and the policy is told
//
// All of that happens before the client hears of it.

import (
	"cmp"
	"slices"
	"strings"

	"seawall/bigkey"
	"seawall/hotkey"
	"seawall/internal/backend/auth"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/policy/expiry"
	"seawall/policy/lease"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/room"
	"seawall/proxy/internal/scripts"
)

// Writes takes one client's writes.
type Writes struct {
	base
	reads   *Reads
	scripts scripts.Client
	number  []byte // scratch space

	deleted   uint64 // the key of the last write, if that was a delete
	deletedAt clock.Time
	cleared   bool // see policy.Write.Clears
}

// describe reads what the write says.
func (c *Writes) describe(r *request.Request) {
	w := &r.Write.Write
	*w = policy.Write{Spec: r.Spec, Request: &r.Args, Conn: c.caller, Now: c.conn.Now, Watched: c.mode.Txn.Watching, InMulti: r.InMulti, Clears: w.Clears}
	if r.Spec.Has(command.Adds) && r.Key.Hash == c.deleted {
		w.FollowsClear, w.FollowsDelete = c.cleared, !c.cleared && w.Now.Sub(c.deletedAt) < lease.Slice
	}
	r.Verbatim = r.Verbatim || r.Mode == plan.Subscribed // Redis's refusal names the command
	if !r.Trip.Streamed {
		w.Store = policy.ReadStore(r.Spec, &r.Args)
		r.Read.Set(r.Spec, &r.Args)
	}
	// One more command would show in the reply to EXEC, or run in a state that is not the client's.
	if r.Verbatim || hasNoPlaceForTTL(r.Spec) && (r.InMulti || c.mode.Private.Unknown > 0) {
		w.Store.Open = false
	}
	c.identifyScript(r)
}

// Before shows a write to the detector and the policy, and rewrites it as they ask.
func (c *Writes) Before(r *request.Request) {
	w, queue := &r.Write.Write, &c.reads.queue
	c.describe(r)
	c.conn.Writes++
	if isPlainDelete(r) {
		c.conn.Pool.Deleting()
	}
	if c.deleted = 0; r.Spec.Has(command.Remove) {
		c.deleted, c.deletedAt, c.cleared = r.Key.Hash, w.Now, w.Clears
	}
	if c.mode.Library != client.Unnamed || c.conn.In.Overlaps {
		c.caller.Share()
	}
	isRead, seals := r.Read.Style != command.NoMiss, queue.isWatching() && changesValue(r)
	if isRead {
		r.Read.Heat = c.reads.note(&r.Key, &r.Read.Question, r.Mode)
	}
	if !isRead && c.mode.Node.Port == room.Front {
		c.conn.NoteWrite()
	}
	if seals {
		queue.noteUnnamed(r)
	}
	c.keys.each(r, func(key *policy.Key, position int) {
		w.Position = position
		if !isRead {
			c.Detector.Write(hotKey(key), c.mode.Client)
		}
		if r.Spec.Has(command.Script) && w.Script == nil {
			if heat := c.Detector.Find(key.Hash); heat != nil {
				heat.Met(hotkey.InScript)
			}
		}
		if seals {
			queue.noteWrite(r, key.Hash, c.isRefill(r, key), c.isWhole(r, key))
		}
		rewrite := c.Engine.BeforeWrite(key, w)
		if rewrite.Fence.Drop || rewrite.Fence.Cap > 0 {
			c.fence(r, key, &rewrite)
		}
		c.setTTL(r, key, rewrite)
	})
	if r.Spec == command.Del && c.conn.Config.Defences.Unlink && !r.Verbatim {
		c.unlink(r)
	}
}

// isPlainDelete leaves out a delete in a transaction, which may never be answered.
func isPlainDelete(r *request.Request) bool {
	return !r.InMulti && (r.Spec.Has(command.Remove) || r.Spec == command.HDel)
}

// isRefill reports whether the connection's own parked reads may see the write.
func (c *Writes) isRefill(r *request.Request, key *policy.Key) bool {
	w := &r.Write.Write
	if w.Clears {
		return c.Engine.Loads.Unanswered(key.Hash, w.Now).Misses > 0
	}
	return w.MayRefill() && (c.Engine.AwaitsRefill(key, w) || r.Spec.Has(command.Adds) && c.Engine.JustRefilled(key, w.Now))
}

// isWhole is false for what may be a part of a collection whose next part cannot come, because the loader is waiting for
// a reply that is behind those reads.
func (c *Writes) isWhole(r *request.Request, key *policy.Key) bool {
	return !r.Spec.Has(command.Adds) || len(c.conn.In.Rest) > 0 || r.InMulti || c.Engine.RefillsInOnePart(key)
}

// EndCopies ends the freshness of the copies of a write's keys, before it is sent.
func (c *Writes) EndCopies(r *request.Request) { c.endCopies(r, false) }

// endCopies reports whether the write has changed a value that had any.
func (c *Writes) endCopies(r *request.Request, answered bool) (found bool) {
	w := &r.Write.Write
	keepsValue := w.ChangesNoValue() && !r.InMulti && !r.Verbatim      // there its reply, which has the new TTL, is not seen
	if c.Copies.Empty() || keepsValue && r.Trip.Node.Outage() != nil { // what is kept for the outage is to answer it
		return false
	}
	ofKey, ofFields := hotkey.Overwriting, hotkey.Overwriting
	switch {
	case keepsValue || w.Script != nil: // a framework's script changes only the fields that it names
		ofKey = hotkey.Renewing
	case r.Spec.Has(command.Remove | command.Expiry):
		ofKey = hotkey.Removing
	}
	if w.RemovesFields() {
		ofFields = hotkey.Removing
	}
	if answered {
		ofKey, ofFields = ofKey.Answered(), ofFields.Answered()
	}
	c.keys.each(r, func(key *policy.Key, _ int) {
		found = c.Copies.EndCopies(key.Name, key.NameHash, ofKey) && !keepsValue || found
		if w.Script == nil || w.ChangesNoValue() {
			return
		}
		for field := range w.Fields() {
			c.Copies.EndCopies(key.Name, keyhash.Field(key.Hash, field), ofFields)
		}
	})
	return found
}

// After takes the reply to a write, or its start. behind sends a request of Seawall's own right after it.
func (c *Writes) After(r *request.Request, frame []byte, behind func(*request.Request, []byte)) {
	spec, w, failed := r.Spec, &r.Write.Write, frame[0] == '-'
	if isPlainDelete(r) {
		r.Trip.Node.Deleted(!failed)
	}
	if c.endCopies(r, true) {
		c.conn.Stats.Count(status.ReplicaInvalidated)
	}
	// After any other error the script may not be loaded, and sending it once more does no harm.
	if r.Script != nil && (!failed || auth.RefusesCommand(frame)) {
		r.ScriptReached(len(c.conn.Pool.Routes().Nodes))
	}
	if (spec.Has(command.Opaque) && w.Script == nil || r.Trip.Streamed && r.WritesUnnamed()) && (r.Write.MayHaveRun || !request.NeverRan(frame)) {
		c.WroteUnnamed(r, failed && r.Write.MayHaveRun) // a script can fail after it has written
	}
	if failed && !r.Write.MayHaveRun {
		return
	}

	declined := w.Store.NX && resp.IsNil(frame) != w.Store.Get || (w.Store.NX || spec.Has(command.Expiry) || spec == command.HSetNX) && resp.HasPrefix(frame, ":0")
	w.Now, w.Changed = c.conn.Now, !failed && !declined
	if w.Changed && (w.Store.NX || spec == command.HSetNX) { // it may have won a lock
		c.reads.queue.lockedAt = w.Now
		c.Fence()
	}
	c.NoteNews(r, frame)
	c.forecast(r, frame)
	c.keys.each(r, func(key *policy.Key, position int) {
		w.Position = position
		c.fenceLate(r, key, c.Engine.Wrote(key, w))
		switch size := cmp.Or(int64(len(w.Value())), r.Trip.NextArgument); {
		case failed:
			c.oweDelete(r, key)
		case w.Changed && (w.Value() != nil || r.Trip.Streamed && policy.StoresString(spec)):
			c.BigKeys.Observe(key.DB, key.Name, key.Hash, bigkey.String, size, 0)
		}
	})
	if w.Changed {
		if w.AnswersMiss {
			c.reads.store.offerRefill(r)
		}
		c.afterFollowUps(r, behind)
		if r.Write.Markers != nil {
			c.seekAgain(r)
		}
	}
	if spec.Has(command.Flush) {
		c.flushed(spec)
	}
}

// forecast records what a write has done to TTLs. A plain SET need not be read again.
func (c *Writes) forecast(r *request.Request, frame []byte) {
	w, sent, expiries := &r.Write.Write, r.Outgoing(), &c.Engine.Expiries
	switch key := (expiry.Key{DB: r.Key.DB, Hash: r.Key.Hash}); {
	case r.Spec == command.Set && w.Changed && sent.Len() == 3:
		expiries.Clear(key)
	case r.IsRewritten():
		expiries.Observe(r.Group.Identity.DB, command.Lookup(sent), sent, frame, w.Now)
	default:
		expiries.Observe(r.Group.Identity.DB, r.Spec, sent, frame, w.Now)
	}
}

// WroteUnnamed takes a command that may have written keys which it does not name. Without its reply, a fence cannot
// tell when it has run.
func (c *Writes) WroteUnnamed(r *request.Request, unanswered bool) {
	switch {
	case c.Copies.Empty():
		return
	case unanswered:
		c.Copies.Distrust()
		return
	case r.Script == nil || !r.Script.WritesOnlyItsKeys():
		c.Copies.DistrustUntracked()
		r.Trip.Node.RanScript(clock.Now())
	}
	c.Fence()
}

// NoteNews takes any reply. One that hands over a job or a message, or is a script's, may tell of writes.
func (c *Writes) NoteNews(r *request.Request, frame []byte) {
	if r.Spec.Has(command.News) && frame[0] != '-' && !resp.IsNil(frame) || r.Spec.Has(command.Read) && r.RunsScript() && r.Read.Preset == nil {
		c.Fence()
	}
}

// Fence is called before the client gets news of writes. Its own later reads must wait for their invalidations too.
func (c *Writes) Fence() {
	if !c.Copies.Empty() {
		c.conn.In.At = clock.Now()
		c.conn.Pool.Routes().Fence(c.conn.In.At)
	}
}

// oweDelete takes a key of a write that has failed. If that was a delete, or any update under delete_again, Redis must not come back with the old row.
func (c *Writes) oweDelete(r *request.Request, key *policy.Key) {
	w := &r.Write.Write
	fields := slices.Collect(w.Fields())
	removes := r.Spec == command.Del || r.Spec == command.Unlink || w.RemovesFields() && !w.IsSideKey() && len(fields) > 0
	updates := key.Rule != nil && key.Rule.DeleteAgain > 0 && !w.Store.NX && !w.ChangesNoValue() && !w.IsSideKey() && !r.Spec.Has(command.Expiry)
	if (removes || updates) && key.Rule != nil && c.conn.Config.Defences.Breaker && c.Engine.IsCache(key) {
		c.Deleter.Owe(key.Hash, key.Name, r.Group, fields...)
	}
}

func (c *Writes) flushed(spec *command.Spec) {
	c.Flushed()
	c.markPurge()
	if strings.HasPrefix(spec.Name, "acl|") {
		c.conn.Pool.RightsChanged()
	}
	for _, node := range c.conn.Pool.Routes().Nodes { // so that the node's own count of it does not end the next copies
		node.CheckSoon()
	}
}
