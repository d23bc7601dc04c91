package proxy

// A reply is taken apart into its keys or fields, so that the policy sees each as a read of its own.

import (
	"math"
	"slices"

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
	q, items := &c.read.question, s.scratch.items[:0]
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
	r.Style, r.Part, r.Preset, r.Reader, r.Hot = q.style, it.part, q.preset, reader, c.read.heat != nil
	r.Missed, r.Keeps, r.Outage, r.Appends, r.Expired = it.wasMissing, c.mode >= exact, c.read.outage, c.spec.Type == "list", false
	reader.Now, reader.HasValue, reader.BehindNil, reader.Parker = s.now, false, reader.ArrivedAt == s.parking.lastNil, nil
	if waits && r.Key.Rule != nil {
		reader.Parker, reader.InCrowd = c, reader.Waited() && c.leadsCrowd()
	}
	return r
}

// stringSize reads the header only of a value that may be big.
func stringSize(value []byte, cfg *conf.Config) int64 {
	size := int64(len(value))
	if size > cfg.BigKeys.StringSize {
		size, _ = resp.Header(value)
	}
	return size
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
	s.finish(c, appendAnswer(nil, &c.read.question, refusal.answer))
	return true
}

func (s *session) countMisses(c *call, missing int) {
	s.stats.misses.Add(uint64(missing))
	if c.read.outage {
		s.count(status.OutageMissed)
	}
}

func (it *item) appendTo(dst []byte, q *question, resp3 bool) []byte {
	switch it.verdict {
	case policy.Stale:
		return append(dst, it.stale...)
	case policy.Refresh:
		return append(dst, q.spec.Absent(resp3)...)
	case policy.Refuse:
		return appendAnswer(dst, q, it.answer)
	}
	return append(dst, it.value...)
}
