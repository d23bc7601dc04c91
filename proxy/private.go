package proxy

// A session's side of its private links, and the commands that exist only there: subscriptions and MONITOR.

import (
	"slices"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/command"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/txn"
)

// privateTo returns the client's link to a node, a new one if need be.
func (s *session) privateTo(node *backend.Node, m mode) (*private.Link, error) {
	if s.phase == closed {
		return nil, errClientGone
	}
	if l := s.private.To(node, s.routes); l != nil {
		if node.Outage() != nil && l.Node() == node && !l.Listens() {
			return l, node.Refusal()
		}
		return l, nil
	}
	use := backend.ForClient
	if m >= stranger {
		use = backend.Once
	}
	return s.private.Open((*host)(s), node, s.who.group.Identity, use)
}

// releaseIfClean gives the links up when they hold no state and nothing is in flight.
func (s *session) releaseIfClean() {
	if len(s.private.Links) == 0 || s.flow.inFlight > 0 || s.resends.pending() || s.in.stream.active {
		return
	}
	s.correctTransaction()
	state := s.state()
	if state == plain && s.who.access != locked || state == pinned && s.blocking.stopped {
		s.releasePrivate(true)
	}
}

func (s *session) releasePrivate(clean bool) {
	s.private.Release(clean)
	s.dropMirrors()
	s.blocking.stopped = false
	if s.flow.waiters > 0 {
		s.flow.room.Broadcast()
	}
}

// followRoutes has the private links follow a change of primaries. Nothing is in flight.
func (s *session) followRoutes() {
	retired := func(l *private.Link) bool { return !s.routes.Has(l.Node()) }
	if s.state() <= pinned && !s.private.Target && slices.ContainsFunc(s.private.Links, retired) {
		s.releasePrivate(true)
	}
	s.hearEveryNode()
}

// host is a session as private.Host and cluster.Listener.
type host session

func (h *host) Lock()           { h.mu.Lock() }
func (h *host) Unlock()         { h.mu.Unlock() }
func (h *host) RESP3() bool     { return h.who.group.Identity.RESP3 }
func (h *host) Congested() bool { return (*session)(h).congested() }
func (h *host) Written()        { (*session)(h).advance() }

func (h *host) AwaitRoom(released *bool) {
	s := (*session)(h)
	s.awaitRoom(func() bool { return !*released && s.congested() })
}

func (h *host) Heard(heard private.Frame, frame []byte, oldest private.Request, batch *link.Batch) {
	s := (*session)(h)
	if s.mirrors != nil && heard.Command != "" {
		s.mirrors.Confirmed(heard.Command, heard.Channel)
	}
	switch heard.Kind {
	case private.PartialReply:
		s.replies.Write(&oldest.(*call).slot, frame)
	case private.Push:
		s.fence()
		s.replies.Push(frame)
	}
	s.touch(batch)
}

func (h *host) Notified(message []byte, batch *link.Batch) {
	h.Heard(private.Frame{Kind: private.Push}, message, nil, batch)
}

// Lost ends a client whose state was on the link. It learns that it has lost it from the end of its connection.
func (h *host) Lost(l *private.Link, batch *link.Batch) {
	s, p := (*session)(h), &h.private
	s.blocking.stopped = s.blocking.stopped && len(p.Links) > 0 // a later command may block on a new link
	if l.Listens() || l.Transaction != (txn.State{}) || p.Relaying || p.Target || p.Configured() || p.Unknown > 0 && l.Activity().Reads > 0 {
		s.enter(broken)
	}
	s.touch(batch)
}

func (h *host) MissedMessages(batch *link.Batch) {
	(*session)(h).enter(closing)
	(*session)(h).touch(batch)
}

func (s *session) monitor(c *call) {
	if l := s.private.Listener(); l != nil && l.Monitoring && c.mode < queuing {
		s.finishSilently(c) // Redis does not answer a second MONITOR
		return
	}
	c.spoils = true
	s.send(c)
}

// subscribe takes on the beginning or the end of subscriptions. The end concerns whichever links hold such ones, and
// all but those of shard channels are on one link.
func (s *session) subscribe(c *call) {
	var nodes []*backend.Node
	for _, l := range s.private.Links {
		if isShard := c.spec.Has(command.Channel); isShard && c.req.Len() == 1 && l.ShardChannels > 0 || !isShard && l.Channels+l.Patterns > 0 {
			nodes = append(nodes, l.Node())
		}
	}
	switch {
	case len(nodes) > 0:
	case c.spec.Has(command.Channel) && c.req.Len() > 1:
		nodes = append(nodes, s.routes.ForKey(c.req.Arg(1)))
	default:
		nodes = append(nodes, s.home())
	}
	for i, node := range nodes {
		if i > 0 {
			c = s.newCall(&c.req)
		}
		c.trip.node, c.slot.Silent = node, false // CLIENT REPLY does not silence confirmations
		s.private.Subscribing++
		s.send(c)
	}
}

// sawStateReply takes the reply to a command that concerns the connection.
func (s *session) sawStateReply(c *call, frame []byte) {
	switch {
	case c.spec.IsSubscription():
		s.private.Subscribing--
		if frame[0] != '-' && s.mirrors != nil {
			s.mirrors.Joined(c.spec.Name, cluster.KeyspaceNames(c.spec, &c.req), c.trip.node)
		}
	case c.spec == command.Watch && s.topology.traits().queuesHere && c.mode < subscribed:
		if frame[0] != '-' {
			s.txn.Watched(c.trip.node, c.trip.asking)
		} else if s.txn.WatchNode == nil {
			s.txn.End()
		}
	}
}

// mirrorInterval is how soon a primary that is new, or back, is listened to.
const mirrorInterval = 250 * time.Millisecond

// subscribeEverywhere takes on a subscription to a cluster's keyspace notifications.
func (s *session) subscribeEverywhere(c *call) {
	if s.mirrors == nil {
		s.mirrors = cluster.NewMirrors((*host)(s), s.home())
		s.keepMirrorsLater(s.mirrors)
	}
	s.fitMirrors()
	work, err := s.mirrors.Prepare(c.spec.Name, cluster.KeyspaceNames(c.spec, &c.req))
	if err != nil {
		s.finish(c, ownError(err.Error()))
		return
	}
	s.private.Subscribing++
	s.prepare(c, func() { work(s.srv.ctx) }, func(s *session, c *call) {
		s.private.Subscribing--
		s.subscribe(c)
	})
}

func (s *session) keepMirrorsLater(mirrors *cluster.Mirrors) {
	time.AfterFunc(mirrorInterval, func() {
		s.locked(func() {
			switch {
			case s.mirrors != mirrors:
			case mirrors.Empty() && s.private.Subscribing == 0:
				s.dropMirrors()
			case !s.srv.pool.Routes().Has(mirrors.Home): // as a replica, it would repeat its successor's events
				s.enter(closing)
			default:
				s.fitMirrors()
				s.keepMirrorsLater(mirrors)
			}
		})
	})
}

func (s *session) fitMirrors() {
	if err := s.mirrors.Fit(s.srv.pool.Routes(), s.who.group.Identity); err != nil {
		s.refused(refusedPrivate, err.Error())
		s.enter(closing)
	}
}

func (s *session) dropMirrors() {
	if s.mirrors != nil {
		s.mirrors.Close()
		s.mirrors = nil
	}
}
