package conf

import (
	"time"

	"seawall/internal/base/glob"
)

// DefaultFalsePositives is the share of unknown ids that a Bloom filter lets through. It costs 2.4 bytes an id.
const DefaultFalsePositives = 0.0001

// DefaultWait is under the 1 s client timeout of Rails and WordPress.
const DefaultWait = 900 * time.Millisecond

// Default returns the settings in force when nothing is configured.
func Default() *Config {
	return &Config{
		Listen:        "127.0.0.1:6380",
		Admin:         "127.0.0.1:9380",
		ProtectedMode: true,
		Backend: Backend{
			Network: "tcp",
			Addrs:   []string{"127.0.0.1:6379"},
			Timeout: 1500 * time.Millisecond, // under Jedis's 2 s, so that its callers get an answer
		},
		Hold:      5 * time.Second, // longer than a restart takes
		QueueHold: time.Minute,     // Lettuce's timeout
		Drain:     10 * time.Second,
		LogLevel:  "info",
		LogFormat: "text",
		Defences: Defences{
			Jitter: true, Leases: true, EarlyRefresh: true, Replica: true, SharedReads: true,
			Unlink: true, Gate: true, Budget: true, Breaker: true, ScanKeys: true,
		},
		HotKeys: HotKeys{ReadsPerSecond: 100, ReplicaSize: 64 << 20},
		BigKeys: BigKeys{StringSize: 10 << 10, Elements: 5000},
		Limits: Limits{
			Clients:            50_000,
			ClientInput:        1 << 30, // Redis's client-query-buffer-limit
			ClientOutput:       1 << 30, // twice Redis's largest value
			TotalBuffers:       4 << 30,
			PrivateConnections: 9_000, // leaves room under Redis's maxclients for the shared ones
			Waiters:            100_000,
			PendingDeletes:     1_000_000,
		},
	}
}

// fitDefaults gives the buffers and the replica at most a quarter of the memory each. The other half is for garbage,
// connections and Bloom filters.
func (c *Config) fitDefaults(memory int64) {
	if memory > 0 {
		c.Limits.TotalBuffers = min(c.Limits.TotalBuffers, memory/4)
		c.HotKeys.ReplicaSize = min(c.HotKeys.ReplicaSize, memory/4)
	}
}

// DefaultRule returns the rule that --cache makes.
func DefaultRule(match glob.Pattern) Rule {
	return Rule{
		Match:        match,
		Cache:        true,
		Jitter:       Jitter{Fraction: -0.1},
		Wait:         DefaultWait,
		EarlyRefresh: true,
		Outage:       30 * time.Second, // the length of a DCS failover
	}
}
