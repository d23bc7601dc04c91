package cache

// The path of a read. It is the same for GET, for each key of an MGET, for each field of an HMGET and for every other
// read: the command table says what a miss looks like.
//
//	Arrive → a copy answers
//	       → Begin → Redis → Conclude → judge → the client gets the reply
//	                   ↑                  ↓ ↑
//	                   └───── Reread ──── parked, until Due returns it
//
// judge asks policy/read.go about each miss, and that asks the key's lease.

import (
	"math"
	"slices"

	"seawall/bigkey"
	"seawall/conf"
	"seawall/hotkey"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/policy/lease"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/room"
)

// Reads takes one client's reads.
type Reads struct {
	base
	store store
	queue queue

	// These describe the command that is being dispatched, from Arrive until Begin.
	question          request.Question
	heat              *hotkey.Heat
	plain, awaitsNews bool

	// These are scratch space.
	arrival policy.Arrival
	read    policy.Read
	items   []item
	merged  []byte
}

// Arrive takes a read of one key as it is dispatched, and returns its reply if a copy has one. Such a read needs no
// request. Otherwise Begin must follow.
func (c *Reads) Arrive(key *policy.Key, spec *command.Spec, args *resp.Request, mode plan.Mode) (header, value []byte) {
	q := &c.question
	q.Set(spec, args)
	c.heat, c.awaitsNews = c.note(key, q, mode), false
	c.plain = spec.Has(command.Copy) && (args.Len() == 2 || !spec.HasKeyList()) && mode < plan.Exact && c.conn.Writes == 0 && !args.Irregular
	if c.plain && c.store.mayUse(key, spec) {
		value, c.awaitsNews = c.fromCopy(key, q, c.heat, c.conn.In.At)
	}
	return q.Header(), value
}

// Begin takes the request for the read that has just arrived.
func (c *Reads) Begin(r *request.Request) Result {
	r.Read.Set(r.Spec, &r.Args)
	r.Read.Heat, r.Read.Copyable = c.heat, c.plain && c.store.mayUse(&r.Key, r.Spec)
	if r.Read.Copyable && !r.Read.Style.Probes() && c.Engine.IsVouchedFor(&r.Key, c.conn.Now) {
		r.Read.Promised, _ = c.store.lastValue(r, &r.Key) // a refill behind this read would end it
	}
	switch {
	case !c.plain || c.heat == nil:
		return Result{Next: Send}
	case c.awaitsNews:
		return Result{Next: Fence}
	}
	return Result{Next: Share}
}

// AfterFence looks for the read's copy once more.
func (c *Reads) AfterFence(r *request.Request) Result {
	if value, _ := c.fromCopy(&r.Key, &r.Read.Question, r.Read.Heat, r.ArrivedAt); value != nil {
		return Result{Frame: slices.Concat(r.Read.Header(), value)}
	}
	return Result{Next: Send}
}

// BeginMany takes an MGET of several keys. Those that have copies are left out of what Redis gets.
func (c *Reads) BeginMany(r *request.Request) {
	r.Read.Set(r.Spec, &r.Args)
	r.ResetPieces()
	c.keys.each(r, func(key *policy.Key, position int) {
		if (position-1)%hotkey.PrefetchBatch == 0 {
			c.keys.prefetchBatch(r, position)
		}
		heat := c.note(key, &r.Read.Question, r.Mode)
		r.Read.Undeclared = r.Read.Undeclared || key.Rule == nil
		if r.Mode >= plan.Exact || r.Verbatim || c.conn.Writes > 0 || !c.store.mayUse(key, r.Spec) {
			return
		}
		// One request can name a large value any number of times. Past a share, Redis is asked for the rest.
		r.Read.Copyable = true
		if !c.conn.Exceeds(r.PieceBytes(), client.QueueShare) {
			if value, _ := c.fromCopy(key, &r.Read.Question, heat, r.ArrivedAt); value != nil {
				r.SetPiece(position-1, value, true)
			}
		}
	})
}

// Queued takes a read inside a transaction that Seawall collects itself.
func (c *Reads) Queued(r *request.Request) {
	r.Read.Set(r.Spec, &r.Args)
	c.keys.each(r, func(key *policy.Key, _ int) { c.note(key, &r.Read.Question, r.Mode) })
}

