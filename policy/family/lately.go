package family

import (
	"sync"
	"time"

	"seawall/internal/base/status"
)

// markEvery is how often a family's counts are noted. What has happened since the mark before the last is "lately".
const markEvery = 30 * time.Second

type counts struct{ misses, keys, loads, reloads uint64 }

type marks struct {
	mu           sync.Mutex
	older, newer counts
}

func (f *Family) tally() counts {
	return counts{f.Misses.Load(), f.Leases.Load(), f.Loads.Load(), f.Reloads.Load()}
}

func (f *Family) mark() {
	f.marks.mu.Lock()
	defer f.marks.mu.Unlock()
	f.marks.older, f.marks.newer = f.marks.newer, f.tally()
}

// lately also returns how many of the loads followed a hit.
func (f *Family) lately() (_ status.Activity, reloads uint64) {
	f.marks.mu.Lock()
	defer f.marks.mu.Unlock()
	from, to := f.marks.older, f.tally()
	loads, reloads := to.loads-from.loads, to.reloads-from.reloads
	return status.Activity{Readers: max(to.misses-from.misses+reloads, loads), Keys: to.keys - from.keys, Loads: loads}, reloads
}
