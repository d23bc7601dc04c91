package policy_test

import (
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/policy/internal/rig"
)

// waitOfCrowd returns how long a crowd waits for a holder whose connection is in other use.
func waitOfCrowd(r *rig.Rig) time.Duration {
	holder, name := r.Connect(), r.NewKey("product:")
	holder.Get(name).Expect("nil")
	r.Pass(time.Millisecond)
	holder.Get("other:1")
	crowd := r.Crowd(100, name)
	r.Pass(time.Second)
	return crowd[50].Took
}

func TestALoaderThatReadsTwiceIsNotKeptBehindItsWaiters(t *testing.T) {
	const short, full = 150 * time.Millisecond, 900 * time.Millisecond
	for name, c := range map[string]struct {
		pause  time.Duration // between a key's two misses
		writes int
		want   time.Duration
	}{
		"one loader under its own lock": {0, 1, short},
		"two loaders":                   {0, 2, full},
		"a failed load, and a retry":    {500 * time.Millisecond, 1, full},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, "cache: ['product:*']")
			conn := r.Connect()
			for range 4 {
				key := r.NewKey("product:")
				conn.Get(key)
				r.Pass(c.pause)
				second := conn.Get(key)
				r.Pass(100 * time.Millisecond)
				second.Expect("nil")
				for range c.writes {
					conn.Set(key)
				}
			}
			if got := waitOfCrowd(r); got != c.want {
				t.Errorf("a crowd waited %v, want %v", got, c.want)
			}
			r.Load("product:", time.Millisecond)
			if got := waitOfCrowd(r); got != full {
				t.Errorf("after a loader that read once, a crowd waited %v", got)
			}
		})
	}
}

func TestNoLoadIsClaimedAsAvoidedWhereLoadersReadTwice(t *testing.T) {
	r := rig.New(t, "cache: ['product:*']")
	conn := r.Connect()
	for range 4 {
		key := r.NewKey("product:")
		conn.Get(key)
		conn.Get(key)
		r.Pass(100 * time.Millisecond)
		conn.Set(key)
	}
	if misses := earlyMisses(r, 100, "GET product:1", r.Now().Add(shortly)); misses != 1 {
		t.Fatalf("%d early misses", misses)
	}
	r.ExpectCount(status.RefreshBridged, 0)
}
