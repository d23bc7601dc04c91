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
	if r.Del("product:1"); r.Deletes.Pending() != 0 {
		t.Error("a delete was queued")
	}
	r.Pass(10 * time.Second)
	for outcome, want := range map[status.Outcome]int{
		status.LeaseLed: 1, status.LeaseParked: 4, status.LeaseRefilled: 4, status.GateInvalid: 1, status.GateSpared: 1,
		status.Jittered: 1, status.DeleteQueued: 1,
	} {
		r.ExpectCount(outcome, want)
	}
	r.ExpectLoads(6)
}
