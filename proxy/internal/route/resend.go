package route

// A command that has not run can be sent again: after a redirection, a refused rewrite or a dropped reply, or while
// Redis is away. To keep the commands in order, the lane takes no new ones, and waits until all that it has in flight is
// answered. It then sends such commands in their own order, each after the reply to the one before.

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/deleter"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
)

type resends struct {
	list []*request.Request
	from uint64 // while not 0, the shared links' replies from this serial on are dropped; see asksAgain
	sent uint32 // how many have gone
}

func (q *resends) pending() bool { return len(q.list) > 0 || q.from != 0 }

func (q *resends) add(r *request.Request) { q.insert(r, false) }

// insert puts the request in its place. With first set it has just been taken, and goes back before other parts of its whole.
func (q *resends) insert(r *request.Request, first bool) {
	if r.Trip.Failure != nil {
		r.Move(request.Held)
	} else {
		r.Move(request.Redirected)
	}
	if first {
		q.list = slices.Insert(q.list, 0, r)
	} else {
		q.list = request.Insert(q.list, r)
	}
}

func (q *resends) take() *request.Request {
	r := q.list[0]
	q.list[0], q.list = nil, q.list[1:]
	if len(q.list) == 0 {
		q.list = nil
	}
	r.Move(request.Queued)
	return r
}

// precede reports whether one of them comes before the request.
func (q *resends) precede(r *request.Request) bool {
	return len(q.list) > 0 && request.BySerial(q.list[0], r) < 0
}

// isOvertaken reports whether sending the request now would put it after a later command on one of its keys or, with
// anyKey, on its node. That happens when Redis turns away one command, and runs the next. Nothing is in flight.
func (q *resends) isOvertaken(r *request.Request, anyKey bool, routes *backend.Routes) bool {
	whole := r.Whole()
	if r.KeyAt == 0 && !anyKey || whole.Read.PutOff { // a read that has waited is meant to see later writes
		return false
	}
	var keys map[string]bool
	var executed uint64 // the serial of the last EXEC that has its reply: what was queued before it has run
	for slot := whole.Slot.Next(); slot != nil; slot = slot.Next() {
		if slot.Call.Spec == command.Exec && slot.Done() {
			executed = slot.Serial
		}
	}
	for slot := whole.Slot.Next(); slot != nil; slot = slot.Next() {
		later := slot.Call
		if later.KeyAt == 0 || whole.Write.Spec == nil && later.Write.Spec == nil || later.WasQueued && slot.Serial > executed ||
			!q.hasRun(later, routes.Slot(r.Key.Name), routes) {
			continue
		}
		if anyKey && later.Trip.Node == r.Trip.Node {
			return true
		}
		if keys == nil {
			keys = map[string]bool{}
			for _, position := range r.Spec.AppendKeys(nil, &r.Args) {
				keys[string(r.Args.Arg(position))] = true
			}
		}
		if slices.ContainsFunc(later.Spec.AppendKeys(nil, &later.Args), func(at int) bool { return keys[string(later.Args.Arg(at))] }) {
			return true
		}
	}
	return false
}

// hasRun reports whether a request, or its part for a slot, has run.
func (q *resends) hasRun(r *request.Request, slot int, routes *backend.Routes) bool {
	if r.State() == request.Done {
		return true
	}
	for i, _ := slices.BinarySearchFunc(q.list, r, request.BySerial); i < len(q.list) && q.list[i].Whole() == r; i++ {
		if q.list[i] == r || routes.Slot(q.list[i].Key.Name) == slot {
			return false
		}
	}
	return true
}

func (l *Lane) resendDue() {
	q := &l.resends
	if q.from != 0 && l.conn.InFlight == 0 {
		q.from = 0
	}
	for len(q.list) > 0 && l.conn.InFlight == 0 {
		switch r := q.take(); {
		case l.conn.Phase >= client.Broken, r.Trip.Route == plan.ViaPrivate && r.Group != l.mode.Group: // that link is in another database
			l.drop(r)
		case r.Trip.Failure != nil:
			l.retry(r)
		case r.Trip.Doubted != nil:
			l.confirmRedirection(r)
		case r.Trip.Pauses:
			r.Trip.Pauses = false
			l.resendAfter(r, func() { time.Sleep(movePause) }, func() {})
		case len(l.owedBy(r)) > 0:
			l.payDeletes(r)
		default:
			l.resend(r)
		}
	}
}

