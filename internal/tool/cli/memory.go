package cli

import "github.com/KimMachineGun/automemlimit/memlimit"

// heapShare leaves a part of a container's memory for socket buffers and the program itself, which Go does not count.
const heapShare = 0.8

// availableMemory returns the cgroup's limit or else the machine's memory, in bytes; 0 if neither is known.
func availableMemory() int64 {
	bytes, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	return int64(bytes)
}

// limitHeap has Go collect garbage before the cgroup's limit is reached, unless GOMEMLIMIT says otherwise.
func limitHeap() { _, _ = memlimit.Set(memlimit.WithRatio(heapShare)) } // it fails only where there is no cgroup
