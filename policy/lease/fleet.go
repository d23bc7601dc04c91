package lease

// Several proxies share a lease through a key in Redis. Each nil that a lease may hand out has a name of its own
// there, so the whole fleet lets one second reader through.

import (
	"time"

	"seawall/internal/status"
)

// Claim is the answer to a request for the fleet's lease.
type Claim uint8

// The answers.
const (
	Won Claim = iota
	Lost
	Refused // the lease could not be written, so it is local
)

// Arbiter shares leases between proxies. Its methods must not block, nor call back on the caller's stack.
type Arbiter interface {
	// Claim takes the named lease for ttl, unless another proxy holds it.
	Claim(name string, ttl time.Duration, done func(Claim))
	// Release ends the named leases, which share a hash tag.
	Release(names ...string)
}

// Namer gives a unit the name by which every proxy knows it.
type Namer interface{ FleetName() string }

// The rounds. That of an early miss is never released: a proxy whose copy is not yet invalidated would claim it again.
const (
	earlyRound  = ":0"
	firstRound  = ":1"
	secondRound = ":2"
)

var claimOutcomes = [...]status.Outcome{Won: status.FleetWon, Lost: status.FleetLost, Refused: status.FleetRefused}

// claim asks the fleet for the nil. A reader without a value waits for the answer and then reads again: another proxy
// may have refilled the key, and released the lease, since Redis answered it.
func (m *miss) claim(round string) Verdict {
	t, l, unit, began := m.table, m.lease, m.Unit, m.lease.began
	l.kind.fleetName = m.Fleet.FleetName()
	if l.kind.early {
		round = earlyRound
	}
	t.Arbiter.Claim(l.kind.fleetName+round, l.deadline.Sub(began), func(claim Claim) {
		t.Outcomes.Add(unit, claimOutcomes[claim], 1)
		l := t.leases.Find(unit)
		if l == nil {
			return
		}
		defer t.leases.Unlock(unit)
		if l.began != began || l.phase != claiming { // the answer is for a lease that has ended
			return
		}
		l.phase = loading
		if claim != Lost {
			l.phase, l.past.writtenAt = vacant, t.Clock.Now() // a read sent before now may have missed that refill
		}
		l.queue.wakeAll()
	})
	if m.reader.HasValue {
		return Bridge
	}
	return m.park()
}

func (t *Table) releaseFleet(l *lease) {
	if name := l.kind.fleetName; name != "" && !l.kind.early {
		t.Arbiter.Release(name+firstRound, name+secondRound)
	}
	l.kind.fleetName = ""
}
