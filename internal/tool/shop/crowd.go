package shop

import (
	"context"
	"sync"
	"time"
)

// Request is one thing that a customer asks for.
type Request func(ctx context.Context) error

// Browse returns the request for the product that pick chooses.
func Browse(front Storefront, pick func() int64) Request {
	return func(ctx context.Context) error {
		_, err := front.Product(ctx, pick())
		return err
	}
}

// Crowd is a number of customers, each of whom waits for one answer before asking again.
type Crowd struct {
	Customers int
	Rate      float64       // requests a second, all together, however slow the answers
	Pause     time.Duration // without a Rate: between an answer and that customer's next request
	Patience  time.Duration // after which a request has timed out
}

// Rush has every customer ask once, at the same moment.
func (c Crowd) Rush(ctx context.Context, request Request) Tally {
	var ready sync.WaitGroup
	ready.Add(c.Customers)
	return c.each(func(_ int, tally *Tally) {
		ready.Done()
		ready.Wait()
		c.ask(ctx, request, time.Now(), tally)
	})
}

// Sustain has the customers ask for as long as length, evenly spaced. A request that is due while its customer still
// waits for the one before is timed from when it was due: a slow server must not be flattered by receiving less.
func (c Crowd) Sustain(ctx context.Context, length time.Duration, request Request) Tally {
	start := time.Now()
	end := start.Add(length)
	return c.each(func(customer int, tally *Tally) {
		for turn := customer; ctx.Err() == nil; turn += c.Customers {
			due := time.Now().Add(c.Pause)
			if c.Rate > 0 {
				due = start.Add(time.Duration(float64(turn) / c.Rate * float64(time.Second)))
			}
			if !due.Before(end) {
				return
			}
			if early := time.Until(due); early > 0 {
				if Sleep(ctx, early) != nil {
					return
				}
				due = time.Now() // a late timer is not the server's doing
			}
			c.ask(ctx, request, due, tally)
		}
	})
}

func (c Crowd) each(work func(customer int, tally *Tally)) Tally {
	tallies := make([]Tally, c.Customers)
	var customers sync.WaitGroup
	for customer := range tallies {
		customers.Go(func() { work(customer, &tallies[customer]) })
	}
	customers.Wait()
	return Sum(tallies...)
}

func (c Crowd) ask(ctx context.Context, request Request, since time.Time, tally *Tally) {
	ctx, cancel := context.WithDeadline(ctx, since.Add(c.Patience))
	defer cancel()
	err := ctx.Err()
	if err == nil {
		err = request(ctx)
	}
	took := time.Since(since)
	tally.record(took, took >= c.Patience, err)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
