package proxy

// The second half of a read's path: the policy sees each key or field of the reply, and its decisions are carried out.

import (
	"math"
	"slices"

	"seawall/bigkey"
	"seawall/conf"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/policy"
)

// item is one key or field of a read, with what was found for it.
type item struct {
	position            int // of the key or field
	value               []byte
	local               bool // Seawall answered it, and the policy has seen that
	missing, wasMissing bool
	decided             bool
	part                policy.Part
	verdict             policy.Verdict
	stale               []byte
	answer              *conf.Answer
}

// itemsOf lists the items of a reply in the scratch space. It returns nothing if the reply has an unexpected form.
func (s *session) itemsOf(c *call, frame []byte) (items []item, missing int) {
	q, items := c.read.question, s.scratch.items[:0]
	if q.style != command.MissNils {
		items = append(items, item{position: c.keyAt, value: frame, missing: q.style.Is(frame), wasMissing: c.read.putOff})
	} else {
		values, earlier := resp.Body(frame), []byte(nil)
		if c.read.putOff {
			earlier = resp.Body(c.firstReply)
		}
		for position := max(q.field, 1); position < c.req.Len(); position++ {
			it, before := item{position: position, local: len(c.pieces) > 0 && c.pieces[position-1].local}, []byte(nil)
			it.value, values = resp.Cut(values)
			if it.value == nil {
				return nil, 0
			}
			before, earlier = resp.Cut(earlier)
			it.missing, it.wasMissing = resp.IsNil(it.value) && !it.local, before != nil && resp.IsNil(before)
			it.part = policy.Attached
			if q.field == 0 {
				it.part = policy.Several
			}
			items = append(items, it)
		}
	}
	for i := range items {
		if items[i].missing {
			missing++
		}
	}
	s.scratch.items = items
	return items, missing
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

// decisive returns the item that is decided first, and whether the read may wait for it. A read of several does not
// wait if it would have to load most of its missing ones anyway.
func (s *session) decisive(c *call, items []item, missing int) (first int, waits bool) {
	if len(items) == 1 || missing == 0 {
		items[0].part = policy.Only
		return 0, len(items) == 1
	}
	first = slices.IndexFunc(items, func(it item) bool { return it.missing })
	held := 0
	for i := len(items) - 1; i >= 0; i-- {
		if it := &items[i]; it.missing && s.srv.engine.Held(s.asRead(c, it, false)) {
			first, held = i, held+1
		} else if it.local && resp.IsNil(it.value) { // it has been told to refresh this one
			held = math.MinInt
		}
	}
	if c.read.field != 0 && missing == len(items) {
		items[first].part = policy.Only
	}
	return first, held == 0 || held > 0 && 2*held >= missing
}

// asRead describes an item to the policy, in the scratch space.
func (s *session) asRead(c *call, it *item, waits bool) *policy.Read {
	r, q, reader := &s.scratch.read, &c.read.question, &c.read.reader
	r.Key, r.Field = &c.key, nil
	switch {
	case q.style == command.MissNils && q.field == 0:
		r.Key = s.keyAt(c, it.position)
	case q.style == command.MissNils:
		r.Field = c.req.Arg(it.position)
	default:
		r.Field = q.firstField()
	}
	r.Style, r.Part, r.Preset, r.Reader = q.style, it.part, q.preset, reader
	r.Missed, r.Keeps, r.Outage, r.MayDelete = it.wasMissing, c.mode >= exact, c.read.outage, false
	reader.Now, reader.HasValue, reader.BehindNil, reader.Parker = s.now, false, reader.ArrivedAt == s.parking.lastNil, nil
	if waits {
		reader.Parker, reader.InCrowd = c, reader.Waited() && c.leadsCrowd()
	}
	return r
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
			it.stale = s.staleValue(c, r.Key)
		}
		r.Reader.HasValue, r.Hot = it.stale != nil, s.srv.detector.IsHot(r.Key.Hash)
		decision = s.srv.engine.Miss(r)
	}
	it.decided, it.verdict, it.answer = true, decision.Verdict, decision.Answer
}

// stringSize reads the header only of a value that may be big.
func stringSize(value []byte, cfg *conf.Config) int64 {
	size := int64(len(value))
	if size > cfg.BigKeys.StringSize {
		size, _ = resp.Header(value)
	}
	return size
}

// staleValue returns the key's last value, as the read would get it. A probe says that the key is there only if a GET
// could then have it.
func (s *session) staleValue(c *call, key *policy.Key) []byte {
	q := c.read.question
	if key.Rule == nil || key.Rule.Stale == 0 || c.mode >= exact || q.preset != nil || !s.mayCopy(key, c.spec) {
		return nil
	}
	if !q.style.Probes() {
		return s.srv.copies.Stale(q.query(key, c.group), s.now, key.Rule.Stale)
	}
	if s.srv.copies.Stale(question{spec: command.Get}.query(key, c.group), s.now, key.Rule.Stale) != nil {
		return q.style.Present()
	}
	return nil
}

// refusesAll returns the item if its verdict is the whole read's: clients do not expect an error among values.
func (it *item) refusesAll() *item {
	if it.verdict == policy.Hold || it.verdict == policy.Refuse && it.answer.Error != "" {
		return it
	}
	return nil
}

func (s *session) refuseAll(c *call, items []item, refusal *item) (finished bool) {
	for i := range items {
		if it := &items[i]; it.missing && it.verdict == policy.Proceed && it.decided {
			s.srv.engine.Withdraw(s.asRead(c, it, false))
		}
	}
	if refusal.verdict == policy.Hold {
		return false
	}
	s.stats.misses.Add(1)
	s.finish(c, appendAnswer(nil, c.read.question, refusal.answer))
	return true
}

// finishJudged counts the items, and gives the client the reply with the policy's changes.
func (s *session) finishJudged(c *call, frame []byte, items []item, missing, first int) {
	q, changed, local := c.read.question, false, 0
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
	s.stats.hits.Add(uint64(len(items) - missing - local))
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

func (s *session) countMisses(c *call, missing int) {
	s.stats.misses.Add(uint64(missing))
	if c.read.outage {
		s.count(status.OutageMissed)
	}
}

func (it *item) appendTo(dst []byte, q question, resp3 bool) []byte {
	switch it.verdict {
	case policy.Stale:
		return append(dst, it.stale...)
	case policy.Refresh:
		return append(dst, resp.Nil(resp3)...)
	case policy.Refuse:
		return appendAnswer(dst, q, it.answer)
	}
	return append(dst, it.value...)
}
