// Package route takes one client's requests to Redis and back, in their order.
//
// A Lane chooses each request's link, splits it over a cluster's slots, follows redirections, and holds it while Redis
// is away. It knows nothing of caching, and tells its Owner of each reply.
package route

import (
	"bytes"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/flight"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/slowlog"
	"seawall/proxy/internal/stats"
)

// Owner is told what becomes of requests, under the connection's lock.
type Owner interface {
	// Answered shows a reply of Redis to a request, or to a part of one.
	Answered(r *request.Request, frame []byte)
	// Conclude hands over a request with its whole reply. That is nil after BeginReply.
	Conclude(r *request.Request, frame []byte)
	// BeginReply shows the start of a reply that goes to the client in pieces. It returns false to have it dropped.
	BeginReply(r *request.Request, head []byte) bool
	// WithoutRedis offers a request or a part that has failed, and reports whether the owner has taken it over.
	WithoutRedis(r *request.Request) bool
	// DatabaseIsBusy reports whether one more miss would harm a database that is refilling an empty Redis.
	DatabaseIsBusy() bool
}

// Shared is what all lanes have in common.
type Shared struct {
	Deleter *deleter.Deleter
	Shards  cluster.Memory
	Flights flight.Table
	bulky   bulkyReads
}

// Lane is one client's way to Redis.
type Lane struct {
	Links
	Written WriteLog

	shared  *Shared
	owner   Owner
	window  window
	resends resends
	launch  *flight.Flight // to be started when the input at hand has been dispatched
	order   []uint64       // scratch space for a split
}

// Init prepares the lane of a new connection.
func (l *Lane) Init(shared *Shared, conn *client.Conn, mode *client.Mode, owner Owner, onPush func()) {
	l.shared, l.conn, l.mode, l.owner, l.onPush, l.window.size = shared, conn, mode, owner, onPush, firstWindow
	l.UseRoutes()
}

// Assess fills in what a plan needs to know of the lane. keyHash is 0 for a command without keys.
func (l *Lane) Assess(s *plan.Situation, spec *command.Spec, args *resp.Request, keyHash uint64) {
	conn, w := l.conn, &l.window
	moved := conn.Pool.Routes() != l.Routes
	if moved && conn.InFlight == 0 {
		l.FollowRoutes()
	}
	depth := conn.InFlight - w.sharing
	if depth >= sharedDepth || l.Routes.Nodes[0].Pressure().DropsClients && conn.In.HasInSight(cautiousDepth-depth) ||
		keyHash != 0 && l.shared.bulky.has(keyHash, spec) {
		l.PreferPrivate()
	}
	s.Sharded, s.OnPrivate, s.InFlight = l.Routes.Sharded(), len(l.mode.Private.Links) > 0, conn.InFlight > 0
	s.Aside, s.Pipelined = s.InFlight && spec.Has(command.Conn) && areAside(conn, spec), s.InFlight || len(conn.In.Rest) > 0
	s.MayBlock = spec.Has(command.Block) && l.mayBlock(keyHash)
	s.Heavy = conn.Now < w.privateUntil && conn.Now >= w.sharedUntil
	s.Diverted = s.InFlight && (moved || len(l.Links.shared) > 0 && s.OnPrivate ||
		w.sharing > 0 && !bytes.Equal(args.Raw, conn.Replies.Tail().Call.Args.Raw))
	if s.Diverted && w.sharing > 0 { // this command loses a round trip, and the next ones must not
		w.aloneUntil = conn.Now.Add(aloneSpell)
	}
}

// areAside is plan.Situation.Aside for a command.
func areAside(conn *client.Conn, spec *command.Spec) bool {
	for slot := conn.Replies.Head(); slot != nil; slot = slot.Next() {
		if r := slot.Call; r.Trip.Via == nil || r.Trip.IsPrivate() || r.Spec == spec {
			return false
		}
	}
	return true
}

// mayBlock reports whether no request in flight is likely to be sent again, or to have one follow it. Both would wait for a
// blocking command to end. On a cluster, only those on its own key are redirected together with it.
func (l *Lane) mayBlock(keyHash uint64) bool {
	for slot := l.conn.Replies.Head(); slot != nil; slot = slot.Next() {
		r := slot.Call
		if !slot.Done() && (r.RunsScript() || r.IsRewritten() || len(r.Write.FollowUps) > 0 || r.State() != request.Sent || l.Routes.Sharded() && r.Key.Hash != keyHash) {
			return false
		}
	}
	return true
}

// Admit gives a new request its route.
func (l *Lane) Admit(r *request.Request, route plan.Route) {
	r.Trip.Route, r.Trip.Node, r.Trip.TakenAt = route, l.NodeFor(r, r.Key.Name), l.conn.Now
	if !r.Spec.Repeatable() {
		l.window.lastOnce = r.Slot.Serial
	}
}

// HasRoom reports whether the lane takes more input.
func (l *Lane) HasRoom() bool {
	if stream := &l.conn.In.Stream; stream.Active { // resends wait for its reply, so it cannot wait for them
		return (stream.Request == nil || stream.Request.State() == request.Sent) && !l.outrunsRedis()
	}
	return !l.resends.pending() && l.HasWindow() && l.conn.HasRoom() && (!l.mode.Private.Relaying || !l.outrunsRedis())
}

