package backend

import (
	"strconv"
	"strings"
)

// maxTrackedKeys is twice Redis's default for tracking-table-max-keys. It matters where that limit is turned off.
const maxTrackedKeys = 2_000_000

// Pressure is what a node's memory means for Seawall.
type Pressure struct {
	// Full: it refuses writes when full, and is nearly so. Memory that is freed late can make the next write fail.
	Full bool
	// Evicts: when full it evicts the keys that look idle. Evicting: that is near, or happening.
	Evicts, Evicting bool
	// DropsClients: it closes a connection whose replies pile up.
	DropsClients bool
	// TracksTooMuch: no more keys should be registered for invalidations.
	TracksTooMuch bool
}

func readPressure(info map[string]string, f *facts) *Pressure {
	number := func(field string) float64 {
		n, _ := strconv.ParseFloat(info[field], 64)
		return n
	}
	used, limit, policy := number("used_memory"), number("maxmemory"), info["maxmemory_policy"]
	evicts := limit > 0 && (strings.HasSuffix(policy, "-lru") || strings.HasSuffix(policy, "-lfu"))
	return &Pressure{
		Full:   limit > 0 && used > 0.9*limit && policy == "noeviction",
		Evicts: evicts, Evicting: evicts && used > 0.5*limit,
		DropsClients:  f.limitsOutput || number("evicted_clients") > 0,
		TracksTooMuch: number("tracking_total_keys") > maxTrackedKeys,
	}
}
