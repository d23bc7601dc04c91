package verbs

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/request"
)

// Clients takes the CLIENT commands, which speak of Seawall's clients. Redis still gets each command, or a harmless
// form of it, to check its syntax and the user's right to it.
type Clients struct {
	*Parts
	// All lists the proxy's clients, oldest first.
	All func() []*Parts
}

// Take takes on a CLIENT command.
func (v *Clients) Take(r *request.Request) {
	conn, mode, last := v.Conn, v.Mode, string(r.Args.Arg(r.Args.Len()-1))
	switch r.Spec.Name {
	case "client|reply":
		v.reply(r)
		return
	case "client|unblock", "client|tracking":
		v.withPeer(r)
		return
	case "client|getredir", "client|trackinginfo":
		r.Then = conn.OnSuccess(v.withOwnRedirectID)
		fallthrough
	case "client|caching":
		v.Lane.Forward(r)
		return
	case "client|id":
		r.Then = request.UnlessError(func([]byte) []byte { return resp.Int(int64(conn.ID)) })
		v.Lane.Forward(r)
		return
	case "client|getname":
		r.Then = conn.OnSuccess(func([]byte) []byte {
			if mode.Client.Name == "" {
				return resp.Nil(mode.Group.Identity.RESP3)
			}
			return resp.Bulk(mode.Client.Name)
		})
	case "client|setname":
		r.Then = v.rename(r, last)
	case "client|setinfo":
		field := &mode.LibVersion
		if r.Args.Is(2, "lib-name") {
			field, mode.Library = &mode.LibName, client.LibraryNamed(last) // before 7.2 Redis refuses the command
		}
		r.Then = conn.OnSuccess(func(reply []byte) []byte { *field = last; return reply })
	case "client|info":
		r.Then = request.UnlessError(func([]byte) []byte { return v.report(v.describe().Line()) })
	case "client|list":
		v.list(r)
	case "client|kill":
		v.kill(r)
	case "client|no-evict", "client|no-touch", "client|import-source":
		r.Then = v.configure(r, func() {})
	}
	v.Validate(r)
}

// rename makes the Then of a CLIENT SETNAME. Where later commands do not wait for it, they have the name at once.
func (v *Clients) rename(r *request.Request, name string) func([]byte) []byte {
	if r.Alone {
		return v.Conn.OnSuccess(func(reply []byte) []byte { v.SetName(name); return reply })
	}
	old := v.Mode.Client.Name
	v.SetName(name)
	return func(reply []byte) []byte {
		v.Conn.Lock()
		defer v.Conn.Unlock()
		if resp.IsError(reply) && v.Mode.Client.Name == name {
			v.SetName(old)
		}
		return reply
	}
}

// reply drops replies in Seawall. If Redis fell silent itself, the policy would never see writes confirmed.
func (v *Clients) reply(r *request.Request) {
	on, off, skip := r.Args.Is(2, "on"), r.Args.Is(2, "off"), r.Args.Is(2, "skip")
	if on || off || skip {
		r.Replace(resp.Command("CLIENT", "REPLY", "ON"))
	}
	r.Then = v.Conn.OnSuccess(func(reply []byte) []byte {
		wasOff, _ := v.Conn.Replies.Silenced()
		r.Slot.Silent = !on
		v.Conn.Replies.Silence(off || skip && wasOff, skip && !wasOff)
		return reply
	})
	v.Lane.Forward(r)
}

// configure makes a Then that keeps the client on private links, each of which gets the request.
func (v *Clients) configure(r *request.Request, change func()) func([]byte) []byte {
	raw, node := bytes.Clone(r.Outgoing().Raw), r.Trip.Node
	return v.Conn.OnSuccess(func(reply []byte) []byte {
		v.Mode.Private.Configure(raw)
		v.Mode.Private.Repeat(raw, v.Lane.Own(node))
		change()
		return reply
	})
}

// withPeer takes on CLIENT UNBLOCK or TRACKING, whose ids must be turned into Redis's.
func (v *Clients) withPeer(r *request.Request) {
	tracking, position := r.Spec.Name == "client|tracking", 2
	if tracking {
		position = clientcmd.RedirectPosition(&r.Args)
	}
	var id int64
	if position < r.Args.Len() {
		id, _ = resp.ParseInt(r.Args.Arg(position))
	}
	var peer *backend.Link
	patience := v.Conn.Config.Backend.Timeout
	v.Conn.Prepare(r, func() {
		if id > 0 && r.Mode < plan.Stranger { // a stranger must have no effect on another client
			peer = v.findPeer(uint64(id), tracking, patience)
		}
	}, func(r *request.Request) {
		if theirs := clientcmd.Nobody; id > 0 {
			if peer != nil {
				theirs, r.Trip.Node = strconv.FormatInt(peer.ClientID(), 10), peer.Node()
			}
			r.RewriteArg(position, []byte(theirs))
		}
		if tracking {
			v.track(r, id)
		}
		v.Lane.Send(r)
	})
}

// findPeer returns a client's private link, once Redis's id for it is known. A client that is to receive invalidations
// is given one.
func (v *Clients) findPeer(id uint64, asTarget bool, patience time.Duration) *backend.Link {
	all := v.All()
	i := slices.IndexFunc(all, func(other *Parts) bool { return other.Conn.ID == id })
	if i < 0 {
		return nil
	}
	l := all[i].linkForPeer(asTarget)
	for deadline := clock.Now().Add(patience); l != nil && l.ClientID() == 0; time.Sleep(time.Millisecond) {
		if !asTarget || l.Dead() || clock.Now() > deadline {
			return nil
		}
	}
	return l
}

