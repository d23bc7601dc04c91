package backend

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"seawall/conf"
	"seawall/internal/clock"
)

// Identity is all the state of a shared connection.
type Identity struct {
	Auth  conf.Secret // the encoded AUTH command; empty for none
	DB    int
	RESP3 bool
	Role  Role
	Own   bool // for Seawall's own work, so it may stay signed in by Seawall's certificate

	loginLane int
}

// Role keeps apart connections that have the same credentials.
type Role uint8

// The roles.
const (
	Data Role = iota
	// Scratch links carry SELECT, HELLO and their like, so that Redis judges them. No data command follows there.
	Scratch
	// Door links carry clients' logins, one at a time, and nothing that depends on who is logged in.
	Door
	// Single links serve one client once, and open with AUTH at most: a busy or locked Redis accepts that.
	Single
)

// maxGroups bounds the identities in use: users times databases times protocols.
const maxGroups = 10_000

var errTooManyIdentities = errors.New("over 10000 combinations of credentials, database and protocol are in use")

// Group is the shared links of one identity, a few for each node.
type Group struct {
	Identity Identity
	ID       uint64 // never reused

	pool    *Pool
	scratch *Group
	links   atomic.Pointer[[]*Link] // by node index and lane
	grow    sync.Mutex
	users   atomic.Int64
	leftAt  atomic.Int64 // when a user last left
	permits atomic.Pointer[Permits]
	probing atomic.Bool
}

// Join returns the identity's group. Its links stay open, however idle, until every user has called Leave: a
// connection outlives a change of its password, and a new one would not.
func (p *Pool) Join(identity Identity) (*Group, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups[identity] == nil && len(p.groups) >= maxGroups {
		return nil, errTooManyIdentities
	}
	return p.join(identity), nil
}

func (p *Pool) join(identity Identity) *Group {
	g := p.groups[identity]
	if g == nil {
		p.lastGroupID++
		g = &Group{Identity: identity, ID: p.lastGroupID, pool: p}
		g.links.Store(new([]*Link))
		if identity.Role == Data {
			g.scratch = p.join(Identity{Auth: identity.Auth, Own: identity.Own, Role: Scratch})
		}
		p.groups[identity] = g
	}
	g.users.Add(1)
	return g
}

// Leave undoes Join. The group goes on working for whoever still holds it.
func (g *Group) Leave() {
	g.leftAt.Store(int64(clock.Now()))
	g.users.Add(-1)
}

// Database returns the identity's database.
func (g *Group) Database() int { return g.Identity.DB }

// Scratch returns the group with the same credentials and the role Scratch.
func (g *Group) Scratch() *Group { return g.scratch }

func (p *Pool) sweepGroups(now clock.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for identity, g := range p.groups {
		if g.users.Load() == 0 && now.Sub(clock.Time(g.leftAt.Load())) > idleLifetime {
			delete(p.groups, identity)
			if g.scratch != nil {
				g.scratch.Leave()
			}
		}
	}
}

// Send queues count requests on the link that the lane picks. Requests with the same node and lane keep their order.
func (g *Group) Send(node *Node, lane uint64, raw []byte, receiver Receiver, count int, patience Patience) error {
	if g.Identity.Role == Door {
		go g.pool.logIn(node, bytes.Clone(raw), receiver, count)
		return nil
	}
	link, err := g.Link(node, lane)
	if err != nil {
		return err
	}
	if link.SendMany(raw, receiver, count, patience) == nil {
		return nil
	}
	// The link died just now. Nothing was written, so its successor can take the request.
	if link, err = g.Link(node, lane); err != nil {
		return err
	}
	return link.SendMany(raw, receiver, count, patience)
}

// Do is Link.Do on one of the group's links.
func (g *Group) Do(ctx context.Context, node *Node, patience Patience, requests ...[]byte) ([][]byte, error) {
	link, err := g.Link(node, 0)
	if err != nil {
		return nil, err
	}
	return link.Do(ctx, patience, requests...)
}

// Link returns a live link to the node, which may still be connecting.
func (g *Group) Link(node *Node, lane uint64) (*Link, error) {
	i := node.index * g.pool.lanes
	if g.Identity.Role == Data && g.pool.lanes > 1 {
		i += int(lane % uint64(g.pool.lanes))
	}
	if link := g.live(node, i); link != nil {
		return link, nil
	}
	if err := node.Refusal(); err != nil {
		return nil, err
	}
	g.grow.Lock()
	defer g.grow.Unlock()
	if link := g.live(node, i); link != nil {
		return link, nil
	}
	link := node.newLink(g.Identity)
	link.group = g
	if err := node.start(link, nil); err != nil {
		return nil, err
	}
	links := slices.Clone(*g.links.Load())
	links = append(links, make([]*Link, max(i+1-len(links), 0))...)
	links[i] = link
	g.links.Store(&links)
	return link, nil
}

func (g *Group) live(node *Node, i int) *Link {
	if links := *g.links.Load(); i < len(links) && links[i] != nil && links[i].node == node && !links[i].dead.Load() {
		return links[i]
	}
	return nil
}
