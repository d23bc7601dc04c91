package cache

import (
	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/proxy/internal/request"
)

// store is the replica as one client may use it: the right to a copy, new copies, and last values.
type store struct{ base }

// mayUse reports whether the key's copies are of use to the command. GET and MGET share theirs, so the user must have
// the right to both.
func (s *store) mayUse(key *policy.Key, spec *command.Spec) bool {
	if key.Rule == nil || !s.conn.Config.Defences.Replica || spec != command.MGet {
		return key.Rule != nil && s.conn.Config.Defences.Replica
	}
	rights := s.mode.Group.Rights(s.nodeOf(key), key.Name, s.conn.Now)
	return rights != nil && rights.MGet
}

func (b *base) nodeOf(key *policy.Key) *backend.Node { return b.conn.Pool.Routes().ForKey(key.Name) }

// isAdmitted reports whether the client's login is known to hold at the key's node.
func (s *store) isAdmitted(key *policy.Key) bool {
	group := s.mode.Group
	if group.Identity.Command == "" {
		return true
	}
	node := s.nodeOf(key)
	if own := s.mode.Private.To(node, s.conn.Pool.Routes()); own != nil || group.Unshared() {
		return own != nil && own.SignedIn()
	}
	return group.Admitted(node, s.conn.ID)
}

// offer shows the replica the values in a node's reply.
func (s *store) offer(r *request.Request, frame []byte) {
	if r.Spec != command.MGet {
		s.offerOne(r, &r.Key, frame)
		return
	}
	value, rest := resp.Cut(resp.Body(frame))
	for position := 1; value != nil && position < r.Args.Len(); position++ {
		s.offerOne(r, s.keys.at(r, position), value)
		value, rest = resp.Cut(rest)
	}
}

func (s *store) offerOne(r *request.Request, key *policy.Key, value []byte) {
	q := &r.Read.Question
	if key.Rule == nil || !s.conn.Config.Defences.Replica || !r.Spec.Has(command.Read) && !q.IsWrite() {
		return
	}
	node, query, missing, keep := r.Trip.Node, q.Query(key, r.Group), q.MissesIn(value), max(key.Rule.Outage, key.Rule.Stale)
	switch {
	case missing && q.Field == 0 && q.Style != command.MissRange:
		s.Copies.Compare(&query, value, hotkey.KeyAbsent, node.Epoch(), s.conn.Now)
	case missing:
		s.Copies.Compare(&query, value, hotkey.PartAbsent, node.Epoch(), s.conn.Now)
	case !q.IsWrite(): // a value of such a read replaces its copy
		s.Copies.Compare(&query, value, hotkey.NothingAbsent, node.Epoch(), s.conn.Now)
	}
	switch {
	case missing && r.Read.Copyable && query.Request == nil && r.Trip.Hops == 0:
		s.Copies.Missed(&query, node.Epoch(), r.Trip.SentAt)
	case missing || r.InMulti || r.Trip.Asking || r.Trip.Hops > 0: // a key on the move belongs to no epoch
	case q.IsWrite() && keep > 0:
		kept := hotkey.Value{Frame: value, Epoch: node.Epoch(), ReadAt: r.ArrivedAt, ExpiresAt: r.ArrivedAt.Add(r.Write.Store.TTL), Keep: keep}
		if q.Preset != nil {
			if expiresAt, known := s.Engine.Entries.Expiry(keyhash.Field(key.Hash, q.FirstField())); known {
				kept.ExpiresAt = expiresAt
			}
		}
		s.Copies.KeepReply(&query, &kept)
	case r.Read.Copyable:
		reply := hotkey.Reply{
			Frame: value, Epoch: node.Epoch(), SentAt: r.Trip.SentAt, Now: s.conn.Now, Hot: s.Detector.IsHot(key.Hash),
			FieldTTLs: r.Spec.Has(command.Fields) && node.Capabilities().FieldTTLs,
		}
		switch s.Copies.Offer(&query, &reply) {
		case hotkey.Kept:
			s.conn.Stats.Count(status.ReplicaFetched)
		case hotkey.NeedsWatch:
			if value[0] == '$' && q.Field == 0 {
				s.Engine.SawValue(key, resp.Text(value))
			}
			if !s.Engine.IsCache(key) || s.nodeOf(key) != node {
				return
			}
			if watch, ok := s.Copies.Watch(&query, &reply, keep); ok {
				s.Copies.Send(watch, node, r.Group)
			}
		}
	}
}