// note shows one key of a read to the detector and the policy, before anything is asked.
func (c *Reads) note(key *policy.Key, q *request.Question, mode plan.Mode) *hotkey.Heat {
	c.mode.ReadsCache = c.mode.ReadsCache || key.Rule != nil && !key.Rule.TriesAgain()
	if c.mode.Library == client.Pooled && key.Rule != nil && len(c.conn.In.Rest) > 0 && !key.Rule.Pipelined.Load() {
		key.Rule.Pipelined.Store(true)
	}
	heat := c.Detector.Read(hotKey(key), c.mode.Client)
	switch { // the operator is told what keeps a hot key from its copy
	case heat == nil || key.Rule == nil:
	case mode == plan.Queuing:
		heat.Met(hotkey.InTransaction)
	case mode >= plan.Exact:
		heat.Met(hotkey.ExactConnection)
	case q.Spec.Has(command.Script):
		heat.Met(hotkey.InScript)
	case !q.Spec.Has(command.Copy):
		heat.Met(hotkey.UncopiedCommand)
	case c.conn.Writes > 0:
		heat.Met(hotkey.BehindWrite)
	}
	a := &c.arrival
	a.Key, a.Style, a.Hot, a.Blind = key, q.Style, heat != nil, mode == plan.Queuing || q.Style == command.NoMiss
	c.Engine.BeforeRead(a)
	return heat
}

// fromCopy returns what a copy answers: the value or, for the one reader who is to refresh it early, a miss. awaitsNews
// is set if there is a copy, which a write that the client knows of may have outdated.
func (c *Reads) fromCopy(key *policy.Key, q *request.Question, heat *hotkey.Heat, arrivedAt clock.Time) (value []byte, awaitsNews bool) {
	conn, query := c.conn, q.Query(key, c.mode.Group)
	found := c.Copies.Lookup(&query, conn.Now)
	switch {
	case found == nil || !c.store.isAdmitted(key):
		value = c.store.whileSilent(key, q, c.mode.Group)
		if value == nil {
			conn.Stats.Count(status.ReplicaMissed)
			return nil, false
		}
	case found.Awaits(arrivedAt):
		return nil, true
	default:
		value = found.Reply
		conn.Stats.CopyHits++
		p := &c.read
		p.Key, p.Field, p.Style, p.Part, p.Now = key, q.FirstField(), q.Style, policy.Only, conn.Now
		c.Engine.HitCopy(p)
		if q.Style != command.NoMiss && key.Rule.NearsExpiry(found.ExpiresAt, conn.Now) && c.refreshesEarly(p, found, heat != nil, arrivedAt) {
			return q.Spec.Absent(c.mode.Group.Identity.RESP3), false
		}
	}
	conn.Stats.Hits++
	if heat == nil { // it may be hot in a fleet's sum
		heat = c.Detector.Find(key.Hash)
	}
	if heat != nil {
		heat.Copied()
		heat.SetReply(value, len(value))
	}
	return value, false
}

func (c *Reads) refreshesEarly(p *policy.Read, found *hotkey.Copy, hot bool, arrivedAt clock.Time) bool {
	if off, skip := c.conn.Replies.Silenced(); off || skip {
		return false
	}
	p.Reader, p.Conn, p.Preset = lease.Reader{Conn: c.caller.ID, ArrivedAt: arrivedAt}, c.caller, nil
	p.Hot, p.Missed, p.Keeps, p.Outage, p.Emptied, p.WouldBlock = hot, false, false, false, false, false
	if c.Engine.Expiring(p, found.ExpiresAt, found.Lifetime).Verdict != policy.Refresh {
		return false
	}
	c.Engine.GaveMiss(p)
	c.conn.Stats.Misses.Add(1)
	return true
}

// Answered shows the replica a reply of Redis to a read, or to a part of one.
func (c *Reads) Answered(r *request.Request, frame []byte) {
	if r.Read.Spec != nil && !r.Verbatim && frame[0] != '-' {
		c.store.offer(r, frame)
	}
}

// Conclude takes the whole reply to a read that can miss.
func (c *Reads) Conclude(r *request.Request, frame []byte) Result {
	switch {
	case r.Read.PutOff && (frame[0] == '-' && (r.Trip.Failure != nil || r.Parts.Failure != nil && request.NeverRan(frame)) || c.queue.isSealed(r)):
		return c.Settle(r)
	case frame[0] == '-':
		return Result{Frame: frame}
	}
	return c.judge(r, frame, justAsked)
}

// BeginReply takes a read whose reply is too large to hold. It returns false if the read must not get that reply.
func (c *Reads) BeginReply(r *request.Request) bool {
	if r.Read.PutOff && c.queue.isSealed(r) {
		return false
	}
	if r.Read.Style != command.NoMiss && r.Read.Style != command.MissNils {
		c.conn.Stats.Hits++
		p := c.asRead(r, &item{position: r.KeyAt, part: policy.Several, wasMissing: r.Read.PutOff})
		p.Waited = false // it is too late for any other verdict
		c.Engine.Hit(p)
	}
	return true
}

