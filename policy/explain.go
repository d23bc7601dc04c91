package policy

import (
	"fmt"
	"slices"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
	"seawall/policy/family"
)

// Families lists the families, busiest first.
func (e *Engine) Families() (families []status.Family) {
	settings, now := e.settings.Load(), e.Clock.Now()
	for _, f := range e.families.Busiest() {
		families = append(families, settings.describe(f, settings.declaring(f.Rule), now))
	}
	return families
}

func (s *settings) describe(f *family.Family, rule *Rule, now clock.Time) status.Family {
	return f.Status(s.wait(rule), rule != nil && now < rule.stuckUntil.Load(), s.Shadow, now)
}

// Explain says what the policy knows of a key and does to it. It changes nothing.
func (e *Engine) Explain(db int, name []byte) status.Explanation {
	settings, now := e.settings.Load(), e.Clock.Now()
	var key Key
	settings.identify(&key, db, name, nil)
	f, seen := e.families.Find(key.glob(), key.Text)
	x := status.Explanation{
		Key: string(name), DB: db, Shape: string(keyname.AppendShape(nil, key.Text)), Declared: key.covered(), State: e.families.stateReason(&key, f),
	}
	if key.covered() {
		x.Veto = x.State
	}
	if key.matched != nil {
		x.Rule = new(key.matched.status())
	}
	if seen {
		x.Family = new(settings.describe(f, key.Rule, now))
	}
	if settings.Shadow {
		x.Actions = append(x.Actions, "Shadow mode is on: what follows is only counted.")
	}
	if x.Veto != "" {
		key.Rule = nil
		x.Actions = append(x.Actions, fmt.Sprintf("Its rule covers it, but it is state: %s. It keeps its TTL, is always read from Redis, and its readers "+
			"never wait. If it is cache after all, add a rule for %s.", x.Veto, x.Shape))
	} else {
		x.Actions = append(x.Actions, settings.waiting(&key, x.Family))
	}
	x.Actions, x.Lease = append(x.Actions, settings.actions(&key)...), e.leases.describe(key.Hash, settings.wait(key.Rule), now)
	if x.Family != nil && x.Family.Races > 0 {
		x.Actions = append(x.Actions, describeRaces(&key, x.Family))
	}
	if a := e.absences.Find(key.Hash); a != nil {
		if now < a.until && a.since > e.removedAt(&key) {
			x.Lease = fmt.Sprintf("remembered as absent for another %v", a.until.Sub(now).Round(time.Millisecond))
		}
		e.absences.Unlock(key.Hash)
	}
	return x
}

func (s *settings) waiting(key *Key, f *status.Family) string {
	switch {
	case s.wait(key.Rule) == 0:
		return "Its readers never wait for a refill."
	case f != nil && !f.Protected:
		return "It is not protected from stampedes now: " + f.Why + "."
	}
	return fmt.Sprintf("One reader of a miss goes to the database; the others wait up to %v for its refill.", key.Rule.Wait)
}

func (s *settings) actions(key *Key) (actions []string) {
	say := func(applies bool, sentence string) {
		if applies {
			actions = append(actions, sentence)
		}
	}
	r, on := key.Rule, s.Defences
	if r == nil {
		say(!key.covered(), "It is not declared as cache, so it behaves just as it does in Redis.")
		say(on.SharedReads, "While it is hot, identical reads share one command to Redis.")
	} else {
		say(on.Jitter && r.Jitter.Fraction+float64(r.Jitter.Span) != 0, "Its TTL is spread by up to "+r.Jitter.String()+".")
		say(r.DefaultTTL > 0, fmt.Sprintf("A refill without a TTL gets %v.", r.DefaultTTL))
		say(on.Replica, "Once it has been refilled or read a few times, Seawall keeps a copy of it.")
		say(on.Replica && on.EarlyRefresh && r.EarlyRefresh, "While it has a copy and is busy, one reader refills it as it expires, and the others get the copy.")
		say(on.Replica && r.Outage > 0, fmt.Sprintf("If Redis goes down, it is served from Seawall's memory for up to %v.", r.Outage))
		say(on.Replica && r.Stale > 0, fmt.Sprintf("After expiry or DEL, readers get its last value for up to %v while one of them refills it.", r.Stale))
		say(on.Gate && r.Valid != nil && !isValid(r.Valid, key.Text), "It fails valid, so a miss gets the placeholder.")
		say(r.filter != nil && !r.filter.Admits(key.Text), "It is not in the Bloom filter, so a miss gets the placeholder.")
		say(on.Gate && r.AbsentTTL > 0, fmt.Sprintf("If nobody refills it, it gets the placeholder for %v.", r.AbsentTTL))
		say(on.Gate && r.Placeholder != nil && r.Placeholder.Error == "" && (r.Valid != nil || r.filter != nil || r.AbsentTTL > 0),
			"A read of a whole collection, such as HGETALL, gets no placeholder unless that is an error.")
		say(on.Budget && r.LoadsPerSecond > 0, fmt.Sprintf("Its rule hands out at most %g misses a second.", r.LoadsPerSecond))
		say(on.Budget && r.AutoLoads, "While the database is behind, its rule hands out only as many misses as that can take.")
		say(r.DeleteAgain > 0, fmt.Sprintf("A refill that races an update is dropped, and one within %v of a delete lasts only that long.", r.DeleteAgain))
	}
	say(on.Unlink, "DEL is sent as UNLINK, if Redis allows that.")
	return actions
}

func describeRaces(key *Key, f *status.Family) string {
	i := slices.IndexFunc(f.LatestRaces, func(r status.Race) bool { return r.Key == string(key.Name) })
	switch {
	case key.lag() > 0:
		return fmt.Sprintf("Refills of its family that raced an update, and were dropped: %d.", f.Races)
	case i >= 0:
		return fmt.Sprintf("Its refill raced an update %v ago. Unless the key has been written or deleted since, it may hold an old row. Set delete_again.",
			time.Since(f.LatestRaces[i].At).Round(time.Second))
	}
	return fmt.Sprintf("Refills of its family that raced an update, and may have left old rows: %d. Set delete_again to drop them.", f.Races)
}
