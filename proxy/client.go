package proxy

// The CLIENT commands speak of Seawall's clients. Redis still gets each command, or a harmless form of it, to check its
// syntax and the user's right to it.

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/private"
)

func (s *session) client(c *call) {
	last := string(c.req.Arg(c.req.Len() - 1))
	switch c.spec.Name {
	case "client|reply":
		s.clientReply(c)
		return
	case "client|unblock", "client|tracking":
		s.clientWithPeer(c)
		return
	case "client|getredir", "client|trackinginfo":
		c.then = s.onSuccess(s.withOwnRedirectID)
		fallthrough
	case "client|caching":
		s.forward(c)
		return
	case "client|id":
		c.then = unlessError(func([]byte) []byte { return resp.Int(int64(s.id)) })
	case "client|getname":
		c.then = s.onSuccess(func([]byte) []byte {
			if s.who.client.Name == "" {
				return resp.Nil(s.who.group.Identity.RESP3)
			}
			return resp.Bulk(s.who.client.Name)
		})
	case "client|setname":
		c.then = s.onSuccess(func(reply []byte) []byte { s.setName(last); return reply })
	case "client|setinfo":
		field := &s.who.libVersion
		if c.req.Is(2, "lib-name") {
			field = &s.who.libName
		}
		c.then = s.onSuccess(func(reply []byte) []byte { *field = last; return reply })
	case "client|info":
		c.then = unlessError(func([]byte) []byte { return s.report(s.describe().Line()) })
	case "client|list":
		s.listClients(c)
	case "client|kill":
		s.killClients(c)
	case "client|no-evict", "client|no-touch", "client|import-source":
		c.then = s.configure(c, func() {})
	}
	s.validate(c)
}

// clientReply drops replies in Seawall: Redis's own silence would leave writes unconfirmed to the policy.
func (s *session) clientReply(c *call) {
	on, off, skip := c.req.Is(2, "on"), c.req.Is(2, "off"), c.req.Is(2, "skip")
	if on || off || skip {
		c.replace(resp.Command("CLIENT", "REPLY", "ON"))
	}
	c.then = s.onSuccess(func(reply []byte) []byte {
		wasOff, _ := s.replies.Silenced()
		c.slot.Silent = !on
		s.replies.Silence(off || skip && wasOff, skip && !wasOff)
		return reply
	})
	s.forward(c)
}

// configure makes a then that keeps the client on private links, each of which gets the request.
func (s *session) configure(c *call, change func()) func([]byte) []byte {
	request, node := bytes.Clone(c.outgoing().Raw), c.trip.node
	return s.onSuccess(func(reply []byte) []byte {
		s.private.Configure(request)
		s.private.Repeat(request, s.private.To(node, s.routes))
		change()
		return reply
	})
}

// redirectPosition returns that of the id in a CLIENT TRACKING, or one past the end.
func redirectPosition(req *resp.Request) (position int) {
	for position = 4; position < req.Len() && !req.Is(position-1, "redirect"); position++ {
		if req.Is(position-1, "prefix") {
			position++
		}
	}
	return position
}

// clientWithPeer takes on CLIENT UNBLOCK or TRACKING, whose ids must be turned into Redis's.
func (s *session) clientWithPeer(c *call) {
	tracking, position := c.spec.Name == "client|tracking", 2
	if tracking {
		position = redirectPosition(&c.req)
	}
	var id int64
	if position < c.req.Len() {
		id, _ = resp.ParseInt(c.req.Arg(position))
	}
	var peer *backend.Link
	s.prepare(c, func() {
		if id > 0 && c.mode < stranger { // a stranger must have no effect on another client
			peer = s.srv.findPeer(id, tracking)
		}
	}, func(s *session, c *call) {
		if theirs := clientcmd.Nobody; id > 0 {
			if peer != nil {
				theirs, c.trip.node = strconv.FormatInt(peer.ClientID(), 10), peer.Node()
			}
			c.rewrite(0, func(i int, arg []byte) []byte {
				if i == position {
					return []byte(theirs)
				}
				return arg
			})
		}
		if tracking {
			s.track(c, id)
		}
		s.send(c)
	})
}

// findPeer returns a client's private link, once Redis's id for it is known. To receive invalidations, the client is
// given one.
func (srv *Server) findPeer(id int64, asTarget bool) *backend.Link {
	other := srv.session(uint64(id))
	if other == nil {
		return nil
	}
	l := other.linkForPeer(asTarget)
	for deadline := clock.Now().Add(srv.acting.Load().Backend.Timeout); l != nil && l.ClientID() == 0; time.Sleep(time.Millisecond) {
		if !asTarget || l.Dead() || clock.Now() > deadline {
			return nil
		}
	}
	return l
}

func (s *session) linkForPeer(asTarget bool) *backend.Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	var l *private.Link
	switch blocked := s.flow.barrier; {
	case s.phase == closed:
	case asTarget:
		l, _ = s.privateTo(s.home(), s.mode())
		if l != nil {
			s.private.Target = true
		}
	case blocked != nil && blocked.blocks:
		l = s.private.To(blocked.trip.node, s.routes)
	}
	if l == nil {
		return nil
	}
	l.Spoil() // its id must never come to mean another client
	return l.Link
}

