package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
)

// maxSpares bounds the pooled links of one identity on one node.
const maxSpares = 256

// Use says what a link that is not shared is for.
type Use uint8

// The uses.
const (
	// ForClient links are a client's private ones.
	ForClient Use = iota
	// Once links serve one client and are not pooled. They open with the identity alone, which a busy or locked Redis accepts.
	Once
	// forQuestions links carry Seawall's questions about a client, one at a time.
	forQuestions
	forSeawall
)

type spareKey struct {
	auth.Identity
	use Use
}

// Link is a connection to a node, with what the pool knows of it.
type Link struct {
	*link.Link
	node  *Node
	key   spareKey
	group *Group // nil unless shared
	born  clock.Time

	spoiled  atomic.Bool
	stalled  atomic.Bool
	signedIn atomic.Bool
	clientID atomic.Int64

	spare bool              // guarded by the link set's lock
	times breaker.LinkTimes // belongs to the watcher
}

// Node returns the node at the other end.
func (l *Link) Node() *Node { return l.node }

// ClientID returns Redis's id for a private link, or 0 if it is not known.
func (l *Link) ClientID() int64 { return l.clientID.Load() }

// SignedIn reports whether Redis has accepted the link's identity.
func (l *Link) SignedIn() bool { return l.signedIn.Load() }

// Spoil keeps a private link from ever serving another client.
func (l *Link) Spoil() { l.spoiled.Store(true) }

// Selected records that a private link is now in another database, so that it goes back to that one's pool.
func (l *Link) Selected(db int) {
	l.node.links.mu.Lock()
	defer l.node.links.mu.Unlock()
	l.key.DB = db
}

// Release gives up a link that was acquired. The caller vouches that, unless it was spoiled, it is as it was.
func (l *Link) Release() { l.node.links.release(l) }

// sawError keeps a link that Redis is about to close out of the pool, where it would fail the next client.
func (l *Link) sawError(frame []byte) {
	if resp.HasPrefix(frame, "-ERR Protocol error") {
		l.Spoil()
	}
	l.node.sawError(frame)
}

func (l *Link) isPrivate() bool { return l.group == nil && l.key.use <= Once }

// connect dials and takes on the link's identity. No client's command is written until Redis has agreed to all of it.
func (l *Link) connect(ctx context.Context) (*netio.Conn, error) {
	n, d := l.node, &l.node.pool.dialer
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	up := n.whileUp()
	defer context.AfterFunc(up, func() { cancel(context.Cause(up)) })()
	defer time.AfterFunc(time.Duration(link.VerySlow)*d.Settings.Timeout, func() { cancel(breaker.ErrSilent) }).Stop()
	w, err := d.Dial(ctx, n.Addr)
	if err != nil {
		return nil, err
	}
	var greeting []byte
	switch {
	case !l.isPrivate() || l.key.use != ForClient:
	case n.Capabilities().Client:
		greeting = auth.AskID
	default:
		greeting = auth.Ping
	}
	id, err := l.key.Assume(ctx, d, w, greeting)
	if err != nil {
		_ = w.Close()
		return nil, err
	}
	l.clientID.Store(id)
	l.signedIn.Store(true)
	return w.Conn, nil
}

// LimitError is a refusal by Seawall itself, with Redis in good health.
type LimitError struct{ text string }

func (e *LimitError) Error() string { return e.text }

var errNoDescriptor = &LimitError{"no file descriptor is left for another connection to Redis; raise ulimit -n"}

// Acquire returns a link for the owner alone: a clean one from the pool, or a new one. The owner may be nil.
func (n *Node) Acquire(identity auth.Identity, use Use, owner link.Owner) (*Link, error) {
	if err := n.Refusal(); err != nil {
		return nil, err
	}
	key := spareKey{identity, use}
	if l := n.links.takeSpare(key, owner); l != nil {
		return l, nil
	}
	l := n.links.prepare(key, nil)
	l.SetOwner(owner)
	return l, n.links.start(l, l.connect)
}

// linkSet is all of a node's links, and the pool of those that nobody holds.
type linkSet struct {
	node *Node

	mu     sync.Mutex
	open   map[*Link]struct{}
	spares map[spareKey][]*Link
}

func (s *linkSet) init(n *Node) {
	s.node, s.open, s.spares = n, map[*Link]struct{}{}, map[spareKey][]*Link{}
}

func (s *linkSet) prepare(key spareKey, group *Group) *Link {
	l := &Link{node: s.node, key: key, group: group, born: clock.Now()}
	l.Link = link.New(s.node.ctx, link.Options{Memory: s.node.pool.Memory, OnError: l.sawError})
	return l
}

