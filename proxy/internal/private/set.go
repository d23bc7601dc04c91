// Package private is the connections to Redis that one client has to itself: one, or on a cluster one for each node.
//
// While a client holds any, all its commands go by them. They return to the pool only if nothing has changed them.
// The host's lock guards everything here.
package private

import (
	"bytes"
	"slices"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

// Host is the client's session.
type Host interface {
	sync.Locker
	// These are called with the lock.
	RESP3() bool
	Heard(heard Frame, frame []byte, oldest Request, batch *link.Batch)
	Congested() bool
	AwaitRoom(released *bool)
	Written()
	Lost(l *Link, batch *link.Batch)
}

// Request is a client's command.
type Request interface {
	link.Receiver
	// Expects returns the command whose reply is due and its number of arguments, or nil for one of Seawall's own.
	Expects() (*command.Spec, int)
}

// Tracking is the client's own CLIENT TRACKING.
type Tracking struct {
	On         bool
	Broadcast  bool  // it tracks prefixes, and not the keys that it has read
	RedirectID int64 // the client that gets its invalidations, if another does
}

// Set is a client's links, and the state that they hold for it. The zero value is empty.
type Set struct {
	Links    []*Link
	Tracking Tracking
	// Unknown counts commands that have, or may yet have, changed a connection in ways that Seawall does not know.
	Unknown     int
	Subscribing int  // unanswered (un)subscriptions
	Relaying    bool // bytes are relayed, and replies no longer counted
	Kept        bool // for WAIT
	SignsOut    bool // each link gets RESET first, as the client is not known to be let in
	Target      bool // of another client's invalidations

	setup [][]byte // requests that bring a new link into the client's state
	next  []byte   // a request that is to precede the next command, on whichever link that takes
}

// Configured reports whether a new link needs more than the client's identity.
func (s *Set) Configured() bool { return len(s.setup) > 0 }

// Subscriptions sums those of all links.
func (s *Set) Subscriptions() (sum Subscriptions) {
	for _, l := range s.Links {
		sum = Subscriptions{sum.Channels + l.Channels, sum.Patterns + l.Patterns, sum.ShardChannels + l.ShardChannels}
	}
	return sum
}

// Listener returns the first link on which the client listens, or nil.
func (s *Set) Listener() *Link {
	if i := slices.IndexFunc(s.Links, (*Link).Listens); i >= 0 {
		return s.Links[i]
	}
	return nil
}

// To returns the link for a node, or nil. After a failover of one server that is still the old link: the state is on
// it, so its loss must be felt and not worked round.
func (s *Set) To(node *backend.Node, routes *backend.Routes) *Link {
	for _, l := range s.Links {
		if l.Node() == node || !routes.Sharded() {
			return l
		}
	}
	return nil
}

// Open adds a link to a node that has none.
func (s *Set) Open(host Host, node *backend.Node, identity auth.Identity, use backend.Use) (*Link, error) {
	l := &Link{host: host, set: s}
	var err error
	if l.Link, err = node.Acquire(identity, use, (*owner)(l)); err != nil {
		return nil, err
	}
	s.Links = append(s.Links, l)
	if s.SignsOut && use == backend.ForClient {
		_ = l.Send(reset, link.Ignore{}, 1, link.Quick)
	}
	for _, request := range s.setup {
		l.Change(request)
	}
	return l, nil
}

var reset = resp.Command("RESET")

// maxSetup bounds the settings that are replayed on a new link. Clients send one or two.
const maxSetup = 32

// Configure has every link that is opened from now on get the request.
func (s *Set) Configure(request []byte) {
	s.setup = append(s.setup[max(len(s.setup)-maxSetup, 0):], request)
}

// Repeat keeps the links in one state. The one that has had the request is left out.
func (s *Set) Repeat(request []byte, except *Link) {
	for _, l := range s.Links {
		if l != except {
			l.Change(request)
		}
	}
}

// Precede has a request sent just before the next command.
func (s *Set) Precede(request []byte) { s.next = bytes.Clone(request) }

// TakePreceding returns that request, if any, and leaves it to the caller. A command that goes to several nodes needs it on each.
func (s *Set) TakePreceding() (request []byte) {
	request, s.next = s.next, nil
	return request
}

// Release gives up the links. Unless they are clean, they are closed.
func (s *Set) Release(clean bool) {
	for _, l := range s.Links {
		l.released = true
		if !clean || l.Switching() {
			l.Spoil()
		}
		l.Release()
	}
	clear(s.Links)
	s.Links = s.Links[:0]
}

// Link is one of a client's links.
type Link struct {
	*backend.Link
	Conversation
	// CoversWrites is set once a WAIT on it covers the client's earlier writes.
	CoversWrites bool

	host     Host
	set      *Set
	released bool

	lastSwitch Request // nil once Redis has confirmed it
	nextDB     int
	refused    bool // a SELECT has failed, so later replies are from another database than their requests name
}

// Switch announces a SELECT that later commands do not wait for.
func (l *Link) Switch(request Request, db int) { l.lastSwitch, l.nextDB = request, db }

// Switching reports whether Redis has yet to confirm the database that the client is taken to be in.
func (l *Link) Switching() bool { return l.lastSwitch != nil }

// selected takes the reply to a SELECT on a link that is switching.
func (l *Link) selected(request Request, frame []byte) {
	switch {
	case !bytes.Equal(frame, resp.OK):
		l.refused = true
		l.Close()
	case request == l.lastSwitch:
		l.lastSwitch = nil
		l.Selected(l.nextDB)
	}
}

// Change sends a request of Seawall's own, after which the link can serve no other client.
func (l *Link) Change(request []byte) {
	l.Spoil()
	_ = l.Send(request, link.Ignore{}, 1, link.Quick)
}

// Forward sends a client's command, which is count requests.
func (l *Link) Forward(raw []byte, request Request, count int, patience link.Patience) error {
	if next := l.set.next; next != nil {
		l.set.next = nil
		_ = l.Send(next, link.Ignore{}, 1, link.Quick)
	}
	return l.Send(raw, request, count, patience)
}

// owner is a link as link.Owner.
type owner Link

func (o *owner) Intercept(frame []byte, oldest link.Receiver, batch *link.Batch) bool {
	o.host.Lock()
	defer o.host.Unlock()
	if o.released {
		return frame[0] == '>'
	}
	heard := Frame{Kind: Push}
	request, _ := oldest.(Request)
	if !o.set.Relaying {
		var spec *command.Spec
		var arguments int
		if request != nil {
			spec, arguments = request.Expects()
		}
		heard = o.Hear(frame, o.host.RESP3(), spec, arguments)
		if oldest == nil {
			heard.Kind = Push
		}
		if l := (*Link)(o); l.Switching() && !l.refused && spec == command.Select && heard.Kind == LastReply {
			l.selected(request, frame)
		}
	}
	if o.refused { // the SELECT stays the oldest request, and fails with the link
		return true
	}
	if heard.Kind != LastReply || heard.Command != "" {
		o.host.Heard(heard, frame, request, batch)
	}
	return heard.Kind != LastReply
}

func (o *owner) Congested() bool {
	o.host.Lock()
	defer o.host.Unlock()
	return !o.released && o.host.Congested()
}

func (o *owner) AwaitRoom() {
	o.host.Lock()
	defer o.host.Unlock()
	o.host.AwaitRoom(&o.released)
}

func (o *owner) Written() {
	o.host.Lock()
	defer o.host.Unlock()
	o.host.Written()
}

func (o *owner) Lost(batch *link.Batch) {
	o.host.Lock()
	defer o.host.Unlock()
	if l := (*Link)(o); !l.released {
		l.released, l.set.Links = true, slices.DeleteFunc(l.set.Links, func(other *Link) bool { return other == l })
		o.host.Lost(l, batch)
	}
}
