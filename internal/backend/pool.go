// Package backend holds Seawall's connections to Redis.
//
//	Pool ── Routes ── Node ── Link      Group: the shared links of one identity
//
// A topology says which addresses are primaries, and the pool keeps a Node for each. A node has a breaker, one
// connection of Seawall's own that proves it alive and hears its invalidations, and the links that carry clients'
// commands.
package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"seawall/conf"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/backend/topology"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/memory"
	"seawall/internal/base/resp"
)

// Events tells the proxy what the nodes say. The methods are called on the backend's goroutines, and must not block.
type Events interface {
	// Invalidated: the key changed in some database.
	Invalidated(key []byte)
	// Flushed: a database was emptied or swapped.
	Flushed()
	// Unreachable: some node does not answer. It is repeated for as long as that lasts.
	Unreachable()
	// Recovered: a node answers again after an outage.
	Recovered()
	// Emptied: a node has been replaced by one without its keys.
	Emptied()
	// Probed: the node's capabilities are new.
	Probed(*Node)
}

// Options are what a pool needs beside its configuration.
type Options struct {
	TLS    *tls.Config
	Dial   func(ctx context.Context, network, addr string) (net.Conn, error) // nil for the real network
	Events Events
	Log    *slog.Logger
	Memory *memory.Budget
	// Descriptors returns how many connections to Redis the process has room for.
	Descriptors func() int64
}

// Pool is every connection to one deployment.
type Pool struct {
	Options
	dialer   link.Dialer
	lanes    int
	topology topology.Topology
	config   atomic.Pointer[conf.Config]

	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup

	nodes        directory
	groups       groupTable
	logins       logins
	links        atomic.Int64
	private      atomic.Int64  // of those, the ones that clients hold or held
	deleting     atomic.Int64  // clients' deletes that are unanswered
	incarnations atomic.Uint64 // the last that a node began

	askingForCluster sync.Mutex
	askedForCluster  atomic.Bool
	crossSlot        []atomic.Uint64 // by command.Spec.ID

	attempted     chan struct{}
	markAttempted func()
	changed       atomic.Pointer[chan struct{}]
}

const maxLanes = 16

