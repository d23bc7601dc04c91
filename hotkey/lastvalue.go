package hotkey

// What a copy can still answer when it is not fresh: a read of a key that has just gone, and a read while Redis is away.

import (
	"fmt"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/internal/base/tracking"
)

// lastValue returns the reply of the query's copy if usable, which runs under the entry's lock, accepts it.
func (r *Replica) lastValue(q *Query, usable func(*entry, *Copy) bool) []byte {
	t, outdatedAt := r.table.Load(), r.flushedAt.Load()
	if q.isForField() {
		whole, mu := t.lock(q.wholeKey())
		if whole == nil {
			return nil
		}
		outdatedAt = max(outdatedAt, whole.endedAt)
		mu.Unlock()
	}
	e, mu := t.lock(q)
	if e == nil {
		return nil
	}
	defer mu.Unlock()
	if c := e.copyFor(q); c != nil && c.since > outdatedAt && usable(e, c) {
		return c.Reply
	}
	return nil
}

// Stale returns the key's last value, if it expired or was deleted less than window ago.
func (r *Replica) Stale(q *Query, now clock.Time, window time.Duration) []byte {
	return r.lastValue(q, func(e *entry, c *Copy) bool { return now.Sub(r.goneAt(e, c, now)) < window })
}

// goneAt returns the earliest time at which the copy's key can have gone.
func (r *Replica) goneAt(e *entry, c *Copy, now clock.Time) clock.Time {
	goneAt, provenAt := c.readAt.Load(), c.Epoch.ProvenAt()
	switch recoveredAt := r.recoveredAt.Load(); {
	case c.source > untracked:
		return goneAt
	case recoveredAt > provenAt && !c.Epoch.Valid(now) && e.goneAt == 0:
		goneAt = recoveredAt
	case c.source == tracked && e.goneAt != 0:
		goneAt = min(e.goneAt, provenAt.Add(tracking.Bound))
	case c.source == tracked:
		goneAt = provenAt
	case c.removed:
		goneAt = min(e.goneAt, c.since.Add(untrackedTTLAge))
	}
	if c.expired(now) && (c.ExpiresAt < goneAt || !c.removed && c.ExpiresAt <= goneAt.Add(tracking.Bound) && e.lastedUntil(c.ExpiresAt)) {
		return c.ExpiresAt
	}
	return goneAt
}

// lastedUntil reports whether no change was seen before a time.
func (e *entry) lastedUntil(t clock.Time) bool { return e.goneAt == 0 || e.goneAt >= t }

// Expired returns the value that the key had when its TTL ran out, if that was less than window ago and nothing has
// written the key since.
func (r *Replica) Expired(q *Query, now clock.Time, window time.Duration) []byte {
	return r.lastValue(q, func(e *entry, c *Copy) bool {
		wasFresh := c.source == tracked && c.Epoch.Valid(now) || c.ExpiresAt.Sub(c.readAt.Load()) <= untrackedLifetime
		return c.expired(now) && now.Sub(c.ExpiresAt) < window && c.Lifetime > 0 && !c.removed && e.lastedUntil(c.ExpiresAt) &&
			wasFresh && r.trusts(c.since, c.source == tracked)
	})
}

// Outage is a node being away.
type Outage struct {
	Epoch *tracking.Epoch // the one that it ended
	Since clock.Time
}

// ForOutage returns a copy that was right within a second of its node's going away, and has been neither written nor
// expired since.
func (r *Replica) ForOutage(q *Query, outage Outage, now clock.Time) []byte {
	return r.lastValue(q, func(e *entry, c *Copy) bool {
		switch {
		case c.expired(now) || c.Epoch != outage.Epoch || !e.holds(c):
			return false
		case c.source == refilled:
		case !r.trusts(c.since, c.source == tracked):
			return false
		case c.Epoch.RanScriptAfter(outage.Since): // the node was only busy with it
			return false
		case c.source == tracked && c.Epoch.Checked:
			if outage.Since.Sub(c.Epoch.ProvenAt()) > 2*tracking.Bound {
				return false
			}
		case outage.Since.Sub(c.readAt.Load()) > tracking.Bound:
			return false
		}
		e.countHit()
		return true
	})
}

// Held is what the replica has of a key.
type Held struct {
	Text    string // empty without a copy
	Fresh   bool
	Watched bool // Redis reports its changes
	// Changed is set if the last of those was not made through this proxy.
	Changed bool
}

// Describe says what is held for a key.
func (r *Replica) Describe(key []byte, db int) Held {
	e, mu := r.table.Load().lock(&Query{Key: key, NameHash: keyhash.Name(key), DB: db})
	if e == nil {
		return Held{}
	}
	defer mu.Unlock()
	now, count := r.clock.Now(), 0
	watched := e.tracked && r.trusts(e.askedAt, true)
	held := Held{Watched: watched, Changed: watched && e.goneAt > e.endedAt && (e.expiresAt == 0 || e.goneAt < e.expiresAt)}
	var newest *Copy
	for c := range e.copies {
		count++
		if newest == nil || c.freshUntil.Load() > newest.freshUntil.Load() {
			newest = c
		}
	}
	if newest == nil {
		return held
	}
	size, age := resp.ContentSize(newest.Reply, int64(len(newest.Reply))), now.Sub(newest.since).Round(time.Millisecond)
	if held.Fresh = r.isFresh(newest, now); held.Fresh {
		held.Text = fmt.Sprintf("a current copy of %d B, read from Redis %v ago", size, age)
	} else {
		held.Text = fmt.Sprintf("an outdated copy of %d B, read from Redis %v ago", size, age)
	}
	if newest.ExpiresAt > now {
		held.Text += fmt.Sprintf("; it expires in %v", newest.ExpiresAt.Sub(now).Round(time.Millisecond))
	}
	if count > 1 {
		held.Text += fmt.Sprintf(" (one of %d copies)", count)
	}
	return held
}
