package cache

import (
	"slices"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
)

// Outage answers for declared keys while Redis is away. Reads get copies. Under loads_per_second, GET and MGET also get
// misses, and the plain SETs that answer those are kept. Every method returns Hold for a request that it cannot answer.
type Outage struct {
	base
	reads *Reads
}

// Away returns the node's outage, if it has one.
func Away(node *backend.Node) (_ hotkey.Outage, ok bool) {
	if outage := node.Outage(); outage != nil {
		return hotkey.Outage{Epoch: node.EpochEndedBy(outage), Since: outage.SilentSince}, true
	}
	return hotkey.Outage{}, false
}

var held = Result{Next: Hold}

// Read takes a read, or a part of an MGET. A part is answered by setting its pieces in the whole.
func (o *Outage) Read(r *request.Request, away hotkey.Outage) Result {
	q, store := &r.Read.Question, &o.reads.store
	switch {
	case r.Mode >= plan.Exact || r.Verbatim || q.Spec == nil || r.KeyAt == 0 || r.Args.Len() > 2 && r.Spec.HasKeyList() && r.Spec != command.MGet:
		return held
	case r.Read.PutOff && r.Parts.Whole == nil && (o.reads.queue.isSealed(r) || !o.misses(&r.Key, away)):
		return o.reads.Settle(r) // no refill can come, and directly it would have had its miss long ago
	case r.Spec == command.MGet:
		return o.readMany(r, away)
	}
	if value := store.forOutage(&r.Key, q, r.Group, away); value != nil {
		return Result{Frame: value}
	}
	if r.Spec != command.Get || !o.misses(&r.Key, away) {
		return held
	}
	return o.miss(r, resp.Nil(r.Group.Identity.RESP3))
}

func (o *Outage) misses(key *policy.Key, away hotkey.Outage) bool {
	return o.reads.store.servesInOutage(key, away) && o.Engine.MissesInOutage(key)
}

func (o *Outage) miss(r *request.Request, frame []byte) Result {
	r.Read.Outage, r.Trip.SentAt = true, clock.Now()
	return o.reads.judge(r, frame, justAsked)
}

func (o *Outage) readMany(r *request.Request, away hotkey.Outage) Result {
	whole, store, served := r.Whole(), &o.reads.store, true
	values, size := make([][]byte, 0, r.Args.Len()-1), whole.PieceBytes()
	o.keys.each(r, func(key *policy.Key, _ int) {
		var value []byte
		if served && store.mayUse(key, r.Spec) {
			value = store.forOutage(key, &r.Read.Question, r.Group, away)
		}
		values, size, served = append(values, value), size+len(value), served && (value != nil || o.misses(key, away))
	})
	if !served || o.conn.Exceeds(size, client.QueueShare) {
		return held
	}
	if r == whole {
		r.ResetPieces()
	}
	for index, value := range values {
		if r != whole {
			index = r.Indexes[index]
		}
		if value != nil {
			whole.SetPiece(index, value, true)
		}
	}
	if r == whole {
		return o.miss(r, r.AppendPieces(nil))
	}
	whole.Read.Outage, whole.Trip.Node, r.Trip.SentAt = true, r.Trip.Node, o.conn.Now
	return Result{}
}

// Rescue takes a read that was sent to a node which has since fallen silent, and returns its reply or nil.
func (o *Outage) Rescue(r *request.Request) []byte {
	switch {
	case r.Read.PutOff:
		return o.reads.Settle(r).Frame
	case !r.Read.Copyable || r.Spec == command.MGet && r.Args.Len() > 2:
		return nil
	}
	if value := o.reads.store.whileSilent(&r.Key, &r.Read.Question, r.Group); value != nil {
		return slices.Concat(r.Read.Header(), value)
	}
	return nil
}

// Write acknowledges a plain SET that answers a miss of Seawall's own, and keeps it in place of Redis. Whatever Redis
// still has under the key is older, so its delete is owed. Without room for that, the write is not acknowledged.
func (o *Outage) Write(r *request.Request, away hotkey.Outage) Result {
	w, key := &r.Write.Write, &r.Key
	w.Now, w.Changed = o.conn.Now, true
	if r.Mode >= plan.Exact || r.Verbatim || r.Trip.Losses > 0 || !o.reads.store.servesInOutage(key, away) ||
		!o.Engine.AnswersInventedMiss(key, w) || !o.Deleter.CanOwe(key.Hash, key.Name) {
		return held
	}
	query := request.GetQuery(key, r.Group)
	value := hotkey.Value{Frame: resp.AppendBulk(nil, w.Value()), Epoch: away.Epoch, ReadAt: clock.Now(), Keep: key.Rule.Outage}
	if w.Store.TTL > 0 {
		value.ExpiresAt = w.Now.Add(w.Store.TTL)
	}
	o.Copies.KeepRefill(&query, &value)
	o.Deleter.Owe(key.Hash, key.Name, r.Group)
	o.Engine.Wrote(key, w)
	o.conn.Stats.Count(status.OutageKept)
	return Result{Frame: resp.OK}
}
