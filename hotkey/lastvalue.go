package hotkey

// What the replica can still give when a copy is not fresh: the last value of a key that is gone, and, while Redis is
// away, the value that it had.

import (
	"fmt"
	"time"

	"seawall/internal/clock"
	"seawall/internal/keyhash"
	"seawall/internal/resp"
	"seawall/internal/tracking"
)

// Stale returns the key's last value, if it expired or was deleted less than window ago.
func (r *Replica) Stale(q *Query, now clock.Time, window time.Duration) []byte {
	e, mu := r.table.Load().lock(q)
	if e == nil {
		return nil
	}
	defer mu.Unlock()
	c := e.copyFor(q)
	if c == nil || c.since <= r.flushedAt.Load() {
		return nil
	}
	// The earliest that it can have gone. An unreported loss is as old as the last proof, or as the copy.
	goneAt, provenAt := e.askedAt, c.Epoch.ProvenAt()
	switch recoveredAt := r.recoveredAt.Load(); {
	case recoveredAt > provenAt && !c.Epoch.Valid(now) && e.goneAt == 0:
		goneAt = recoveredAt
	case c.tracked && e.goneAt != 0:
		goneAt = min(e.goneAt, provenAt.Add(tracking.Bound))
	case c.tracked:
		goneAt = provenAt
	case e.goneAt != 0:
		goneAt = min(e.goneAt, c.since.Add(untrackedTTLAge))
	}
	if c.expired(now) && (c.ExpiresAt < goneAt || e.goneAt == 0 && c.ExpiresAt <= goneAt.Add(tracking.Bound)) {
		goneAt = c.ExpiresAt
	}
	if now.Sub(goneAt) >= window {
		return nil
	}
	return c.Reply
}

// UntrackedOutageAge bounds how long before an outage a key that tracking does not cover was last read from Redis.
const UntrackedOutageAge = time.Minute

// Outage is a node being away.
type Outage struct {
	Epoch *tracking.Epoch // the one that it ended
	Since clock.Time
}

// ForOutage returns a copy that was current when its node went away, and has been neither written nor expired since.
func (r *Replica) ForOutage(q *Query, outage Outage, now clock.Time) []byte {
	e, mu := r.table.Load().lock(q)
	if e == nil {
		return nil
	}
	defer mu.Unlock()
	c := e.copyFor(q)
	switch {
	case c == nil || e.goneAt != 0 || c.expired(now) || c.Epoch != outage.Epoch || !r.trusts(c.since, c.tracked):
		return nil
	case outage.Since.Sub(c.Epoch.ProvenAt()) > 2*tracking.Bound:
		return nil
	case (!c.tracked || !c.Epoch.Checked) && outage.Since.Sub(max(c.since, c.freshUntil.Load().Add(-tracking.Bound))) > UntrackedOutageAge:
		return nil
	}
	e.countHit()
	return c.Reply
}

// Refill is a value that an application has loaded while Redis is away. Once kept, it never changes.
type Refill struct {
	Value     []byte            // of a string
	Fields    map[string][]byte // of a hash
	Whole     bool              // Fields answers a read of the whole hash
	Members   [][]byte          // of a list or a set
	IsSet     bool
	ExpiresAt clock.Time

	epoch  *tracking.Epoch
	user   uint64
	keptAt clock.Time
}

// fieldOverhead is about what a map takes for one field.
const fieldOverhead = 64

func (f *Refill) size() (bytes int64) {
	if f == nil {
		return 0
	}
	for field, value := range f.Fields {
		bytes += allocated(len(field)) + allocated(len(value)) + fieldOverhead
	}
	for _, member := range f.Members {
		bytes += allocated(len(member)) + fieldOverhead/2
	}
	return bytes + copySize(0, len(f.Value))
}

func (t *table) dropRefill(e *entry) {
	if e.refill != nil {
		t.bytes.Add(-e.refill.size())
		e.refill = nil
	}
}

// user drops the protocol from a scope. A refill is a value, and not a reply.
func (q *Query) user() uint64 { return q.Scope >> 1 }

// KeepRefill stores a refill for the rest of an outage, if there is room. The key's copies stay: a refill changes no row.
func (r *Replica) KeepRefill(q *Query, refill Refill, outage Outage, keep time.Duration, now clock.Time) {
	t := r.table.Load()
	refill.epoch, refill.user, refill.keptAt = outage.Epoch, q.user(), now
	size, frequency := refill.size()+entrySize(len(q.Key)), max(t.frequency(q), readAgain+1)
	if size > r.limit.Load()/2 || !r.makeRoom(t, size, frequency, q.NameHash) {
		return
	}
	e, mu := t.lockOrAdd(q, now)
	defer mu.Unlock()
	t.dropRefill(e)
	e.refill, e.keep, e.frequency = &refill, max(e.keep, int32(keep.Seconds())), max(e.frequency, readAgain)
	t.bytes.Add(refill.size())
}

// KeptRefill returns the refill that was kept during this outage for the query's user, or nil.
func (r *Replica) KeptRefill(q *Query, outage Outage, now clock.Time) *Refill {
	e, mu := r.table.Load().lock(q)
	if e == nil {
		return nil
	}
	defer mu.Unlock()
	f := e.refill
	if f == nil || f.epoch != outage.Epoch || f.user != q.user() || f.ExpiresAt != 0 && now >= f.ExpiresAt {
		return nil
	}
	e.countHit()
	return f
}

// Describe says in words what is held for a key, and whether a copy of it is being served.
func (r *Replica) Describe(key []byte, db int) (text string, fresh bool) {
	e, mu := r.table.Load().lock(&Query{Key: key, NameHash: keyhash.Name(key), DB: db})
	if e == nil {
		return "", false
	}
	defer mu.Unlock()
	now, count := r.clock.Now(), 0
	var newest *Copy
	for c := range e.copies {
		count++
		if newest == nil || c.freshUntil.Load() > newest.freshUntil.Load() {
			newest = c
		}
	}
	switch {
	case newest == nil && e.credit < -watchCost:
		return "none, as the key is written about as often as it is read", false
	case newest == nil:
		return "", false
	}
	state, cover := "not fresh", "untracked"
	fresh = now < newest.freshUntil.Load() && newest.Epoch.Valid(now) && r.trusts(newest.since, newest.tracked)
	if fresh {
		state = "fresh"
	}
	if newest.tracked {
		cover = "tracked"
	}
	text = fmt.Sprintf("%s, %s, %d bytes, read %v ago", state, cover, resp.ContentSize(newest.Reply, int64(len(newest.Reply))), now.Sub(newest.since).Round(time.Millisecond))
	if newest.ExpiresAt > now {
		text += fmt.Sprintf(", expires in %v", newest.ExpiresAt.Sub(now).Round(time.Millisecond))
	}
	if count > 1 {
		text += fmt.Sprintf(" (one of %d copies)", count)
	}
	return text, fresh
}
