// Package topology finds out which servers are the primaries, and follows them as that changes. It deals in addresses
// alone: the connections belong to its Host.
package topology

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"strings"
	"time"

	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
)

// Topology is one way of finding the primaries.
type Topology interface {
	// Start publishes a first map, or reports why it has none.
	Start()
	// Run follows changes until ctx ends.
	Run(ctx context.Context)
	// Refresh has the primaries looked up again soon.
	Refresh()
	// Lost returns why changes can no longer be followed, or nil.
	Lost() error
	// FoundMember is told of a server that says it is in a cluster. It returns once the slots have been asked for.
	FoundMember(ctx context.Context, addr string)
	// Overheard takes a server's reply to CLUSTER SLOTS that Seawall could not have asked for with its own credentials.
	Overheard(addr string, reply []byte)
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
	Guessed bool     // learned from redirections alone, or some primary has no address, so Addrs may lack some
}

// Checksum changes when a slot moves to another address.
func (m *Map) Checksum() uint32 {
	text := []byte(strings.Join(m.Addrs, " "))
	for _, owner := range m.Owners {
		text = binary.BigEndian.AppendUint16(text, owner)
	}
	return crc32.ChecksumIEEE(text)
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

// lostAfter is for how long no source has to answer before the topology counts as lost. One slow member or Sentinel
// does not make it so.
const lostAfter = 5 * time.Second

// silence is the failures since a source last answered. There are none until one has: that is a matter of settings.
type silence struct {
	heard bool
	since clock.Time
	cause error
}

func (s *silence) answered() { *s = silence{heard: true} }

func (s *silence) failed(cause error, now clock.Time) {
	if s.heard {
		s.since, s.cause = cmp.Or(s.since, now), cause
	}
}

func (s *silence) lost(now clock.Time) error {
	if now.Sub(s.since) < lostAfter {
		return nil
	}
	return s.cause
}

type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
