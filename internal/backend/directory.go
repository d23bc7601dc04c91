package backend

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/backend/topology"
	"seawall/internal/base/clock"
)

// strayLifetime lets a node that left the routes answer what it was sent, and a slot's new owner join them.
// One that has stopped answering goes at once, so that its subscribers and blocked clients move on.
const strayLifetime = 10 * time.Second

var errLeft = errors.New("no longer a primary")

// directory keeps a node for each address that the topology names, and turns its maps into routes.
type directory struct {
	pool   *Pool
	routes atomic.Pointer[Routes]

	mu       sync.Mutex
	byAddr   map[string]*Node
	wantedAt map[*Node]clock.Time // when a route or a redirection last named it
}

func (d *directory) init(p *Pool) {
	d.pool, d.byAddr, d.wantedAt = p, map[string]*Node{}, map[*Node]clock.Time{}
}

// Publish implements topology.Host.
func (d *directory) Publish(m topology.Map) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := &Routes{Guessed: m.Guessed, Layout: m.Checksum(), kind: m.Kind, owners: m.Owners}
	for _, addr := range m.Addrs {
		next.Nodes = append(next.Nodes, d.node(addr))
	}
	if before := d.routes.Swap(next); before != nil {
		for _, n := range before.losers(next) {
			n.renewEpoch()
			if !next.Sharded() { // an old master must get no more writes
				d.drop(n)
			}
		}
	}
	d.pool.announce()
}

// Unresolved implements topology.Host. It routes to a node that is down.
func (d *directory) Unresolved(cause error, final bool) {
	if d.routes.Load() == nil {
		nobody := newNode(d.pool, d.pool.dialer.Settings.Sentinel.Master, 0)
		nobody.cancel(cause)
		d.routes.Store(&Routes{Nodes: []*Node{nobody}, kind: "sentinel"})
	}
	d.routes.Load().Nodes[0].breaker.Trip(cause)
	if final {
		d.pool.markAttempted()
	}
}

// Ask implements topology.Host.
func (d *directory) Ask(ctx context.Context, addr string, request []byte) ([]byte, error) {
	if n := d.find(addr); n != nil {
		if feed := n.feed.Load(); feed != nil {
			return link.First(feed.link.Do(ctx, link.Quick, request))
		}
	}
	w, _, err := auth.Open(ctx, &d.pool.dialer, addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }()
	return link.First(w.Exchange(ctx, request))
}

// Health implements topology.Host.
func (d *directory) Health(addr string) topology.Health {
	n := d.find(addr)
	if n == nil {
		return topology.Health{Down: true}
	}
	return topology.Health{Connected: n.feed.Load() != nil, Down: n.Outage() != nil, Member: n.Capabilities().Cluster}
}

func (d *directory) find(addr string) *Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byAddr[addr]
}

func (d *directory) all() []*Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.byAddr))
}

// ensure returns the node at an address, started.
func (d *directory) ensure(addr string) *Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.node(addr)
}

func (d *directory) node(addr string) *Node {
	n, p := d.byAddr[addr], d.pool
	if n == nil {
		n = newNode(p, addr, d.freeIndex())
		d.byAddr[addr] = n
		if p.ctx.Err() == nil {
			p.tasks.Go(func() {
				d.mu.Lock() // routes are published before the node reports anything
				p.tasks.Go((&watcher{node: n}).run)
				d.mu.Unlock()
				(&monitor{node: n}).run()
			})
		}
	}
	d.wantedAt[n] = clock.Now()
	return n
}

func (d *directory) freeIndex() (index int) {
	used := map[int]bool{}
	for _, n := range d.byAddr {
		used[n.index] = true
	}
	for used[index] {
		index++
	}
	return index
}

func (d *directory) drop(n *Node) {
	delete(d.byAddr, n.Addr)
	delete(d.wantedAt, n)
	n.links.close(errLeft)
}

func (d *directory) sweep(now clock.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range d.byAddr {
		if d.routes.Load().Has(n) {
			d.wantedAt[n] = now
		} else if now.Sub(d.wantedAt[n]) > strayLifetime || n.isKnown() && n.feed.Load() == nil {
			d.drop(n)
		}
	}
}

func (d *directory) close(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pool.cancel(cause)
	for _, n := range d.byAddr {
		n.links.close(cause)
	}
}
