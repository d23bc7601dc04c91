package proxy

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy"
)

// claimTimeout keeps a slow lease write from costing readers more than it saves.
const claimTimeout = 200 * time.Millisecond

// markerTimeout is longer, because a marker that is missed leaves an old row. A busy machine can take 200 ms.
const markerTimeout = time.Second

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

// Release implements policy.Arbiter. It sends no DEL, which the other proxies would take for an update's.
func (f *fleet) Release(names ...string) {
	for _, name := range names {
		go f.send(name, "SET", name, "1", "XX", "PX", "1")
	}
}

func (f *fleet) send(key string, args ...string) []byte {
	reply, _ := f.sendWithin(claimTimeout, key, args...)
	return reply
}

func (f *fleet) sendWithin(limit time.Duration, key string, args ...string) (reply []byte, timedOut bool) {
	pool := f.srv.pool
	node := pool.Routes().ForKey([]byte(key))
	ctx, cancel := context.WithTimeout(f.srv.ctx, limit)
	defer cancel()
	reply, err := pool.AskAsOwn(ctx, node, 0, resp.Command(args...))
	if err == nil {
		pool.Follow(node, reply)
	}
	return reply, err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// each runs f for some markers at once.
func each(markers []policy.Marker, f func(policy.Marker)) {
	var all errgroup.Group
	all.SetLimit(64)
	for _, m := range markers {
		all.Go(func() error { f(m); return nil })
	}
	_ = all.Wait()
}

// Leave implements cache.Fleet.
func (f *fleet) Leave(markers []policy.Marker) {
	each(markers, func(m policy.Marker) {
		reply, _ := f.sendWithin(markerTimeout, m.Name, "SET", m.Name, "1", "PX", strconv.FormatInt(m.Life.Milliseconds(), 10))
		if reply == nil || resp.IsError(reply) {
			f.srv.stats.Outcomes.Add(0, status.FleetRefused, 1)
		}
	})
}

// Seek implements cache.Fleet. A look that times out may have missed a marker, so it counts as an update of its key.
func (f *fleet) Seek(markers []policy.Marker) clock.Time {
	var latest clock.Atomic
	each(markers, func(m policy.Marker) {
		reply, timedOut := f.sendWithin(markerTimeout, m.Name, "PTTL", m.Name)
		var at clock.Time
		if !resp.HasPrefix(reply, ":") {
			f.srv.stats.Outcomes.Add(0, status.FleetRefused, 1)
		} else if left, _ := resp.Header(reply); left > 0 {
			// Redis counts whole milliseconds, so the marker may be one younger than it seems.
			at = clock.Now().Add(min(time.Duration(left+1)*time.Millisecond-m.Life, 0))
		}
		if timedOut && m != policy.PurgeMarker { // that one would drop the refills of every key
			at = clock.Now()
		}
		if at != 0 {
			f.srv.cache.Engine.Races.Heard(m, at)
			latest.Raise(at)
		}
	})
	return latest.Load()
}
