package proxy

// The path of a read, from its arrival to its reply. It is the same for GET, for each key of an MGET, for each field
// of an HMGET and for every other read: the command table says what a miss looks like.
//
//	read → arrive → fromCopy → share or forward → … → concludeRead → judge → decide → finishJudged
//	                                  ↑                                         │
//	                                  └───────────── reread ← parked ←──────────┘

import (
	"seawall/bigkey"
	"seawall/hotkey"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
	"seawall/policy/lease"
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
	switch {
	case spec == command.MGet && req.Len() > 2:
		s.readMany(s.newCall(req))
		return
	case spec == evalRO || spec == evalSHARO:
		s.readByScript(s.newCall(req))
		return
	}
	q := &x.question
	q.set(spec, req)
	heat, refusal := s.arrive(key, q)
	if refusal != nil {
		s.reply(ownError(refusal.Error()))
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
	c.read.set(spec, &c.req)
	c.read.heat, c.read.copyable = heat, copyable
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
	c.read.set(c.spec, &c.req)
	c.beginPieces()
	var refusal error
	s.eachKey(c, func(key *policy.Key, position int) {
		s.prefetchKeys(&c.req, position)
		heat, refused := s.arrive(key, &c.read.question)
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
			if value, _ := s.fromCopy(key, &c.read.question, heat, s.in.at); value != nil {
				s.setPiece(c, position-1, value, true)
			}
		}
	})
	s.forwardUnless(c, refusal)
}

// readByScript takes on a read-only script. It has no copy, and a miss only if it is a preset's.
func (s *session) readByScript(c *call) {
	c.read.set(c.spec, &c.req)
	s.identifyScript(c)
	var refusal error
	c.read.heat, refusal = s.arrive(&c.key, &c.read.question)
	s.forwardUnless(c, refusal)
}

func (s *session) forwardUnless(c *call, refusal error) {
	if refusal != nil {
		s.finish(c, ownError(refusal.Error()))
	} else {
		s.forward(c)
	}
}

// arrive shows a read to the detector and the policy, before anything is asked.
func (s *session) arrive(key *policy.Key, q *question) (heat *hotkey.Heat, refusal error) {
	s.who.readsCache = s.who.readsCache || key.Rule != nil
	heat = s.srv.detector.Read(hotKey(key), s.who.client)
	if heat != nil && key.Rule != nil {
		heat.Met(s.obstacleTo(q))
	}
	a := &s.scratch.arrival
	a.Key, a.Style, a.Hot, a.Blind = key, q.style, heat != nil, s.txn.Open || q.style == command.NoMiss
	refusal = s.srv.engine.BeforeRead(a)
	if s.txn.Open { // a read that Redis never queued would leave EXEC's reply one element short
		return heat, nil
	}
	return heat, refusal
}

// fromCopy returns what a copy answers: the value or, for the one reader who is to refresh it early, a miss. unheard is
// set if there is a copy, which a write that the client knows of may have outdated.
func (s *session) fromCopy(key *policy.Key, q *question, heat *hotkey.Heat, arrivedAt clock.Time) (value []byte, unheard bool) {
	group, engine := s.who.group, s.srv.engine
	query := q.query(key, group)
	found := s.srv.copies.Lookup(&query, s.now)
	switch {
	case found == nil || !s.isAdmitted(key):
		value = s.whileAway(key, q, group, s.routes.ForKey(key.Name))
		if value == nil {
			s.count(status.ReplicaMissed)
			return nil, false
		}
		s.counts.hits++
		if heat != nil {
			heat.Spared()
		}
		return value, false
	case found.Awaits(arrivedAt):
		return nil, true
	}
	s.counts.copyHits++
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
		*reader = lease.Reader{Conn: s.parking.conn, ArrivedAt: arrivedAt, Now: s.now}
		r.Hot, r.Missed, r.Keeps, r.Outage = heat != nil, false, false, false
		if engine.Expiring(r, found.ExpiresAt, found.Lifetime).Verdict == policy.Refresh {
			s.stats.misses.Add(1)
			return q.absent(group.Identity.RESP3), false
		}
	}
	s.counts.hits++
	return found.Reply, false
}

