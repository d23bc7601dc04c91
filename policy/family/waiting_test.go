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

func TestAnUndeclaredFamilyIsParkedOnlyOnceItsMissesAreRefilledPromptly(t *testing.T) {
	r := rig.New(t, "")
	r.ExpectUnprotected("user:1")
	for range 5 {
		r.Load("user:", 200*ms)
		r.Load("job:", 3*time.Second)
		r.Get(r.NewKey("ban:"))
	}
	r.ExpectUnprotected("job:1")
	r.ExpectUnprotected("ban:1")
	reads := r.Crowd(5, "user:2")
	r.Expect(reads, rig.Results{"nil": 1, "parked": 4})
	r.Pass(time.Second)
	r.Expect(reads, rig.Results{"nil": 5})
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

func TestAStumbleOfTheDatabaseDoesNotEndLeases(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Load("product:", 10*ms)
	keys := []string{r.Lost(), r.Lost(), r.Lost()}
	for _, key := range keys {
		r.Crowd(5, key)
	}
	r.Pass(500 * ms)
	for _, key := range keys {
		r.Set(key)
		r.Set(key) // by the second reader that was let through
	}
	reads := r.Crowd(5, r.Lost())
	r.Pass(700 * ms)
	r.Expect(reads, rig.Results{"nil": 2, "parked": 3})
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

func TestACallerThatReadsAgainBeforeItLoadsIsSoonLeftAlone(t *testing.T) {
	for _, config := range []string{rig.Products(), ""} {
		r, delays := rig.New(t, config), 0
		for range 20 {
			key, waited := waitAlone(r)
			r.Pass(50 * ms)
			if r.Set(key); waited {
				delays++
			}
			r.Pass(time.Second)
		}
		if r.ExpectReason("product:*", "reads again"); delays > 1 {
			t.Errorf("with %q it was delayed %d times", config, delays)
		}
	}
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

func TestACrawlerDoesNotDisarmKeysKnownToHaveHadAValue(t *testing.T) {
	for _, config := range []string{rig.Products(), "", rig.Products(`placeholder: "{}"`, "bloom: {file: ids.txt, prefix: ''}")} {
		r := rig.New(t, config)
		r.Filter.Loading = true
		for range 5 {
			r.Load("product:", 20*ms)
		}
		for range 20 {
			for range 50 {
				r.Crowd(3, r.NewKey("product:"))
			}
			r.Pass(500 * ms)
		}
		r.ExpectUnprotected(r.NewKey("product:"))
		r.ExpectProtected(r.Lost())
		r.ExpectReason("product:*", "only keys known to have had a value")
	}
}
