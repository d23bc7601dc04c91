package proxy

// A connection has at most one parked read. It is still read and forwarded, since the refill may come on it. Misses
// behind the parked read are deferred until its turn is over.
//
// A read that is put off is later read again, and so could see what its own connection has done since. Where it must
// not, it is sealed, and gets the miss that it first found:
//
//	an undeclared key  by any later command
//	a declared key     by a write that was pipelined with it, that is no refill, or that may be only a part of one
//
// A pipeline can arrive in pieces. It is taken to go on until input ends with a whole command, and all is dispatched.

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy"
	"seawall/policy/lease"
)

type parking struct {
	conn     *lease.Conn // apart, as leases outlive the session
	parked   *call       // from its first wait until its reply
	waiter   *waiter     // nil while it is being read again
	deferred []*call     // misses behind it
	putOff   int         // reads
	lastNil  clock.Time  // when the last read that got a miss arrived
	// later has the reads that writes behind them have sealed, by the hash of their key. It is nil while none is put off.
	later        map[uint64]sealedReads
	sealedAll    uint64 // reads before this serial are sealed, as a later write names no key
	pipelineFrom uint64 // the serial at which the pipeline that is being dispatched began
}

// sealedReads are one key's, by their serials.
type sealedReads struct {
	before      uint64 // a write that is no refill
	from, until uint64 // from the start of a pipeline to a refill in it
}

func (r sealedReads) has(serial uint64) bool {
	return serial < r.before || r.from <= serial && serial < r.until
}

func (p *parking) noteInput(now clock.Time) {
	p.conn.Active(now)
	if p.parked != nil {
		p.conn.Multiplexed()
	}
}

// finished takes any call that has its reply, and reports whether it is the parked one.
func (p *parking) finished(c *call) bool {
	if c.read.putOff {
		p.putOff--
	}
	if p.later != nil && p.putOff == 0 {
		p.later = nil
	}
	return c == p.parked
}

// noteWrite takes a key of a write that is being dispatched.
func (s *session) noteWrite(c *call, key *policy.Key) {
	p, engine := &s.parking, s.srv.engine
	if p.later == nil || c.spec.Has(command.Expiry) || c.read.preset != nil {
		return
	}
	sealed := p.later[key.Hash]
	switch isRefill := c.write.MayRefill() && engine.AwaitsRefill(key, &c.write.Write) || c.spec.Has(command.Adds) && engine.JustRefilled(key, s.now); {
	case !isRefill || s.holdsUpRefill(c, key):
		sealed.before = c.slot.Serial
	case p.pipelineFrom < c.slot.Serial:
		sealed.from, sealed.until = cmp.Or(sealed.from, p.pipelineFrom), c.slot.Serial
	}
	p.later[key.Hash] = sealed
	if len(p.later) > maxQueued {
		p.later, p.sealedAll = map[uint64]sealedReads{}, c.slot.Serial
	}
}

// holdsUpRefill reports whether the write is a part of a collection whose next part may be waiting for its reply. That
// is behind the parked read, which could then only be woken to a part.
func (s *session) holdsUpRefill(c *call, key *policy.Key) bool {
	parked := s.parking.parked
	return c.spec.Has(command.Adds) && parked != nil && parked.key.Hash == key.Hash && parked.read.field == 0 &&
		len(s.in.rest) == 0 && !c.inMulti && !s.srv.engine.RefillsInOnePart(key)
}

// watchLaterWrites begins the record. The writes that are in the queue already were pipelined with the reads before them.
func (s *session) watchLaterWrites() {
	p := &s.parking
	p.later = map[uint64]sealedReads{}
	var few [8]int
	for slot := s.replies.Head(); slot != nil; slot = slot.Next() {
		later := slot.Call
		if later.write.Spec == nil || later.spec.Has(command.Expiry) || later.read.preset != nil {
			continue
		}
		if later.writesUnnamed() {
			p.sealedAll = slot.Serial
		}
		for _, position := range later.spec.AppendKeys(few[:0], &later.req) {
			p.later[keyHash(later.group.Identity.DB, later.req.Arg(position))] = sealedReads{before: slot.Serial}
		}
	}
}

func (s *session) isSealed(c *call) bool {
	p := &s.parking
	if c.slot.Serial == s.replies.Serial() {
		return false
	}
	if p.later == nil {
		s.watchLaterWrites()
	}
	if c.slot.Serial < p.sealedAll || !c.isDeclared() {
		return true
	}
	var few [8]int
	return slices.ContainsFunc(c.spec.AppendKeys(few[:0], &c.req), func(position int) bool {
		return p.later[keyHash(c.group.Identity.DB, c.req.Arg(position))].has(c.slot.Serial)
	})
}

// isDeclared reports whether every key that the read can miss is.
func (c *call) isDeclared() bool { return c.key.Rule != nil && !c.read.someUndeclared }

// CanPark implements lease.Parker.
func (c *call) CanPark() bool {
	s, p := c.s, &c.s.parking
	if c.mode >= exact || c.slot.Silent || s.in.ended || s.phase == closed || p.parked != nil && p.parked != c {
		return false
	}
	if c.slot.Serial != s.replies.Serial() {
		p.conn.Multiplexed()
	}
	return !s.isSealed(c) && !c.holdsUpAnotherLoad()
}

