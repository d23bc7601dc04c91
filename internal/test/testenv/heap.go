package testenv

import "runtime"

// HeapInUse returns the bytes that are left after a garbage collection.
func HeapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
