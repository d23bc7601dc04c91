package family

import (
	"fmt"
	"sync/atomic"
	"time"

	"seawall/internal/clock"
)

// FirstBackoff is how long a defence that did not pay is off the first time.
const FirstBackoff = time.Minute

const longestBackoff = 16 * time.Minute

// backoff switches a defence off for a while, twice as long each time that trying again does not pay.
type backoff struct{ current atomic.Pointer[pause] }

type pause struct {
	reason string
	until  clock.Time
	length time.Duration
}

func (p *pause) describe(now clock.Time) string {
	return fmt.Sprintf("backed off for another %v: %s", p.until.Sub(now).Round(time.Second), p.reason)
}

// pause returns nil unless the defence is off.
func (b *backoff) pause(now clock.Time) *pause {
	if p := b.current.Load(); p != nil && now < p.until {
		return p
	}
	return nil
}

func (b *backoff) isFor(reason string) bool {
	p := b.current.Load()
	return p != nil && p.reason == reason
}

func (b *backoff) begin(reason string, now clock.Time) {
	next := &pause{reason, now.Add(FirstBackoff), FirstBackoff}
	switch p := b.current.Load(); {
	case p == nil || now.Sub(p.until) > longestBackoff:
	case now < p.until:
		next.until, next.length = p.until, p.length
	default:
		next.length = min(2*p.length, longestBackoff)
		next.until = now.Add(next.length)
	}
	b.current.Store(next)
}

func (b *backoff) lift() {
	if b.current.Load() != nil {
		b.current.Store(nil)
	}
}
