package route

import (
	"errors"
	"slices"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/txn"
)

// Links is one client's view of the backend: which node has a key, and the links that lead there.
type Links struct {
	Routes  *backend.Routes  // under which the requests in flight were sent
	Mirrors *cluster.Mirrors // nil unless the client listens to a cluster's keyspace notifications

	conn   *client.Conn
	mode   *client.Mode
	onPush func() // is called before the client gets a message

	// shared are the links that have carried the requests in flight. Later requests follow them, dead or alive, so that
	// none can overtake another on a new link.
	shared []sharedLink

	stopped       bool // Redis has been told that the client has left
	stopScheduled bool
}

type sharedLink struct {
	group *backend.Group
	*backend.Link
}

var errClientGone = errors.New("the client has gone")

// UseRoutes takes up the present routes.
func (l *Links) UseRoutes() {
	l.Routes = l.conn.Pool.Routes()
	l.conn.In.Limits = l.Routes.Any().Limits()
	l.conn.In.Limits.Unauthenticated = l.mode.Access == client.Unchecked || l.mode.Access == client.Locked
}

// FollowRoutes takes up new routes, and has the private links follow a change of primaries. Nothing is in flight.
func (l *Links) FollowRoutes() {
	l.UseRoutes()
	retired := func(p *private.Link) bool { return !l.Routes.Has(p.Node()) }
	if l.mode.State() <= plan.Pinned && !l.mode.Private.Target && slices.ContainsFunc(l.mode.Private.Links, retired) {
		l.Release(true)
	}
	l.HearEveryNode()
}

// NodeFor returns the node for a command whose first key, if it has one, is given.
func (l *Links) NodeFor(r *request.Request, key []byte) *backend.Node {
	switch {
	case r.Mode >= plan.Subscribed:
	case key != nil:
		return l.Routes.ForKey(key)
	case r.Spec.Has(command.Channel|command.Unknown) && r.Args.Len() > 1: // for an unknown command a guess, which MOVED corrects
		return l.Routes.ForKey(r.Args.Arg(1))
	}
	return l.Home()
}

// Home returns the node for commands without keys.
func (l *Links) Home() *backend.Node {
	if p := l.mode.Private.Listener(); p != nil {
		return p.Node()
	}
	return l.Routes.Any()
}

// Own returns the client's private link to a node, or nil.
func (l *Links) Own(node *backend.Node) *private.Link { return l.mode.Private.To(node, l.Routes) }

// PrivateTo returns the client's link to a node, a new one if need be.
func (l *Links) PrivateTo(node *backend.Node, mode plan.Mode) (*private.Link, error) {
	if l.conn.Phase == client.Closed {
		return nil, errClientGone
	}
	if p := l.Own(node); p != nil {
		if node.Outage() != nil && p.Node() == node && !p.Listens() {
			return p, node.Refusal()
		}
		return p, nil
	}
	use := backend.ForClient
	if mode >= plan.Stranger {
		use = backend.Once
	}
	return l.mode.Private.Open((*host)(l), node, l.mode.Group.Identity, use)
}

func (l *Links) sharedTo(group *backend.Group, node *backend.Node) (*backend.Link, error) {
	for _, used := range l.shared {
		if used.group == group && used.Node() == node {
			if node.Outage() != nil {
				return used.Link, node.Refusal()
			}
			return used.Link, nil
		}
	}
	next, err := group.Link(node, l.conn.ID)
	if err == nil {
		l.shared = append(l.shared, sharedLink{group, next})
	}
	return next, err
}

// SendBehind sends a request of Seawall's own right behind one that has just been sent, and drops its reply.
func (l *Links) SendBehind(r *request.Request, raw []byte) {
	if p := l.Own(r.Trip.Node); p != nil && r.Trip.IsPrivate() && r.Group == l.mode.Group && l.mode.State() < plan.Queuing && !l.conn.In.Stream.Active {
		_ = p.Send(raw, link.Ignore{}, 1, link.Quick)
	} else if shared, err := l.sharedTo(r.Group, r.Trip.Node); err == nil {
		_ = shared.Send(raw, link.Ignore{}, 1, link.Quick)
	}
}

// HearEveryNode links a client in BCAST mode to each primary. It must not miss any of them unawares.
func (l *Links) HearEveryNode() {
	for _, node := range l.Routes.Nodes {
		if !l.mode.Private.Tracking.Broadcast {
			return
		}
		if _, err := l.PrivateTo(node, plan.Exact); err != nil {
			l.conn.Enter(client.Closing)
		}
	}
}

// Release gives up the private links. Unless they are clean, they are closed.
func (l *Links) Release(clean bool) {
	l.mode.Private.Release(clean)
	l.DropMirrors()
	l.stopped = false
	l.conn.Signal()
}

// DropMirrors stops listening to the other primaries' notifications.
func (l *Links) DropMirrors() {
	if l.Mirrors != nil {
		l.Mirrors.Close()
		l.Mirrors = nil
	}
}

