package policy_test

import (
	"reflect"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/policy"
	"seawall/policy/internal/rig"
)

func TestShadowModeGivesEveryReaderItsMissAndCounts(t *testing.T) {
	r := rig.New(t, "shadow: true\n"+rig.Products(placeholder, `valid: "^product:[0-9]+$"`, "delete_again: 1s"))
	r.ExpectUnprotected("product:1")
	r.Get("product:x").Expect("nil")
	if rewrite := r.Do("SET product:1 row EX 1000"); !reflect.DeepEqual(rewrite, policy.Rewrite{}) {
		t.Errorf("the write was changed: %+v", rewrite)
	}
	for range 4 {
		r.Do("SET product:1 row")
	}
	r.Pass(10 * time.Second)
	for outcome, want := range map[status.Outcome]int{
		status.LeaseLed: 1, status.LeaseParked: 4, status.LeaseRefilled: 4, status.GateInvalid: 1, status.GateSpared: 1,
		status.Jittered: 1,
	} {
		r.ExpectCount(outcome, want)
	}
	r.ExpectLoads(6)
}

func TestShadowModeCountsTheRacesOfUndeclaredCaches(t *testing.T) {
	r := rig.New(t, "shadow: true")
	for _, prefix := range []string{"item:", "session:"} {
		for range 5 {
			r.Load(prefix, 10*ms)
		}
		c := r.Connect()
		c.Get(prefix + "1")
		r.Pass(ms)
		r.Del(prefix + "1")
		if rewrite := c.Do("SET " + prefix + "1 old"); rewrite != (policy.Rewrite{}) {
			t.Errorf("the write was changed: %+v", rewrite)
		}
	}
	if items, sessions := r.Family("item:*").Races, r.Family("session:*").Races; items != 1 || sessions != 0 {
		t.Errorf("%d races of items, and %d of sessions", items, sessions)
	}
}
