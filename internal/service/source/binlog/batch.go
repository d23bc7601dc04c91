package binlog

import "time"

const (
	// A batch is one DEL for each database, small enough not to stall Redis.
	maxBatchKeys  = 1000
	maxBatchBytes = 1 << 20

	keyOverhead = 64 // roughly what holding a key costs beyond its bytes
)

// change is a key to remove.
type change struct {
	key
	exists bool // the row has this key after the change
}

func (c change) size() int64 { return int64(len(c.name)) + keyOverhead }

// batch is a stretch of the binlog.
type batch struct {
	keys       []change
	bytes      int64
	checkpoint *checkpoint // where to resume once this batch and all before it are confirmed
	asOf       time.Time   // every change up to this time is in it or before it; zero if it does not tell
}

func (b *batch) add(c change) {
	// An update usually keeps its key.
	if last := len(b.keys) - 1; last >= 0 && b.keys[last].key == c.key {
		b.keys[last].exists = b.keys[last].exists || c.exists
		return
	}
	b.keys, b.bytes = append(b.keys, c), b.bytes+c.size()
}

func (b *batch) full() bool { return len(b.keys) >= maxBatchKeys || b.bytes >= maxBatchBytes }

// absorb appends the batch that follows this one.
func (b *batch) absorb(next *batch) {
	b.keys, b.bytes, b.checkpoint = append(b.keys, next.keys...), b.bytes+next.bytes, next.checkpoint
	if !next.asOf.IsZero() {
		b.asOf = next.asOf
	}
}

// byDatabase returns each key once.
func (b *batch) byDatabase() map[int][]string {
	names, seen := map[int][]string{}, make(map[key]bool, len(b.keys))
	for _, c := range b.keys {
		if !seen[c.key] {
			seen[c.key], names[c.db] = true, append(names[c.db], c.name)
		}
	}
	return names
}
