package backend

import (
	"context"
	"time"

	"seawall/internal/clock"
	"seawall/internal/resp"
)

// lockedVerdictLifetime spares a server without RESET a new connection for each client.
const lockedVerdictLifetime = time.Second

// NeedsPassword reports whether a client that connected now would have to authenticate. A shared link cannot tell:
// it stays logged in when a password is set later. While the node is down, the last answer stands.
func (n *Node) NeedsPassword(ctx context.Context) (bool, error) {
	if !n.Capabilities().Probed {
		n.AwaitWaking()
	}
	reply, err := n.pingAsStranger(ctx)
	if err != nil && n.Refusal() == nil { // the connection may just have been closed for being idle
		reply, err = n.pingAsStranger(ctx)
	}
	switch {
	case reply != nil:
		if !resp.IsError(reply) {
			n.awaitProbe(ctx)
		}
		n.locked.Store(resp.HasPrefix(reply, "-NOAUTH"))
	case err != nil && (!n.Capabilities().Probed || n.DownSince() == 0): // Redis may have hung up on a stranger
		return true, err
	}
	return n.locked.Load(), nil
}

// pingAsStranger returns no reply and no error when the last answer is recent enough.
func (n *Node) pingAsStranger(ctx context.Context) ([]byte, error) {
	if err := n.Refusal(); err != nil {
		return nil, err
	}
	if n.Capabilities().Reset {
		replies, err := n.pool.door.Do(ctx, n, Quick, resp.Command("RESET"), ping)
		if err != nil {
			return nil, err
		}
		if !resp.IsError(replies[0]) {
			return replies[1], nil
		}
	}
	now := clock.Now()
	seenAt := n.lockedSeenAt.Load()
	if n.Capabilities().Probed && (now.Sub(clock.Time(seenAt)) < lockedVerdictLifetime || !n.lockedSeenAt.CompareAndSwap(seenAt, int64(now))) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, n.pool.dialer.settings.Timeout, errSilent)
	defer cancel()
	reply, err := n.pool.dialer.pingAsStranger(ctx, n.Addr)
	if err != nil || isFull(reply) {
		return nil, err
	}
	return reply, nil
}

// loginLanes is how many logins Redis judges at once.
const loginLanes = 4

func (p *Pool) openLoginLanes() {
	p.logins = make(chan *Group, loginLanes)
	for lane := range loginLanes {
		p.logins <- p.join(Identity{Role: Door, loginLane: 1 + lane})
	}
}

// logIn gives a client's AUTH, HELLO or RESET a link with nothing else in flight. While other replies wait, Redis 7.2
// and later leave a wrong password unanswered, so that the next client's OK would be taken for its answer; and
// patched servers hang up on a connection that is logged out.
func (p *Pool) logIn(node *Node, raw []byte, receiver Receiver, count int) {
	lane := <-p.logins
	link, err := lane.Link(node, 0)
	turn := &collector{left: count, done: make(chan struct{})}
	if err == nil {
		err = link.SendMany(raw, turn, count, Quick)
	}
	if err == nil {
		<-turn.done
		err = turn.err
	}
	p.logins <- lane
	batch := Batch{Now: clock.Now()}
	for i := range count {
		if i < len(turn.replies) {
			receiver.Reply(turn.replies[i], &batch)
		} else {
			receiver.Fail(err, false, &batch) // a login changes nothing in Redis
		}
	}
	batch.Finish()
}

// Door returns the group on which Redis checks clients' credentials.
func (p *Pool) Door() *Group { return p.door }
