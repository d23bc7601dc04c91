package command

import "seawall/internal/base/resp"

// Miss is how a read says "not there", which sends an application to its database. A read with the trait Fields
// says it of each field that it names, and any other of each key.
type Miss uint8

// The forms of a miss.
const (
	NoMiss     Miss = iota
	MissNil         // nil
	MissNils        // a nil among the elements, one for each key or field
	MissZero        // 0
	MissTTL         // -2
	MissLength      // 0, for the length of a collection
	MissEmpty       // no elements
	MissRange       // no elements, for a range that starts with the first
)

var missNames = map[string]Miss{
	"nil": MissNil, "nils": MissNils, "zero": MissZero, "ttl": MissTTL, "length": MissLength, "empty": MissEmpty, "range": MissRange,
}

// MissOf returns the form of the request's miss, or NoMiss if its reply cannot show one.
func (s *Spec) MissOf(req *resp.Request) Miss {
	switch {
	case s.Miss == MissZero && req.Len() > 2 && s.HasKeyList():
		return NoMiss
	case s.Miss == MissRange && (string(req.Arg(2)) != "0" || req.Len() > 5 || req.Len() == 5 && !req.Is(4, "withscores")):
		return NoMiss
	}
	return s.Miss
}

// MissesFields reports whether the read's misses are those of the fields that it names, from its second argument on.
func (s *Spec) MissesFields() bool {
	return s.Has(Fields) && s.Miss != NoMiss && !s.Miss.IsOfCollection()
}

// Probes reports whether the read only asks whether its key or field is there, before another reads it.
func (m Miss) Probes() bool { return m == MissZero || m == MissTTL || m == MissLength }

// IsOfCollection reports whether the read lists or counts a collection's elements.
func (m Miss) IsOfCollection() bool { return m == MissEmpty || m == MissRange || m == MissLength }

// Is reports whether a reply, or an element of one with the form MissNils, is a miss.
func (m Miss) Is(frame []byte) bool {
	switch m {
	case MissNil, MissNils:
		return resp.IsNil(frame)
	case MissZero, MissLength:
		return resp.HasPrefix(frame, ":0")
	case MissTTL:
		return resp.HasPrefix(frame, ":-2")
	}
	return m != NoMiss && frame[0] != '$' && frame[0] != ':' && frame[0] != '-' && frame[1] == '0'
}

var (
	zero, one, noKey, noTTL        = resp.Int(0), resp.Int(1), resp.Int(-2), resp.Int(-1)
	emptyArray, emptyMap, emptySet = resp.Array(), resp.Map(true), []byte("~0\r\n")
)

// Absent returns what the read gets for a key or field that is not there.
func (s *Spec) Absent(resp3 bool) []byte {
	switch {
	case s.Miss == MissZero || s.Miss == MissLength:
		return zero
	case s.Miss == MissTTL:
		return noKey
	case s.Miss != MissEmpty && s.Miss != MissRange:
		return resp.Nil(resp3)
	case resp3 && s.Measure == Entries:
		return emptyMap
	case resp3 && s.Type == "set":
		return emptySet
	}
	return emptyArray
}

// Present returns what a probe gets for a key that is there, with no TTL.
func (m Miss) Present() []byte {
	if m == MissTTL {
		return noTTL
	}
	return one
}
