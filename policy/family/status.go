package family

import (
	"cmp"
	"fmt"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/preset"
)

// poolMemory is how long a family is said to be unprotected after its application's pool ran out.
const poolMemory = 10 * time.Minute

// loadsPerKey is the most that a missing key costs while waiting works.
const loadsPerKey = 3

// Status describes the family. wait is the longest that its readers may wait, and stuck is set while that is cut short.
// In shadow mode nobody waits, so what has happened says nothing of what would.
func (f *Family) Status(wait time.Duration, stuck, shadow bool, now clock.Time) status.Family {
	s := status.Family{
		Shape: f.Shape, Rule: f.Rule, Hits: f.Hits.Load(), Misses: f.Misses.Load(), Leases: f.Leases.Load(),
		Refills: f.Refills.Load(), Writes: f.writes.Load(), FillTime: time.Duration(f.usualFill.Load()),
		SlowFillTime: f.SlowFill(), TTL: f.TTL(), Vetoed: f.Rule != "" && !f.Named && f.IsState(), HasWordIDs: f.wide.Load(), IgnoresRefusals: f.IgnoresRefusals(),
	}
	if p := cmp.Or(f.framework.Load(), preset.ForKey([]byte(f.sample))); p != nil {
		s.Framework = p.Name
	}
	s.Placeholder, s.WritePlaceholder = f.placeholder()
	s.Races, s.LatestRaces = f.races()
	s.LargestID, s.StrayMisses = f.largestID.Load(), f.strayMisses.Load()
	f.judge(&s)
	var reloads uint64
	s.Lately, reloads = f.lately()
	s.Protected, s.Why = f.protection(&s, wait, stuck, now)
	switch lately := s.Lately; {
	case !s.Protected:
	case reloads >= enoughEvidence && 2*reloads > lately.Loads:
		s.Protected, s.Why = false, "most of its loads follow a hit: the application finds the value out of date, or takes it for a miss"
	case !shadow && lately.Loads > loadsPerKey*max(lately.Keys, 1) && 2*lately.Loads > lately.Readers:
		s.Protected, s.Why = false, "most readers that missed went to the database: the refill takes longer than wait, or never comes"
	}
	if stuck && f.Rule != "" || now.Sub(max(f.PoolRanOutAt.Load(), f.RetriedAt.Load())) < poolMemory {
		s.Advice = describeRoom()
		s.Evidence = append(s.Evidence, s.Advice)
	}
	if s.Refills > 0 && !f.plainSet.Load() && f.Rule != "" {
		s.Why += "; it is not refreshed early, as its refill is not one plain SET"
	}
	return s
}

func describeRoom() string {
	return "use the waiting room: set cluster_listen, and give that address to spring.data.redis.cluster.nodes (in Spring Boot 2, " +
		"spring.redis.cluster.nodes), to Redisson's clusterServersConfig.nodeAddresses or to your library's cluster client, " +
		"which gives up SELECT and, in some libraries, MULTI"
}

func (f *Family) judge(s *status.Family) {
	s.Kind, s.Evidence = f.StateEvidence()
	if s.Kind == "" && s.Leases >= 5*enoughEvidence && s.Refills == 0 && s.Hits < s.Misses {
		s.Kind, s.Evidence = "polled", []string{fmt.Sprintf("none of %d misses was refilled", s.Misses)}
	}
	if s.Refills > 0 {
		s.Evidence = append(s.Evidence, fmt.Sprintf("%d of %d first misses were refilled, usually in %v",
			s.Refills, max(s.Leases, s.Refills), roundDuration(s.FillTime)))
	}
	switch {
	case s.Kind != "":
		s.Verdict = "state"
	case s.Refills >= enoughEvidence && s.Hits >= s.Refills || s.Refills > 0 && s.Hits >= 20*s.Writes:
		s.Verdict = "cache"
		s.Evidence = append(s.Evidence, fmt.Sprintf("each refill is read about %d times", s.Hits/s.Refills))
	default:
		s.Verdict = "unknown"
	}
	if f.IgnoresRefusals() {
		s.Evidence = append(s.Evidence, fmt.Sprintf("the application loaded %d keys for which it got the placeholder or the fallback", f.ignored.Load()))
	}
}

func roundDuration(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

func (f *Family) protection(s *status.Family, wait time.Duration, stuck bool, now clock.Time) (protected bool, why string) {
	switch ranOutAt := f.PoolRanOutAt.Load(); {
	case f.IsState() && !f.Named:
		return false, "it is left alone as state: " + s.Evidence[0]
	case f.Rule == "":
		return false, "it is not declared as cache"
	case wait == 0:
		return false, "waiting for a refill is turned off"
	case s.Hits+s.Misses == 0:
		return false, "none of its reads is one whose miss Seawall can see, such as GET or HGET outside a script"
	case f.blindReads.Load() > f.plainReads.Load():
		return false, "most of its reads are ones whose miss Seawall cannot see, such as SISMEMBER, an unknown script or any inside MULTI"
	case 2*f.Unparkable.Load() > s.Misses:
		return false, "most of its misses cannot wait: they come under WATCH or tracking"
	case stuck:
		return false, "a loader was stuck behind the readers that waited for it, so they now wait only briefly"
	case ranOutAt != 0 && now.Sub(ranOutAt) < poolMemory:
		return false, "the application's pool is smaller than its crowd of callers, so waiting cannot save a cold key"
	case s.FillTime > wait:
		return false, "refills take longer than readers may wait; raise wait, or set stale"
	}
	return true, "declared as cache"
}
