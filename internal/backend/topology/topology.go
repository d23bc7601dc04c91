// Package topology finds out which servers are the primaries, and follows them as that changes. It deals in addresses
// alone: the connections belong to its Host.
package topology

import (
	"context"
	"log/slog"

	"seawall/internal/backend/link"
)

// Topology is one way of finding the primaries.
type Topology interface {
	// Start publishes a first map, or reports why it has none.
	Start()
	// Run follows changes until ctx ends.
	Run(ctx context.Context)
	// Refresh has the primaries looked up again soon.
	Refresh()
	// FoundMember is told of a server that says it is in a cluster. It returns once the slots have been asked for.
	FoundMember(ctx context.Context, addr string)
	// Follow reads a MOVED or ASK reply that came from a server, and updates the map for a MOVED. The reply must be
	// Redis's own and not a script's: Seawall logs in at the address that it names.
	Follow(from string, reply []byte) (to Redirect, ok bool)
}

// Host holds the connections. A topology may call it under its own lock.
type Host interface {
	Publish(Map)
	// Unresolved says why there is no map yet. With final set, every source has been asked.
	Unresolved(cause error, final bool)
	// Ask sends a request with Seawall's own credentials.
	Ask(ctx context.Context, addr string, request []byte) ([]byte, error)
	Health(addr string) Health
}

// Health is what the host knows of a server.
type Health struct {
	Connected bool // Seawall's own connection is up
	Down      bool
	Member    bool // of a cluster
}

// Map says which primary holds which keys.
type Map struct {
	Kind    string   // "standalone", "sentinel" or "cluster"
	Addrs   []string // the primaries; never empty
	Owners  []uint16 // by slot, an index into Addrs; nil except on a cluster
	Guessed bool     // learned from redirections alone, so Addrs may lack some primaries
}

// Redirect is a MOVED or ASK reply.
type Redirect struct {
	Addr string
	Ask  bool
}

// New chooses the topology for the backend URL. A plain address turns into a cluster when its server says so.
func New(dialer *link.Dialer, host Host, log *slog.Logger) Topology {
	if dialer.Settings.Sentinel != nil {
		return &sentinel{dialer: dialer, host: host, log: log, refresh: newSignal(), failures: map[string]bool{}}
	}
	return &seed{settings: &dialer.Settings, host: host, log: log, refresh: newSignal()}
}

type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
