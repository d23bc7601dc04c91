package loads

import (
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/callers"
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
		{"a write that answers no miss", "miss write write", Always, 1},
		{"a key that may have no database", "miss miss pass", IfWritten, 0},
		{"and turns out to have one", "miss miss write write", IfWritten, 2},
		{"state", "miss write", Never, 0},
	} {
		ledger, now := new(Ledger), clock.Start
		var table callers.Table
		conn := table.Open(1, nil)
		conn.Join("shop", now)
		for event := range strings.FieldsSeq(c.events) {
			switch event {
			case "miss":
				ledger.Missed(7, Miss{Conn: conn, Counting: c.counting}, now)
			case "write":
				ledger.Wrote(7, now)
			case "pass":
				now = now.Add(5 * time.Second)
				ledger.Tick(now)
			}
		}
		if total, ofShop := ledger.Total.Total(), table.TakeLoads(now)["shop"]; total != c.want || ofShop != c.want {
			t.Errorf("%s: %d loads, and %d of the application; want %d", c.name, total, ofShop, c.want)
		}
	}
}