// Due returns a parked read that has its turn, with its next step, or nil. Unless Redis may be asked, that can only be
// the first.
func (c *Reads) Due(mayAsk bool) (*request.Request, Result) {
	for r := c.queue.due(mayAsk); r != nil; r = c.queue.due(mayAsk) {
		if c.conn.In.Ended || c.conn.Phase == client.Closed || c.queue.isSealed(r) {
			return r, c.Settle(r)
		}
		if result := c.judge(r, r.FirstReply, cameBack); result.Next != Wait {
			return r, result
		}
	}
	return nil, Result{}
}

// Settle gives a read that was put off the miss that it has found, as it can wait no longer.
func (c *Reads) Settle(r *request.Request) Result {
	r.Read.Outage = false
	r.ResetPieces()
	if !c.conn.In.Ended && c.conn.Phase != client.Closed {
		c.conn.Stats.Count(status.LeaseSettled)
	}
	return c.judge(r, r.FirstReply, mustGo)
}

// occasion is why a read is judged.
type occasion uint8

const (
	justAsked occasion = iota
	cameBack
	mustGo
)

// item is one key or field of a read, with what was found for it.
type item struct {
	position            int // of the key or field
	value, stale        []byte
	local               bool // Seawall answered it, and the policy has seen that
	missing, wasMissing bool
	part                policy.Part
	decided             bool
	policy.Decision
}

// judge asks the policy about each item of a reply.
func (c *Reads) judge(r *request.Request, frame []byte, why occasion) Result {
	items, missing := c.itemsOf(r, frame)
	defer func() { clear(items); c.items = request.Kept(items) }()
	if hasLeft := c.conn.Phase == client.Closed || c.conn.In.Ended && r.Read.PutOff; len(items) == 0 || missing > 0 && hasLeft {
		if r.Read.PutOff {
			c.conn.Stats.Count(status.LeaseAbandoned)
		}
		return Result{Frame: frame} // whoever has left must not be given the lease
	}

	// A read waits for one item at most. That is decided first, so that the others are not counted twice.
	first, mayWait := c.decisive(r, items, missing)
	lead := &items[first]
	unit := c.decide(r, lead, mayWait && why != mustGo, why)
	if lead.Verdict == policy.Redirect {
		return Result{Frame: c.mode.Node.Ask(r.Key.Name)}
	}
	if lead.Verdict == policy.Park || lead.Verdict == policy.Reread {
		r.Missed = r.Missed[:0]
		for i := range items {
			r.Missed = append(r.Missed, items[i].missing || items[i].wasMissing)
		}
		return c.putOff(r, frame, missing > 0 && why == justAsked, unit, lead.Decision)
	}

	refusal := lead.refusesAll()
	for i := range items {
		switch it := &items[i]; {
		case i == first || refusal != nil:
		case r.Read.Field != 0 && lead.Verdict != policy.Proceed: // the fields stand or fall together
			it.Verdict, it.Answer = lead.Verdict, lead.Answer
		default:
			c.decide(r, it, false, why)
			refusal = it.refusesAll()
		}
	}
	c.queue.noteAnswer(r, lead.Decision)
	if refusal != nil {
		return c.refuseAll(r, items, refusal)
	}
	return Result{Frame: c.deliver(r, frame, items, missing, lead)}
}

func (c *Reads) putOff(r *request.Request, frame []byte, keepsFrame bool, unit uint64, decision policy.Decision) Result {
	if keepsFrame || !r.Read.PutOff {
		r.KeepFirstReply(frame)
	}
	if !r.Read.PutOff {
		c.queue.add(r)
	}
	switch {
	case c.queue.isSealed(r):
		return c.Settle(r)
	case decision.Verdict == policy.Reread:
		return Result{Next: Reread}
	case !r.Read.Waited:
		c.conn.Stats.Count(status.LeaseParked)
	}
	c.queue.park(r, unit, decision.Until)
	return Result{Next: Wait}
}

