package backend

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/tracking"
)

// Sender sends requests by links that no client holds.
type Sender interface {
	// Send is link.Link's. Requests with the same node and lane keep their order.
	Send(node *Node, lane uint64, raw []byte, receiver link.Receiver, count int, patience link.Patience) error
}

// Group is the shared links of one identity, a few for each node.
type Group struct {
	Identity auth.Identity
	// Scope is the same for all groups whose reads get the same replies: one ACL user, database and protocol.
	Scope uint64

	login  *login // nil in a group that carries no data
	lanes  int
	links  atomic.Pointer[[]*Link] // by node index and lane
	grow   sync.Mutex
	users  atomic.Int64
	leftAt clock.Atomic // when a user last left
}

func newGroup(identity auth.Identity, lanes int) *Group {
	g := &Group{Identity: identity, lanes: lanes}
	g.links.Store(new([]*Link))
	return g
}

// Leave undoes Join. The group goes on working for whoever still holds it.
func (g *Group) Leave() {
	g.leftAt.Store(clock.Now())
	g.users.Add(-1)
	g.login.validator.users.Add(-1)
}

// Database returns the identity's database.
func (g *Group) Database() int { return g.Identity.DB }

// Validator returns the sender with the same credentials on which Redis judges SELECT, HELLO and their like. No data
// command follows there.
func (g *Group) Validator() Sender { return g.login.validator }

// Account returns the ACL user that the credentials stand for.
func (g *Group) Account() *Account { return g.login.account }

// SignedIn records that a client has just proved the credentials to Redis.
func (g *Group) SignedIn() {
	g.login.clients.Add(1)
	g.login.rejected.Store(false)
	g.login.expired.Store(false)
}

// Unshared reports whether each client needs connections of its own, since the credentials may expire, after which no
// new one could be opened for it. That holds if only one client has ever signed in with them, and for what is plainly a
// token: the connections of a pool often have the same.
func (g *Group) Unshared() bool {
	return g.Identity.User != "" && (g.login.clients.Load() == 1 || g.Identity.IsToken())
}

// Send implements Sender.
func (g *Group) Send(node *Node, lane uint64, raw []byte, receiver link.Receiver, count int, patience link.Patience) error {
	l, err := g.Link(node, lane)
	if err != nil {
		return err
	}
	return l.Send(raw, receiver, count, patience)
}

// Do is link.Link's, on one of the group's links.
func (g *Group) Do(ctx context.Context, node *Node, patience link.Patience, requests ...[]byte) ([][]byte, error) {
	l, err := g.Link(node, 0)
	if err != nil {
		return nil, err
	}
	return l.Do(ctx, patience, requests...)
}

// Stalled reports whether a request on the lane would wait behind one that the node is holding back.
func (g *Group) Stalled(node *Node, lane uint64) bool {
	l := g.live(node, g.place(node, lane))
	return l != nil && l.stalled.Load()
}

// Admitted reports whether Redis still lets the group's credentials in, as far as a direct connection would know: one
// that has signed in with them is open. If none is, it opens one. Copies are a user's, so without this a client whose
// password was revoked could go on reading those that other clients of that user keep fresh.
func (g *Group) Admitted(node *Node, lane uint64) bool {
	if g.Identity.Command == "" {
		return true
	}
	l, err := g.Link(node, lane)
	return err == nil && l.signedIn.Load()
}

// WasAdmitted is Admitted for a node that went away at a time.
func (g *Group) WasAdmitted(node *Node, lane uint64, since clock.Time) bool {
	if !g.login.rejected.Load() {
		return true
	}
	links, i := *g.links.Load(), g.place(node, lane)
	return i < len(links) && links[i] != nil && links[i].signedIn.Load() && (!links[i].Dead() || since.Sub(links[i].FailedAt()) < tracking.Bound)
}

func (g *Group) place(node *Node, lane uint64) int {
	if g.lanes == 1 {
		return node.index
	}
	return node.index*g.lanes + int(lane%uint64(g.lanes))
}

// Link returns a live link to a node that takes requests. It may still be connecting.
func (g *Group) Link(node *Node, lane uint64) (*Link, error) {
	i := g.place(node, lane)
	if l := g.live(node, i); l != nil && node.Outage() == nil {
		return l, nil
	}
	if err := node.Refusal(); err != nil {
		return nil, err
	}
	g.grow.Lock()
	defer g.grow.Unlock()
	if l := g.live(node, i); l != nil {
		return l, nil
	}
	l := node.links.prepare(spareKey{Identity: g.Identity}, g)
	if err := node.links.start(l, l.connect); err != nil {
		return nil, err
	}
	links := slices.Clone(*g.links.Load())
	links = append(links, make([]*Link, max(i+1-len(links), 0))...)
	links[i] = l
	g.links.Store(&links)
	return l, nil
}

func (g *Group) live(node *Node, i int) *Link {
	if links := *g.links.Load(); i < len(links) && links[i] != nil && links[i].node == node && !links[i].Dead() {
		return links[i]
	}
	return nil
}
