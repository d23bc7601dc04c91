package action

// What an order would match is not worked out from the lists of hot keys and clients, which know nothing of each other.
// The order is held against live commands for a moment, with no effect on them.

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

const (
	// PreviewSpan is how long a preview watches.
	PreviewSpan = time.Second
	maxPreviews = 4
	// maxTallied bounds the clients, commands and keys that a preview tells apart, and longestTallied a key.
	maxTallied, longestTallied = 256, 256
)

// Preview is what an order matched while it was watched.
type Preview struct {
	Action          Action
	Replaces        bool // a limit with the same selectors
	Slower          bool // another limit holds some of these commands to a lower rate, and will stay
	Span            time.Duration
	Seen, Matched   uint64 // commands
	Writes, Sampled uint64 // the tallies count Sampled of the matches, of which Writes were writes
	Clients         map[status.Who]uint64
	Commands, Keys  map[string]uint64
}

type probe struct {
	selectors
	lower   []*entry // the limits that a limit would not raise
	seen    status.Counter
	matched atomic.Uint64

	mu      sync.Mutex
	preview Preview
}

func (p *probe) observe(c *Command) {
	p.seen.Add(uint64(c.Now)>>10, 1)
	key, ok := p.match(c)
	if !ok {
		return
	}
	p.matched.Add(1)
	if !p.mu.TryLock() { // no command waits for another's sake
		return
	}
	defer p.mu.Unlock()
	if key == nil && len(c.Keys) > 0 {
		key = keyname.Decode(c.Request.Arg(c.Keys[0]), c.Scratch)
	}
	p.preview.Sampled++
	p.preview.Slower = p.preview.Slower || slices.ContainsFunc(p.lower, func(e *entry) bool { return e.takes(c) })
	if c.Spec.Has(command.Write) {
		p.preview.Writes++
	}
	tally(p.preview.Clients, status.Who{Host: c.Host, Name: c.Name[:min(len(c.Name), longestTallied)]})
	if name := c.Request.Arg(0); c.Spec.Has(command.Unknown) {
		tally(p.preview.Commands, strings.ToLower(string(name[:min(len(name), longestTallied)])))
	} else {
		tally(p.preview.Commands, c.Spec.Name)
	}
	if key != nil {
		tally(p.preview.Keys, string(key[:min(len(key), longestTallied)]))
	}
}

func tally[K comparable](counts map[K]uint64, key K) {
	if len(counts) < maxTallied || counts[key] > 0 {
		counts[key]++
	}
}

// Preview watches commands for PreviewSpan, or until ctx ends. Its error is an *Error.
func (b *Board) Preview(ctx context.Context, order Order) (Preview, error) {
	a, err := draft(order, "")
	if err != nil {
		return Preview{}, err
	}
	p := &probe{preview: Preview{Action: a, Clients: map[status.Who]uint64{}, Commands: map[string]uint64{}, Keys: map[string]uint64{}}}
	p.selectors, _ = a.compile()
	if !b.addProbe(p) {
		return Preview{}, refuse("too_many_previews", "%d previews are under way; try again in a second", maxPreviews)
	}
	began := b.options.Clock.Now()
	ctx, cancel := context.WithCancel(ctx)
	timer := b.options.Clock.AfterFunc(PreviewSpan, cancel)
	<-ctx.Done()
	timer.Stop()
	cancel()
	b.removeProbe(p)

	p.mu.Lock() // for good: a command that still has the old set must leave the tallies alone
	preview := p.preview
	preview.Span, preview.Matched, preview.Seen = b.options.Clock.Now().Sub(began), p.matched.Load(), p.seen.Total()
	return preview, nil
}

func (b *Board) addProbe(p *probe) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.probes) == maxPreviews {
		return false
	}
	order := p.preview.Action.Order
	replaced := b.replacedBy(order)
	p.preview.Replaces = len(replaced) > 0
	p.lower = slices.DeleteFunc(b.inForce(), func(e *entry) bool {
		return e.Do != Limit || e.PerSecond >= order.PerSecond || slices.Contains(replaced, e)
	})
	b.probes = append(b.probes, p)
	b.publish()
	return true
}

func (b *Board) removeProbe(p *probe) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probes = slices.DeleteFunc(b.probes, func(other *probe) bool { return other == p })
	b.publish()
}
