package backend

// A proxy that finds a key missing cannot tell whether it is cold, or has just been deleted by another route. But Redis
// counts its deletes. While that count rises no faster than the proxy's own, nobody else has deleted anything.

import (
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
)

// deletesEvery is how often Redis is asked while readers depend on the answer.
const deletesEvery = 25 * time.Millisecond

type deletes struct {
	own                atomic.Int64 // that the node has answered
	askedAt, foreignAt clock.Atomic
	unsure             atomic.Bool // some of this proxy's were on their way, and may have hidden another's
	foreign            int64       // the least that there have been; it belongs to the monitor
}

// count takes the bounds of Redis's count, less this proxy's own. After a restart both are lower than before.
func (d *deletes) count(least, most int64, askedAt clock.Time) {
	if least > d.foreign {
		d.foreignAt.Store(clock.Now())
	}
	d.foreign = min(max(d.foreign, least), most)
	d.unsure.Store(most > d.foreign)
	d.askedAt.Store(askedAt)
}

// Deleting counts a client's delete as on its way.
func (p *Pool) Deleting() { p.deleting.Add(1) }

// Deleted takes the node's answer to it.
func (n *Node) Deleted(ran bool) {
	if ran {
		n.deletes.own.Add(1)
	}
	n.pool.deleting.Add(-1)
}

// ForeignDeleteAt returns the last time that the node may have run a delete that was not this proxy's.
func (n *Node) ForeignDeleteAt() clock.Time {
	if !n.facts.Load().showsCalls || n.deletes.unsure.Load() {
		return clock.Now()
	}
	return n.deletes.foreignAt.Load()
}

// CheckDeletes has that brought up to date, unless it is recent.
func (n *Node) CheckDeletes(now clock.Time) {
	if now.Sub(n.deletes.askedAt.Load()) >= deletesEvery && now.Sub(n.deletes.foreignAt.Load()) >= 2*heartbeat && n.facts.Load().showsCalls {
		n.CheckSoon()
	}
}
