package deleter

import (
	"context"
	"fmt"
	"time"
)

const (
	batchSize  = 1000
	retryPause = 100 * time.Millisecond
	// lastChance is the time that deletes get in a shutdown, even when clients have used up the drain.
	lastChance = 2 * time.Second
)

// Pending returns the number of deletes that have yet to be carried out.
func (d *Deleter) Pending() int { return int(d.owed.count.Load()) }

// Run carries out the owed deletes, until ctx ends.
func (d *Deleter) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.Pool.Changed():
		case <-time.After(retryPause):
		}
		d.payAll(ctx)
	}
}

// Finish follows Run.
func (d *Deleter) Finish(ctx context.Context) error {
	left := lastChance
	if deadline, ok := ctx.Deadline(); ok {
		left = max(time.Until(deadline), lastChance)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), left)
	defer cancel()
	for d.payAll(ctx); d.Pending() > 0; d.payAll(ctx) {
		if ctx.Err() != nil {
			return fmt.Errorf("%d deletes are lost, as Redis did not confirm them in time; their keys may be stale", d.Pending())
		}
		time.Sleep(retryPause / 10)
	}
	return nil
}