// resendAfter keeps the request first among the resends while work runs.
func (l *Lane) resendAfter(r *request.Request, work, done func()) {
	l.resends.insert(r, true)
	l.conn.Offload(work, done)
}

var outOfOrder = resp.Error("TRYAGAIN seawall: the command did not run, and a later one on the same key already has")

func (l *Lane) resend(r *request.Request) {
	l.UseRoutes()
	if l.resends.isOvertaken(r, false, l.Routes) {
		l.Conclude(r, outOfOrder)
		return
	}
	l.resends.sent++
	r.FitScript()
	if r.IsAssembled() {
		r.Assemble()
	}
	if off, skip := l.conn.Replies.Silenced(); l.mode.Private.Tracking.On && r.Group.Identity.RESP3 && !off && !skip {
		if push := invalidation(r); push != nil {
			l.conn.Reply(push)
		}
	}
	if r.Parts.Whole != nil || r.Trip.Hops > 0 {
		l.Send(r)
	} else {
		r.ResetPieces()
		l.Forward(r)
	}
}

// invalidation tells a client that caches to drop what a request reads. Its CLIENT CACHING has stayed on the first node.
func invalidation(r *request.Request) []byte {
	var keys [][]byte
	for _, read := range r.Members() {
		for _, position := range read.Spec.AppendKeys(nil, &read.Args) {
			if !read.Spec.Has(command.Write | command.Conn) {
				keys = append(keys, resp.AppendBulk(nil, read.Args.Arg(position)))
			}
		}
	}
	if len(keys) == 0 {
		return nil
	}
	push := resp.Array(resp.Bulk("invalidate"), resp.Array(keys...))
	push[0] = '>'
	return push
}

// owedBy lists the hashes of the request's keys whose deletes failed in an outage, and must be carried out before it.
func (l *Lane) owedBy(r *request.Request) (hashes []uint64) {
	if !l.shared.Deleter.OwesAny() || r.Mode >= plan.Stranger || r.Trip.PassesDebt {
		return nil
	}
	for _, member := range r.Members() {
		for _, position := range member.Spec.AppendKeys(nil, &member.Args) {
			if hash := keyhash.InDB(keyhash.Name(member.Args.Arg(position)), r.Group.Identity.DB); l.shared.Deleter.Owes(hash) {
				hashes = append(hashes, hash)
			}
		}
	}
	return hashes
}

// payDeletes takes the first of the resends. In an outage the request fails here and not at its link: were the outage
// to end in between, it would overtake the delete.
func (l *Lane) payDeletes(r *request.Request) {
	if outage := r.Trip.Node.Outage(); outage != nil {
		l.Failed(r, outage.Cause)
		return
	}
	var err error
	hashes := l.owedBy(r)
	l.resendAfter(r, func() { err = l.shared.Deleter.Pay(l.conn.Context, hashes) }, func() {
		switch {
		case err == nil:
		case r.Whole().Write.Spec == nil && errors.As(err, new(*deleter.NoWrites)) && !IsOutOfService(err):
			r.Trip.PassesDebt = true // directly, the client's own DEL would have failed too
		default:
			r.Trip.Fail(err, l.resends.sent, clock.Now())
		}
	})
}

// recoverFrom looks at an error reply, and reports whether the request has been dealt with in another way.
func (l *Lane) recoverFrom(r *request.Request, frame []byte) bool {
	isRedis := !r.RunsScript() // a script can return any text
	switch mayRepeat := !r.InMulti && !r.Trip.Streamed && (r.Mode < plan.Stranger || resp.HasPrefix(frame, "-LOADING")); {
	case mayRepeat && backend.IsOutOfService(frame) && r.Exec == nil && (r.Repeatable() || isRedis):
		l.Failed(r, &link.Refusal{Reply: bytes.Clone(frame)})
		return true
	case r.IsRewritten() && auth.RefusesCommand(frame) && r.InMulti:
		r.Group.Account().ForgetRights()
	case auth.RefusesCommand(frame) && r.IsRenamed() && mayRepeat && r.Write.Spec != nil && r.Exec == nil && isRedis:
		// The user has lost the right since it was probed. Nothing ran, so the client's own command can be sent.
		r.Group.Account().ForgetRights()
		r.Replace(nil)
		l.resends.add(r)
		return true
	case r.Trip.IsPrivate() && resp.HasPrefix(frame, "-ERR Protocol error") && isRedis:
		l.conn.Enter(client.Closing)
	case r.Trip.Streamed && isRedis:
		l.conn.Pool.Follow(r.Trip.Node, frame) // for the client's next try
	case mayRepeat:
		return l.redirect(r, frame)
	}
	return false
}

