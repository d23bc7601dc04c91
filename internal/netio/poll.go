package netio

// A client on the same host that sends one request after another is back within microseconds. Putting the thread to
// sleep and waking it can take several times as long, above all in a virtual machine. So while such a client is the
// only one with input, its read loop first polls the socket, for about as long as the sleep would cost. It then goes
// through Go's poller as usual, which gives every other connection its turn.

import (
	"sync/atomic"
	"time"

	"seawall/internal/clock"
)

const (
	pollFor = 50 * time.Microsecond
	// A client is polled for while it has credit. It earns one by coming back within quickReturn, which one across a
	// network does not, and pays missCost for each poll in vain.
	quickReturn = 100 * time.Microsecond
	fullCredit  = 16
	missCost    = 4
	// setback is the debt of one that has run out, as when it needs this very core, or that was not alone.
	setback = 1024
)

// alone is the poller that claims to have the only input. Busy connections mostly find it nil, and only read it.
var alone atomic.Pointer[poller]

// poller decides whether to poll for one connection.
type poller struct {
	answeredAt clock.Time // 0 unless the last input was answered at once
	credit     int
	polls      bool // from full credit until that runs out
}

func (p *poller) arrived(now clock.Time) {
	claimant := alone.Load()
	if claimant != nil && claimant != p {
		alone.Store(nil)
	}
	switch {
	case p.credit > 0 && claimant != p:
		p.stop()
	case now.Sub(p.answeredAt) < quickReturn:
		p.credit = min(p.credit+1, fullCredit)
		p.polls = p.polls || p.credit == fullCredit
		if p.credit == 1 {
			alone.Store(p)
		}
	case !p.polls:
		p.credit = min(p.credit, 0)
	}
	p.answeredAt = 0
}

func (p *poller) stop() { p.credit, p.polls = -setback, false }

// answered returns when there is input, or when it is not worth polling for.
func (p *poller) answered(now func() clock.Time, hasInput func() bool) {
	p.answeredAt = now()
	for p.polls && !hasInput() {
		if now().Sub(p.answeredAt) < pollFor {
			continue
		}
		p.credit -= missCost
		if p.credit <= 0 {
			p.stop()
		}
		return
	}
}
