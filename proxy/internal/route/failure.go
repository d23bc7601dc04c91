package route

// What becomes of a command that Redis does not answer.
//
//	It was sent, and its link lives    It waits, as it would directly.
//	It was sent, and its link is lost  A read is asked again. For a write the client is closed, as it would be directly.
//	It was not yet sent                The owner may answer it. Otherwise it is held until hold after the outage began,
//	                                   and then fails. It is dropped if its client leaves.

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/flight"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/stats"
)

const (
	// maxLosses keeps a read that Redis hangs up on from taking connection after connection down.
	maxLosses = 2
	// grace is how long a command waits, whatever hold is, for a failure to show itself as an outage or to pass.
	grace = 250 * time.Millisecond
)

// IsOutOfService reports whether a failure is that of a node which answers, but serves no data.
func IsOutOfService(failure error) bool {
	refusal, ok := errors.AsType[*link.Refusal](failure)
	return ok && backend.IsOutOfService(refusal.Reply)
}

// Fail implements request.Carrier.
func (l *Lane) Fail(r *request.Request, err error, sent bool, batch *link.Batch) {
	l.conn.Lock()
	defer l.conn.Unlock()
	switch t := &r.Trip; {
	case t.Skip > 0:
		t.Skip--
	case !l.returned(r, batch):
	case errors.Is(err, flight.ErrTooLarge):
		l.noteSize(r, bulkyReply)
		l.askAgain(r)
	case !sent && !t.PassedOn:
		l.Failed(r, err)
	case r.Repeatable() && t.Received == 0 && t.Losses < maxLosses:
		t.Losses, t.Discarding, t.Unwanted = t.Losses+1, false, false
		l.Failed(r, err)
	case t.Received > 0: // the owner has seen its start
		l.conn.HangUpAt(r, true)
		l.conn.Finish(r, nil)
	default: // it may have run. A cluster's client is told so, as its other commands have their replies
		r.Write.MayHaveRun = true
		l.conn.HangUpAt(r, !l.Routes.Sharded() || r.Blocks || r.Spec.IsSubscription())
		l.Conclude(r, ErrorReply(t.Node, err, true))
	}
}

// Failed takes a request that has not run, or may run again.
func (l *Lane) Failed(r *request.Request, err error) {
	r.Trip.Fail(err, l.resends.sent, l.conn.Now)
	l.resends.add(r)
}

// drop ends a request that nobody is left for, or that must not follow what was lost.
func (l *Lane) drop(r *request.Request) {
	r.Write.MayHaveRun = showsChangedRow(r)
	l.conn.HangUpAt(r, true)
	l.Conclude(r, ErrorReply(r.Trip.Node, errClientGone, false))
}

// showsChangedRow reports whether a write, even if it was only attempted, says that its key's row has changed.
func showsChangedRow(r *request.Request) bool {
	return r.Write.Script != nil || !r.Spec.Has(command.Opaque|command.Flush) && r.Spec != command.Exec
}

// retry takes the first of the resends, which has failed.
func (l *Lane) retry(r *request.Request) {
	conn, t, before := l.conn, &r.Trip, r.Trip.Node
	l.UseRoutes()
	if t.Route != plan.ViaEveryNode && (r.Exec == nil || !r.Exec.Watched) && (t.Hops == 0 || before.Refusal() != nil) {
		t.Node, t.Asking = l.NodeFor(r, routingKey(r)), false
	}
	// A request that could get no private link can do without. It goes even if its client has left, as it would have
	// directly, unless it has waited out an outage.
	mayGoShared := t.Route == plan.ViaOptional && t.Node.Outage() == nil && t.Losses == 0 && l.mode.State() == plan.Plain && (!t.WasHeld || !conn.In.Ended)
	switch outOfService, releaseAt := IsOutOfService(t.Failure), l.releaseAt(r); {
	case !outOfService && mayGoShared:
		t.Route, t.Failure, l.window.sharedUntil = plan.ViaShared, nil, conn.Now.Add(sharedSpell)
		l.resend(r)
	case conn.In.Ended: // its client may have given up on it, and have written something newer since
		l.drop(r)
	case outOfService && l.resends.isOvertaken(r, true, l.Routes):
		l.GiveUp(r)
	case releaseAt > conn.Now:
		l.wakeAt(r, releaseAt, nil)
	case t.Node != before || t.After != l.resends.sent && t.Node.Outage() == nil: // another has had its turn since
		t.Failure = nil
		l.resend(r)
	case l.owner.WithoutRedis(r):
	case conn.Now >= l.holdEnd(r) || l.stopped:
		l.GiveUp(r)
	default:
		l.hold(r)
	}
}

// routingKey returns the key that decides on the request's node, or nil.
func routingKey(r *request.Request) []byte {
	for _, member := range r.Members() {
		if member.KeyAt != 0 {
			return member.Key.Name
		}
	}
	return nil
}

// holdEnd returns until when a request that has failed may wait.
func (l *Lane) holdEnd(r *request.Request) clock.Time {
	conn, t, hold := l.conn, &r.Trip, l.conn.Config.Hold
	if l.mode.IsShared(conn) {
		hold = conn.Config.QueueHold
	}
	refusal, isRefusal := errors.AsType[*link.Refusal](t.Failure)
	switch outage := t.Node.Outage(); {
	case isRefusal && !resp.HasPrefix(refusal.Reply, "-LOADING") && !link.IsFull(refusal.Reply), conn.Context.Err() != nil,
		r.Read.PutOff && r.Parts.Whole != nil: // its whole has a miss to fall back on
		return 0
	case errors.As(t.Failure, new(*backend.LimitError)):
		return t.FailedAt.Add(grace)
	case outage != nil && l.mode.Library == client.Pooled && l.Routes.Sharded(): // directly, it would retry each command for seconds
		return t.FailedAt.Add(hold)
	case outage != nil:
		return outage.Began.Add(hold)
	}
	return t.FailedAt.Add(max(hold, grace))
}

