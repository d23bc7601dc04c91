package backend

import "testing"

func TestOwnDeletesOnTheirWayHideNoForeignOneAndLeaveNoDoubt(t *testing.T) {
	var d deletes
	for _, check := range []struct {
		what          string
		least, most   int64
		found, unsure bool
	}{
		{"an own delete is on its way", -1, 1, false, true},
		{"it has been answered", 0, 0, false, false},
		{"another is on its way, beside a foreign one", 0, 1, false, true},
		{"it has been answered", 1, 1, true, false},
		{"nothing has happened", 1, 1, false, false},
		{"Redis has restarted", -2, -2, false, false},
		{"a foreign delete", -1, -1, true, false},
	} {
		d.foreignAt.Store(0)
		if d.count(check.least, check.most, 0); (d.foreignAt.Load() != 0) != check.found || d.unsure.Load() != check.unsure {
			t.Errorf("%s: found at %v, unsure: %t", check.what, d.foreignAt.Load(), d.unsure.Load())
		}
	}
}
