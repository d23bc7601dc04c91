package proxy

import (
	"context"
	"strconv"
	"time"

	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// claimTimeout keeps a slow lease write from costing readers more than it saves.
const claimTimeout = 200 * time.Millisecond

// fleet shares leases through keys in Redis, written with Seawall's own credentials. They expire by themselves, so a
// proxy that dies leaves nothing behind.
type fleet struct{ srv *Server }

// Claim implements policy.Arbiter.
func (f *fleet) Claim(name string, ttl time.Duration, done func(status.Outcome)) {
	go func() {
		switch reply := f.send(name, "SET", name, "1", "NX", "PX", strconv.FormatInt(max(ttl.Milliseconds(), 1), 10)); {
		case reply == nil || resp.IsError(reply):
			done(status.FleetRefused)
		case resp.IsNil(reply):
			done(status.FleetLost)
		default:
			done(status.FleetWon)
		}
	}()
}

// Release implements policy.Arbiter.
func (f *fleet) Release(names ...string) { go f.send(names[0], append([]string{"DEL"}, names...)...) }

func (f *fleet) send(key string, args ...string) []byte {
	pool := f.srv.pool
	node := pool.Routes().ForKey([]byte(key))
	ctx, cancel := context.WithTimeout(f.srv.ctx, claimTimeout)
	defer cancel()
	reply, err := pool.AskAsOwn(ctx, node, 0, resp.Command(args...))
	if err == nil {
		pool.Follow(node, reply)
	}
	return reply
}