// itemsOf lists the items of a reply in the scratch space. It returns nothing if the reply has an unexpected form.
func (c *Reads) itemsOf(r *request.Request, frame []byte) (items []item, missing int) {
	q, items := &r.Read.Question, c.items[:0]
	c.items = nil // a read that is settled is judged inside another judgement
	if q.Style != command.MissNils {
		items = append(items, item{position: r.KeyAt, value: frame, missing: q.Style.Is(frame), wasMissing: r.Read.PutOff})
	} else {
		values := resp.Body(frame)
		for position := max(q.Field, 1); position < r.Args.Len(); position++ {
			it := item{position: position, local: r.IsLocal(position - 1), part: policy.Several}
			it.value, values = resp.Cut(values)
			if it.value == nil {
				return nil, 0
			}
			it.missing, it.wasMissing = resp.IsNil(it.value) && !it.local, len(items) < len(r.Missed) && r.Missed[len(items)]
			if q.Field != 0 {
				it.part = policy.Attached
			}
			items = append(items, it)
		}
	}
	for i := range items {
		if items[i].missing {
			missing++
		}
	}
	return items, missing
}

// decisive returns the item that is decided first, and whether the read may wait for it. A read of several keys does
// not wait if it would have to load most of its missing ones anyway. In a fleet only the first key is claimed, so a read
// that has begun to wait goes on.
func (c *Reads) decisive(r *request.Request, items []item, missing int) (first int, mayWait bool) {
	if len(items) == 1 || missing == 0 || r.Read.Field != 0 && missing == len(items) {
		items[0].part = policy.Only
		return 0, len(items) == 1 || missing > 0
	}
	first = slices.IndexFunc(items, func(it item) bool { return it.missing })
	held := 0
	for i := len(items) - 1; i >= 0; i-- {
		if it := &items[i]; it.missing && c.Engine.Held(c.asRead(r, it)) {
			first, held = i, held+1
		} else if it.local && resp.IsNil(it.value) { // it has been told to refresh this one
			held = math.MinInt
		}
	}
	return first, held == 0 || held > 0 && (2*held >= missing || r.Read.Waited)
}

// asRead describes an item to the policy, in the scratch space.
func (c *Reads) asRead(r *request.Request, it *item) *policy.Read {
	p, q := &c.read, &r.Read.Question
	p.Key, p.Field = &r.Key, q.FirstField()
	if q.Style == command.MissNils && q.Field == 0 {
		p.Key = c.keys.at(r, it.position)
	} else if q.Style == command.MissNils {
		p.Field = r.Args.Arg(it.position)
	}
	p.Style, p.Part, p.Preset, p.Hot, p.Conn, p.Now = q.Style, it.part, q.Preset, r.Read.Heat != nil, c.caller, c.conn.Now
	p.Missed, p.Keeps, p.Outage, p.Appends = it.wasMissing, r.Mode >= plan.Exact, r.Read.Outage, r.Spec.Type == "list"
	p.Reader, p.WouldBlock, p.Expired = lease.Reader{Conn: c.caller.ID, ArrivedAt: r.ArrivedAt, SentAt: r.Trip.SentAt, Waited: r.Read.Waited}, false, false
	return p
}

// decide asks the policy about one item, and returns the name of its lease.
func (c *Reads) decide(r *request.Request, it *item, mayWait bool, why occasion) (unit uint64) {
	if it.local {
		return 0
	}
	p := c.asRead(r, it)
	if p.Key.Rule != nil && (it.missing || it.wasMissing) {
		unit, p.Asked = p.Unit(), why == justAsked
		c.queue.describe(r, p, unit, mayWait)
		p.InRoom = c.mode.Node.Port == room.Room && !room.IsRooms(r.Key.Name)
		p.CanMove = c.mode.Node.Port == room.Front && c.followsAsk(r, p.Key.Rule)
		p.ForeignDeleteAt = c.nodeOf(p.Key).ForeignDeleteAt()
	}
	isString := r.Spec == command.Get || r.Spec == command.MGet
	if !it.missing {
		if size := int64(len(it.value)); isString {
			if size > c.conn.Config.BigKeys.StringSize { // the header is read only of a value that may be big
				size, _ = resp.Header(it.value)
			}
			c.BigKeys.Observe(p.Key.DB, p.Key.Name, p.Key.Hash, bigkey.String, size, 0)
		}
		it.decided, it.Decision = true, c.Engine.Hit(p)
		return unit
	}
	if p.Field == nil {
		c.BigKeys.Forget(p.Key.Hash)
	}
	if it.part != policy.Attached && r.Mode < plan.Exact {
		if it.stale, p.Expired = c.store.lastValue(r, p.Key); it.stale == nil {
			it.stale = r.Read.Promised
		}
	}
	p.HasValue, p.Hot, p.Emptied = it.stale != nil, c.Detector.IsHot(p.Key.Hash), p.Key.Rule != nil && c.store.isEmptied(p.Key)
	if it.decided, it.Decision = true, c.Engine.Miss(p); it.Verdict == policy.Park || it.Verdict == policy.Stale {
		c.nodeOf(p.Key).CheckDeletes(p.Now)
	}
	return unit
}

