package hotkey

// A working set is far larger than the processor's cache, and a lookup follows four pointers, each a wait for memory.
// Taking one step for all the keys of a pipeline before the next lets those waits overlap. Go has no prefetch
// instruction, so these are loads whose results nobody needs.

import (
	"runtime"

	"seawall/internal/base/keyhash"
)

// PrefetchBatch is the most keys that one Prefetch takes.
const PrefetchBatch = 32

// prefetchedBytes of a reply lie in three cache lines at most, and are enough for the processor to go on by itself.
const prefetchedBytes = 128

// Prefetch brings into the processor's cache what a Lookup of each key will need. It changes nothing.
func (r *Replica) Prefetch(nameHashes []uint64) {
	t := r.table.Load()
	var entries [PrefetchBatch]*entry
	var copies [PrefetchBatch]*Copy
	var sum byte
	for i, hash := range nameHashes {
		entries[i] = t.bucket(hash).Load()
	}
	for range 2 { // few chains are longer
		for i, hash := range nameHashes {
			if e := entries[i]; e != nil && e.hash != hash {
				entries[i] = e.next.Load()
			}
		}
	}
	for i, e := range entries[:len(nameHashes)] {
		if e != nil && e.key != "" {
			copies[i] = e.first.Load()
			sum += e.key[0]
		}
	}
	for _, c := range copies[:len(nameHashes)] {
		if c != nil {
			sum += byte(len(c.Reply)) + byte(c.scope) + byte(c.source) // a copy can lie in three cache lines
		}
	}
	for _, c := range copies[:len(nameHashes)] {
		if c != nil && len(c.Reply) > 0 {
			last := min(len(c.Reply), prefetchedBytes) - 1
			sum += c.Reply[0] + c.Reply[last/2] + c.Reply[last]
		}
	}
	runtime.KeepAlive(sum)
}

// Prefetch does the same for a Read of each key.
func (d *Detector) Prefetch(nameHashes []uint64, db int) {
	for _, name := range nameHashes {
		hash := keyhash.InDB(name, db)
		d.marks[hash%buckets][0].Load()
		d.cell(hash).Load()
	}
}
