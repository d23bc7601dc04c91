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
	if rule == nil || rule.Outage+rule.Stale == 0 || !s.config.Defences.Replica || frame[0] == '-' || c.trip.asking || c.trip.hops > 0 {
		return
	}
	seen := hotkey.Sighting{
		Field: c.read.firstField(), Epoch: c.trip.node.Epoch(), AskedAt: askedAt, ExpiresAt: askedAt.Add(c.write.Store.TTL),
		Keep: max(rule.Outage, rule.Stale),
	}
	if !resp.IsNil(frame) {
		seen.Frame = frame
	}
	if expiresAt, known := s.srv.engine.EntryExpiry(c.firstUnit()); known && c.read.preset != nil {
		seen.ExpiresAt = expiresAt
	}
	s.srv.copies.Sighted(keyQuery(&c.key, c.group), &seen)
}

// changed takes a key of a write, and reports whether the replica had an entry for it. GETEX changes no value, and a
// framework's script only the fields that it names.
func (s *session) changed(c *call, key *policy.Key, change hotkey.Change) bool {
	switch w := &c.write.Write; {
	case c.read.hasLastReply():
	case w.Script == nil:
		return s.srv.copies.Changed(key.Name, key.NameHash, change)
	default:
		for field := range w.Fields() {
			s.srv.copies.EndLastReply(keyhash.Field(key.Hash, field), !w.RemovesFields())
		}
	}
	return s.srv.copies.EndCopies(key.Name, key.NameHash, change)
}
