package proxy

// GETEX and a framework's read scripts have no copies. The replica keeps their last replies, for stale and for outages.

import (
	"seawall/hotkey"
	"seawall/internal/command"
	"seawall/internal/keyhash"
	"seawall/internal/resp"
	"seawall/policy"
)

func (q *question) hasLastReply() bool { return q.preset != nil || q.spec == command.GetEx }

func (s *session) keepLastReply(c *call, frame []byte) {
	rule, askedAt := c.key.Rule, c.read.reader.ArrivedAt
	if rule == nil || rule.Outage+rule.Stale == 0 || !s.config.Defences.Replica || frame[0] == '-' {
		return
	}
	seen := hotkey.Sighting{
		Field: c.read.firstField(), Epoch: c.trip.node.Epoch(), AskedAt: askedAt, ExpiresAt: askedAt.Add(c.write.Store.TTL),
		Keep: max(rule.Outage, rule.Stale),
	}
	if !resp.IsNil(frame) && !c.trip.asking && c.trip.hops == 0 { // a key on the move belongs to no epoch
		seen.Frame = frame
	}
	if c.read.preset != nil {
		if expiresAt, known := s.srv.engine.EntryExpiry(c.firstUnit()); known {
			seen.ExpiresAt = expiresAt
		}
	}
	s.srv.copies.Sighted(keyQuery(&c.key, c.group), &seen)
}

// endLastReplies takes a key of a write. A framework's script changes only the fields that it names. GETEX changes only
// the TTL, which its reply renews; in a transaction that is not looked at.
func (s *session) endLastReplies(c *call, key *policy.Key, overwrites bool) {
	switch w := &c.write.Write; {
	case w.Script != nil && !w.ChangesNoValue():
		for field := range w.Fields() {
			s.srv.copies.EndLastReply(keyhash.Field(key.Hash, field), !w.RemovesFields())
		}
	case !w.ChangesNoValue() || c.inMulti || c.verbatim:
		s.srv.copies.EndLastReply(key.NameHash, overwrites)
	}
}
