package family_test

import (
	"testing"
	"time"

	"seawall/policy/family"
	"seawall/policy/internal/rig"
)

const ms = time.Millisecond

// waitInVain has readers wait for a key until they are given up on.
func waitInVain(r *rig.Rig, name string) {
	r.Crowd(3, name)
	r.Pass(time.Second)
}

func TestAFamilyThatIsNeverRefilledBacksOffForLongerEachTime(t *testing.T) {
	r := rig.New(t, rig.Products())
	waitInVain(r, "product:1")
	waitInVain(r, "product:2")
	for _, pause := range []time.Duration{family.FirstBackoff, 2 * family.FirstBackoff} {
		r.ExpectReason("product:*", family.NeverRefilled)
		r.Pass(pause - time.Second)
		r.ExpectUnprotected(r.NewKey("product:"))
		r.Pass(time.Second)
		r.ExpectProtected(r.NewKey("product:"))
		r.Pass(time.Second)
	}
}

func TestLeasesReturnWithTheDatabase(t *testing.T) {
	r := rig.New(t, rig.Products())
	for range 3 {
		waitInVain(r, r.Lost())
	}
	first := r.Lost()
	r.ExpectUnprotected(first)
	r.Pass(50 * ms)
	r.Set(first)
	r.ExpectProtected(r.Lost())
}

func TestAFamilyBacksOffAfterTwoRefillsSlowerThanWaitAndReturnsWhenTheyQuicken(t *testing.T) {
	r := rig.New(t, rig.Products())
	for range 2 {
		key := r.Lost()
		r.ExpectProtected(key)
		r.Pass(1500 * ms)
		for range 5 {
			r.Set(key)
		}
	}
	r.ExpectUnprotected(r.Lost())
	r.ExpectReason("product:*", family.TooSlow)
	r.Load("product:", 200*ms)
	r.ExpectProtected(r.Lost())
}

func TestRowsThatAreAskedForBeforeTheyExistDoNotDisarmKnownKeys(t *testing.T) {
	r := rig.New(t, rig.Products())
	for range 3 {
		key := r.NewKey("product:")
		waitInVain(r, key)
		r.Pass(2 * time.Second)
		r.ConnectAs("back office").Set(key)
	}
	r.ExpectProtected(r.Lost())
}

// waitAlone has a second read of a new key follow the first, and returns once that one has its nil too.
func waitAlone(r *rig.Rig) (key string, waited bool) {
	key = r.NewKey("product:")
	r.Get(key).Expect("nil")
	second := r.Get(key)
	for second.Result == "parked" {
		r.Pass(10 * ms)
	}
	return key, second.Expect("nil").Took > 0
}

func TestTwoCallersThatBothLoadSlowlyAreNotTakenForOne(t *testing.T) {
	r := rig.New(t, rig.Products())
	for range 5 {
		key, _ := waitAlone(r)
		r.Pass(375 * ms)
		r.Set(key)
		r.Pass(225 * ms)
		r.Set(key)
	}
	r.ExpectProtected(r.Lost())
}

func TestLoneWaitersForRowsThatDoNotExistMakeTheFamilyBackOff(t *testing.T) {
	r, delays := rig.New(t, rig.Products()), 0
	for range 20 {
		if _, waited := waitAlone(r); waited {
			delays++
		}
	}
	if r.ExpectReason("product:*", family.NeverRefilled); delays > 6 {
		t.Errorf("%d readers were delayed", delays)
	}
	r.ExpectProtected(r.Lost())
}