const (
	// While a slot moves, a command on several of its keys has to wait until they are on one side.
	movePause = 20 * time.Millisecond
	maxHops   = 150
	// quickHops are followed at once. After that, two nodes disagree and need a moment.
	quickHops = 3
)

func isRedirection(frame []byte) bool {
	return resp.HasPrefix(frame, "-MOVED ") || resp.HasPrefix(frame, "-ASK ") || resp.HasPrefix(frame, "-TRYAGAIN Multiple keys")
}

// redirect reports whether the request has been taken care of.
func (l *Lane) redirect(r *request.Request, frame []byte) bool {
	if r.Exec != nil && r.Exec.Redirect != nil {
		frame, r.Exec.Redirect = r.Exec.Redirect, nil
	}
	switch {
	case !isRedirection(frame) || l.conn.Phase == client.Closed:
		return false
	case !r.RunsScript():
		return l.follow(r, frame)
	case r.KeyAt == 0:
		return false
	}
	r.Trip.Doubted = bytes.Clone(frame) // a script can return any error after it has run
	l.resends.add(r)
	return true
}

// confirmRedirection sends the script's keys with a script that does nothing. Only Redis can redirect that.
func (l *Lane) confirmRedirection(r *request.Request) {
	var args []string
	for i := range slices.Max(r.Spec.AppendKeys(nil, &r.Args)) + 1 {
		args = append(args, string(r.Args.Arg(i)))
	}
	args[1] = "return"
	ctx, group, node, doubted := l.conn.Context, r.Group, r.Trip.Node, r.Trip.Doubted
	var reply []byte
	r.Trip.Doubted = nil
	l.resendAfter(r, func() { reply = ReplyOrError(node)(link.First(group.Do(ctx, node, link.Quick, resp.Command(args...)))) }, func() {
		l.resends.list = slices.DeleteFunc(l.resends.list, func(other *request.Request) bool { return other == r })
		r.Move(request.Queued)
		switch {
		case isRedirection(reply) && l.follow(r, reply):
		case r.Trip.Asking && !isRedirection(reply): // the slot has just arrived
			r.Trip.Asking = false
			l.resends.add(r)
		case resp.HasPrefix(reply, "-ERR seawall:"): // the node is gone
			l.Conclude(r, reply)
		default:
			l.Conclude(r, doubted)
		}
	})
}

// follow takes a redirection that is Redis's own.
func (l *Lane) follow(r *request.Request, frame []byte) bool {
	t, isTryAgain := &r.Trip, frame[1] == 'T'
	to, ok := backend.Redirect{Node: t.Node, Ask: t.Asking}, l.Routes.Sharded()
	if !isTryAgain {
		to, ok = l.conn.Pool.Follow(t.Node, frame)
	} else if t.Asking && r.KeyAt != 0 { // the keys may all be back on the slot's owner
		to = backend.Redirect{Node: l.conn.Pool.Routes().ForKey(r.Key.Name)}
	}
	t.Hops++
	switch {
	case !ok:
		return false
	case r.Exec != nil && r.Exec.Watched: // the WATCH stays behind, so the client has to start over
		l.Conclude(r, resp.NilArray(r.Group.Identity.RESP3))
	case t.Hops > maxHops:
		l.Conclude(r, resp.Error("TRYAGAIN seawall: the key's slot is still moving"))
	default:
		t.Node, t.Asking, t.Pauses = to.Node, to.Ask, isTryAgain || t.Hops > quickHops
		l.resends.add(r)
	}
	return true
}
