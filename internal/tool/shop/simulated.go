package shop

import (
	"context"
	"sync"
	"time"
)

// SimulatedDatabase holds the products from 1 to Products, takes Latency over each query, and counts them.
type SimulatedDatabase struct {
	Products int64
	Latency  time.Duration

	mu       sync.Mutex
	versions map[int64]int // at most one entry a product
	loads    int
	recent   []time.Time // the queries of the last second
	peak     int
}

// Product implements Database. Like a snapshot read, it returns the row as it was when the query began.
func (d *SimulatedDatabase) Product(ctx context.Context, id int64) (string, error) {
	d.count()
	row := d.Current(id)
	if err := Sleep(ctx, d.Latency); err != nil {
		return "", err
	}
	if id < 1 || id > d.Products {
		return "", ErrNoProduct
	}
	return row, nil
}

// Current returns a product's row at once, and is not counted.
func (d *SimulatedDatabase) Current(id int64) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Row(id, d.versions[id])
}

// Update changes a product's row.
func (d *SimulatedDatabase) Update(id int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.versions == nil {
		d.versions = map[int64]int{}
	}
	d.versions[id]++
}

// Loads returns the number of queries so far.
func (d *SimulatedDatabase) Loads() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.loads
}

// Peak returns the most queries that began within one second.
func (d *SimulatedDatabase) Peak() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peak
}

func (d *SimulatedDatabase) count() {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for len(d.recent) > 0 && now.Sub(d.recent[0]) >= time.Second {
		d.recent = d.recent[1:]
	}
	d.recent = append(d.recent, now)
	d.loads++
	d.peak = max(d.peak, len(d.recent))
}
