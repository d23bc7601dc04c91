package redelete

import (
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
)

// Deletion is a delete to be sent.
type Deletion struct {
	Key   string
	Owner Owner
}

// Interval is the precision of the queue.
const Interval = 10 * time.Millisecond

// Queue holds deletes until they are due.
type Queue struct {
	outcomes *status.OutcomeCounter
	limit    atomic.Int64
	count    atomic.Int64
	arrived  chan struct{}
	stripes  [status.Stripes]stripe
}

type stripe struct {
	mu     sync.Mutex
	last   map[Deletion]int64 // the step in which each is last due
	byStep map[int64][]queued
}

type queued struct {
	Deletion
	once bool // due at once, whatever else is queued for the key
}

// NewQueue returns an empty queue.
func NewQueue(outcomes *status.OutcomeCounter) *Queue {
	q := &Queue{outcomes: outcomes, arrived: make(chan struct{}, 1)}
	for i := range q.stripes {
		q.stripes[i].last, q.stripes[i].byStep = map[Deletion]int64{}, map[int64][]queued{}
	}
	return q
}

// SetLimit bounds the deletes that are pending.
func (q *Queue) SetLimit(n int) { q.limit.Store(int64(n)) }

func stepOf(t clock.Time) int64 { return int64(t) / int64(Interval) }

// Add queues a delete, never to be sent early. Repeats for one key merge into the last, except those with once.
func (q *Queue) Add(hash uint64, d Deletion, due clock.Time, once bool) {
	s, step := &q.stripes[hash%status.Stripes], stepOf(due)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !once {
		step++
		if _, isQueued := s.last[d]; isQueued {
			s.last[d] = step
			return
		}
	}
	if q.count.Add(1) > q.limit.Load() {
		q.count.Add(-1)
		q.outcomes.Add(hash, status.DeleteDropped, 1)
		return
	}
	if !once {
		s.last[d] = step
	}
	s.byStep[step] = append(s.byStep[step], queued{d, once})
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

// Arrived signals when a delete has been queued.
func (q *Queue) Arrived() <-chan struct{} { return q.arrived }

// Pending returns the number of deletes that are queued, or taken and not yet done.
func (q *Queue) Pending() int { return int(q.count.Load()) }

// Take returns the deletes due by a time. They count against the limit until Done.
func (q *Queue) Take(by clock.Time) (due []Deletion) {
	for i := range q.stripes {
		due = q.stripes[i].take(due, stepOf(by))
	}
	return due
}

func (s *stripe) take(due []Deletion, by int64) []Deletion {
	s.mu.Lock()
	defer s.mu.Unlock()
	for step, deletions := range s.byStep {
		if step > by {
			continue
		}
		delete(s.byStep, step)
		for _, d := range deletions {
			switch last := s.last[d.Deletion]; {
			case d.once:
				due = append(due, d.Deletion)
			case last > by: // merged with a later delete
				s.byStep[last] = append(s.byStep[last], d)
			default:
				delete(s.last, d.Deletion)
				due = append(due, d.Deletion)
			}
		}
	}
	return due
}

// Done records that taken deletes were carried out or given up.
func (q *Queue) Done(repeated, dropped int) {
	q.count.Add(-int64(repeated + dropped))
	q.outcomes.Add(0, status.DeleteRepeated, uint64(repeated))
	q.outcomes.Add(0, status.DeleteDropped, uint64(dropped))
}
