package defence

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const placeholder = `placeholder: "{}"`

func TestTheGateActsOnlyOnARealMiss(t *testing.T) {
	s := newStage(t, products(placeholder, `valid: '^product:[1-9][0-9]*$'`))
	s.run(s.direct, "SET product:held row")
	s.expect(s.conn, "MGET product:-1 product:5 product:held user:-1 product:0", "[{} (nil) row (nil) {}]")
	s.expect(s.conn, "GET product:0", "{}")
	s.expect(s.conn, "HELLO 3; MGET product:0", "[{}]")
	s.expectCount(status.GateInvalid, 4)
}

func TestAnMGetThatHasWaitedForOneKeyStillHasTheOthersChecked(t *testing.T) {
	s := newStage(t, "fleet: true", productsWaiting("1m", placeholder, "valid: {max: 10}"))
	s.expect(s.conn, "MGET product:1 product:11", "[(nil) {}]") // it waits for the fleet's lease
}

func TestAPlaceholderThatIsAnErrorAnswersTheWholeMGet(t *testing.T) {
	s := newStage(t, products("placeholder: {error: ERR no such row}", "valid: {max: 10}"))
	for _, reply := range s.conn.Pipeline(commands("GET product:11; MGET product:11; MGET user:1 product:11")...) {
		e2e.ExpectError(t, reply, "ERR no such row")
	}
}

// scan reads ids that nobody has read before, and returns how many got nil.
func (s *stage) scan(n int) (nils int) {
	reads := make([][]string, n)
	first := 1_000_000 + s.Totals().Misses
	for i := range reads {
		reads[i] = []string{"GET", fmt.Sprint("product:", first+uint64(i))}
	}
	for _, reply := range s.conn.Pipeline(reads...) {
		if reply.Null {
			nils++
		}
	}
	return nils
}

func bloomOf(t *testing.T, ids string) string {
	path := filepath.Join(t.TempDir(), "ids.txt")
	if err := os.WriteFile(path, []byte(ids), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`bloom: {file: %q, prefix: "product:"}`, path)
}

func (s *stage) awaitFilter() {
	s.t.Helper()
	testenv.Eventually(s.t, "the filter to load", func() bool { return s.scan(10) < 10 })
}

func TestTheFilterStopsAScanAndAdmitsKnownAndWrittenIds(t *testing.T) {
	s := newStage(t, products(placeholder, bloomOf(t, "1\n2\n3\n")))
	s.awaitFilter()
	began := time.Now()
	if nils := s.scan(5000); nils > 7+int(2*time.Since(began).Seconds()) {
		t.Errorf("%d of 5000 unknown ids reached the database", nils)
	}
	s.run(s.conn, "SET product:4 row; DEL product:4 product:5")
	s.expect(s.conn, "MGET product:1 product:2 product:3 product:4 product:5", "[(nil) (nil) (nil) (nil) (nil)]")
}

func TestARowThatNobodyFindsIsRememberedAsAbsentUntilItIsWritten(t *testing.T) {
	s, id := newStage(t, productsWaiting("0", placeholder, "absent_ttl: 10m")), 1000
	testenv.Eventually(t, "the absence to be learned", func() bool {
		id++
		s.run(s.conn, fmt.Sprintf("GET product:%d; SET product:%[1]d row", id))
		return s.run(s.conn, "GET product:404").Text == "{}"
	})
	s.run(s.direct, "SET product:404 row")
	s.expect(s.conn, "GET product:404", "row")
	s.run(s.direct, "DEL product:404")
	s.await(s.conn, "GET product:404", null)
}

func TestTheBudgetGivesTheExcessTheFallbackAndKnownKeysTheirLoad(t *testing.T) {
	s := newStage(t, products("loads_per_second: 8", "fallback: busy"))
	s.run(s.conn, "SET product:1 row; DEL product:1")
	began := time.Now()
	nils := s.scan(1000)
	if nils < 6 || nils > 6+int(8*time.Since(began).Seconds()) {
		t.Errorf("%d loads in %v", nils, time.Since(began))
	}
	s.expect(s.conn, "GET product:1", null)
	s.expectCount(status.BudgetRefused, 1000-nils)
}

func TestShadowModeChangesNothingAndCounts(t *testing.T) {
	s := newStage(t, "shadow: true", "fleet: true", products(placeholder, "valid: {max: 10}", "default_ttl: 1h", "delete_again: 1ms", "stale: 1m"))
	for range 10 {
		s.expect(s.Dial(), "GET product:1", null)
	}
	s.expect(s.conn, "GET product:11", null)
	s.run(s.conn, "SET product:1 row; SETEX product:2 36000 row; DEL product:3; SET product:3 row")
	s.expectTTL("product:1", noTTL)
	s.expectTTL("product:2", 10*hour)
	reads := 11
	testenv.Eventually(t, "a copy to be counted", func() bool {
		reads += len(s.conn.Pipeline(repeat(200, "GET product:1")...))
		return s.Count(status.ReplicaHit) > 0
	})
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]int{"get": reads, "set": 2, "setex": 1, "del": 1} {
		if got := s.redis.Calls(command); got != want {
			t.Errorf("Redis ran %s %d times, want %d", command, got, want)
		}
	}
	s.expect(s.direct, "DBSIZE", "3")
	for outcome, want := range map[status.Outcome]int{
		status.LeaseRefilled: 9, status.GateInvalid: 1, status.DefaultTTLSet: 1, status.Jittered: 2, status.Unlinked: 1,
	} {
		s.expectCount(outcome, want)
	}
}

func TestTheFallbackIsNotGivenToAReaderThatMayStoreIt(t *testing.T) {
	s := newStage(t, products("loads_per_second: 0.001", "fallback: busy"))
	s.expect(s.conn, "GET product:1", null)
	s.expect(s.conn, "GET product:2", "busy")
	s.run(s.conn, "WATCH product:3")
	e2e.ExpectError(t, s.conn.Do("GET", "product:3"), "loads_per_second")
}

func TestAnMGetThatIsRefusedSpendsNoBudgetAndHoldsNoLease(t *testing.T) {
	s := newStage(t, productsWaiting("10m", "loads_per_second: 4"))
	for range 3 {
		e2e.ExpectError(t, s.conn.Do(strings.Fields("MGET product:1 product:2 product:3 product:4")...), "loads_per_second")
	}
	for _, key := range strings.Fields("product:1 product:2 product:3") {
		s.expect(s.Dial(), "GET "+key, null)
	}
}
