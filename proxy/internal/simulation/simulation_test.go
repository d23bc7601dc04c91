package simulation

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/policy/lease"
)

var (
	seeds = flag.Uint64("seeds", 40, "how many seeds to play")
	only  = flag.Uint64("seed", 0, "play this seed alone, and log its transcript")
)

func TestSeeds(t *testing.T) {
	first, last := uint64(1), *seeds
	if *only != 0 {
		first, last = *only, *only
	}
	stale, staleDirectly := 0, 0
	for seed := first; seed <= last; seed++ {
		s := newScenario(seed)
		direct, r := play(t, s, 0), play(t, s, s.proxies)
		r.compare(direct)
		if r.isStale() {
			stale++
		}
		if direct.isStale() {
			staleDirectly++
		}
		if *only != 0 {
			t.Logf("directly:\n%s\nthrough Seawall:\n%s", strings.Join(direct.transcript, "\n"), strings.Join(r.transcript, "\n"))
		}
		if failures := slices.Concat(direct.failures, r.failures); len(failures) > 0 {
			t.Errorf("seed %d: %s\n%v", seed, failures[0], s)
		}
	}
	t.Logf("an old row was left in %d runs through Seawall, and in %d direct ones", stale, staleDirectly)
}

func TestASeedReplays(t *testing.T) {
	for seed := uint64(1); seed <= *seeds/4; seed++ {
		s := newScenario(seed)
		if s.proxies > 1 || s.fault == outage { // the proxy then starts several goroutines in one instant
			continue
		}
		one, other := play(t, s, s.proxies).transcript, play(t, s, s.proxies).transcript
		for i := range min(len(one), len(other)) {
			if one[i] != other[i] {
				t.Errorf("seed %d has %q, and then %q\n%v", seed, one[i], other[i], s)
				break
			}
		}
	}
}

// compare judges a run through Seawall by the direct one.
func (r *run) compare(direct *run) {
	if r.failedCalls > 0 && direct.failedCalls == 0 && r.fault != outage {
		r.fail("%d requests failed, and none did directly", r.failedCalls)
	}
	// Any load can race an update, and Seawall moves loads in time. It is to blame if it kept a reader from loading the new row.
	if r.isStale() && !direct.isStale() && r.lastWaiter > r.committedAt && r.fault == none {
		r.fail("the cache is left with an old row, and directly it is not")
	}
	if r.isStale() && r.deleteAgain > 0 && r.fault != outage && r.fault != pause {
		r.fail("an old row is stuck under delete_again")
	}
	total := 0
	for wave, loads := range r.loads {
		total += loads
		if loads > r.mostLoads(wave) {
			r.fail("wave %d caused %d loads, over the bound of %d; directly %d", wave, loads, r.mostLoads(wave), direct.loads[wave])
		}
	}
	if r.counted != total && r.fault == none && r.loader == plain {
		r.fail("Seawall counts %d loads, and the database %d", r.counted, total)
	}
}

func (r *run) isStale() bool {
	v, found := r.redis.values[product]
	return found && v.text != row(product, r.version)
}

// mostLoads is the bound in docs/stampedes.md.
func (s *scenario) mostLoads(wave int) int {
	refill, callers := s.query+4*(s.clientLatency+s.redisLatency)+10*ms, s.callers+1
	hasRoom := s.style == own || s.style == shared && s.loader != nested || s.style != shared && s.poolSize > callers+s.bystanders
	readers := s.callers
	if s.proxies > 1 { // each counts its own
		readers /= s.pods
	}
	isCrowd := time.Duration(readers-1)*lease.Slice >= refill && s.spread/time.Duration(max(readers, 1)) < lease.Slice
	switch {
	case s.loader == pipeline:
		return 2 * callers
	case s.deleteAgain > 0 && wave > 0:
	case !hasRoom || !isCrowd && (s.style != own || s.loader == nested) || refill >= s.wait || s.fault != none:
	case s.loader == never || s.loader == failing && wave <= 1: // nobody has written the key
	case s.style == shared && wave > 0 && s.causes[wave-1] == deleteSecond: // a read must not see past its own connection's delete
	case wave > 0 && s.causes[wave-1] == deleteSecond: // the key may go missing twice
		return 2 * 3 * s.proxies
	default:
		return 3 * s.proxies
	}
	return callers
}
