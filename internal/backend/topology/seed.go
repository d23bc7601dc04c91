package topology

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/resp"
)

const (
	refreshEvery     = 2 * time.Second
	refreshWhileDown = 200 * time.Millisecond // to see a replica take over
	refreshGap       = 50 * time.Millisecond
)

// seed is the topology of a plain address: one server, or the cluster that it is a member of.
type seed struct {
	settings *conf.Backend
	host     Host
	log      *slog.Logger
	refresh  signal

	mu      sync.Mutex
	current *Map
	members []string // every one last heard of, replicas too
}

func (s *seed) Start() {
	s.current = &Map{Kind: "standalone", Addrs: s.settings.Addrs[:1]}
	s.host.Publish(*s.current)
}

func (s *seed) Refresh() { s.refresh.raise() }

func (s *seed) now() *Map {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *seed) Run(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		pause := refreshEvery
		if slices.ContainsFunc(s.now().Addrs, func(addr string) bool { return s.host.Health(addr).Down }) {
			pause = refreshWhileDown
		}
		select {
		case <-ctx.Done():
		case <-s.refresh:
		case <-time.After(pause):
		}
		if current := s.now(); current.Owners != nil || s.host.Health(current.Addrs[0]).Member {
			s.askMember(ctx, s.memberToAsk(current, turn))
			time.Sleep(refreshGap)
		}
	}
}

// memberToAsk takes the live primaries in turn, so that one frozen or cut off member cannot hide a failover.
func (s *seed) memberToAsk(current *Map, turn int) string {
	addrs := slices.DeleteFunc(slices.Clone(current.Addrs), func(addr string) bool { return !s.host.Health(addr).Connected })
	if len(addrs) == 0 {
		s.mu.Lock()
		addrs = slices.Concat(s.members, s.settings.Addrs)
		s.mu.Unlock()
	}
	return addrs[turn%len(addrs)]
}

func (s *seed) FoundMember(ctx context.Context, addr string) {
	if s.now().Owners == nil && !s.askMember(ctx, addr) {
		s.log.Warn("CLUSTER SLOTS gave no slots, so routes are learned from redirections", "node", addr)
	}
}

func (s *seed) askMember(ctx context.Context, addr string) bool {
	ctx, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	before := s.now()
	reply, err := s.host.Ask(ctx, addr, resp.Command("CLUSTER", "SLOTS"))
	if err != nil || resp.IsError(reply) {
		return false
	}
	owners, members := make([]string, Slots), []string(nil)
	for _, entry := range resp.Elements(reply) {
		first, last, addrs := parseSlotRange(addr, entry)
		members = append(members, addrs...)
		for slot := first; slot <= last && len(addrs) > 0; slot++ {
			owners[slot] = addrs[0]
		}
	}
	if len(members) == 0 {
		return false
	}
	for slot, owner := range owners {
		if owner == "" { // any member can say that nobody serves it
			owners[slot] = members[0]
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != before { // a redirection is newer than this answer
		s.Refresh()
		return true
	}
	slices.Sort(members)
	s.members = slices.Compact(members)
	s.publish(owners, false)
	return true
}

func (s *seed) Follow(from string, reply []byte) (Redirect, bool) {
	slot, addr, ok := parseRedirection(from, reply)
	to := Redirect{Addr: addr, Ask: resp.HasPrefix(reply, "-ASK ")}
	s.mu.Lock()
	defer s.mu.Unlock()
	if current := s.current; ok && !to.Ask && current.owner(slot) != addr {
		owners := make([]string, Slots)
		for i := range owners {
			owners[i] = current.owner(i)
		}
		owners[slot] = addr
		s.publish(owners, current.Guessed || current.Owners == nil)
		s.Refresh()
	}
	return to, ok
}

func (m *Map) owner(slot int) string {
	if m.Owners == nil {
		return m.Addrs[0]
	}
	return m.Addrs[m.Owners[slot]]
}

// publish makes a map from each slot's owner, unless it is the one in force. The caller holds the lock.
func (s *seed) publish(owners []string, guessed bool) {
	// Ordered by address, so that a SCAN cursor keeps its meaning while slots move.
	addrs := slices.Compact(slices.Sorted(slices.Values(slices.Compact(slices.Clone(owners)))))
	next := &Map{Kind: "cluster", Addrs: slices.Clone(addrs), Owners: make([]uint16, Slots), Guessed: guessed}
	for slot, owner := range owners {
		if slot > 0 && owner == owners[slot-1] {
			next.Owners[slot] = next.Owners[slot-1]
		} else {
			next.Owners[slot] = uint16(slices.Index(addrs, owner))
		}
	}
	before := s.current
	samePrimaries := before.Owners != nil && slices.Equal(before.Addrs, next.Addrs)
	if samePrimaries && slices.Equal(before.Owners, next.Owners) && before.Guessed == guessed {
		return
	}
	s.current = next
	if s.host.Publish(*next); !samePrimaries {
		s.log.Info("the cluster's primaries changed", "primaries", len(addrs))
	}
}
