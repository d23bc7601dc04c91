package policy_test

import (
	"strings"
	"testing"
	"time"

	"seawall/policy/internal/rig"
)

func TestTheBudgetCapsNilsAndKeepsSomeForKnownKeys(t *testing.T) {
	r := rig.New(t, rig.Products("loads_per_second: 100", "fallback: busy"))
	r.Expect(scan(r, 200), rig.Results{"nil": 75, "busy": 125})
	var known []*rig.Read
	for range 30 {
		known = append(known, r.Get(r.Lost()))
	}
	r.Expect(known, rig.Results{"nil": 25, "busy": 5})
	r.Pass(250 * ms)
	var flood []*rig.Read
	for range 1000 {
		r.Pass(ms)
		flood = append(flood, scan(r, 2)...)
	}
	r.Expect(flood, rig.Results{"nil": 100, "busy": 1900})
	r.Get(r.Lost()).Expect("nil")
}

func TestOverTheBudgetAStaleValueComesBeforeTheError(t *testing.T) {
	r := rig.New(t, rig.Products("loads_per_second: 0.5", "stale: 10s"))
	reads := r.Crowd(3, "product:1")
	r.Expect(reads, rig.Results{"nil": 1, "parked": 2})
	if got := r.Get("product:2").Result; !strings.HasPrefix(got, "ERR seawall:") || !strings.Contains(got, "loads_per_second") {
		t.Errorf("over the budget, a read got %q", got)
	}
	r.Connect().GetWithStale("product:3").Expect("stale")
	r.Pass(2 * time.Second)
	r.Get("product:2").Expect("nil")
}

func TestClocksThatAreALittleApartDoNotRaiseTheBudget(t *testing.T) {
	r, loads := rig.New(t, rig.Products("loads_per_second: 100")), 0
	for i := range 10_000 {
		r.Pass(ms)
		g := r.Connect().Prepare("GET " + r.NewKey("product:"))
		if g.Now = r.Now().Add(-time.Duration(i%3) * 20 * ms); r.Miss(&g.Read).Answer == nil {
			loads++
		}
	}
	if loads < 1000 || loads > 1100 {
		t.Fatalf("%d loads in 10 s at 100 a second", loads)
	}
}

func TestAReloadKeepsWhatWasSpent(t *testing.T) {
	config := rig.Products("loads_per_second: 1", "fallback: busy")
	r := rig.New(t, config)
	r.Get("product:1").Expect("nil")
	r.Configure(config)
	r.Get("product:2").Expect("busy")
}

// scanInOutage misses so many new keys while Redis is away.
func scanInOutage(r *rig.Rig, n int) (reads []*rig.Read) {
	for range n {
		g := r.Connect().Prepare("GET " + r.NewKey("product:"))
		g.Outage = true
		reads = append(reads, g.Send())
	}
	return reads
}

func TestTheExcessOfAnOutageGetsTheFallback(t *testing.T) {
	r := rig.New(t, rig.Products("loads_per_second: 4", "fallback: busy"))
	r.Expect(scanInOutage(r, 10), rig.Results{"nil": 3, "busy": 7})
}

func TestAFloodOfKnownKeysLeavesSomeOfTheBudgetToHotOnes(t *testing.T) {
	r := rig.New(t, rig.Products("loads_per_second: 100", "fallback: busy"))
	readHot := func() *rig.Read {
		g := r.Connect().Prepare("GET " + r.Lost())
		g.Hot = true
		return g.Send()
	}
	readHot().Expect("nil")
	var flood, hot []*rig.Read
	for range 200 {
		flood = append(flood, r.Get(r.Lost()))
	}
	for range 11 {
		hot = append(hot, readHot())
	}
	r.Expect(flood, rig.Results{"nil": 89, "busy": 111})
	r.Expect(hot, rig.Results{"nil": 10, "busy": 1})
}

func TestAutoTakesNeitherDeletedRowsNorWithdrawnMissesForAStoppedDatabase(t *testing.T) {
	for name, miss := range map[string]func(*rig.Rig, string){
		"deleted":   func(r *rig.Rig, key string) { r.Del(key); r.Get(key) },
		"withdrawn": func(r *rig.Rig, key string) { r.Withdraw(&r.Get(key).Read) },
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, rig.Products("loads_per_second: auto", "fallback: busy"))
			for range 20 {
				miss(r, r.Lost())
			}
			r.Pass(2 * time.Second)
			r.Expect(scan(r, 50), rig.Results{"nil": 50})
		})
	}
}
