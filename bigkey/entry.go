package bigkey

import (
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// doubtGrace is how long Recheck has to settle a doubt before the report mentions it.
const doubtGrace = 3 * time.Second

// sighting is what one command showed of a key.
type sighting struct {
	kind     Kind
	elements int64 // all of them if counted, and otherwise a lower bound
	counted  bool
	bytes    int64 // of a string, or of sample elements
	sample   int64
	partial  bool // bytes is not the exact content of those elements
}

// isWhole reports whether the sighting gives the key's exact size.
func (s *sighting) isWhole() bool {
	return s.kind == String && s.counted || s.counted && s.sample == s.elements && !s.partial
}

// entry is what is known of one big key. A collection's bytes follow its length, at the mean size of the elements
// that were seen.
type entry struct {
	hash            uint64
	db              int
	kind            Kind
	bytes, elements int64
	exact           bool // bytes was seen whole, and the key has not changed since

	sampleBytes, sample int64

	seen    clock.Time
	doubted clock.Time // since when a write has left the size unknown, or 0
	asked   clock.Time // by Recheck
	writes  uint64     // that raised a doubt

	// A short name is stored in place, so that noting its key allocates nothing.
	short    [keyname.ShortName]byte
	shortLen int
	long     string
	cut      bool
}

func (e *entry) name() string {
	if e.long != "" {
		return e.long
	}
	return string(e.short[:e.shortLen])
}

func (e *entry) update(s sighting, now clock.Time) {
	if s.kind != e.kind || now.Sub(e.seen) > maxAge { // what was known describes another value
		e.kind, e.bytes, e.elements, e.exact, e.sampleBytes, e.sample = s.kind, 0, 0, false, 0, 0
	}
	elements := s.elements
	if !s.counted {
		elements = max(elements, e.elements)
	}
	switch {
	case s.isWhole():
		e.bytes, e.exact, e.sampleBytes, e.sample = s.bytes, true, s.bytes, s.sample
	case s.kind == String:
		e.bytes = max(e.bytes, s.bytes)
	case e.exact && elements == e.elements && e.doubted == 0: // HLEN after HGETALL must not blur what that showed
	default:
		e.sampleBytes, e.sample, e.exact = e.sampleBytes+s.bytes, e.sample+s.sample, false
		e.bytes = int64(float64(e.sampleBytes) / float64(max(e.sample, 1)) * float64(elements))
	}
	if e.elements = elements; s.counted {
		e.doubted = 0
	}
	e.seen = now
}

func (e *entry) status(now clock.Time, wall time.Time) status.BigKey {
	return status.BigKey{
		Key: e.name(), Cut: e.cut, DB: e.db, Type: e.kind.String(), Bytes: e.bytes, Elements: e.elements,
		Estimated: e.bytes > 0 && !e.exact, Changed: e.doubted != 0 && now.Sub(e.doubted) > doubtGrace,
		Seen: wall.Add(-now.Sub(e.seen)),
	}
}
