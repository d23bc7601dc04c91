package hotkey

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"seawall/internal/base/status"
)

const (
	// mostClients is how many applications a key tells apart. One that sends over 1/mostClients of its traffic is
	// always among them.
	mostClients   = 64
	listedClients = 6
	// samplesPerTick gives a share of 10% to within about one point.
	samplesPerTick = 40
)

// clientCounts finds a key's busiest applications with the Space-Saving algorithm: in a full table a newcomer takes
// over the smallest count. What it took over is not its own, and is left out of its share.
type clientCounts struct {
	skip atomic.Uint64 // the fraction of commands that are not sampled, in units of 2^-32

	mu     sync.Mutex
	counts []clientCount
}

type clientCount struct {
	client           *Client
	count, inherited float32
}

// setPace samples as many commands as suit a key that had so many in the last tick.
func (c *clientCounts) setPace(commands int64) {
	c.skip.Store(1<<32 - samplesPerTick<<32/uint64(max(commands, samplesPerTick)))
}

// sample takes the number of the key's command. Its multiples of the golden ratio spread evenly, whatever the rhythm
// in which clients take turns.
func (c *clientCounts) sample(number int64, client *Client) {
	skip := c.skip.Load()
	if uint64(number)*0x9e3779b97f4a7c15>>32 < skip || !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	weight := float32(1<<32) / float32(1<<32-skip)
	var smallest *clientCount
	for i := range c.counts {
		known := &c.counts[i]
		if known.client.Name == client.Name && known.client.Host == client.Host {
			known.count += weight
			return
		}
		if smallest == nil || known.count < smallest.count {
			smallest = known
		}
	}
	if len(c.counts) < mostClients {
		c.counts = append(c.counts, clientCount{client: client, count: weight})
	} else {
		*smallest = clientCount{client, smallest.count + weight, smallest.count}
	}
}

// fade, called each second, makes the shares those of the last three seconds or so.
func (c *clientCounts) fade() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.counts {
		c.counts[i].count *= 2.0 / 3
		c.counts[i].inherited *= 2.0 / 3
	}
	c.counts = slices.DeleteFunc(c.counts, func(known clientCount) bool { return known.count < 0.5 })
}

func (c *clientCounts) top() []status.ClientShare {
	c.mu.Lock()
	counts := slices.Clone(c.counts)
	c.mu.Unlock()
	var total float32
	for i := range counts {
		total += counts[i].count
		counts[i].count -= counts[i].inherited
	}
	slices.SortStableFunc(counts, func(a, b clientCount) int { return cmp.Compare(b.count, a.count) })
	shares := make([]status.ClientShare, min(len(counts), listedClients))
	for i := range shares {
		shares[i] = status.ClientShare{Addr: counts[i].client.Host, Name: counts[i].client.Name, Share: float64(counts[i].count / total)}
	}
	return shares
}