// NewPool prepares a pool. Start connects it.
func NewPool(cfg *conf.Config, options Options) *Pool {
	p := &Pool{Options: options, dialer: link.Dialer{Settings: cfg.Backend, TLS: options.TLS, Open: options.Dial}, lanes: cfg.Backend.Links}
	if p.lanes == 0 { // fewer links make larger batches; a link's reader can keep about two cores busy
		p.lanes = min(max(runtime.GOMAXPROCS(0)/2, 1), maxLanes)
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.attempted, p.crossSlot = make(chan struct{}), make([]atomic.Uint64, len(command.Specs()))
	p.markAttempted = sync.OnceFunc(func() { close(p.attempted) })
	p.changed.Store(new(make(chan struct{})))
	p.nodes.init(p)
	p.groups.init(p)
	p.logins.init()
	p.topology = topology.New(&p.dialer, &p.nodes, p.Log)
	p.Reload(cfg)
	return p
}

// Start connects in the background.
func (p *Pool) Start() {
	p.topology.Start()
	p.tasks.Go(func() { p.topology.Run(p.ctx) })
	p.tasks.Go(func() {
		for problem := ""; p.ctx.Err() == nil; sleep(p.ctx, time.Second) {
			problem = p.logControl(problem)
			p.nodes.sweep(clock.Now())
			if p.Routes().Any().Outage() == nil { // during one, the groups are the memory of who may sign in
				p.groups.sweep(clock.Now().Add(-groupLifetime))
			}
		}
	})
}

// Reload applies the settings that can change while running.
func (p *Pool) Reload(cfg *conf.Config) { p.config.Store(cfg) }

// Attempted is closed once the first attempt to reach Redis has ended, well or not.
func (p *Pool) Attempted() <-chan struct{} { return p.attempted }

// Routes returns the present routes. The pointer changes when they do.
func (p *Pool) Routes() *Routes { return p.nodes.routes.Load() }

// Changed returns a channel that is closed when the routes next change, or an outage begins or ends.
func (p *Pool) Changed() <-chan struct{} { return *p.changed.Load() }

func (p *Pool) announce() { close(*p.changed.Swap(new(make(chan struct{})))) }

// Join returns the identity's group. Its links stay open, however idle, until every user has called Leave: a
// connection outlives a change of its password, and a new one would not.
func (p *Pool) Join(identity auth.Identity) (*Group, error) { return p.groups.join(identity) }

// JoinOwn returns the group for Seawall's own work in a database.
func (p *Pool) JoinOwn(db int) (*Group, error) {
	return p.Join(auth.Identity{Credentials: auth.Own, DB: db})
}

// AskAsOwn sends one request as Seawall's own user, and waits for the reply.
func (p *Pool) AskAsOwn(ctx context.Context, node *Node, db int, request []byte) ([]byte, error) {
	group, err := p.JoinOwn(db)
	if err != nil {
		return nil, err
	}
	defer group.Leave()
	return link.First(group.Do(ctx, node, link.Quick, request))
}

// Accepted reports whether Redis has lately accepted the credentials, and let them into the database.
func (p *Pool) Accepted(credentials auth.Credentials, db int) bool {
	return p.groups.accepted(credentials, db)
}

// Rejected records that Redis no longer accepts the credentials.
func (p *Pool) Rejected(credentials auth.Credentials) { p.groups.reject(credentials) }

// RightsChanged has every user's rights probed again.
func (p *Pool) RightsChanged() { p.groups.forgetRights() }

// Logins returns the sender on which Redis checks clients' credentials.
func (p *Pool) Logins() Sender { return &p.logins }

// FindCluster takes the identity of a client that has just signed in. Without a password of its own Seawall cannot tell a
// cluster's member from a lone server, and would pass one node's DBSIZE or SCAN off as the whole. So it asks as the
// first such client.
func (p *Pool) FindCluster(identity auth.Identity) {
	node := p.Routes().Any()
	if c := node.Capabilities(); p.askedForCluster.Load() || !c.NeedsPassword || c.CredentialsBad == "" || p.Routes().kind != "standalone" {
		return
	}
	p.askingForCluster.Lock()
	defer p.askingForCluster.Unlock()
	if p.askedForCluster.Load() {
		return
	}
	defer p.askedForCluster.Store(true)
	if l, err := node.Acquire(auth.Identity{Credentials: identity.Credentials}, Once, nil); err == nil {
		defer l.Release()
		if reply, err := link.First(l.Do(node.whileUp(), link.Quick, slotsQuery)); err == nil {
			p.topology.Overheard(node.Addr, reply)
		}
	}
}

// Redirect is a MOVED or ASK reply.
type Redirect struct {
	Node *Node
	Ask  bool
}

// Follow reads a MOVED or ASK reply that came from a node, and updates the routes for a MOVED. The reply must be
// Redis's own and not a script's: Seawall logs in at the address that it names.
func (p *Pool) Follow(from *Node, reply []byte) (Redirect, bool) {
	if !resp.HasPrefix(reply, "-MOVED ") && !resp.HasPrefix(reply, "-ASK ") {
		return Redirect{}, false
	}
	// Without the right to ask, a redirection is the only sign of a cluster. Otherwise it is a script's own error.
	if c := from.Capabilities(); c.Probed && !c.Cluster && (c.Info || c.Hello) && !p.Routes().Sharded() {
		return Redirect{}, false
	}
	to, ok := p.topology.Follow(from.Addr, reply)
	if !ok {
		return Redirect{}, false
	}
	return Redirect{p.nodes.ensure(to.Addr), to.Ask}, true
}

var errShutDown = errors.New("shutting down")

// Close ends every connection and waits for the pool's goroutines.
func (p *Pool) Close() {
	p.nodes.close(errShutDown)
	p.markAttempted()
	p.announce()
	p.tasks.Wait()
}

// Connections counts all that are open.
func (p *Pool) Connections() int64 { return p.links.Load() }

// Links counts the open connections that carry clients' commands.
func (p *Pool) Links() (shared, private int) {
	for _, n := range p.nodes.all() {
		for _, l := range n.links.all() {
			if l.group != nil {
				shared++
			}
		}
	}
	return shared, int(p.private.Load())
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
