package backend

import (
	"math"
	"strconv"
	"strings"
	"sync/atomic"
)

// maxTrackedKeys is twice Redis's default for tracking-table-max-keys. It matters where that limit is turned off.
const maxTrackedKeys = 2_000_000

// Redis's tracking table counts against maxmemory, and stays when Seawall has gone. So it may take only a quarter of
// the memory that would be free without it. A key in it takes about trackedKeyBytes beside its name. The names that are
// there already are taken to be as long as this proxy's, and at least usualKeyBytes.
const (
	trackedKeyBytes = 160
	usualKeyBytes   = 64
)

// Pressure is what a node's memory means for Seawall.
type Pressure struct {
	// Full: it refuses writes when full, and is nearly so. Memory that is freed late can make the next write fail.
	Full bool
	// Evicts: when full it evicts the keys that look idle. Evicting: that is near, or happening.
	Evicts, Evicting bool
	// DropsClients: it closes a connection whose replies pile up.
	DropsClients bool
	// Roomy: the tracking table has space for keys that may never be read.
	Roomy        bool
	trackingRoom atomic.Int64 // bytes that this proxy may add to the tracking table before the next look
	nameBytes    atomic.Int64 // a moving average of the names that it has added
}

// MayTrack reports whether one more key may be registered for invalidations, and counts it.
func (p *Pressure) MayTrack(key string) bool {
	p.nameBytes.Add((int64(len(key)) - p.nameBytes.Load()) / 8)
	return p.trackingRoom.Add(-int64(trackedKeyBytes+len(key))) >= 0
}

func readPressure(info map[string]string, f *facts, nameBytes int64) *Pressure {
	number := func(field string) float64 {
		n, _ := strconv.ParseFloat(info[field], 64)
		return n
	}
	used, limit, policy := number("used_memory"), number("maxmemory"), info["maxmemory_policy"]
	evicts := limit > 0 && (strings.HasSuffix(policy, "-lru") || strings.HasSuffix(policy, "-lfu"))
	p := &Pressure{
		Full:   limit > 0 && used > 0.9*limit && policy == "noeviction",
		Evicts: evicts, Evicting: evicts && used > 0.5*limit,
		DropsClients: f.limitsOutput || number("evicted_clients") > 0,
	}
	p.nameBytes.Store(nameBytes)
	keyBytes := float64(trackedKeyBytes + max(nameBytes, usualKeyBytes))
	taken, allowed := number("tracking_total_keys")*keyBytes, maxTrackedKeys*keyBytes
	if limit > 0 {
		allowed = min(allowed, (limit-used+taken)/4)
	}
	p.Roomy = taken < allowed/4
	p.trackingRoom.Store(int64(allowed-taken) / 2) // other proxies see the same room
	if len(info) == 0 {                            // the server will never say, so its own limit has to do
		p.trackingRoom.Store(math.MaxInt64)
	}
	return p
}
