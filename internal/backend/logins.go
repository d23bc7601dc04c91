package backend

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

// maxLogins is how many logins Redis judges at once. Further ones wait for their turn.
const maxLogins = 256

// loginIdentity keeps the links that carry logins apart from all others, as anybody may be signed in on them.
var loginIdentity = auth.Identity{Credentials: auth.Credentials{User: "whoever signed in last"}}

// logins gives each client's AUTH, HELLO or RESET a link with nothing else in flight. While other replies wait, Redis
// 7.2 and later leave a wrong password unanswered, so that the next client's OK would be taken for its answer; and
// patched servers hang up on a connection that is logged out.
type logins struct {
	turns     chan struct{}
	strangers *Group // its links carry nothing but RESET and PING
}

func (q *logins) init() {
	q.turns, q.strangers = make(chan struct{}, maxLogins), newGroup(auth.Identity{}, 1)
	q.strangers.users.Add(1)
}

// Send implements Sender, for one request.
func (q *logins) Send(node *Node, _ uint64, raw []byte, receiver link.Receiver, _ int, patience link.Patience) error {
	if err := node.Refusal(); err != nil {
		return err
	}
	request := bytes.Clone(raw)
	go func() {
		reply, err := q.ask(node, request, patience)
		batch := link.Batch{Now: clock.Now()}
		if err == nil {
			receiver.Reply(reply, &batch)
		} else {
			receiver.Fail(err, false, &batch) // a login changes nothing in Redis
		}
		batch.Finish()
	}()
	return nil
}

func (q *logins) ask(node *Node, request []byte, patience link.Patience) ([]byte, error) {
	q.turns <- struct{}{}
	defer func() { <-q.turns }()
	l, err := node.Acquire(loginIdentity, forQuestions, nil)
	if err != nil {
		return nil, err
	}
	defer l.Release()
	reply, err := link.First(l.Do(node.whileUp(), patience, request))
	if err != nil {
		l.Spoil()
	}
	return reply, err
}

// verdictLifetime spares a server without RESET a new connection for each client.
const verdictLifetime = time.Second

// passwordCheck is whether the default user needs a password.
type passwordCheck struct {
	needed  atomic.Bool
	refused atomic.Bool  // for want of a password, or of a right
	open    atomic.Bool  // the last stranger got in
	askedAt clock.Atomic // on a new connection
}

// WasOpen reports whether the node answers, and the last client without credentials needed none.
func (n *Node) WasOpen() bool { return n.locked.open.Load() && n.UnreachableSince() == 0 }

// NeedsPassword reports whether a client that connected now would have to authenticate. A shared link cannot tell:
// it stays logged in when a password is set later. While the node cannot be asked, the last answer stands. It is an
// error if there is none, or if Redis hangs up on strangers.
func (n *Node) NeedsPassword() (bool, error) {
	reply, err := n.pingAsStranger()
	if err != nil && n.Refusal() == nil { // the connection may just have been closed for being idle
		reply, err = n.pingAsStranger()
	}
	if reply != nil || err != nil {
		n.locked.open.Store(err == nil && !resp.IsError(reply))
	}
	var refusal *link.Refusal
	switch {
	case reply != nil:
		if !resp.IsError(reply) {
			n.awaitProbe(n.ctx)
		}
		n.locked.needed.Store(resp.HasPrefix(reply, "-NOAUTH"))
		n.locked.refused.Store(resp.HasPrefix(reply, "-NOAUTH") || resp.HasPrefix(reply, "-NOPERM"))
	case err == nil:
	case !n.Capabilities().Probed:
		return true, err
	case errors.As(err, &refusal) && link.IsPassing(refusal.Reply):
	case !n.provesDown():
		return true, err
	}
	return n.locked.needed.Load(), nil
}

// provesDown takes a connection that has just failed, and waits until the node answers Seawall's own or an outage
// begins. A client that connects as Redis dies can meet the failure before the monitor does.
func (n *Node) provesDown() bool {
	ctx, cancel := context.WithTimeout(n.breaker.WhileUp(), n.pool.dialer.Settings.Timeout)
	defer cancel()
	for ; ctx.Err() == nil && n.ctx.Err() == nil; sleep(ctx, time.Millisecond) {
		if feed := n.feed.Load(); feed != nil {
			if _, err := feed.link.Do(ctx, link.Quick, ping); err == nil {
				break
			}
		}
	}
	return n.Outage() != nil
}

// pingAsStranger returns no reply and no error when the last answer is recent enough.
func (n *Node) pingAsStranger() ([]byte, error) {
	if err := n.Refusal(); err != nil || n.UnreachableSince() != 0 {
		return nil, err
	}
	if n.Capabilities().Reset {
		replies, err := n.pool.logins.strangers.Do(n.whileUp(), n, link.Quick, resp.Command("RESET"), ping)
		if err != nil {
			return nil, err
		}
		if !resp.IsError(replies[0]) {
			return replies[1], nil
		}
	}
	now, askedAt := clock.Now(), n.locked.askedAt.Load()
	if n.Capabilities().Probed && (now.Sub(askedAt) < verdictLifetime || !n.locked.askedAt.CompareAndSwap(askedAt, now)) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeoutCause(n.ctx, n.pool.dialer.Settings.Timeout, breaker.ErrSilent)
	defer cancel()
	reply, err := auth.PingAsStranger(ctx, &n.pool.dialer, n.Addr)
	if err == nil && link.IsFull(reply) {
		return nil, &link.Refusal{Reply: reply}
	}
	return reply, err
}
