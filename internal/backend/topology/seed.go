package topology

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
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
	silence silence
}

func (s *seed) Start() {
	s.current = &Map{Kind: "standalone", Addrs: s.settings.Addrs[:1]}
	s.host.Publish(*s.current)
}

func (s *seed) Refresh() { s.refresh.raise() }

func (s *seed) Lost() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.silence.lost(clock.Now())
}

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
			_ = s.askMember(ctx, s.memberToAsk(current, turn)) // Lost tells of failures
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
	if s.now().Owners != nil {
		return
	}
	err := s.askMember(ctx, addr)
	if err == nil {
		return
	}
	s.log.Warn("CLUSTER SLOTS gave no slots, so routes are learned from redirections", "node", addr, "cause", err)
	// A vendor's proxy may pass on a shard's INFO, and have no CLUSTER. One that forbids it is a member.
	if strings.HasPrefix(err.Error(), "NOPERM") {
		s.guess(slices.Repeat([]string{addr}, Slots))
	}
}

func (s *seed) Overheard(addr string, reply []byte) {
	if owners, _, _, err := parseSlots(addr, reply); err == nil {
		s.guess(owners)
	}
}

// guess publishes a first map that only redirections will keep up to date.
func (s *seed) guess(owners []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.Owners == nil {
		s.publish(owners, true)
	}
}

func (s *seed) askMember(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	before := s.now()
	reply, err := s.host.Ask(ctx, addr, resp.Command("CLUSTER", "SLOTS"))
	var owners, members []string
	var whole bool
	if err == nil {
		owners, members, whole, err = parseSlots(addr, reply)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.silence.failed(fmt.Errorf("no member tells the cluster's slots; %s: %w", addr, err), clock.Now())
		return err
	}
	s.silence.answered()
	if s.current != before { // a redirection is newer than this answer
		s.Refresh()
		return nil
	}
	slices.Sort(members)
	s.members = slices.Compact(members)
	s.publish(owners, !whole)
	return nil
}

// parseSlots reads a reply to CLUSTER SLOTS. whole is false if some primary's address is unknown.
func parseSlots(asked string, reply []byte) (owners, members []string, whole bool, _ error) {
	if resp.IsError(reply) {
		return nil, nil, false, errors.New(string(resp.Text(reply)))
	}
	owners, whole = make([]string, Slots), true
	for _, entry := range resp.Elements(reply) {
		first, last, addrs := parseSlotRange(asked, entry)
		for slot := first; slot <= last && len(addrs) > 0; slot++ {
			owners[slot], whole = addrs[0], whole && addrs[0] != unknownAddr
		}
		members = append(members, slices.DeleteFunc(addrs, func(addr string) bool { return addr == unknownAddr })...)
	}
	if len(members) == 0 {
		return nil, nil, false, errors.New("it names no primary")
	}
	for slot, owner := range owners {
		if owner == "" || owner == unknownAddr { // any member can say that nobody serves it, or who does
			owners[slot] = members[0]
		}
	}
	return owners, members, whole, nil
}

func (s *seed) Follow(from string, reply []byte) (Redirect, bool) {
	slot, addr, ok := parseRedirection(from, reply)
	to := Redirect{Addr: addr, Ask: resp.HasPrefix(reply, "-ASK ")}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok && hasUnknownHost(addr) {
		return s.followUnknown(slot, to)
	}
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

// followUnknown takes a redirection to a port on a host without a name, which may be any host. CLUSTER SLOTS does give
// its IP address, so the command goes to the slot's owner again until that has been read. An ASK is tried on the only
// member with that port, which redirects it in turn if it is not the one.
func (s *seed) followUnknown(slot int, to Redirect) (Redirect, bool) {
	if s.current.Owners == nil || s.current.Guessed {
		return Redirect{}, false
	}
	s.Refresh()
	port := to.Addr[len(unknownHost):]
	onPort := slices.DeleteFunc(slices.Clone(s.members), func(addr string) bool { return !strings.HasSuffix(addr, port) })
	if to.Ask && len(onPort) == 1 {
		return Redirect{Addr: onPort[0], Ask: true}, true
	}
	return Redirect{Addr: s.current.owner(slot)}, true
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
	s.host.Publish(*next)
	if !samePrimaries {
		s.log.Info("the cluster's primaries changed", "primaries", len(addrs))
	}
}