// track prepares a CLIENT TRACKING, whose invalidations go to the client redirectID if that is not 0. It is Redis's own,
// on the client's private links. On a cluster they have to act as one.
func (s *session) track(c *call, redirectID int64) {
	var next private.Tracking
	if c.req.Is(2, "on") {
		next = private.Tracking{On: true, RedirectID: redirectID}
		for i := 3; i < c.req.Len(); i++ {
			next.Broadcast = next.Broadcast || c.req.Is(i, "bcast") && !c.req.Is(i-1, "prefix")
		}
	}
	var links []*private.Link
	configure := s.configure(c, func() {
		s.private.Tracking = next
		s.hearEveryNode()
		if next.Broadcast && len(s.private.Links) > 1 {
			links = slices.Clone(s.private.Links)
		}
	})
	c.spoils, c.then = true, func(reply []byte) []byte {
		reply = configure(reply)
		for _, l := range links { // every node tracks before the client is told so; losing one closes the client
			_, _ = l.Do(s.srv.ctx, link.Quick, resp.Command("PING"))
		}
		return reply
	}
}

// hearEveryNode links a client in BCAST mode to each primary. It must not miss any of them unawares.
func (s *session) hearEveryNode() {
	for _, node := range s.routes.Nodes {
		if !s.private.Tracking.Broadcast {
			return
		}
		if _, err := s.privateTo(node, exact); err != nil {
			s.enter(closing)
		}
	}
}

// caching keeps a CLIENT CACHING on a cluster for the next command, whose node is not known yet.
func (s *session) caching(c *call) {
	if !s.private.Tracking.On {
		s.forward(c)
		return
	}
	s.private.Precede(c.req.Raw)
	s.finish(c, resp.OK)
}

// withOwnRedirectID puts Seawall's id for the target of invalidations in the place of Redis's.
func (s *session) withOwnRedirectID(reply []byte) []byte {
	switch id := s.private.Tracking.RedirectID; {
	case id == 0:
		return reply
	case reply[0] == ':':
		return resp.Int(id)
	default:
		return clientcmd.Replace(reply, "redirect", func([]byte) []byte { return resp.Int(id) })
	}
}

// forgetInClient tells a client that caches to drop what a redirected call reads: its CLIENT CACHING stayed behind.
func (s *session) forgetInClient(c *call) {
	if off, skip := s.replies.Silenced(); !s.private.Tracking.On || !c.group.Identity.RESP3 || off || skip {
		return
	}
	reads := []*call{c}
	if c.exec != nil {
		reads = c.exec.members
	}
	var keys [][]byte
	for _, read := range reads {
		for _, position := range read.spec.AppendKeys(nil, &read.req) {
			if !read.spec.Has(command.Write | command.Conn) {
				keys = append(keys, resp.AppendBulk(nil, read.req.Arg(position)))
			}
		}
	}
	if len(keys) > 0 {
		push := resp.Array(resp.Bulk("invalidate"), resp.Array(keys...))
		push[0] = '>'
		s.reply(push)
	}
}

func (s *session) describe() *clientcmd.Description {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, who, subscriptions, listener := clock.Now(), &s.who, s.private.Subscriptions(), s.private.Listener()
	in, out := s.held()
	d := &clientcmd.Description{
		ID: s.id, Addr: s.conn.RemoteAddr().String(), LocalAddr: s.conn.LocalAddr().String(),
		Name: who.client.Name, User: who.group.Identity.User, LibName: who.libName, LibVersion: who.libVersion,
		Age: now.Sub(who.connectedAt), Idle: now.Sub(s.now), DB: who.group.Identity.DB, RESP3: who.group.Identity.RESP3,
		Channels: subscriptions.Channels, Patterns: subscriptions.Patterns, ShardChannels: subscriptions.ShardChannels,
		Monitoring: listener != nil && listener.Monitoring, Blocked: s.flow.barrier != nil && s.flow.barrier.blocks,
		Tracking: s.private.Tracking.On, RedirectID: s.private.Tracking.RedirectID, InMulti: s.txn.Open, Queued: s.txn.Len(),
		Input: s.in.backlog.Len(), Output: s.replies.Unsent(), Memory: in + out,
	}
	if who.lastCommand != nil {
		d.LastCommand = who.lastCommand.Name
	}
	return d
}

// report encodes text in the client's present protocol, which a HELLO in the same transaction may have changed.
func (s *session) report(text string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return resp.Verbatim(s.who.group.Identity.RESP3, text)
}

func (s *session) listClients(c *call) {
	filter := clientcmd.ReadFilter(&c.req)
	c.then = unlessError(func(reply []byte) []byte {
		if filter.AboutServers() {
			return s.report(string(resp.Text(reply)))
		}
		var text strings.Builder
		for _, other := range s.srv.allSessions() {
			if d := other.describe(); filter.Matches(d, other == s) {
				text.WriteString(d.Line())
			}
		}
		return s.report(text.String())
	})
}

func (s *session) killClients(c *call) {
	kill := clientcmd.ReadKill(&c.req)
	if kill.AboutServers() {
		return
	}
	c.replace(kill.Harmless)
	c.then = unlessError(func([]byte) []byte {
		var killed int64
		for _, other := range s.srv.allSessions() {
			if !kill.Matches(other.describe(), other == s) {
				continue
			}
			other.locked(func() {
				if other.phase != closed {
					killed++
				}
				other.enter(closing)
				if other != s {
					other.close()
				}
			})
		}
		return kill.Reply(killed)
	})
}
