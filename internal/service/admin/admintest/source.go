// Package admintest runs admin servers over a status.Source whose snapshots a test sets by hand.
// Only tests import it.
package admintest

import (
	"sync"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
)

// HostileKey is markup, a terminal escape, a line break, a direction override and invalid UTF-8.
const HostileKey = "<img src=x onerror=alert(1)>\x1b[2J\n\u202e\xff"

// HostileKeyText is how HostileKey must be shown.
const HostileKeyText = `<img src=x onerror=alert(1)>\x1b[2J\x0a\xe2\x80\xae\xff`

// Snapshot is everything that a Source reports.
type Snapshot struct {
	Totals   status.Totals
	Backend  status.Backend
	HotKeys  []status.HotKey
	BigKeys  []status.BigKey
	Families []status.Family
	Rules    []status.Rule
	Expiries []status.Expiry
}

// Source reports the last snapshot that it was given. The zero Source is a proxy that has seen nothing.
type Source struct {
	mu       sync.Mutex
	snapshot Snapshot
}

// Idle returns a source that has seen no traffic, in front of a real Redis.
func Idle(redis *testenv.RedisServer) *Source {
	node := status.Node{Network: "tcp", Addr: redis.Addr, Up: true}
	return &Source{snapshot: Snapshot{Backend: status.Backend{Topology: "standalone", Ready: true, Nodes: []status.Node{node}}}}
}

// Busy is Idle with something in every snapshot, and HostileKey wherever a client chooses the bytes.
func Busy(redis *testenv.RedisServer) *Source {
	node := redis.Addr
	totals := status.Totals{
		Commands: map[string]uint64{"get": 900, "set": 100}, Refusals: map[string]uint64{"too_many_clients": 2},
		Hits: 800, Misses: 100, Loads: 25, Clients: 7, SharedLinks: 2, PrivateLinks: 1,
	}
	totals.Outcomes[status.LeaseRefilled], totals.Outcomes[status.GateFiltered], totals.Outcomes[status.GateSpared] = 60, 15, 15
	totals.Outcomes[status.LeaseLed] = 25
	return &Source{snapshot: Snapshot{
		Totals:  totals,
		Backend: Idle(redis).Backend(),
		HotKeys: []status.HotKey{
			{Key: "product:1", Reads: 12400, Local: 6200, Size: 2048, Node: node, Rule: "product:*", Clients: []status.ClientShare{{Addr: "127.0.0.1", Name: "storefront", Share: 0.75}}},
			{Key: HostileKey, DB: 2, Reads: 150, Writes: 3, Node: node, Clients: []status.ClientShare{{Addr: "127.0.0.1", Name: HostileKey, Share: 1}}},
		},
		BigKeys: []status.BigKey{{Key: "feed", Type: "list", Elements: 80000, Node: node}, {Key: HostileKey, Type: "string", Bytes: 200 << 10, Node: node}},
		Families: []status.Family{
			{Shape: "product:*", Rule: "product:*", Verdict: "cache", Hits: 800, Misses: 100, Protected: true, Why: "its misses are refilled promptly"},
			{Shape: "page:*", Verdict: "cache", FillTime: 80 * time.Millisecond, Placeholder: []byte("no-such-page"), WritePlaceholder: true},
			{Shape: "session:*", Verdict: "state", Kind: "login", Evidence: []string{HostileKey}},
		},
		Rules: []status.Rule{{Match: "product:*", Cache: true, Matched: true, Commands: 900, Settings: []string{"jitter: -10%"}}, {Match: "prodcut:*", Cache: true}},
		Expiries: []status.Expiry{
			{At: time.Now().Add(time.Hour), Keys: 30, Defended: 30, Samples: 30},
			{At: time.Now().Add(150 * time.Minute), Keys: 90000, Defended: 110, Samples: 90000},
		},
	}}
}

// Change edits the snapshot. The edit must replace slices and maps, not write into them.
func (s *Source) Change(edit func(*Snapshot)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.snapshot)
}

func (s *Source) current() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot
}

// Totals implements status.Source.
func (s *Source) Totals() status.Totals { return s.current().Totals }

// Backend implements status.Source.
func (s *Source) Backend() status.Backend { return s.current().Backend }

// HotKeys implements status.Source.
func (s *Source) HotKeys() []status.HotKey { return s.current().HotKeys }

// BigKeys implements status.Source.
func (s *Source) BigKeys() []status.BigKey { return s.current().BigKeys }

// Families implements status.Source.
func (s *Source) Families() []status.Family { return s.current().Families }

// Rules implements status.Source.
func (s *Source) Rules() []status.Rule { return s.current().Rules }

// Expiries implements status.Source.
func (s *Source) Expiries() []status.Expiry { return s.current().Expiries }

// Explain knows the hot keys, and gives a declared one the first rule and family.
func (s *Source) Explain(db int, key []byte) status.Explanation {
	snapshot := s.current()
	e := status.Explanation{Key: string(key), DB: db, Shape: "*", Actions: []string{"DEL is sent as UNLINK."}, NoCopy: "no rule declares it as cache"}
	for _, hot := range snapshot.HotKeys {
		if hot.Key != e.Key || hot.DB != db {
			continue
		}
		e.Hot, e.Heat, e.Node = true, &hot, hot.Node
		if hot.Rule != "" {
			e.NoCopy = hot.NoCopy
			e.Declared, e.Rule, e.Family, e.Shape = true, &snapshot.Rules[0], &snapshot.Families[0], snapshot.Families[0].Shape
		}
	}
	return e
}
