package request

// A command on several keys goes out in parts when they are in different slots, or when some of an MGET's keys have
// copies. Each part is a request of its own, outside the queue of replies.

import (
	"cmp"
	"slices"

	"seawall/internal/base/bytepool"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

// Parts links a request and its parts.
type Parts struct {
	Whole   *Request // set on a part
	Left    int
	Sum     int64  // of the parts' replies
	Failure []byte // the first error of a part
}

// Whole returns the request that the client knows: this one, unless it is a part.
func (r *Request) Whole() *Request { return cmp.Or(r.Parts.Whole, r) }

// NewPart returns a part without arguments.
func (r *Request) NewPart() *Request {
	part := New(r.Spec, r.Mode, r.Group, r.held)
	part.Parts.Whole, part.Slot.Serial, part.Indexes, part.ArrivedAt = r, r.Slot.Serial, part.Indexes[:0], r.ArrivedAt
	part.Read.Copyable, part.Read.PutOff, part.Trip.Route = r.Read.Copyable, r.Read.PutOff, r.Trip.Route
	r.Parts.Left++
	return part
}

// piece is where one key's value is in the request's values.
type piece struct {
	resp.Span
	local bool // Seawall has answered it
}

// ResetPieces forgets the values that an MGET has gathered, and makes a place for each key.
func (r *Request) ResetPieces() {
	*r.held -= len(r.values)
	r.values, r.Parts, r.pieces = r.values[:0], Parts{Whole: r.Parts.Whole}, r.pieces[:0]
	if r.Spec == command.MGet {
		r.pieces = slices.Grow(r.pieces, r.Args.Len()-1)[:r.Args.Len()-1]
		clear(r.pieces)
	}
}

// SetPiece keeps the value of one key.
func (r *Request) SetPiece(index int, value []byte, local bool) {
	start := len(r.values)
	r.values = bytepool.Append(r.values, value)
	r.pieces[index] = piece{resp.Span{Start: uint32(start), End: uint32(len(r.values))}, local}
	*r.held += len(value)
}

// IsLocal reports whether Seawall has answered one key.
func (r *Request) IsLocal(index int) bool { return len(r.pieces) > 0 && r.pieces[index].local }

// PieceBytes returns the size of the values so far.
func (r *Request) PieceBytes() int { return len(r.values) }

// AppendPieces encodes the reply to an MGET. A key without a value is missing.
func (r *Request) AppendPieces(dst []byte) []byte {
	dst = resp.AppendArray(dst, len(r.pieces))
	for _, p := range r.pieces {
		dst = append(dst, r.values[p.Start:p.End]...)
		if p.Start == p.End {
			dst = append(dst, resp.Nil(r.Group.Identity.RESP3)...)
		}
	}
	return dst
}

// Kept returns scratch space emptied, or nothing if it has grown too large to keep for the next command.
func Kept[E any](space []E) []E {
	if cap(space) > 4<<10 {
		return nil
	}
	return space[:0]
}
