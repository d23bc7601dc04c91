package command

import "seawall/internal/base/resp"

// keySpec locates a command's keys. The parts add up.
type keySpec struct {
	first, last, step int  // a fixed range, if first is not 0
	count, countStep  int  // the argument that counts the keys after it, if not 0
	streams           bool // the first half of what follows STREAMS
	store             bool // whatever follows STORE or STOREDIST
}

// FirstKey returns the position of the request's first key, or 0 if it has none.
func (s *Spec) FirstKey(req *resp.Request) int {
	if first := s.keys.first; first != 0 && first < req.Len() {
		return first
	}
	var positions [1]int
	if keys := s.AppendKeys(positions[:0], req); len(keys) > 0 {
		return keys[0]
	}
	return 0
}

// AppendKeys appends the positions of the request's keys. It is safe on a request that Redis will refuse.
func (s *Spec) AppendKeys(dst []int, req *resp.Request) []int {
	spec, end := &s.keys, req.Len()
	if spec.first != 0 {
		last := spec.last
		if last < 0 {
			last += end
		}
		dst = appendRange(dst, spec.first, min(last+1, end), spec.step)
	}
	if spec.count != 0 && spec.count < end {
		if count, ok := resp.ParseInt(req.Arg(spec.count)); ok && count > 0 && count < int64(end) {
			dst = appendRange(dst, spec.count+1, min(spec.count+1+int(count)*spec.countStep, end), spec.countStep)
		}
	}
	if spec.streams {
		first := streamsAt(req) + 1
		dst = appendRange(dst, first, first+(end-first)/2, 1)
	}
	for i := 2; spec.store && i+1 < end; i++ {
		if req.Is(i, "store") || req.Is(i, "storedist") {
			dst = append(dst, i+1)
		}
	}
	return dst
}

// KeyStep returns the distance between the keys of a command with the trait Split.
func (s *Spec) KeyStep() int { return s.keys.step }

func appendRange(dst []int, from, to, step int) []int {
	for i := from; i < to; i += step {
		dst = append(dst, i)
	}
	return dst
}

// streamsAt returns the position of the word STREAMS, or the request's length.
func streamsAt(req *resp.Request) int {
	i := 1
	for ; i < req.Len() && !req.Is(i, "streams"); i++ {
		if req.Is(i, "group") {
			i += 2 // a group or a consumer may be named "streams"
		}
	}
	return min(i, req.Len())
}

// HasKeyList reports whether the command's keys run to its end.
func (s *Spec) HasKeyList() bool { return s.keys.last < 0 }
