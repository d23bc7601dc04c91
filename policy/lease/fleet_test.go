package lease_test

import (
	"strings"
	"testing"
	"time"

	"seawall/internal/clock"
	"seawall/internal/clock/clocktest"
	"seawall/internal/status"
	"seawall/policy/internal/rig"
	"seawall/policy/lease"
)

// fakeArbiter answers after a millisecond.
type fakeArbiter struct {
	clock   *clocktest.Clock
	held    map[string]clock.Time
	refuses bool
}

func (a *fakeArbiter) Claim(name string, ttl time.Duration, done func(lease.Claim)) {
	a.clock.AfterFunc(ms, func() {
		switch now := a.clock.Now(); {
		case a.refuses:
			done(lease.Refused)
		case now < a.held[name]:
			done(lease.Lost)
		default:
			a.held[name] = now.Add(ttl)
			done(lease.Won)
		}
	})
}

func (a *fakeArbiter) Release(names ...string) {
	for _, name := range names {
		delete(a.held, name)
	}
}

func newFleet(t *testing.T, size int) (proxies []*rig.Rig, arbiter *fakeArbiter) {
	world := rig.NewWorld()
	arbiter = &fakeArbiter{clock: world.Time, held: map[string]clock.Time{}}
	for range size {
		proxies = append(proxies, world.Proxy(t, arbiter, "fleet: true\n"+oneSecond))
	}
	return proxies, arbiter
}

func crowdAll(proxies []*rig.Rig, name string) (reads []*rig.Read) {
	for _, p := range proxies {
		reads = append(reads, p.Crowd(10, name)...)
	}
	return reads
}

func TestAFleetLoadsOnce(t *testing.T) {
	proxies, arbiter := newFleet(t, 4)
	r, reads := proxies[0], crowdAll(proxies, "product:secret")
	r.Pass(100 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 39})
	for name := range arbiter.held {
		if !strings.HasPrefix(name, "seawall:lease:") || strings.Contains(name, "secret") {
			t.Errorf("the lease is called %q", name)
		}
	}
	r.Set("product:secret")
	r.Pass(lease.SlowestPoll)
	r.Expect(reads, rig.Results{"nil": 1, "value": 39})
	r.ExpectCount(status.FleetWon, 1)
	proxies[3].ExpectCount(status.FleetLost, 1)
	if len(arbiter.held) != 0 {
		t.Errorf("leases are still held: %v", arbiter.held)
	}
}

func TestAFleetLetsOneMoreReaderThroughWhenTheHoldersProxyDies(t *testing.T) {
	proxies, _ := newFleet(t, 4)
	r := proxies[0]
	r.Get("product:1")
	r.Pass(10 * ms)
	reads := crowdAll(proxies[1:], "product:1")
	r.Pass(600 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 29})
	r.Pass(400 * ms)
	r.Expect(reads, rig.Results{"nil": 30})
}

func TestARefusedLeaseWriteLeavesEachProxyItsOwnLease(t *testing.T) {
	proxies, arbiter := newFleet(t, 4)
	arbiter.refuses = true
	r, reads := proxies[0], crowdAll(proxies, "product:1")
	r.Pass(2 * ms)
	r.Expect(reads, rig.Results{"nil": 4, "parked": 36})
	r.ExpectCount(status.FleetRefused, 1)
}

func TestLoneMissesOfAbsentRowsDoNotBackAFleetOff(t *testing.T) {
	proxies, _ := newFleet(t, 1)
	r := proxies[0]
	for range 3 {
		r.Get("product:404")
		r.Get("product:405")
		r.Pass(time.Second)
	}
	reads := r.Crowd(5, "product:1")
	r.Pass(2 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 4})
}

func TestAFleetRefreshesEarlyOnceAndForgetsIt(t *testing.T) {
	proxies, _ := newFleet(t, 3)
	r, nils := proxies[0], 0
	for _, p := range proxies {
		key := p.NewKey("product:")
		p.Get(key)
		p.Pass(20 * ms)
		p.Set(key)
	}
	expiresAt := r.Now().Add(200 * ms)
	for range 5 {
		for _, p := range proxies {
			if p.Connect().Prepare("GET product:1").FromCopy(expiresAt).Result == "early" {
				nils++
			}
		}
		r.Pass(5 * ms)
	}
	if nils != 1 {
		t.Fatalf("%d early nils", nils)
	}
	r.Set("product:1")
	r.Pass(time.Hour)
	r.Expire("product:1")
	reads := proxies[2].Crowd(5, "product:1")
	r.Pass(2 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 4})
}