// releaseAt spreads the held reads over as long as they were held, if Redis has come back empty. All at once they would
// be a stampede. While the database is busy they wait for up to hold more, as directly they would have added nothing to
// its load. A client that would have queued them itself sends them all at once anyway.
func (l *Lane) releaseAt(r *request.Request) clock.Time {
	past := r.Trip.Node.LastOutage()
	if past == nil || past.EmptyAt < r.ArrivedAt || r.Whole().Read.Style == command.NoMiss || l.mode.IsShared(l.conn) || r.Trip.Node.Outage() != nil {
		return 0
	}
	at, now := past.EmptyAt.Add(max(r.ArrivedAt.Sub(past.SilentSince), 0)), l.conn.Now
	if at <= now && l.owner.DatabaseIsBusy() {
		return min(now.Add(max(now.Sub(at)/4, 10*time.Millisecond)), at.Add(l.conn.Config.Hold))
	}
	return at
}

// hold waits until something may have changed. The pauses grow, or many held requests would keep a core busy.
func (l *Lane) hold(r *request.Request) {
	conn, t, changed := l.conn, &r.Trip, l.conn.Pool.Changed()
	age := conn.Now.Sub(t.FailedAt)
	pause := min(max(age/4, time.Millisecond), time.Second/2)
	if t.Node.Refusal() != nil && !t.OverBudget { // the end of an outage is announced
		pause = min(max(age, grace), 2*time.Second)
	}
	if !t.WasHeld && t.Node.Outage() != nil {
		t.WasHeld = true
		conn.Stats.Count(status.OutageHeld)
	}
	l.wakeAt(r, min(conn.Now.Add(pause), l.holdEnd(r)), changed)
}

// wakeAt has the request tried again at a time, or when a channel is closed.
func (l *Lane) wakeAt(r *request.Request, at clock.Time, sooner <-chan struct{}) {
	pause := at.Sub(l.conn.Now)
	l.resends.sent++
	l.resendAfter(r, func() {
		select {
		case <-sooner:
		case <-time.After(pause):
		}
	}, func() {})
}

// GiveUp answers a request that has not run with its failure.
func (l *Lane) GiveUp(r *request.Request) {
	conn, err := l.conn, r.Trip.Failure
	refusal, isRefusal := errors.AsType[*link.Refusal](err)
	atLimit, reply := errors.As(err, new(*backend.LimitError)), ErrorReply(r.Trip.Node, err, false)
	switch {
	case atLimit:
		conn.Refused(stats.PrivateConnections, err.Error())
	case !isRefusal:
		conn.Stats.Count(status.OutageFailed)
		// Libraries take LOADING for a passing outage, and queue workers exit on any other error. But on LOADING some
		// drop the connection, which copies could still serve, or repeat a pipeline, part of which has run on a cluster.
		isPart := l.Routes.Sharded() && (r.Read.Pipelined || r.Parts.Whole != nil)
		if text, ok := bytes.CutPrefix(reply, []byte("-ERR")); ok && !conn.HasMoreInput(r) && !l.mode.ReadsCache && !isPart {
			reply = append([]byte("-LOADING"), text...)
		}
	}
	r.Write.MayHaveRun = !atLimit && (!isRefusal || link.IsPassing(refusal.Reply)) && showsChangedRow(r)
	switch {
	case isRefusal && refusal.Credentials: // the client's login is lost with the connection that had it
		conn.Pool.Rejected(r.Group.Identity.Credentials)
		conn.HangUpAt(r, false)
	case l.mode.LosesState(r, l.Routes.Sharded()):
		// After a lost connection libraries subscribe again, and some send again what had no reply. An error would
		// end the first, and have the second replay a transaction without its MULTI.
		conn.HangUpAt(r, !isRefusal && !atLimit && (r.Spec.IsSubscription() || conn.HasMoreInput(r)))
	}
	l.Conclude(r, reply)
}

// retryHint ends the error of a command that an outage has kept from Redis. By that word BullMQ knows an error that is
// worth a pause and another try. On any other its worker spins, and a job that it has finished is run again.
const retryHint = "; retry as after ECONNREFUSED"

// ErrorReply says why Redis did not answer, and whether the command may have run.
func ErrorReply(node *backend.Node, err error, sent bool) []byte {
	switch refusal, isRefusal := errors.AsType[*link.Refusal](err); {
	case isRefusal && !sent:
		return refusal.Reply
	case errors.As(err, new(*backend.LimitError)):
		return resp.OwnError(err.Error())
	case errors.Is(err, breaker.ErrLoading) && !sent && !node.Capabilities().Cluster:
		return resp.Error("LOADING Redis is loading the dataset in memory" + retryHint)
	case sent:
		return resp.OwnError(fmt.Sprintf("the connection to Redis at %s was lost, and the command may have run: %v", node.Addr, err))
	}
	return resp.OwnError(fmt.Sprintf("Redis at %s is unavailable, and the command was not sent: %v", node.Addr, err) + retryHint)
}

// ReplyOrError turns the result of a request to the node into a frame.
func ReplyOrError(node *backend.Node) func(reply []byte, err error) []byte {
	return func(reply []byte, err error) []byte {
		if err != nil {
			return ErrorReply(node, err, errors.As(err, new(*link.Unanswered)))
		}
		return reply
	}
}
