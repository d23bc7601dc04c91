package defence

import (
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
)

func newFleet(t *testing.T, wait string) (proxies []*stage) {
	config := []string{"fleet: true", productsWaiting(wait)}
	proxies = append(proxies, newStage(t, config...))
	for range 3 {
		proxies = append(proxies, stageOn(t, proxies[0].redis, proxies[0].redis.URL(), config...))
	}
	return proxies
}

// loses has a proxy ask the fleet for a key that the first has leased. It returns false if the lease write took so
// long, on a busy machine, that the proxy gave up on it.
func (s *stage) loses(key string) (readers []*testenv.Conn, lost bool) {
	answers := func() int { return s.Count(status.FleetLost) + s.Count(status.FleetRefused) + s.Count(status.FleetWon) }
	before, lostBefore := answers(), s.Count(status.FleetLost)
	readers = s.park(1, key)
	testenv.Eventually(s.t, "the fleet's answer", func() bool { return answers() > before })
	return append(readers, s.park(9, key)...), s.Count(status.FleetLost) > lostBefore
}

func TestFourProxiesLoadOnceAndLeaveNoKeyBehind(t *testing.T) {
	proxies := newFleet(t, "1m")
	s, key := proxies[0], "product"
	var readers []*testenv.Conn
	testenv.Eventually(t, "three proxies to lose the lease", func() bool {
		key, readers = key+":again", nil
		s.expect(s.conn, "GET "+key, null)
		all := true
		for _, other := range proxies[1:] {
			waiting, lost := other.loses(key)
			readers, all = append(readers, waiting...), all && lost
		}
		s.run(s.conn, "SET "+key+" row")
		return all
	})
	s.expectAll(readers, "row")
	s.await(s.direct, "KEYS seawall:*", "[]")
	writes := s.redis.Calls("set")
	if s.expect(proxies[1].conn, "GET "+key, "row"); s.redis.Calls("set") != writes {
		t.Error("a hit wrote a lease")
	}
}

func TestAFleetLoadsADeletedKeyAgainOnOneProxy(t *testing.T) {
	proxies := newFleet(t, "1m")
	s := proxies[0]
	s.run(s.direct, "SET product:1 old; DEL product:1")
	s.expect(s.conn, "GET product:1", null)
	var readers []*testenv.Conn
	for _, other := range proxies[1:] {
		readers = append(readers, other.park(3, "product:1")...)
		testenv.Eventually(t, "both of the fleet's answers", func() bool {
			return other.Count(status.FleetLost)+other.Count(status.FleetRefused)+other.Count(status.FleetWon) >= 2
		})
	}
	s.run(s.conn, "SET product:1 old")
	want := 1
	for _, other := range proxies { // a claim that times out on a busy machine is the proxy's own
		want += other.Count(status.FleetRefused)
	}
	if misses := countMisses(readers); misses < 1 || misses > want {
		t.Errorf("%d waiters got the miss, want %d", misses, want)
	}
}

func TestAFleetOutlivesTheHoldersProxy(t *testing.T) {
	proxies := newFleet(t, "1500ms")
	s := proxies[0]
	s.expect(s.conn, "GET product:1", null)
	s.conn.Close()
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	for _, other := range proxies[1:] {
		other.conn.Send("GET", "product:1")
	}
	for _, other := range proxies[1:] {
		s.expectAll([]*testenv.Conn{other.conn}, null)
	}
	s.await(s.direct, "DBSIZE", "0")
}

func TestARefusedLeaseWriteFallsBackToALocalLease(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--user", "reader", "on", "nopass", "~*", "+@all", "-set")
	s := stageOn(t, redis, "redis://reader:any@"+redis.Addr, "fleet: true", products())
	s.expect(s.conn, "GET product:1", null)
	readers := s.park(5, "product:1")
	s.run(s.conn, "SET product:1 row")
	s.expectAll(readers, "row")
	s.expectCount(status.FleetRefused, 1)
}
