package family

// A cooldown, a login and a cache fill send the same commands, so no evidence ever makes a key cache: a person
// declares it. Evidence can only veto a declaration that is wider than it was meant to be.

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"time"
)

// Evidence counts a family's writes by what they suggest.
type Evidence struct {
	name      *stateName   // what its name suggests, or nil
	ruleWords uint8        // the kinds of state that its rule's glob names
	unlisted  atomic.Int32 // sweeps for which it still has state keys that are not remembered one by one

	writes, deletes           atomic.Uint64
	locks, counts, writeBacks atomic.Uint64
	ttl                       atomic.Int64
	Refusals, ignored         atomic.Uint64 // placeholders and fallbacks, and those after which it loaded anyway
	vetoed, warned            atomic.Bool

	nullValue atomic.Pointer[[]byte]
	nullKeys  atomic.Uint64 // times that it was written to another key than the last
	nullHash  atomic.Uint64
	nullAgain atomic.Uint64 // times that it was written over itself
}

// Sign is what a write suggests.
type Sign uint8

// The signs.
const (
	NoSign  Sign = iota
	Counted      // it is an increment, or stores a number
	Locked       // it takes the key with NX, and answers no miss
	Deleted
	WroteBack // it renews or rewrites a value that was just read
)

// SawWrite takes a write that stands for so many.
func (ev *Evidence) SawWrite(sign Sign, weight uint64) {
	ev.writes.Add(weight)
	switch sign {
	case Counted:
		ev.counts.Add(weight)
	case Deleted:
		ev.deletes.Add(weight)
	case Locked:
		ev.locks.Add(weight)
	case WroteBack:
		ev.writeBacks.Add(weight)
	}
}

// SawRefill takes the value, which is nil for a collection, and the TTL of a write that answers a miss.
func (ev *Evidence) SawRefill(hash uint64, value []byte, ttl time.Duration) {
	switch {
	case value != nil && LooksNull(value):
		if seen := ev.nullValue.Load(); seen == nil || !bytes.Equal(*seen, value) {
			ev.nullValue.Store(new(append([]byte{}, value...)))
			ev.nullKeys.Store(0)
			ev.nullAgain.Store(0)
		}
		if ev.nullHash.Swap(hash) != hash {
			ev.nullKeys.Add(1)
		}
	case ttl > 0:
		ev.ttl.Store(int64(ttl))
	}
}

// SawRewrite takes the value of a write that follows a hit. An application that stores its null again has taken it for
// a miss.
func (ev *Evidence) SawRewrite(value []byte, weight uint64) {
	if null := ev.nullValue.Load(); null != nil && value != nil && bytes.Equal(*null, value) {
		ev.nullAgain.Add(weight)
	}
}

// placeholder returns the value that the application writes for several missing rows, and believes when it reads it.
func (ev *Evidence) placeholder() (value []byte, found bool) {
	null, keys := ev.nullValue.Load(), ev.nullKeys.Load()
	if null == nil || keys < enoughEvidence-1 || enoughEvidence*ev.nullAgain.Load() >= keys {
		return nil, false
	}
	return *null, true
}

// TTL returns that of the latest refill that had one.
func (ev *Evidence) TTL() time.Duration { return time.Duration(ev.ttl.Load()) }

// SawUnlistedState takes a key that has shown a sign of state, and is not remembered by itself. The whole family is
// then state for at least a Lifetime.
func (ev *Evidence) SawUnlistedState() { ev.unlisted.Store(2) }

// HasUnlistedState reports whether that lasts.
func (ev *Evidence) HasUnlistedState() bool { return ev.unlisted.Load() > 0 }

// FirstVeto is true the first time that it is called.
func (ev *Evidence) FirstVeto() bool { return !ev.vetoed.Load() && !ev.vetoed.Swap(true) }

// IgnoredRefusal takes a refill after a placeholder or a fallback. It is true when IgnoresRefusals first is.
func (ev *Evidence) IgnoredRefusal() bool {
	ev.ignored.Add(1)
	return ev.IgnoresRefusals() && !ev.warned.Swap(true)
}

// IgnoresRefusals reports whether the application takes the placeholder or the fallback for a miss.
func (ev *Evidence) IgnoresRefusals() bool {
	ignored := ev.ignored.Load()
	return ignored >= 2*enoughEvidence && 4*ignored >= ev.Refusals.Load()
}

// nullWords are the only values that Seawall will ever show, so a real one cannot be taken for a placeholder.
var nullWords = [...]string{"", "{}", "[]", "null", "nil", "none", "n;", "-1", "*", "empty", "notfound", "not_found", "missing"}

// LooksNull reports whether a value is a usual word for "no such row".
func LooksNull(value []byte) bool {
	if len(value) > 128 {
		return false
	}
	word := bytes.Trim(value, `"_<>$@#`)
	for _, null := range nullWords {
		if len(word) == len(null) && bytes.EqualFold(word, []byte(null)) {
			return true
		}
	}
	return len(value) < 80 && bytes.Contains(value, []byte("org.springframework.cache.support.NullValue"))
}

// enoughEvidence is the number of commands below which nothing is concluded.
const enoughEvidence = 4

// behaviour returns the kind of state that the family's traffic shows, or nothing.
func (f *Family) behaviour() string {
	switch locks, counts, writeBacks := f.locks.Load(), f.counts.Load(), f.writeBacks.Load(); {
	case locks >= enoughEvidence && locks > f.Refills.Load() && locks > f.Hits.Load():
		return "lock"
	case counts >= enoughEvidence && 2*counts+f.deletes.Load() > f.writes.Load():
		return "counter"
	case writeBacks >= enoughEvidence && 2*writeBacks >= f.Hits.Load():
		return "login"
	}
	return ""
}

// LooksLikeState reports whether the family's name or its present traffic is that of locks, logins, throttles or counters.
func (f *Family) LooksLikeState() bool { return f.name != nil || f.behaviour() != "" }

// LooksLikeCache reports whether its keys are refilled after misses, and are no state.
func (f *Family) LooksLikeCache() bool { return f.Refills.Load() >= enoughEvidence && !f.IsState() }

// IsState reports whether the family's keys are taken to be those.
func (f *Family) IsState() bool { return f.HasUnlistedState() || f.LooksLikeState() }

// StateEvidence says why IsState holds, and of what kind.
func (f *Family) StateEvidence() (kind string, evidence []string) {
	kind = f.behaviour()
	switch kind {
	case "lock":
		evidence = append(evidence, fmt.Sprintf("%d NX writes answered no miss", f.locks.Load()))
	case "counter":
		evidence = append(evidence, fmt.Sprintf("%d of its writes are increments or numbers", f.counts.Load()))
	case "login":
		evidence = append(evidence, "its values are written back or renewed about as often as they are read")
	}
	if kind == "" && f.HasUnlistedState() && !f.Named {
		kind, evidence = "counter", []string{"too many of its keys have shown signs of state to tell them from the rest"}
	}
	if f.name != nil {
		return f.name.kind, append([]string{"its name suggests " + f.name.noun}, evidence...)
	}
	return kind, evidence
}
