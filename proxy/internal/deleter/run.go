package deleter

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/redelete"
)

const (
	batchSize  = 1000
	retryPause = 100 * time.Millisecond
	// lastChance is the time that deletes get in a shutdown, even when clients have used up the drain.
	lastChance = 2 * time.Second
)

// Pending returns the number of deletes that have yet to be carried out.
func (d *Deleter) Pending() int { return d.Queue.Pending() + int(d.owed.count.Load()) }

// Run sends deletes as they fall due, until ctx ends.
func (d *Deleter) Run(ctx context.Context) {
	for {
		pause, arrived := retryPause, d.Queue.Arrived()
		if len(d.overdue) > 0 {
			arrived = nil
		} else if d.Queue.Pending() > 0 {
			pause, arrived = redelete.Interval, nil
		}
		select {
		case <-ctx.Done():
			return
		case <-arrived:
		case <-d.Pool.Changed():
		case <-time.After(pause):
		}
		d.sendDue(ctx, clock.Now())
	}
}

func (d *Deleter) sendDue(ctx context.Context, by clock.Time) {
	d.payAll(ctx)
	var failed []redelete.Deletion
	for batch := range slices.Chunk(append(d.overdue, d.Queue.Take(by)...), batchSize) {
		done, dropped := 0, 0
		for i, err := range d.Send(ctx, batch) {
			switch {
			case err == nil:
				done++
			case isFinal(err):
				dropped++
			default:
				failed = append(failed, batch[i])
			}
		}
		d.Queue.Done(done, dropped)
	}
	d.overdue = failed
}

// Finish follows Run. It lets each delete wait out its delay, for half of the time left at most, and then sends the rest.
func (d *Deleter) Finish(ctx context.Context) error {
	left := lastChance
	if deadline, ok := ctx.Deadline(); ok {
		left = max(time.Until(deadline), lastChance)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), left)
	defer cancel()
	for hurryAt := clock.Now().Add(left / 2); d.Pending() > 0; time.Sleep(redelete.Interval) {
		if ctx.Err() != nil {
			return fmt.Errorf("%d deletes are lost, as Redis did not confirm them in time; their keys may be stale", d.Pending())
		}
		by := clock.Now()
		if by >= hurryAt {
			by = math.MaxInt64
		}
		d.sendDue(ctx, by)
	}
	return nil
}
