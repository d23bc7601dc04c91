package binlog

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/base/keyname"
)

// Status is a snapshot of the follower.
type Status struct {
	Following  bool    // connected, and nothing holds the deletes up
	Problem    string  // what holds it up, or else a change that it recently had to miss; empty if neither
	Position   string  // file:offset, up to which Redis has confirmed the deletes
	LagSeconds float64 // the age of that position
	Rows       uint64  // changed rows read
	Deletes    uint64  // keys whose deletion Redis has confirmed
}

// missedShownFor is how long a missed change counts as a present problem.
const missedShownFor = 15 * time.Minute

// stage is a part of the follower that can be held up on its own.
type stage int

const (
	reading stage = iota
	deleting
	saving
	stageCount
)

// health collects what the follower tells its operator. A stage fails and then recovers, and loses nothing meanwhile;
// a missed change is gone, and its keys may be stale.
type health struct {
	log           *slog.Logger
	rows, deletes atomic.Uint64

	mu        sync.Mutex
	streaming bool
	failing   [stageCount]*problem
	lastMiss  *problem
	records   map[cause]*record
	position  string
	asOf      time.Time
}

type record struct {
	count    uint64
	missedAt time.Time
	logs     *rate.Limiter
}

func newHealth(log *slog.Logger) *health {
	h := &health{log: log, records: map[cause]*record{}, asOf: time.Now()}
	for _, c := range causes {
		h.records[c] = &record{logs: rate.NewLimiter(rate.Every(time.Minute), 5)}
	}
	return h
}

// note counts a problem, and logs it unless its cause is flooding the log.
func (h *health) note(message string, p *problem) {
	r := h.records[p.cause]
	r.count++
	if r.logs.Allow() {
		h.log.Error(message, "cause", string(p.cause), "error", keyname.Escape(p.Error()))
	}
}

func (h *health) fail(s stage, p *problem) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if previous := h.failing[s]; previous == nil || previous.cause != p.cause {
		h.note("binlog: held up, and trying again", p)
	}
	h.failing[s] = p
}

func (h *health) recover(s stage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.failing[s]; p != nil {
		h.log.Info("binlog: recovered", "cause", string(p.cause))
	}
	h.failing[s] = nil
}

func (h *health) missed(p *problem) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.note("binlog: keys may be stale", p)
	h.lastMiss, h.records[p.cause].missedAt = p, time.Now()
}

func (h *health) setStreaming(streaming bool) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed, h.streaming = h.streaming != streaming, streaming
	return changed
}

func (h *health) confirmed(at position, asOf time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.position = at.String()
	if !asOf.IsZero() {
		h.asOf = asOf
	}
}

func (h *health) status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := Status{
		Following:  h.streaming && h.failing[reading] == nil && h.failing[deleting] == nil,
		Position:   h.position,
		LagSeconds: max(0, time.Since(h.asOf).Seconds()),
		Rows:       h.rows.Load(),
		Deletes:    h.deletes.Load(),
	}
	for _, p := range append(h.failing[:], h.lastMiss) {
		if p != nil && h.isPresent(p.cause) {
			status.Problem = keyname.Escape(p.Error())
			break
		}
	}
	return status
}

// tally returns how often a cause has arisen, and whether it is a problem now.
func (h *health) tally(c cause) (count uint64, present bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.records[c].count, h.isPresent(c)
}

func (h *health) isPresent(c cause) bool {
	for _, p := range h.failing {
		if p != nil && p.cause == c {
			return true
		}
	}
	return time.Since(h.records[c].missedAt) < missedShownFor
}