// followsAsk reports whether the read can be sent to the waiting room. It would come back after any write that is behind
// it. And a caller that has pipelined it may get the redirection as an error.
func (c *Reads) followsAsk(r *request.Request, rule *policy.Rule) bool {
	switch mode := c.mode; {
	case c.conn.Writes > 0 && !r.Read.PutOff || c.queue.isWritten(r):
		return false
	case mode.Library == client.Pooled && rule.Pipelined.Load(): // a pipeline of one command looks like none
		return false
	case !mode.IsShared(c.conn):
		return !r.Read.Pipelined
	default: // an ioredis that gives no name speaks RESP2
		return !r.Read.BesideWrite || mode.Library == client.Queueing || mode.Library == client.Unnamed && r.Group.Identity.RESP3
	}
}

// refusesAll returns the item if its verdict is the whole read's: clients do not expect an error among values.
func (it *item) refusesAll() *item {
	if it.Verdict == policy.Hold || it.Verdict == policy.Refuse && it.Answer.Error != "" {
		return it
	}
	return nil
}

// loads reports whether the client is to get a miss for the item.
func (it *item) loads() bool {
	return it.decided && (it.missing && it.Verdict == policy.Proceed || it.Verdict == policy.Refresh)
}

func (c *Reads) refuseAll(r *request.Request, items []item, refusal *item) Result {
	for i := range items {
		if items[i].loads() {
			c.Engine.Withdraw(c.asRead(r, &items[i]))
		}
	}
	if refusal.Verdict == policy.Hold {
		r.Read.Outage, r.Trip.OverBudget = false, true
		return Result{Next: Hold}
	}
	c.conn.Stats.Misses.Add(1)
	return Result{Frame: appendAnswer(nil, r.Read.Style, refusal.Answer)}
}

// deliver counts the items, and returns the reply with the policy's changes.
func (c *Reads) deliver(r *request.Request, frame []byte, items []item, missing int, lead *item) []byte {
	changed, stats := false, &c.conn.Stats
	for i := range items {
		it := &items[i]
		changed = changed || it.Verdict != policy.Proceed
		if it.loads() {
			c.Engine.GaveMiss(c.asRead(r, it))
		}
		if !it.local && !it.missing {
			stats.Hits++
		}
	}
	if missing > 0 {
		stats.Misses.Add(uint64(missing))
		if r.Read.Outage {
			stats.Count(status.OutageMissed)
		}
	}
	switch {
	case !changed:
		return frame
	case lead.Verdict == policy.Stale && r.Spec != command.MGet:
		return lead.stale
	}
	merged := c.merged[:0]
	if r.Read.Style == command.MissNils {
		merged = resp.AppendArray(merged, len(items))
	}
	for i := range items {
		switch it := &items[i]; it.Verdict {
		case policy.Stale:
			merged = append(merged, it.stale...)
		case policy.Refresh:
			merged = append(merged, r.Spec.Absent(r.Group.Identity.RESP3)...)
		case policy.Refuse:
			merged = appendAnswer(merged, r.Read.Style, it.Answer)
		default:
			merged = append(merged, it.value...)
		}
	}
	c.merged = request.Kept(merged)
	return merged
}

// appendAnswer encodes a placeholder or a fallback, for one key or field.
func appendAnswer(dst []byte, style command.Miss, answer *conf.Answer) []byte {
	switch {
	case answer.Error != "":
		return resp.AppendError(dst, answer.Error)
	case style.Probes():
		return append(dst, style.Present()...)
	}
	return resp.AppendBulk(dst, answer.Value)
}

// Measure notes what a reply of size bytes, which begins with head, reveals of its keys' sizes.
func (c *Reads) Measure(r *request.Request, head []byte, size int) {
	if r.Mode == plan.Stranger || r.KeyAt == 0 && !r.Spec.Has(command.Flush) {
		return
	}
	if r.Read.Heat != nil && head[0] != '-' && (r.Spec != command.MGet || r.Args.Len() == 2) {
		r.Read.Heat.SetReply(head, size)
	}
	c.BigKeys.Replied(&bigkey.Command{
		DB: r.Group.Identity.DB, Spec: r.Spec, Request: &r.Args, Reply: head, ReplySize: int64(size), Unseen: r.InMulti || r.WasQueued || size > len(head),
	})
}
