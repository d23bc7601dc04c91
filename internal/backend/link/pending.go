package link

import "seawall/internal/base/clock"

// keptRuns bounds the memory that a burst leaves in a link.
const keptRuns = 8192

// run is requests in a row that have one receiver.
type run struct {
	receiver Receiver
	sentAt   clock.Time
	count    int32
	patience Patience
}

// pending is the unanswered requests, oldest first. runs[head:written] are on the wire, and the rest are queued.
type pending struct {
	runs          []run
	head, written int
}

func (p *pending) busy() bool   { return p.head < len(p.runs) }
func (p *pending) oldest() *run { return &p.runs[p.head] }

func (p *pending) add(receiver Receiver, count int, patience Patience) {
	switch last := len(p.runs) - 1; {
	case count == 0:
	case last >= p.written && p.runs[last].receiver == receiver && p.runs[last].patience == patience:
		p.runs[last].count += int32(count)
	default:
		p.runs = append(p.runs, run{receiver: receiver, count: int32(count), patience: patience})
	}
}

func (p *pending) markWritten(now clock.Time) {
	for ; p.written < len(p.runs); p.written++ {
		p.runs[p.written].sentAt = now
	}
}

// remove takes off so many runs, and so many requests of the next.
func (p *pending) remove(runs int, requests int32) {
	clear(p.runs[p.head : p.head+runs])
	p.head += runs
	if requests > 0 {
		p.runs[p.head].count -= requests
	}
	if left := len(p.runs) - p.head; left <= p.head {
		copy(p.runs, p.runs[p.head:])
		clear(p.runs[p.head:])
		p.runs, p.written, p.head = p.runs[:left], p.written-p.head, 0
		if left == 0 && cap(p.runs) > keptRuns {
			p.runs = nil
		}
	}
}

// onWire returns up to limit of the oldest runs that are written.
func (p *pending) onWire(limit int) []run { return p.runs[p.head:min(p.head+limit, p.written)] }

func (p *pending) takeAll() (left []run, written int) {
	left, written = p.runs[p.head:], p.written-p.head
	*p = pending{}
	return left, written
}

func (p *pending) patienceUntil(moment clock.Time) Patience {
	patience := Quick
	for _, r := range p.runs[p.head:p.written] {
		if r.sentAt > moment {
			break
		}
		patience = max(patience, r.patience)
	}
	return patience
}
