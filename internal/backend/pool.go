// Package backend holds Seawall's connections to Redis.
//
//	Pool ── Routes ── Node ── Link      Group: the shared links of one identity
//
// A topology (a single address, Sentinel or Cluster) does one thing: it publishes Routes. All else is per node.
package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/conf"
	"seawall/internal/clock"
	"seawall/internal/status"
)

// Events tells the proxy what the nodes say. The methods are called on the backend's goroutines, and must not block.
type Events interface {
	// Invalidated: the key changed, in some database.
	Invalidated(key []byte)
	// Flushed: a database was emptied.
	Flushed()
	// TrackingLost: changes on the node may go unheard from now on.
	TrackingLost(*Node)
	// Reconnected: the node answers again, and anything may have changed on it.
	Reconnected(*Node)
	// Rerouted: some of the node's keys are now served elsewhere, and their changes go unheard.
	Rerouted(*Node)
	// Probed: the node's capabilities are new.
	Probed(*Node)
}

// Pool is every connection to one deployment.
type Pool struct {
	dialer  dialer
	lanes   int
	events  Events
	log     *slog.Logger
	ctx     context.Context
	cancel  context.CancelCauseFunc
	tasks   sync.WaitGroup
	door    *Group
	logins  chan *Group // the lanes that are free
	settled chan struct{}
	settle  func()
	refresh chan struct{}

	routes     atomic.Pointer[Routes]
	breaker    atomic.Bool
	private    atomic.Int64
	maxPrivate atomic.Int64

	lives atomic.Uint64 // the last that a node began

	mu          sync.Mutex
	groups      map[Identity]*Group
	lastGroupID uint64

	topology     sync.Mutex // orders changes of routes, and guards what follows
	nodes        map[string]*Node
	clusterAddrs []string // every member last heard of, replicas too
}

const maxLanes = 16

// NewPool prepares a pool. Start connects it.
func NewPool(cfg *conf.Config, tlsConfig *tls.Config, events Events, log *slog.Logger) *Pool {
	p := &Pool{
		dialer: dialer{cfg.Backend, tlsConfig}, lanes: cfg.Backend.Links, events: events, log: log,
		settled: make(chan struct{}), refresh: make(chan struct{}, 1),
		groups: map[Identity]*Group{}, nodes: map[string]*Node{},
	}
	if p.lanes == 0 { // fewer links make larger batches; a link's reader can keep about two cores busy
		p.lanes = min(max(runtime.GOMAXPROCS(0)/2, 1), maxLanes)
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.settle = sync.OnceFunc(func() { close(p.settled) })
	p.door = p.join(Identity{Role: Door})
	p.openLoginLanes()
	p.Reload(cfg)
	return p
}

// Start connects in the background.
func (p *Pool) Start() {
	p.topology.Lock()
	defer p.topology.Unlock()
	if p.dialer.settings.Sentinel != nil {
		p.startSentinel()
	} else {
		p.routes.Store(&Routes{Nodes: []*Node{p.node(p.dialer.settings.Addrs[0])}})
		p.tasks.Go(p.followCluster)
	}
	p.tasks.Go(p.sweep)
}

// Reload applies the settings that can change while running.
func (p *Pool) Reload(cfg *conf.Config) {
	p.breaker.Store(cfg.Defences.Breaker && !cfg.Shadow)
	p.maxPrivate.Store(int64(cfg.Limits.PrivateConnections))
}

// Settled is closed once the first attempt to reach Redis has ended, well or not.
func (p *Pool) Settled() <-chan struct{} { return p.settled }

// Routes returns the present routes. The pointer changes when they do.
func (p *Pool) Routes() *Routes { return p.routes.Load() }

// JoinOwn returns the group for Seawall's own work in a database.
func (p *Pool) JoinOwn(node *Node, db int) (*Group, error) {
	return p.Join(Identity{Auth: node.facts.Load().auth, DB: db, Own: true})
}

var errShutDown = errors.New("shutting down")

// Close ends every connection and waits for the pool's goroutines.
func (p *Pool) Close() {
	p.topology.Lock()
	p.cancel(errShutDown)
	for _, n := range p.nodes {
		n.close(errShutDown)
	}
	p.topology.Unlock()
	p.settle()
	p.tasks.Wait()
}

// node returns the node at an address, started. The caller holds p.topology.
func (p *Pool) node(addr string) *Node {
	n := p.nodes[addr]
	if n == nil {
		used := map[int]bool{}
		for _, other := range p.nodes {
			used[other.index] = true
		}
		index := 0
		for used[index] {
			index++
		}
		n = p.newNode(addr, index)
		p.nodes[addr] = n
		if p.ctx.Err() == nil {
			p.tasks.Go(func() {
				p.topology.Lock() // routes are published before the node reports anything
				p.tasks.Go(n.watch)
				p.topology.Unlock()
				n.keepOwnLink()
			})
		}
	}
	n.wantedAt.Store(int64(clock.Now()))
	return n
}

// drop closes a node. The caller holds p.topology.
func (p *Pool) drop(n *Node) {
	delete(p.nodes, n.Addr)
	n.close(errLeft)
}

// refreshSoon has the topology looked at again.
func (p *Pool) refreshSoon() { nudge(p.refresh) }

// strayLifetime lets a node that left the routes answer what it was sent, and a slot's new owner join them.
// One that has stopped answering goes at once, so that its subscribers and blocked clients move on.
const strayLifetime = 10 * time.Second

func (p *Pool) sweep() {
	for ; p.ctx.Err() == nil; sleep(p.ctx, time.Second) {
		now := clock.Now()
		p.sweepGroups(now)
		p.topology.Lock()
		for _, n := range p.nodes {
			if slices.Contains(p.Routes().Nodes, n) {
				n.wantedAt.Store(int64(now))
			} else if now.Sub(clock.Time(n.wantedAt.Load())) > strayLifetime || n.isKnown() && n.own.Load() == nil {
				p.drop(n)
			}
		}
		p.topology.Unlock()
	}
}

// Status describes the primaries.
func (p *Pool) Status() status.Backend {
	routes := p.Routes()
	s := status.Backend{Topology: "standalone"}
	if routes.Cluster {
		s.Topology = "cluster"
	} else if p.dialer.settings.Sentinel != nil {
		s.Topology = "sentinel"
	}
	slots := make([]int, len(routes.Nodes))
	for _, owner := range routes.owners {
		slots[owner]++
	}
	for i, n := range routes.Nodes {
		node := n.status(slots[i])
		s.Nodes, s.Ready = append(s.Nodes, node), s.Ready || node.Up && node.Capabilities.Probed
	}
	return s
}

// Links counts the open connections that carry clients' commands.
func (p *Pool) Links() (shared, private int) {
	p.topology.Lock()
	nodes := slices.Collect(maps.Values(p.nodes))
	p.topology.Unlock()
	for _, n := range nodes {
		for _, l := range n.allLinks() {
			if l.group != nil {
				shared++
			}
		}
	}
	return shared, int(p.private.Load())
}