// HasWindow reports whether Redis may have one more of the client's requests.
func (l *Lane) HasWindow() bool {
	// One private link is read no faster than the client reads, so Redis holds the replies, as it would directly. Large
	// ones could still pile up here, behind a read that waits.
	inFlight, w := l.conn.InFlight, &l.window
	return inFlight < w.size || inFlight < privateWindow && inFlight == w.private && w.size >= firstWindow && !l.Routes.Sharded()
}

// Resending reports whether some request waits to be sent again.
func (l *Lane) Resending() bool { return len(l.resends.list) > 0 }

// Advance sends again what is due, and gives the private links up once they hold no state and nothing is in flight.
func (l *Lane) Advance() {
	l.resendDue()
	if !l.CorrectTransaction() || l.conn.In.Stream.Active {
		return
	}
	if state := l.mode.State(); state == plan.Plain && l.mode.Access != client.Locked || state == plan.Pinned && l.stopped {
		l.Release(true)
	}
}

// CorrectTransaction reports whether the client has private links, and all on them is answered. A transaction's state
// is assumed as its commands are sent, and is then replaced by Redis's own.
func (l *Lane) CorrectTransaction() bool {
	if len(l.mode.Private.Links) == 0 || l.conn.InFlight > 0 || l.resends.pending() {
		return false
	}
	if !l.mode.Private.Relaying && !l.Routes.Sharded() {
		l.mode.Txn.Correct(l.mode.Private.Links[0].Transaction)
	}
	return true
}

// Forward gives the request to Redis, in as many parts as that takes.
func (l *Lane) Forward(r *request.Request) {
	switch {
	case r.Trip.Route == plan.ViaEveryNode:
		l.fanOut(r)
	case !r.Spec.Has(command.Split) || !l.sendInParts(r):
		l.Send(r)
	}
}

// Reread forwards a read again. It goes by the client's private link only while that is in the state in which it came.
func (l *Lane) Reread(r *request.Request) {
	t := &r.Trip
	r.Read.Outage = false
	t.Route, t.Asking, t.Setback, t.Node = plan.ViaShared, false, request.Setback{}, l.conn.Pool.Routes().ForKey(r.Key.Name)
	if len(l.mode.Private.Links) > 0 && l.mode.State() < plan.Exact && !l.conn.In.Stream.Active && l.conn.Barrier == nil {
		t.Route = plan.ViaOptional
	}
	r.ResetPieces()
	l.Forward(r)
}

// Send gives the request to its node. It never finishes it: one that cannot go joins the resends.
func (l *Lane) Send(r *request.Request) {
	t, w := &r.Trip, &l.window
	if l.conn.Phase >= client.Broken || l.resends.precede(r) || len(l.owedBy(r)) > 0 {
		l.resends.add(r)
		return
	}
	// A read that has waited goes ahead of the other resends, whose MULTI may be on the private link without its EXEC.
	// Nor may it queue behind more than a window of replies, which would all be held here until it has its own.
	if r.Read.PutOff && t.Route == plan.ViaOptional && (l.Resending() || l.mode.Txn.Open || w.private > w.size) {
		t.Route = plan.ViaShared
	}
	if l.conn.InFlight == 0 { // any link will do
		clear(l.Links.shared)
		l.Links.shared = l.Links.shared[:0]
		if t.Route == plan.ViaShared && t.Via == nil && !r.Read.PutOff && r.Parts.Whole == nil && l.conn.Now >= w.sharedUntil &&
			(r.Repeatable() && r.Group.Stalled(t.Node, l.conn.ID) || l.movesSoon()) {
			t.Route = plan.ViaOptional
		}
	}
	if t.Route == plan.ViaOptional && r.Group != l.mode.Group { // the private link has moved on with its client
		t.Route = plan.ViaShared
	}
	t.Carrier = l
	carrier, err := l.transmit(r, r.Wire())
	if err != nil {
		l.Failed(r, err)
		return
	}
	r.Move(request.Sent)
	l.conn.InFlight++
	if t.IsPrivate() {
		w.private++
	}
	whole := r.Whole()
	if whole.Write.Spec != nil {
		l.Written.note(r, carrier)
	}
	for _, f := range whole.Write.FollowUps { // only the reply to a SETNX tells whose value the TTL would go to
		if r.Spec != command.SetNX && l.Routes.Slot(f.Key) == l.Routes.Slot(r.Key.Name) {
			l.SendBehind(r, f.Request)
		}
	}
}

// transmit returns the link that carries the request, or nil for one that carries no data.
func (l *Links) transmit(r *request.Request, raw []byte) (*backend.Link, error) {
	switch t := &r.Trip; {
	case t.IsPrivate():
		p, err := l.PrivateTo(t.Node, r.Mode)
		if err != nil {
			return nil, err
		}
		if r.Spoils {
			p.Spoil()
		}
		return p.Link, p.Forward(raw, r, t.Skip+1, r.Patience())
	case t.Via != nil:
		return nil, t.Via.Send(t.Node, l.conn.ID, raw, r, t.Skip+1, r.Patience())
	default:
		shared, err := l.sharedTo(r.Group, t.Node)
		if err != nil {
			return nil, err
		}
		return shared, shared.Send(raw, r, t.Skip+1, r.Patience())
	}
}

