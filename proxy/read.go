package proxy

// The path of a read, from its arrival to its reply. It is the same for GET, for each key of an MGET, for each field
// of an HMGET and for every other read: the command table says what a miss looks like. From judge on it is in judge.go.
//
//	read → arrive → fromCopy → share or forward → … → offerCopies → judge → decide → finish
//	                                  ↑                                        │
//	                                  └──────────── reread ← parked ←──────────┘

import (
	"bytes"
	"time"

	"seawall/conf"
	"seawall/hotkey"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
	"seawall/policy/lease"
	"seawall/proxy/internal/flight"
)

// readState is what a call knows of itself as a read.
type readState struct {
	question
	reader         lease.Reader
	heat           *hotkey.Heat // nil unless its first key is hot
	copyable       bool         // its reply may be kept
	putOff         bool         // it has missed, and has not been told yet; firstReply is what it found
	deferred       bool         // behind another that is parked
	someUndeclared bool         // of an MGET's keys
	outage         bool         // its misses are Seawall's own
}

var oneElement = []byte("*1\r\n")

// read takes on the command being dispatched. One that a copy answers needs no call.
func (s *session) read(req *resp.Request) {
	x := &s.scratch
	spec, key, m := x.plan.spec, &x.key, x.situation.mode
	if spec == command.MGet && req.Len() > 2 {
		s.readMany(s.newCall(req))
		return
	}
	q := questionOf(spec, req)
	heat, refusal := s.arrive(key, q)
	if refusal != nil {
		s.reply(appendAnswer(nil, q, refusal))
		return
	}
	shortcuts := spec.Has(command.Copy) && (req.Len() == 2 || !spec.HasKeyList()) && m < exact && s.flow.writes == 0 && !req.Irregular
	copyable, unheard := shortcuts && s.mayCopy(key, spec), false
	if copyable {
		var value []byte
		value, unheard = s.fromCopy(key, q, heat, s.in.at)
		if value != nil {
			s.timings.add(s.stats, timing{arrived: s.in.at})
			s.replies.ReplyShared(q.header(), value)
			return
		}
	}
	c := s.newCall(req)
	c.read.question, c.read.heat, c.read.copyable = questionOf(spec, &c.req), heat, copyable
	s.identifyScript(c)
	switch {
	case unheard && heat != nil && s.flow.sharing == 0:
		s.awaitFence(c)
	case (s.flow.sharing > 0 || shortcuts && heat != nil && s.mayShare(c)) && s.share(c):
	default:
		s.forward(c)
	}
}

// readMany takes on an MGET of several keys. Those that have copies are left out of what Redis gets.
func (s *session) readMany(c *call) {
	c.read.question = questionOf(c.spec, &c.req)
	c.beginPieces()
	var refusal *conf.Answer
	s.eachKey(c, func(key *policy.Key, position int) {
		s.prefetchKeys(&c.req, position)
		heat, refused := s.arrive(key, c.read.question)
		c.read.someUndeclared = c.read.someUndeclared || key.Rule == nil
		if refused != nil {
			refusal = refused
		}
		if c.mode >= exact || c.verbatim || s.flow.writes > 0 || !s.mayCopy(key, c.spec) {
			return
		}
		// One request can name a large value any number of times. Past a share, Redis is asked for the rest.
		c.read.copyable = true
		if !s.exceeds(len(c.values), queueShare) {
			if value, _ := s.fromCopy(key, c.read.question, heat, s.in.at); value != nil {
				s.setPiece(c, position-1, value, true)
			}
		}
	})
	if refusal != nil {
		s.finish(c, appendAnswer(nil, c.read.question, refusal))
	} else {
		s.forward(c)
	}
}

// arrive shows a read to the detector and the policy, before anything is asked.
func (s *session) arrive(key *policy.Key, q question) (heat *hotkey.Heat, refusal *conf.Answer) {
	s.who.readsCache = s.who.readsCache || key.Rule != nil
	r := &s.scratch.read
	r.Key, r.Style = key, q.style
	heat = s.srv.detector.Read(hotKey(key), s.who.client)
	if heat != nil && key.Rule != nil {
		heat.Met(s.obstacleTo(q))
	}
	r.Hot = heat != nil
	decision := s.srv.engine.BeforeRead(r)
	if s.txn.Open { // a read that Redis never queued would leave EXEC's reply one element short
		return heat, nil
	}
	return heat, decision.Answer
}

// mayCopy reports whether the key's copies are of use to the command. GET and MGET share theirs, so the user must have
// the right to both.
func (s *session) mayCopy(key *policy.Key, spec *command.Spec) bool {
	if key.Rule == nil || !s.config.Defences.Replica || spec != command.MGet {
		return key.Rule != nil && s.config.Defences.Replica
	}
	rights := s.who.group.Rights(s.routes.ForKey(key.Name), key.Name, s.now)
	return rights != nil && rights.MGet
}

