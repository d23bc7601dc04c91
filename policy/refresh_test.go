package policy_test

import (
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/internal/rig"
)

// shortly is within any family's lead.
const shortly = 200 * ms

// earlyMisses returns how many of so many readers of a copy get a miss.
func earlyMisses(r *rig.Rig, readers int, line string, expiresAt clock.Time) (misses int) {
	for range readers {
		if r.Connect().Prepare(line).FromCopy(expiresAt).Result == "early" {
			misses++
		}
	}
	return misses
}

// isRefreshed reports whether a busy key that has so long to live is refreshed now.
func isRefreshed(r *rig.Rig, name string, left time.Duration) bool {
	return earlyMisses(r, 10, "GET "+name, r.Now().Add(left)) > 0
}

// refreshedEarly returns a key whose early miss has just been handed out.
func refreshedEarly(t *testing.T) (*rig.Rig, string) {
	r := rig.New(t, rig.Products())
	key := r.Load("product:", 20*ms)
	r.Pass(time.Second)
	if misses := earlyMisses(r, 100, "GET "+key, r.Now().Add(shortly)); misses != 1 {
		t.Fatalf("%d early misses", misses)
	}
	return r, key
}

func TestEarlyRefreshNeedsADeclaredFamilyThatIsSeenToBeRefilled(t *testing.T) {
	r := rig.New(t, rig.Products(placeholder, "valid: {max: 2000000}")+"  - {match: \"page:*\", early_refresh: false}\n")
	if r.Set("product:1"); isRefreshed(r, "product:1", shortly) {
		t.Error("a key is refreshed before any refill was seen")
	}
	r.Load("product:", 10*ms)
	for key, want := range map[string]bool{"product:2": true, "product:3000000": false, r.Load("page:", 10*ms): false, r.Load("user:", 10*ms): false} {
		if got := isRefreshed(r, key, shortly); got != want {
			t.Errorf("%s is refreshed: %t", key, got)
		}
	}
}

func TestTheLeadFollowsTheFillTime(t *testing.T) {
	for fill, want := range map[time.Duration]bool{10 * ms: false, 500 * ms: true} {
		r := rig.New(t, rig.Products())
		if r.Load("product:", fill); isRefreshed(r, "product:1", time.Second) != want || isRefreshed(r, "product:2", 4*time.Second) {
			t.Errorf("with refills of %v the lead is wrong", fill)
		}
	}
}

func TestAKeyTooQuietToCostASecondLoadIsLeftToExpire(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Load("product:", 10*ms)
	for expiresAt := r.Now().Add(time.Second); r.Now() < expiresAt; r.Pass(110 * ms) {
		r.Connect().Prepare("GET product:1").FromCopy(expiresAt).Expect("value")
	}
}

func TestEachExpiryCostsOneEarlyMiss(t *testing.T) {
	r, key := refreshedEarly(t)
	if bridged := r.Count(status.RefreshBridged); bridged < 98 {
		t.Errorf("%d readers count as bridged", bridged)
	}
	if r.Set(key); isRefreshed(r, key, shortly+5*ms) {
		t.Error("it is refreshed twice for the same expiry")
	}
	r.Pass(10 * time.Second)
	if misses := earlyMisses(r, 10, "GET "+key, r.Now().Add(shortly)); misses != 1 {
		t.Errorf("%d misses for the next expiry", misses)
	}
	r.ExpectLoads(3)
}

func TestAFamilyThatIsRefilledWithNXGetsNoEarlyMiss(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Get("product:1")
	r.Pass(20 * ms)
	r.Do("SET product:1 row NX")
	if r.Pass(time.Second); isRefreshed(r, "product:1", shortly) {
		t.Error("a load was spent on a refill that cannot replace the value")
	}
}

func TestRailsIsCountedForTheLoadAfterItHasKeptAnOldEntryAlive(t *testing.T) {
	r := rig.New(t, rig.Products("preset: rails"))
	r.Get("product:1")
	r.Do("SET product:1 row EX 3600")
	r.Get("product:1").Expect("value")
	r.Do("SET product:1 row EX 20")
	r.ExpectLoads(1)
	r.Do("SET product:1 newer EX 3600")
	r.ExpectLoads(2)
}

func TestEarlyRefillsThatAreOnlySlowDoNotEndEarlyRefresh(t *testing.T) {
	r, key := refreshedEarly(t)
	for range 3 {
		r.Pass(shortly + 150*ms)
		r.Set(key)
		if key = r.Lost(); !isRefreshed(r, key, shortly) {
			t.Fatal("early refresh has ended")
		}
	}
}

func TestAnEarlyMissThatBringsNoRefillLeavesTheKeyProtected(t *testing.T) {
	r, key := refreshedEarly(t)
	r.Pass(shortly)
	r.Expire(key)
	r.ExpectProtected(key)
}

func TestAnEarlyMissGoesToTheExistsAndNeverToTheGetAfterIt(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Load("product:", 20*ms) // other code of the application does load after a GET
	r.Connect().Read("EXISTS product:1").Expect("nil")
	r.Pass(20 * ms)
	r.Set("product:1")
	r.Pass(time.Second)
	expiresAt := r.Now().Add(shortly)
	if misses := earlyMisses(r, 10, "GET product:1", expiresAt); misses != 0 {
		t.Errorf("%d GETs found nothing after they were told that the key is there", misses)
	}
	if misses := earlyMisses(r, 10, "EXISTS product:1", expiresAt); misses != 1 {
		t.Errorf("%d early misses of EXISTS", misses)
	}
}

func TestOneLookAtATTLDoesNotEndEarlyRefresh(t *testing.T) {
	r := rig.New(t, rig.Products())
	name := r.Load("product:", 20*ms)
	r.Connect().Read("TTL " + name)
	r.Pass(3 * time.Second)
	if misses := earlyMisses(r, 10, "GET "+name, r.Now().Add(shortly)); misses != 1 {
		t.Errorf("%d early misses", misses)
	}
}

func TestAReaderThatMayKeepWhatItReadsGetsNoEarlyMiss(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Load("product:", 20*ms)
	for range 10 {
		g := r.Connect().Prepare("GET product:1")
		g.Keeps = true
		g.FromCopy(r.Now().Add(shortly)).Expect("value")
	}
}
