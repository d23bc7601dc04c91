package races

import (
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/glob"
	"seawall/policy/loads"
)

const ms = time.Millisecond

func at(milliseconds int) clock.Time {
	return clock.Time(time.Hour).Add(time.Duration(milliseconds) * ms)
}

func TestJudge(t *testing.T) {
	one := loads.Unanswered{Misses: 1, Since: at(100), Oldest: at(100), Last: at(100), OldestConn: 1, LastConn: 1}
	around := loads.Unanswered{Misses: 2, Since: at(300), Oldest: at(100), Last: at(300), OldestConn: 1, LastConn: 2}
	long := loads.Unanswered{Misses: 2, Since: at(900), Oldest: at(100), Last: at(900), OldestConn: 1, LastConn: 1}
	answered := loads.Unanswered{Oldest: at(100), Last: at(100), LastConn: 1}
	unsure := answered
	unsure.Unsure = true
	for name, c := range map[string]struct {
		write Write
		want  Finding
	}{
		"no update":                          {Write{Missed: one, Conn: 1}, Finding{}},
		"an update long before the miss":     {Write{Missed: one, Conn: 1, UpdatedAt: at(-500)}, Finding{}},
		"an update within the lag":           {Write{Missed: one, Conn: 1, UpdatedAt: at(50)}, Finding{Cap: 200 * ms}},
		"an update after the miss":           {Write{Missed: one, Conn: 9, UpdatedAt: at(150)}, Finding{Raced: true, Drop: true}},
		"the loader from before an update":   {Write{Missed: around, Conn: 1, UpdatedAt: at(200)}, Finding{Raced: true, Drop: true}},
		"the loader from after it":           {Write{Missed: around, Conn: 2, UpdatedAt: at(200)}, Finding{Cap: 200 * ms}},
		"either, long after it":              {Write{Missed: long, Conn: 1, UpdatedAt: at(200)}, Finding{Cap: 800 * ms}},
		"a write after a certain refill":     {Write{Missed: answered, Conn: 2}, Finding{}},
		"one after what may be an update":    {Write{Missed: unsure, Conn: 2}, Finding{Drop: true}},
		"from the connection that missed":    {Write{Missed: unsure, Conn: 1, Exclusive: true}, Finding{Raced: true, Drop: true}},
		"one with NX, which replaces no row": {Write{Missed: unsure, Conn: 2, NX: true}, Finding{}},
	} {
		c.write.Lag = 200 * ms
		if got := Judge(&c.write, at(1000)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestNoUpdateOrPurgeIsForgottenWhenThereAreTooMany(t *testing.T) {
	var updates Updates
	updates.Init()
	first, other := glob.MustCompile("first:*"), glob.MustCompile("other:*")
	updates.Purge(&first, 0, Update{At: at(1)})
	updates.Add(7, Update{At: at(1)})
	if got := updates.LastPurge([]byte("other:1"), 0, 0); got.At != 0 {
		t.Errorf("a purge of other keys counts: %+v", got)
	}
	for db := range 2 * maxPurges {
		updates.Purge(&other, db, Update{At: at(2)})
	}
	for unit := range uint64(1 << 19) {
		updates.Add(unit*0x9e3779b97f4a7c15+8, Update{At: at(2)})
	}
	if updates.Bound(7) < at(1) || updates.LastPurge([]byte("first:1"), 0, 0).At < at(1) {
		t.Error("the first was forgotten")
	}
}