// fromCopy returns what a copy answers: the value or, for the one reader who is to refresh it early, a miss. unheard is
// set if there is a copy, which a script that was answered before the read arrived may have outdated.
func (s *session) fromCopy(key *policy.Key, q question, heat *hotkey.Heat, arrivedAt clock.Time) (value []byte, unheard bool) {
	group, engine := s.who.group, s.srv.engine
	found := s.srv.copies.Lookup(q.query(key, group), s.now)
	switch {
	case found == nil:
		value = s.whileAway(key, q, group, s.routes.ForKey(key.Name))
		if value == nil {
			s.count(status.ReplicaMissed)
			return nil, false
		}
		s.stats.hits.Add(1)
		if heat != nil {
			heat.Spared()
		}
		return value, false
	case !found.Epoch.Heard(arrivedAt):
		return nil, true
	}
	s.count(status.ReplicaHit)
	if heat != nil {
		heat.Spared()
		heat.SetReply(found.Reply, len(found.Reply))
	}
	r, reader := &s.scratch.read, &s.scratch.reader
	r.Key, r.Field, r.Style, r.Part, r.Preset, r.Reader, reader.Now = key, q.firstField(), q.style, policy.Only, nil, reader, s.now
	engine.HitCopy(r)
	if q.style == command.NoMiss {
		return found.Reply, false
	}
	if off, skip := s.replies.Silenced(); key.Rule.NearsExpiry(found.ExpiresAt, s.now) && !off && !skip {
		rights := group.Rights(s.routes.ForKey(key.Name), key.Name, s.now)
		*reader = lease.Reader{Conn: &s.parking.conn, ArrivedAt: arrivedAt, Now: s.now}
		r.Missed, r.Keeps, r.Outage, r.MayDelete = false, false, false, rights != nil && rights.Del
		if engine.Expiring(r, found.ExpiresAt, found.Lifetime).Verdict == policy.Refresh {
			s.stats.misses.Add(1)
			return q.absent(group.Identity.RESP3), false
		}
	}
	s.stats.hits.Add(1)
	return found.Reply, false
}

// longestFence: past this, asking Redis is likely to be quicker.
const longestFence = 20 * time.Millisecond

// awaitFence holds a read of a hot key until Redis has reported what the scripts before it wrote.
func (s *session) awaitFence(c *call) {
	node, arrivedAt := c.trip.node, c.read.reader.ArrivedAt
	s.count(status.ReplicaFenced)
	s.prepare(c, func() { node.AwaitFence(arrivedAt, longestFence) }, func(s *session, c *call) {
		if value, _ := s.fromCopy(&c.key, c.read.question, c.read.heat, arrivedAt); value != nil {
			s.replies.Write(&c.slot, c.read.header())
			s.finish(c, value)
		} else {
			s.forward(c)
		}
	})
}

// mayShare is false unless the connection has nothing else in flight or in sight, as whatever follows a shared read has
// to wait for its reply.
func (s *session) mayShare(c *call) bool {
	return s.config.Defences.SharedReads && s.flow.inFlight == 0 && c.trip.route == viaShared && !s.srv.deleter.OwesAny() &&
		(len(s.in.rest) == 0 || bytes.HasPrefix(s.in.rest, c.req.Raw)) && !c.group.Stalled(c.trip.node, s.id)
}

func (s *session) share(c *call) bool {
	route := flight.Route{Sender: c.group, Scope: c.group.Scope, Node: c.trip.node, Patience: c.patience()}
	f, rides := s.srv.flights.Join(route, c.req.Raw, c)
	if f == nil {
		return false
	}
	if rides && c.read.heat != nil {
		c.read.heat.Spared()
		s.count(status.SharedRead)
	}
	c.trip.inFlight, c.trip.shared, s.in.launch = true, true, f
	s.flow.inFlight++
	s.flow.sharing++
	return true
}

// offerCopies gives the replica the values in a node's reply.
func (s *session) offerCopies(c *call, frame []byte) {
	if frame[0] == '-' || c.trip.asking || c.trip.hops > 0 {
		return
	}
	q := c.read.question
	if c.spec != command.MGet {
		if !q.missesIn(frame) {
			s.offerCopy(c, &c.key, frame, c.read.heat != nil)
		}
		return
	}
	value, rest := resp.Cut(resp.Body(frame))
	for position := 1; value != nil && position < c.req.Len(); position++ {
		if key := s.keyAt(c, position); !resp.IsNil(value) {
			s.offerCopy(c, key, value, s.srv.detector.IsHot(key.Hash))
		}
		value, rest = resp.Cut(rest)
	}
}

func (s *session) offerCopy(c *call, key *policy.Key, value []byte, hot bool) {
	if key.Rule == nil {
		return
	}
	node, keeper, query := c.trip.node, s.srv.copies, c.read.query(key, c.group)
	reply := hotkey.Reply{
		Frame: value, Epoch: node.Epoch(), SentAt: c.read.reader.SentAt, Now: s.now, Hot: hot,
		FieldTTLs: c.spec.Has(command.Fields) && node.Capabilities().FieldTTLs,
	}
	switch keeper.Offer(query, &reply) {
	case hotkey.Kept:
		s.count(status.ReplicaFetched)
	case hotkey.NeedsWatch:
		if !s.srv.engine.IsCache(key) || s.srv.pool.Routes().ForKey(key.Name) != node {
			return
		}
		if watch, ok := keeper.Watch(query, &reply, max(key.Rule.Outage, key.Rule.Stale)); ok {
			keeper.Send(watch, node, c.group)
		}
	}
}