// Listener returns what mirrors pass their messages to.
func (l *Links) Listener() cluster.Listener { return (*host)(l) }

// stopGrace is how long a command that may not be blocking at all goes on after its client has left.
const stopGrace = time.Second

// StopAfterEnd is for a client that has left while a command of its may be blocking. The link's input is ended at once
// only if that can cost nothing which Redis would have run: neither the commands behind an unknown one, nor a WAIT
// whose markers are still on their way.
func (l *Links) StopAfterEnd() {
	conn := l.conn
	if r := conn.Barrier; r == nil && conn.In.Exhausted() || r != nil && r.Blocks && !r.Spec.Has(command.Conn) {
		l.StopBlocking()
		return
	}
	if serial := conn.Replies.Serial(); !l.stopScheduled {
		l.stopScheduled = true
		time.AfterFunc(stopGrace, func() {
			conn.Locked(func() {
				l.stopScheduled = false
				if conn.Replies.Serial() == serial && l.mode.OpenEnded > 0 && conn.Replies.Idle() {
					l.StopBlocking()
				}
			})
		})
	}
}

// StopBlocking ends the client's wait. Redis sees the end of input just as it would have without Seawall, so an element
// is either in a reply or still in its list.
func (l *Links) StopBlocking() {
	for _, p := range l.mode.Private.Links {
		l.stopped = true
		p.Spoil()
		p.HalfClose()
	}
}

// maxUnwritten is how far input that is passed on as it comes may run ahead of Redis.
const maxUnwritten = 256 << 10

// outrunsRedis reports whether such input must wait for its link. None goes to one that is still connecting: if Redis
// turned that away, the request could not be sent again.
func (l *Links) outrunsRedis() bool {
	return slices.ContainsFunc(l.mode.Private.Links, func(p *private.Link) bool { return !p.Connected() || p.Unwritten() > maxUnwritten })
}

// PassOn sends more of a streamed request. If the link is dead, the request hears of it.
func (l *Links) PassOn(r *request.Request, data []byte) {
	r.Trip.PassedOn = true
	if p := l.Own(r.Trip.Node); p != nil {
		_ = p.Send(data, nil, 0, link.Forever)
	}
}

// Relay passes a command on with nobody to count its replies. The first one turns the link into a pipe.
func (l *Links) Relay(args *resp.Request) {
	set := &l.mode.Private
	if !set.Relaying {
		p, err := l.PrivateTo(l.Home(), l.mode.Current())
		if err != nil {
			l.conn.Reply(ErrorReply(l.Home(), err, false))
			l.conn.Enter(client.Broken)
			return
		}
		p.Spoil()
		p.Unframe()
		set.Relaying = true
		l.mode.OpenEnded++
	}
	if len(set.Links) == 0 || set.Links[0].Send(args.Raw, nil, 0, link.Forever) != nil {
		l.conn.Enter(client.Broken)
	}
}

// host is Links as private.Host and cluster.Listener.
type host Links

func (h *host) Lock()           { h.conn.Lock() }
func (h *host) Unlock()         { h.conn.Unlock() }
func (h *host) RESP3() bool     { return h.mode.Group.Identity.RESP3 }
func (h *host) Congested() bool { return h.conn.Congested() }
func (h *host) Written()        { h.conn.Advance() }

func (h *host) AwaitRoom(released *bool) {
	h.conn.WaitWhile(func() bool { return !*released && h.conn.Congested() })
}

func (h *host) Heard(heard private.Frame, frame []byte, oldest private.Request, batch *link.Batch) {
	if h.Mirrors != nil && heard.Command != "" {
		h.Mirrors.Confirmed(heard.Command, heard.Channel)
	}
	switch heard.Kind {
	case private.PartialReply:
		h.conn.Replies.Write(&oldest.(*request.Request).Slot, frame)
	case private.Push:
		if h.mode.Node.Hears(frame) {
			h.onPush()
			h.conn.Replies.Push(frame)
		}
	}
	h.conn.Touch(batch)
}

func (h *host) Notified(message []byte, batch *link.Batch) {
	h.Heard(private.Frame{Kind: private.Push}, message, nil, batch)
}

// Lost ends a client whose state was on the link. The end of its connection tells it that it has lost that state.
func (h *host) Lost(l *private.Link, batch *link.Batch) {
	p := &h.mode.Private
	h.stopped = h.stopped && len(p.Links) > 0 // a later command may block on a new link
	if l.Listens() || l.Switching() || l.Transaction != (txn.State{}) || p.Relaying || p.Target || p.Configured() || p.Unknown > 0 && l.Activity().Reads > 0 {
		h.conn.Enter(client.Broken)
	}
	h.conn.Touch(batch)
}

func (h *host) MissedMessages(batch *link.Batch) {
	h.conn.Enter(client.Closing)
	h.conn.Touch(batch)
}