// Share forwards a read, on another client's identical command if it may. Whatever follows a shared read has to wait
// for its reply, so the connection must have nothing else in flight or in sight.
func (l *Lane) Share(r *request.Request) {
	conn, t := l.conn, &r.Trip
	var f *flight.Flight
	var rides bool
	if l.window.sharing > 0 || conn.Config.Defences.SharedReads && conn.InFlight == 0 && t.Route == plan.ViaShared && conn.Now >= l.window.aloneUntil &&
		!l.shared.Deleter.OwesAny() && (len(conn.In.Rest) == 0 || bytes.HasPrefix(conn.In.Rest, r.Args.Raw)) && !r.Group.Stalled(t.Node, conn.ID) {
		t.Carrier = l
		f, rides = l.shared.Flights.Join(flight.Route{Sender: r.Group, Scope: r.Group.Scope, Node: t.Node, Patience: r.Patience()}, r.Args.Raw, r)
	}
	if f == nil {
		l.Forward(r)
		return
	}
	if rides && r.Read.Heat != nil {
		r.Read.Heat.Shared()
		conn.Stats.Count(status.SharedRead)
	}
	r.Move(request.Sent)
	t.Shared, l.launch = true, f
	conn.InFlight++
	l.window.sharing++
}

// IsSharing reports whether the connection has a shared read in flight.
func (l *Lane) IsSharing() bool { return l.window.sharing > 0 }

// Launch starts the shared read, once all the input at hand has had its chance to join it.
func (l *Lane) Launch() {
	if l.launch != nil {
		l.launch.Start(l.conn.Now)
		l.launch = nil
	}
}

// Reply implements request.Carrier.
func (l *Lane) Reply(r *request.Request, frame []byte, batch *link.Batch) {
	l.conn.Lock()
	defer l.conn.Unlock()
	if r.Trip.Skip > 0 {
		r.Trip.Skip--
		if x := r.Exec; x != nil && x.Redirect == nil && isRedirection(frame) {
			x.Redirect = bytes.Clone(frame)
		}
		return
	}
	switch {
	case !l.returned(r, batch):
		return
	case l.asksAgain(r, len(frame)):
		l.askAgain(r)
		return
	}
	l.noteSize(r, len(frame))
	switch {
	case frame[0] == '-' && l.recoverFrom(r, frame):
	case r.InMulti && bytes.Equal(frame, resp.Queued):
		r.WasQueued = true
		l.mode.EndOpenEnded(r, nil)
		l.conn.Finish(r, frame)
	default:
		l.owner.Answered(r, frame)
		l.Conclude(r, frame)
	}
}

// returned takes a request back from its link, and reports whether it is still waited for.
func (l *Lane) returned(r *request.Request, batch *link.Batch) bool {
	if r.Trip.Orphaned {
		r.Release()
		return false
	}
	l.land(r)
	l.conn.Touch(batch)
	r.Trip.SentAt = batch.SentAt
	if !r.Blocks && !r.Read.PutOff && batch.SentAt != 0 {
		timing := stats.Timing{Arrived: max(r.ArrivedAt, r.Whole().Trip.TakenAt), Sent: batch.SentAt, Answered: batch.Now}
		if timing.Arrived < r.Trip.Node.BackAt() { // it has waited for Redis, and not for Seawall
			timing.Sent = timing.Arrived
		}
		l.conn.Stats.Time(timing)
		noteIfLate(&l.conn.Stats.Late, r, r.Trip.Node, batch.Now.Sub(batch.SentAt))
	}
	return true
}

func (l *Lane) land(r *request.Request) {
	r.Move(request.Queued)
	l.conn.InFlight--
	if r.Trip.IsPrivate() {
		l.window.private--
	}
	if r.Trip.Shared {
		r.Trip.Shared = false
		l.window.sharing--
	}
}

// Abandon takes back a read that was sent to a node which has stopped answering. Its reply will be ignored.
func (l *Lane) Abandon(r *request.Request) {
	if p := l.Own(r.Trip.Node); p != nil && r.Trip.IsPrivate() {
		p.Spoil()
	}
	l.land(r)
	r.Retain()
	r.Trip.Orphaned = true
}

// noteIfLate keeps a request that may be in the node's slow log. That lists a transaction's commands one by one.
func noteIfLate(late *slowlog.Suspects, r *request.Request, node *backend.Node, took time.Duration) {
	if !slowlog.IsLate(r.Spec, took) || r.Mode >= plan.Stranger {
		return
	}
	if sent := r.Outgoing(); sent.Len() > 0 {
		late.Add(node, r.Spec, sent, took)
	}
	if r.Exec != nil {
		for _, member := range r.Exec.Members {
			noteIfLate(late, member, node, took)
		}
	}
}
