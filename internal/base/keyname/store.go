package keyname

import (
	"fmt"
	"sync/atomic"
)

const (
	// ShortName is the length up to which a name is always kept whole.
	ShortName = 256
	// LongestName is the longest that is ever kept whole. Names with a whole SQL query in them stay under it.
	LongestName = 16 << 10
	// longNameBytes is what all the longer names of one Store may take.
	longNameBytes = 4 << 20
)

// Store copies the names of a table's keys, within a bound on their memory. The zero Store is empty.
type Store struct {
	used atomic.Int64
}

// Kept is a name that a Store has copied.
type Kept struct {
	Text string
	Cut  bool // Text is only the name's start, and then a mark that tells it from others which start alike
}

// Keep copies a name. The caller must Release it.
func (s *Store) Keep(name []byte, hash uint64) Kept {
	if len(name) <= ShortName {
		return Kept{Text: string(name)}
	}
	if size := int64(len(name)); size <= LongestName {
		if s.used.Add(size) <= longNameBytes {
			return Kept{Text: string(name)}
		}
		s.used.Add(-size)
	}
	return Kept{Text: fmt.Sprintf("%s...#%08x", name[:ShortName-len("...#12345678")], hash>>32), Cut: true}
}

// Release frees a name's place.
func (s *Store) Release(name Kept) {
	if len(name.Text) > ShortName {
		s.used.Add(-int64(len(name.Text)))
	}
}