func (p *Parts) linkForPeer(asTarget bool) *backend.Link {
	p.Conn.Lock()
	defer p.Conn.Unlock()
	var l *private.Link
	switch blocked := p.Conn.Barrier; {
	case p.Conn.Phase == client.Closed:
	case asTarget:
		l, _ = p.Lane.PrivateTo(p.Lane.Home(), p.Mode.Current())
		p.Mode.Private.Target = p.Mode.Private.Target || l != nil
	case blocked != nil && blocked.Blocks:
		l = p.Lane.Own(blocked.Trip.Node)
	}
	if l == nil {
		return nil
	}
	l.Spoil() // its id must never come to mean another client
	return l.Link
}

// track prepares a CLIENT TRACKING, whose invalidations go to the client redirectID if that is not 0. The tracking is
// Redis's own, on the client's private links. On a cluster those have to act as one.
func (v *Clients) track(r *request.Request, redirectID int64) {
	var next private.Tracking
	if r.Args.Is(2, "on") {
		next = private.Tracking{On: true, RedirectID: redirectID}
		for i := 3; i < r.Args.Len(); i++ {
			next.Broadcast = next.Broadcast || r.Args.Is(i, "bcast") && !r.Args.Is(i-1, "prefix")
		}
	}
	var links []*private.Link
	configure := v.configure(r, func() {
		v.Mode.Private.Tracking = next
		v.Lane.HearEveryNode()
		if next.Broadcast && len(v.Mode.Private.Links) > 1 {
			links = slices.Clone(v.Mode.Private.Links)
		}
	})
	r.Spoils, r.Then = true, func(reply []byte) []byte {
		reply = configure(reply)
		for _, l := range links { // every node tracks before the client is told so; losing one closes the client
			_, _ = l.Do(v.Conn.Context, link.Quick, resp.Command("PING"))
		}
		return reply
	}
}

// Caching keeps a CLIENT CACHING on a cluster for the next command, whose node is not known yet.
func (v *Clients) Caching(r *request.Request) {
	if !v.Mode.Private.Tracking.On {
		v.Lane.Forward(r)
		return
	}
	v.Mode.Private.Precede(r.Args.Raw)
	v.Conn.Finish(r, resp.OK)
}

// withOwnRedirectID puts Seawall's id for the target of invalidations in the place of Redis's.
func (v *Clients) withOwnRedirectID(reply []byte) []byte {
	switch id := v.Mode.Private.Tracking.RedirectID; {
	case id == 0:
		return reply
	case reply[0] == ':':
		return resp.Int(id)
	default:
		return clientcmd.Replace(reply, "redirect", func([]byte) []byte { return resp.Int(id) })
	}
}

func (p *Parts) describe() *clientcmd.Description {
	conn, mode := p.Conn, p.Mode
	conn.Lock()
	defer conn.Unlock()
	now, identity, subscriptions, listener := clock.Now(), mode.Group.Identity, mode.Private.Subscriptions(), mode.Private.Listener()
	in, out := conn.Held(mode.Txn.Bytes())
	d := &clientcmd.Description{
		ID: conn.ID, Addr: conn.Socket.RemoteAddr().String(), LocalAddr: conn.Socket.LocalAddr().String(),
		Name: mode.Client.Name, User: identity.User, LibName: mode.LibName, LibVersion: mode.LibVersion,
		Age: now.Sub(mode.ConnectedAt), Idle: now.Sub(conn.Now), DB: identity.DB, RESP3: identity.RESP3,
		Channels: subscriptions.Channels, Patterns: subscriptions.Patterns, ShardChannels: subscriptions.ShardChannels,
		Monitoring: listener != nil && listener.Monitoring, Blocked: conn.Barrier != nil && conn.Barrier.Blocks,
		Tracking: mode.Private.Tracking.On, RedirectID: mode.Private.Tracking.RedirectID, InMulti: mode.Txn.Open, Queued: mode.Txn.Len(),
		Input: conn.In.Backlog.Len(), Output: conn.Replies.Unsent(), Memory: in + out,
	}
	if mode.LastCommand != nil {
		d.LastCommand = mode.LastCommand.Name
	}
	return d
}

// report encodes text in the client's present protocol, which a HELLO in the same transaction may have changed.
func (v *Clients) report(text string) []byte {
	v.Conn.Lock()
	defer v.Conn.Unlock()
	return resp.Verbatim(v.Mode.Group.Identity.RESP3, text)
}

func (v *Clients) list(r *request.Request) {
	filter := clientcmd.ReadFilter(&r.Args)
	r.Then = request.UnlessError(func(reply []byte) []byte {
		if filter.AboutServers() {
			return v.report(string(resp.Text(reply)))
		}
		var text strings.Builder
		for _, other := range v.All() {
			if d := other.describe(); filter.Matches(d, other == v.Parts) {
				text.WriteString(d.Line())
			}
		}
		return v.report(text.String())
	})
}

func (v *Clients) kill(r *request.Request) {
	kill := clientcmd.ReadKill(&r.Args)
	if kill.AboutServers() {
		return
	}
	r.Replace(kill.Harmless)
	r.Then = request.UnlessError(func([]byte) []byte {
		var killed int64
		for _, other := range v.All() {
			if !kill.Matches(other.describe(), other == v.Parts) {
				continue
			}
			other.Conn.Locked(func() {
				if other.Conn.Phase != client.Closed {
					killed++
				}
				other.Conn.Enter(client.Closing)
				if other != v.Parts {
					other.Conn.Cut()
				}
			})
		}
		return kill.Reply(killed)
	})
}