// offerRefill shows the replica a write that has answered a miss. Under delete_again its TTL may yet be cut.
func (s *store) offerRefill(r *request.Request) {
	key, w := &r.Key, &r.Write.Write
	if key.Rule == nil || key.Rule.DeleteAgain > 0 || !s.conn.Config.Defences.Replica || !policy.StoresString(r.Spec) || r.Spec == command.GetSet || w.Store.Get ||
		r.InMulti || r.Verbatim || r.Trip.Hops > 0 || !w.Store.Open || len(w.Value()) == 0 || len(w.Value()) > hotkey.LargestRefill {
		return
	}
	if s.Engine.SawValue(key, w.Value()); !s.Engine.IsCache(key) {
		return
	}
	query := request.GetQuery(key, r.Group)
	value := &hotkey.Value{Frame: resp.AppendBulk(nil, w.Value()), Epoch: r.Trip.Node.Epoch(), ReadAt: r.Trip.SentAt, Keep: max(key.Rule.Outage, key.Rule.Stale)}
	s.Copies.WatchRefill(&query, value, r.Trip.Node, s.conn.Now)
}

// lastValue returns a value that may answer a read which has missed, and whether that lasted until its TTL ran out.
func (s *store) lastValue(r *request.Request, key *policy.Key) (value []byte, expired bool) {
	q, now := &r.Read.Question, s.conn.Now
	if !s.mayUse(key, r.Spec) {
		return nil, false
	}
	rule, query := key.Rule, q.Query(key, r.Group)
	switch {
	case q.Style.Probes(): // it says that the key is there only if a GET could then have it
		if query = q.FollowingRead(key, r.Group); rule.Stale > 0 && s.Copies.Stale(&query, now, rule.Stale) != nil {
			return q.Style.Present(), false
		} else if !s.isEmptied(key) {
			return nil, false
		}
	case q.Field != 0 || q.Style.IsOfCollection():
		if value = s.Copies.Expired(&query, now, rule.Wait); value != nil && s.Engine.BridgesExpiry(key) {
			return value, true
		}
	}
	if rule.Stale > 0 && !q.Style.Probes() {
		if value = s.Copies.Stale(&query, now, rule.Stale); value != nil {
			return value, false
		}
	}
	// After a restart with data, only this order needs the outage's copy:
	//
	//	Seawall answers EXISTS with 1 → Redis is back, and the key has expired → the GET misses
	past := s.nodeOf(key).LastOutage()
	if past != nil && (past.EmptyAt != 0 || r.Spec != command.MGet && s.Engine.IsVouchedFor(key, now)) {
		return s.held(key, q, r.Group, hotkey.Outage{Epoch: past.Epoch, Since: past.SilentSince}), false
	}
	return nil, false
}

// isEmptied reports whether the key's node has come back without its keys, less than the rule's outage ago.
func (s *store) isEmptied(key *policy.Key) bool {
	past := s.nodeOf(key).LastOutage()
	return past != nil && past.EmptyAt != 0 && s.conn.Now.Sub(past.SilentSince) < max(key.Rule.Outage, key.Rule.Stale)
}

// servesInOutage looks at the key's family too: a lock or a login that a broad glob covers must stay exact.
func (s *store) servesInOutage(key *policy.Key, away hotkey.Outage) bool {
	return key.Rule != nil && s.conn.Config.Defences.Replica && s.conn.Now.Sub(away.Since) < key.Rule.Outage && s.Engine.IsCache(key)
}

// whileSilent returns what Seawall holds for a read, if the key's node does not answer. That need not be an outage yet.
func (s *store) whileSilent(key *policy.Key, q *request.Question, group *backend.Group) []byte {
	node := s.nodeOf(key)
	if since := node.UnreachableSince(); since != 0 {
		return s.forOutage(key, q, group, hotkey.Outage{Epoch: node.EpochEndedBy(node.Outage()), Since: since})
	}
	return nil
}

func (s *store) forOutage(key *policy.Key, q *request.Question, group *backend.Group, away hotkey.Outage) []byte {
	value := s.held(key, q, group, away)
	switch {
	case value == nil:
	case q.Style == command.MissZero: // the read that follows it is counted
		s.Engine.Vouched(key, s.conn.Now)
	default:
		s.Engine.ServedInOutage(key)
	}
	return value
}

// held returns the reply that was right when an outage began.
func (s *store) held(key *policy.Key, q *request.Question, group *backend.Group, away hotkey.Outage) []byte {
	if !q.IsWrite() && !q.Spec.Has(command.Copy) || !s.servesInOutage(key, away) || !group.WasAdmitted(s.nodeOf(key), s.conn.ID, away.Since) {
		return nil
	}
	query := q.Query(key, group)
	if q.Style == command.MissZero {
		query = q.FollowingRead(key, group)
	}
	value := s.Copies.ForOutage(&query, away, s.conn.Now)
	if value != nil && q.Style == command.MissZero {
		return q.Style.Present()
	}
	return value
}