// concludeRead takes the reply to a read that can miss.
func (s *session) concludeRead(c *call, frame []byte) {
	switch {
	case c.read.putOff && s.isSealed(c):
		s.settle(c)
	case frame[0] == '-':
		s.finish(c, frame)
	case !s.judge(c, frame, true):
		c.trip.overBudget = true
		s.failed(c, errOverOutageBudget)
	}
}

// judge carries out the policy's decisions on a reply: the call finishes, or is put off. It returns false, with nothing
// done, if the read is to be treated as not yet sent.
func (s *session) judge(c *call, frame []byte, mayWait bool) bool {
	items, missing := s.itemsOf(c, frame)
	defer func() { clear(items); s.scratch.items = kept(items) }()
	switch {
	case len(items) == 0 || missing > 0 && s.hasLeft(c): // whoever has left must not be given the lease
		s.finish(c, frame)
		return true
	case missing > 0 && mayWait && s.deferBehindParked(c, frame):
		return true
	}
	// A read waits for one item at most. That is decided first, so that the others are not counted twice.
	first, waits := s.decisive(c, items, missing)
	s.decide(c, &items[first], waits && mayWait)
	switch items[first].verdict {
	case policy.Park:
		s.putOff(c, frame)
		return true
	case policy.Reread:
		s.putOff(c, frame)
		s.reread(c)
		return true
	}
	refusal := items[first].refusesAll()
	for i := range items {
		switch it := &items[i]; {
		case i == first || refusal != nil:
		case c.read.field != 0 && items[first].verdict != policy.Proceed: // the fields stand or fall together
			it.verdict, it.answer = items[first].verdict, items[first].answer
		default:
			s.decide(c, it, false)
			refusal = it.refusesAll()
		}
	}
	if refusal != nil {
		return s.refuseAll(c, items, refusal)
	}
	s.finishJudged(c, frame, items, missing, first)
	return true
}

// decide asks the policy about one item.
func (s *session) decide(c *call, it *item, waits bool) {
	if it.local {
		return
	}
	r := s.asRead(c, it, waits)
	var decision policy.Decision
	if isString := c.spec == command.Get || c.spec == command.MGet; !it.missing {
		if isString {
			s.srv.bigKeys.Observe(r.Key.DB, r.Key.Name, r.Key.Hash, bigkey.String, stringSize(it.value, s.config), 0)
		}
		decision = s.srv.engine.Hit(r)
	} else {
		if r.Field == nil && c.spec != command.MGet || isString {
			s.srv.bigKeys.Forget(r.Key.Hash)
		}
		if it.part != policy.Attached {
			it.stale, r.Expired = s.staleValue(c, r.Key)
		}
		if it.stale == nil && it.part == policy.Only {
			it.stale = s.vouchedValue(c, r.Key)
		}
		r.Reader.HasValue, r.Hot = it.stale != nil, s.srv.detector.IsHot(r.Key.Hash)
		decision = s.srv.engine.Miss(r)
	}
	it.decided, it.verdict, it.answer = true, decision.Verdict, decision.Answer
}

// finishJudged counts the items, and gives the client the reply with the policy's changes.
func (s *session) finishJudged(c *call, frame []byte, items []item, missing, first int) {
	q, changed, local := &c.read.question, false, 0
	for i := range items {
		switch it := &items[i]; {
		case it.local:
			local++
		case it.verdict != policy.Proceed:
			changed = true
		case it.missing:
			s.parking.lastNil = c.read.reader.ArrivedAt
		}
	}
	if missing > 0 {
		s.countMisses(c, missing)
	} else if c.read.deferred && !c.read.reader.Waited() {
		s.count(status.LeaseParked)
	}
	s.counts.hits += uint64(len(items) - missing - local)
	switch lead := &items[first]; {
	case !changed:
	case lead.verdict == policy.Stale && c.spec != command.MGet:
		frame = lead.stale
	default:
		merged := s.scratch.merged[:0]
		if q.style == command.MissNils {
			merged = resp.AppendArray(merged, len(items))
		}
		for i := range items {
			merged = items[i].appendTo(merged, q, c.group.Identity.RESP3)
		}
		frame, s.scratch.merged = merged, kept(merged)
	}
	s.finish(c, frame)
}
