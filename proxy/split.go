package proxy

// A command on several keys goes out in parts when they are in different slots, or when some of an MGET's keys have
// copies. Each part is a call of its own, outside the reply queue.

import (
	"bytes"
	"slices"

	"seawall/internal/backend/auth"
	"seawall/internal/command"
	"seawall/internal/resp"
)

type splitState struct {
	whole     *call // set on a part
	partsLeft int
	sum       int64  // of the parts' replies
	failure   []byte // the first error of a part
}

// piece is where one key's value is in the call's values.
type piece struct {
	resp.Span
	local bool // Seawall has answered it
}

func (c *call) beginPieces() {
	c.pieces = slices.Grow(c.pieces[:0], c.req.Len()-1)[:c.req.Len()-1]
	clear(c.pieces)
}

func (s *session) setPiece(c *call, index int, value []byte, local bool) {
	start := len(c.values)
	c.values = append(c.values, value...)
	c.pieces[index] = piece{resp.Span{Start: uint32(start), End: uint32(len(c.values))}, local}
	s.flow.assembling += len(value)
}

func (s *session) dropPieces(c *call) {
	s.flow.assembling -= len(c.values)
	c.values, c.split = c.values[:0], splitState{}
	clear(c.pieces)
}

// hasRefresh reports whether one of the pieces is an early miss, which only this reply can deliver.
func (c *call) hasRefresh() bool {
	return slices.ContainsFunc(c.pieces, func(p piece) bool { return p.local && resp.IsNil(c.values[p.Start:p.End]) })
}

// sendInParts returns false, with nothing done, if the call is to go as it is.
func (s *session) sendInParts(c *call) bool {
	step := c.spec.KeyStep()
	keys := (c.req.Len() - 1) / step
	if keys < 2 || c.inMulti || c.verbatim || 1+keys*step != c.req.Len() || c.mode >= subscribed || len(c.values) == 0 && !s.topology.traits().spreadsKeys {
		return false
	}
	order := s.scratch.order[:0] // the keys that go to Redis, as slot and index
	for index := range keys {
		if len(c.pieces) == 0 || !c.pieces[index].local {
			order = append(order, uint64(s.topology.slot(c.req.Arg(1+index*step)))<<32|uint64(index))
		}
	}
	slices.Sort(order)
	s.scratch.order = kept(order)
	if len(order) == keys && order[0]>>32 == order[keys-1]>>32 {
		return false
	}
	if len(order) == 0 {
		s.concludeWhole(c)
	}
	caching := s.private.TakePreceding()
	for rest := order; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size]>>32 == rest[0]>>32 {
			size++
		}
		s.sendPart(c, rest[:size], caching)
		rest = rest[size:]
	}
	return true
}

// sendPart sends the keys of one slot, after the client's CLIENT CACHING if there was one.
func (s *session) sendPart(whole *call, keys []uint64, caching []byte) {
	source, step := whole.outgoing(), whole.spec.KeyStep()
	part := s.blankCall(whole.spec, whole.mode)
	part.group, part.split.whole, part.slot.Serial, part.indexes = whole.group, whole, whole.slot.Serial, part.indexes[:0]
	part.req.Begin(1 + len(keys)*step)
	part.req.Add(source.Arg(0))
	for _, key := range keys {
		index := int(uint32(key))
		part.indexes = append(part.indexes, index)
		for i := range step {
			part.req.Add(source.Arg(1 + index*step + i))
		}
	}
	part.takeKey(s.resolve(whole.group.Identity.DB, part.req.Arg(1)), 1)
	part.read.set(part.spec, &part.req)
	part.read.copyable, part.read.putOff = whole.read.copyable, whole.read.putOff
	part.trip.route, part.trip.node = whole.trip.route, s.routes.ForKey(part.key.Name)
	if caching != nil {
		part.precede(caching)
	}
	whole.split.partsLeft++
	s.send(part)
}

// maxMerged keeps the offsets of an MGET's values in 32 bits.
const maxMerged = 1 << 31

// concludePart takes a part's reply, or nil if its pieces have been set.
func (s *session) concludePart(part *call, frame []byte) {
	whole := part.split.whole
	switch split := &whole.split; {
	case split.failure != nil || frame == nil:
	case frame[0] == '-':
		split.failure = bytes.Clone(frame)
		if whole.isRewritten() && auth.RefusesCommand(frame) {
			whole.group.Account().ForgetRights()
		}
	case len(whole.values)+len(frame) > maxMerged:
		split.failure = ownError("the reply to this MGET is over 2 GB")
	case whole.spec == command.MGet:
		value, rest := resp.Cut(resp.Body(frame))
		for _, index := range part.indexes {
			s.setPiece(whole, index, value, false)
			value, rest = resp.Cut(rest)
		}
	default:
		n, _ := resp.Header(frame)
		split.sum += n
	}
	if sentAt := &whole.read.reader.SentAt; *sentAt < whole.read.reader.ArrivedAt || whole.read.putOff {
		*sentAt = part.read.reader.SentAt
	}
	whole.write.mayHaveRun = whole.write.mayHaveRun || part.write.mayHaveRun || !resp.HasPrefix(frame, "-")
	part.Release()
	whole.split.partsLeft--
	if whole.split.partsLeft == 0 {
		s.concludeWhole(whole)
	}
}

func (s *session) concludeWhole(c *call) {
	merged := s.scratch.merged[:0]
	s.scratch.merged = nil
	switch { // it is in use until the call has concluded
	case c.split.failure != nil:
		merged = append(merged, c.split.failure...)
	case c.spec == command.MSet:
		merged = append(merged, resp.OK...)
	case c.spec == command.MGet:
		merged = c.appendPieces(merged)
	default:
		merged = resp.AppendInt(merged, c.split.sum)
	}
	s.conclude(c, merged)
	s.scratch.merged = kept(merged)
}

// appendPieces encodes the reply to an MGET. A key without a value is missing.
func (c *call) appendPieces(dst []byte) []byte {
	dst = resp.AppendArray(dst, len(c.pieces))
	for _, p := range c.pieces {
		dst = append(dst, c.values[p.Start:p.End]...)
		if p.Start == p.End {
			dst = append(dst, resp.Nil(c.group.Identity.RESP3)...)
		}
	}
	return dst
}