// holdsUpAnotherLoad reports whether another caller's miss has waited long behind the read. On a shared connection each
// key's load begins only when the wait for the one before is over, so a stream of new keys would fall ever further behind.
// A wait that spares few loads is worth less of that, and is begun only with room to spare: cut short, it would have held
// the others up for nothing.
func (c *call) holdsUpAnotherLoad() bool {
	const crowd = 8
	var heldFor time.Duration
	same, unit, patience := 0, c.firstUnit(), c.s.srv.engine.Patience
	for slot := c.slot.Next(); slot != nil && (heldFor == 0 || same < crowd); slot = slot.Next() {
		switch later := &slot.Call.read; {
		case !later.putOff:
		case slot.Call.firstUnit() == unit:
			same++
		case later.reader.ArrivedAt != c.read.reader.ArrivedAt: // or one caller has pipelined both
			heldFor = max(heldFor, c.s.now.Sub(later.reader.ArrivedAt))
		}
	}
	switch {
	case same >= crowd:
		return heldFor > patience
	case c.read.reader.Waited():
		return heldFor > patience*3/4
	}
	return heldFor > patience/4
}

// leadsCrowd reports whether the same read follows the call on its connection, and nothing else does.
func (c *call) leadsCrowd() bool {
	for later := c.slot.Next(); later != nil; later = later.Next() {
		if !bytes.Equal(later.Call.req.Raw, c.req.Raw) {
			return false
		}
	}
	return c.slot.Next() != nil
}

type waiter struct{ s *session }

// Park implements lease.Parker.
func (c *call) Park() lease.Waiter {
	p := &c.s.parking
	p.parked, p.waiter = c, &waiter{c.s}
	return p.waiter
}

// Wake implements lease.Waiter.
func (w *waiter) Wake() (woken bool) {
	s := w.s
	s.locked(func() {
		if p := &s.parking; p.waiter == w {
			woken, p.waiter = true, nil
			s.reread(p.parked)
		}
	})
	return woken
}

// putOff keeps what the read has first found. It takes the connection's turn if that is free.
func (s *session) putOff(c *call, frame []byte) {
	if !c.read.putOff {
		c.read.putOff = true
		s.parking.putOff++
		s.keepFirstReply(c, frame)
	}
	if p := &s.parking; p.parked == nil {
		p.parked = c
	}
	if s.parking.later == nil {
		s.watchLaterWrites()
	}
}

// reread goes by the client's private link only while that is in the state in which the read came.
func (s *session) reread(c *call) {
	t := &c.trip
	t.route, t.asking, t.setback, c.read.outage = viaShared, false, setback{}, false
	if len(s.private.Links) > 0 && s.state() < exact && c.group == s.who.group && !s.in.stream.active && s.flow.barrier == nil {
		t.route = viaOptional
	}
	t.node = s.srv.pool.Routes().ForKey(c.key.Name)
	s.dropPieces(c)
	s.forward(c)
}

// deferBehindParked puts off a miss that could not be delivered yet. Given the lease now, it would hold up the key's
// other readers for as long as it is held up itself.
func (s *session) deferBehindParked(c *call, frame []byte) bool {
	p := &s.parking
	if p.parked == nil || c.slot.Serial <= p.parked.slot.Serial || c.mode >= exact || s.in.ended || !c.isDeclared() ||
		c.hasRefresh() || !s.srv.engine.IsCache(&c.key) || s.isSealed(c) {
		return false
	}
	p.conn.Multiplexed()
	s.putOff(c, frame)
	c.read.deferred, p.deferred = true, append(p.deferred, c)
	return true
}

// unpark runs when the parked read has its reply. The first deferred miss takes its place. Those whose keys are still
// being loaded stay deferred: reading all again each time would take quadratic time in a long pipeline.
func (s *session) unpark() {
	p := &s.parking
	p.conn.Unparked()
	deferred := p.deferred
	p.parked, p.waiter, p.deferred = nil, nil, nil
	slices.SortFunc(deferred, bySerial)
	for _, c := range deferred {
		switch {
		case s.hasLeft(c):
			s.finish(c, c.firstReply)
		case p.parked == nil:
			p.parked = c
			s.reread(c)
		case s.srv.engine.Leases.Held(c.firstUnit(), s.now):
			p.deferred = append(p.deferred, c)
		default:
			s.reread(c)
		}
	}
}

// hasLeft reports whether nobody is left to take the call's miss, and counts that.
func (s *session) hasLeft(c *call) bool {
	left := s.phase == closed || s.in.ended && c.read.putOff
	if left && c.read.putOff {
		s.count(status.LeaseAbandoned)
	}
	return left
}

// settleParked ends the wait of a read that has been sealed, or whose client has left.
func (s *session) settleParked() {
	if p := &s.parking; p.waiter != nil && (s.in.ended || s.phase == closed || s.isSealed(p.parked)) {
		s.settle(p.parked)
	}
}

// settle gives a read that was put off what it first found.
func (s *session) settle(c *call) {
	c.read.reader.Settled, c.read.outage = true, false
	s.dropPieces(c)
	s.judge(c, c.firstReply, false)
}