func (s *linkSet) start(l *Link, connect func(context.Context) (*netio.Conn, error)) error {
	err := s.add(l, connect)
	if err == nil {
		return nil
	}
	l.Close()
	if limit := (*LimitError)(nil); errors.As(err, &limit) {
		s.closeUnused()
	}
	return err
}

func (s *linkSet) add(l *Link, connect func(context.Context) (*netio.Conn, error)) error {
	n, p := s.node, s.node.pool
	s.mu.Lock()
	defer s.mu.Unlock()
	switch limit := int64(p.config.Load().Limits.PrivateConnections); {
	case n.ctx.Err() != nil:
		return context.Cause(n.ctx)
	case l.isPrivate() && p.private.Load() >= limit:
		return &LimitError{fmt.Sprintf("all %d private connections are in use; see limits.private_connections", limit)}
	case l.group == nil && l.key.use != forSeawall && p.links.Load() >= p.Descriptors():
		return errNoDescriptor
	}
	s.open[l] = struct{}{}
	s.count(l, 1)
	p.tasks.Go(func() {
		broke := l.Run(connect)
		s.forget(l)
		if !broke {
			return
		}
		n.CheckSoon()
		if refusal := (*link.Refusal)(nil); errors.As(l.Cause(), &refusal) && link.IsFull(refusal.Reply) {
			s.closeUnused()
		}
	})
	return nil
}

func (s *linkSet) count(l *Link, change int64) {
	s.node.pool.links.Add(change)
	if l.isPrivate() {
		s.node.pool.private.Add(change)
	}
}

func (s *linkSet) forget(l *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, l)
	s.count(l, -1)
	if l.spare {
		l.spare, s.spares[l.key] = false, slices.DeleteFunc(s.spares[l.key], func(other *Link) bool { return other == l })
	}
	if len(s.spares[l.key]) == 0 {
		delete(s.spares, l.key)
	}
}

func (s *linkSet) takeSpare(key spareKey, owner link.Owner) *Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	for links := s.spares[key]; len(links) > 0; {
		l := links[len(links)-1]
		links, l.spare = links[:len(links)-1], false
		s.spares[key] = links
		if l.spoiled.Load() {
			l.Close()
		}
		// A link that dies from here on tells the owner.
		l.SetOwner(owner)
		if !l.Dead() {
			return l
		}
		l.SetOwner(nil)
	}
	return nil
}

func (s *linkSet) release(l *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.SetOwner(nil)
	if l.spoiled.Load() || l.Dead() || l.key.use == Once || len(s.spares[l.key]) >= maxSpares {
		l.Close()
		return
	}
	l.spare, s.spares[l.key] = true, append(s.spares[l.key], l)
}

func (s *linkSet) all() []*Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

// stillAnswer reports whether the shared link that was last heard from is heard from again. A node that has died ends
// its links, which settles that at once.
func (s *linkSet) stillAnswer() bool {
	var witness *Link
	var last link.Activity
	for _, l := range s.all() {
		if activity := l.Activity(); l.group != nil && !l.Dead() && activity.ReadAt > last.ReadAt {
			witness, last = l, activity
		}
	}
	if witness == nil {
		return false
	}
	if !last.Busy {
		_ = witness.Send(ping, link.Ignore{}, 1, link.Quick)
	}
	for began := clock.Now(); !witness.Dead() && clock.Now().Sub(began) < silentAfter; time.Sleep(time.Millisecond) {
		if witness.Activity().Reads != last.Reads {
			return true
		}
	}
	return false
}

// Each connection takes one of Redis's maxclients from others, so those that no client needs are soon closed. One
// spare stays for longer, so that the occasional transaction needs no new connection.
const (
	spareLifetime = time.Second
	idleLifetime  = 30 * time.Second
)

// closeIfUnused closes a link that has been idle for so long, unless a client needs it.
func (s *linkSet) closeIfUnused(l *Link, idle time.Duration) {
	if idle < spareLifetime {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch spares := s.spares[l.key]; {
	case l.group != nil:
		if l.group.users.Load() == 0 && idle >= 5*spareLifetime && !l.Activity().Busy {
			l.Close()
		}
	case l.spare && (idle >= idleLifetime || l != spares[len(spares)-1]):
		l.Close()
	}
}

// closeUnused makes room for a link that is needed.
func (s *linkSet) closeUnused() {
	for _, l := range s.all() {
		s.closeIfUnused(l, idleLifetime)
	}
}

func (s *linkSet) failBefore(moment clock.Time, cause error) {
	for _, l := range s.all() {
		if l.born < moment {
			l.Fail(cause)
		}
	}
}

func (s *linkSet) close(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.node.cancel(cause)
	for l := range s.open {
		l.Fail(cause)
	}
}
