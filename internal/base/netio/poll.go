package netio

// A client on the same host that sends one request after another is back within microseconds. Putting the thread to
// sleep and waking it can take several times as long, above all in a virtual machine. So while such a client has
// nearly all the input, its read loop polls the socket for the next request. It goes through Go's poller often enough
// to give every other connection its turn.

import (
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
)

const (
	// pollFor covers a client whose own core has gone to sleep.
	pollFor = 150 * time.Microsecond
	// longestTurn is how long requests are read without a look at the other connections.
	longestTurn = 200 * time.Microsecond
	// A client is polled for from enoughCredit until it has none. It earns one by coming back within quickReturn, which
	// one across a network does not. It pays missCost for each poll in vain, and when another connection has had input.
	quickReturn  = 100 * time.Microsecond
	enoughCredit = 16
	maxCredit    = 64
	missCost     = 8
	// setback is the debt of one that has run out, as when it needs this very core, or is one of several.
	setback = 1024
)

// alone is the poller that claims to have the only input. Busy connections mostly find it nil, and only read it.
var alone atomic.Pointer[poller]

// poller decides whether to poll for one connection.
type poller struct {
	answeredAt clock.Time // 0 unless the last input was answered at once
	turnAt     clock.Time // when the other connections last had their turn
	credit     int
	polls      bool
}

func (p *poller) arrived(now clock.Time) {
	claimant := alone.Load()
	switch {
	case p.credit > 0 && claimant != p:
		p.pay()
	case now.Sub(p.answeredAt) < quickReturn:
		p.credit = min(p.credit+1, maxCredit)
		p.polls = p.polls || p.credit == enoughCredit
	case !p.polls:
		p.credit = min(p.credit, 0)
	}
	p.answeredAt = 0
	var next *poller
	if p.credit > 0 {
		next = p
	}
	if claimant != next {
		alone.Store(next)
	}
}

func (p *poller) pay() {
	p.credit -= missCost
	if p.credit <= 0 {
		p.credit, p.polls = -setback, false
	}
}

// answered reports whether the next request is worth polling for.
func (p *poller) answered(now clock.Time) bool {
	p.answeredAt = now
	return p.polls
}

// keepsTurn reports whether that request may also be read without going through Go's poller. It may not just after
// another connection's input, as Redis's reply to that is due.
func (p *poller) keepsTurn() bool {
	if p.credit == maxCredit && p.answeredAt.Sub(p.turnAt) < longestTurn {
		return true
	}
	p.turnAt = p.answeredAt
	return false
}

// stillPolls takes a poll that has found nothing.
func (p *poller) stillPolls(now clock.Time) bool {
	if now.Sub(p.answeredAt) < pollFor {
		return true
	}
	p.pay()
	return false
}
