package source

import (
	"cmp"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
)

// State is a filter's condition in one word.
type State string

// Only a ready filter refuses keys.
const (
	Loading State = "loading" // the first load is under way
	Failed  State = "failed"  // no load has succeeded yet
	Ready   State = "ready"
	Stale   State = "stale" // the source has not answered for max_age
)

// FilterStatus describes one rule's filter.
type FilterStatus struct {
	Rule      string // its match
	State     State
	IDs       uint64
	Capacity  uint64 // the IDs at which it next grows
	Bytes     uint64
	LastLoad  time.Time // zero until a load has succeeded
	Dated     time.Time // of what that load read: the file's modification time, or the start of the query
	LastError string    // empty while the source works

	Loads, FailedLoads uint64
	Polls, FailedPolls uint64 // of the incremental query
}

// health is the part of a loader that other goroutines see.
type health struct {
	mu              sync.Mutex
	refresh, maxAge time.Duration
	loads, polls    attempts
	lastLoad, dated time.Time
	deadline        clock.Timer // fires when the filter would turn stale, since a hung query reports nothing
	retired         bool
}

// attempts is the record of the full loads, or of the incremental query.
type attempts struct {
	succeeded, failed uint64
	problem           string
	unansweredSince   clock.Time // the start of the first attempt since the last answer; 0 if there is none
}

func (l *loader) setTimes(settings conf.Bloom) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refresh, l.maxAge = cmp.Or(settings.Refresh, defaultRefresh), cmp.Or(settings.MaxAge, defaultMaxAge)
	l.judge()
}

func (l *loader) refreshTime() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refresh
}

func (l *loader) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retired = true
	l.judge()
}

func (l *loader) begin(a *attempts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a.unansweredSince = cmp.Or(a.unansweredSince, l.clock.Now())
	l.judge()
}

func (l *loader) finishLoad(dated time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		size := l.filter.ids.Size()
		l.lastLoad, l.dated = time.Now(), dated
		l.log.Info("Bloom filter loaded", "ids", size.IDs, "bytes", size.Bytes)
	}
	l.record(&l.loads, err, "cannot load the Bloom filter")
}

func (l *loader) finishPoll(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(&l.polls, err, "cannot add new rows to the Bloom filter")
}

// record logs a failure only when it differs from the last, since attempts are a second apart.
func (l *loader) record(a *attempts, err error, failure string) {
	if answered(err) {
		a.unansweredSince = 0
	}
	if err == nil {
		a.succeeded++
		a.problem = ""
	} else {
		if err.Error() != a.problem {
			l.log.Warn(failure, "error", err)
		}
		a.failed++
		a.problem = err.Error()
	}
	l.judge()
}

// judge opens or shuts the filter, and sets the deadline at which to judge again. The caller holds mu.
func (l *loader) judge() {
	if l.deadline != nil {
		l.deadline.Stop()
	}
	if l.retired {
		l.filter.stale.Store(true)
		return
	}
	loads, polls := l.loads.unansweredSince, l.polls.unansweredSince
	since := min(cmp.Or(loads, polls), cmp.Or(polls, loads))
	left := since.Add(l.maxAge).Sub(l.clock.Now())
	stale := since != 0 && left <= 0
	if was := l.filter.stale.Swap(stale); stale && !was {
		l.log.Warn("the Bloom filter lets every key through until its source answers", "max_age", l.maxAge)
	}
	if since != 0 && !stale {
		l.deadline = l.clock.AfterFunc(left, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.judge()
		})
	}
}

func (l *loader) status() FilterStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := l.filter.ids.Size()
	status := FilterStatus{
		Rule: l.rule, State: Ready,
		IDs: uint64(size.IDs), Capacity: uint64(size.Capacity), Bytes: uint64(size.Bytes),
		LastLoad: l.lastLoad, Dated: l.dated, LastError: cmp.Or(l.loads.problem, l.polls.problem),
		Loads: l.loads.succeeded, FailedLoads: l.loads.failed,
		Polls: l.polls.succeeded, FailedPolls: l.polls.failed,
	}
	switch {
	case status.Loads == 0 && status.FailedLoads == 0:
		status.State = Loading
	case status.Loads == 0:
		status.State = Failed
	case l.filter.stale.Load():
		status.State = Stale
	}
	return status
}
