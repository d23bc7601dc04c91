package loads

import (
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/callers"
	"seawall/policy/family"
)

func TestLoadsAreCountedAsTheDatabaseWould(t *testing.T) {
	for _, c := range []struct {
		name, events string
		counting     Counting
		want         uint64
	}{
		{"one loader", "miss write", Always, 1},
		{"a loader that reads twice", "miss miss write", Always, 1},
		{"three loaders", "miss miss miss write write write", Always, 3},
		{"three slow ones", "miss miss miss pass write write write", Always, 3},
		{"no row", "miss miss miss pass", Always, 3},
		{"a slow loader behind its own lock", "locks miss miss miss pass write", Always, 1},
		{"the same with no row", "locks miss miss miss pass pass", Always, 3},
		{"a write that answers no miss", "miss write write", Always, 1},
		{"a key that may have no database", "miss miss pass", IfWritten, 0},
		{"and turns out to have one", "miss miss write write", IfWritten, 2},
		{"state", "miss write", Never, 0},
	} {
		ledger, f, now := new(Ledger), new(family.Family), clock.Start
		var table callers.Table
		conn := table.Open(1, nil)
		conn.Join("shop", now)
		for event := range strings.FieldsSeq(c.events) {
			switch event {
			case "miss":
				ledger.Missed(7, Miss{Conn: conn, Counting: c.counting, Family: f}, now)
			case "locks":
				for range 4 {
					f.SawAnswer(2, true)
				}
			case "write":
				ledger.Wrote(7, now)
			case "pass":
				now = now.Add(5 * time.Second)
				ledger.Tick(now)
			}
		}
		if total, ofShop := ledger.Total.Total(), table.TakeLoads(now)["shop"]; total != c.want || ofShop != c.want || f.Loads.Load() != c.want {
			t.Errorf("%s: %d loads, and %d of the application; want %d", c.name, total, ofShop, c.want)
		}
	}
}

func TestSteadyMissesOfOneKeyAreCountedSteadily(t *testing.T) {
	var table callers.Table
	ledger, now := new(Ledger), clock.Start
	miss := Miss{Conn: table.Open(1, nil), Family: new(family.Family)}
	for second := range 6 {
		before := ledger.Total.Total()
		for range 250 {
			now = now.Add(4 * time.Millisecond)
			ledger.Missed(7, miss, now)
			ledger.Tick(now)
		}
		if counted := ledger.Total.Total() - before; second >= 2 && counted != 250 {
			t.Errorf("%d loads were counted in second %d", counted, second)
		}
	}
}
