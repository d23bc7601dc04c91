package policy_test

import (
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/policy/internal/rig"
)

const (
	ms          = time.Millisecond
	placeholder = `placeholder: "{}"`
	bloomFile   = `bloom: {file: ids.txt, prefix: ""}`
)

func TestValidJudgesThePatternAndTheId(t *testing.T) {
	for valid, results := range map[string]map[string]string{
		`'^product:[1-9][0-9]*$'`: {"product:5": "nil", "product:0": "{}", "product:x": "{}", "user:x": "nil", rig.Java("product:0"): "{}"},
		`{min: 1, max: 100}`: {
			"product:100": "nil", "product:101": "{}", "product:-1": "{}", "product:a-1": "nil", "product:x": "{}",
			"product:7:name": "nil", "product:18446744073709551617": "{}",
		},
		`{pattern: '^product:([0-9]+):v[0-9]+$', max: 100}`: {"product:5:v200": "nil", "product:200:v5": "{}"},
	} {
		r := rig.New(t, rig.Products(placeholder, "valid: "+valid))
		for key, want := range results {
			if got := r.Get(key).Result; got != want {
				t.Errorf("%q under %s got %s, want %s", key, valid, got, want)
			}
		}
	}
}

func scan(r *rig.Rig, n int) (reads []*rig.Read) {
	for range n {
		reads = append(reads, r.Get(r.NewKey("product:")))
	}
	return reads
}

func TestTheFilterLetsTwoUnknownKeysASecondPass(t *testing.T) {
	r := rig.New(t, rig.Products(placeholder, bloomFile))
	for range 2 {
		r.Expect(scan(r, 100), rig.Results{"nil": 2, "{}": 98})
		r.Pass(time.Second)
	}
	r.ExpectCount(status.GateProbed, 4)
	r.Filter.Loading = true
	r.Expect(scan(r, 100), rig.Results{"nil": 100})
}

func TestAWriteOrANewRowOpensTheFilter(t *testing.T) {
	r := rig.New(t, rig.Products(placeholder, bloomFile))
	scan(r, 10)
	for key, open := range map[string]func(string){"product:1": r.Del, "product:2": func(key string) { r.RowAdded(r.Key(key)) }} {
		r.Get(key).Expect("{}")
		open(key)
		r.Get(key).Expect("nil")
	}
}

func TestTheGateAndTheBudgetCanBeTurnedOff(t *testing.T) {
	r := rig.New(t, "defences: {gate: false, budget: false}\n"+rig.Products(placeholder, "valid: {max: 1}", bloomFile, "loads_per_second: 1"))
	r.Expect(scan(r, 10), rig.Results{"nil": 10})
}

// poll reads a key ten times a second without refilling it, while other misses are refilled if healthy is set.
// It returns how often the key got the placeholder.
func poll(r *rig.Rig, name string, span time.Duration, healthy bool) (refused int) {
	for range span / (100 * ms) {
		g := r.Connect().Prepare("GET " + name)
		if g.Keeps = true; g.Send().Result == "{}" {
			refused++
		}
		other := r.NewKey("product:")
		r.Get(other)
		if r.Pass(10 * ms); healthy {
			r.Set(other)
		}
		r.Pass(90 * ms)
	}
	return refused
}

func newAbsenceRig(t *testing.T) *rig.Rig {
	return rig.New(t, rig.Products(placeholder, "absent_ttl: 45s"))
}

func TestAKeyThatNobodyRefillsIsRememberedAsAbsentForAWhile(t *testing.T) {
	r := newAbsenceRig(t)
	if refused := poll(r, "product:404", 3*time.Second, true); refused < 10 || refused > 28 {
		t.Fatalf("%d of 30 reads were refused, want those after two loads", refused)
	}
	r.Pass(41 * time.Second)
	r.Get("product:404").Expect("{}")
	r.Pass(4 * time.Second)
	r.Get("product:404").Expect("nil")
}

func TestAnySignOfARowClearsItsAbsence(t *testing.T) {
	const key = "product:404"
	for _, sign := range []func(*rig.Rig){
		func(r *rig.Rig) { r.Del(key) },
		func(r *rig.Rig) { r.Set(key) },
		func(r *rig.Rig) { r.RowAdded(r.Key(key)) },
		func(r *rig.Rig) { r.Stored[key] = []string{"row"}; r.Get(key) },
	} {
		r := newAbsenceRig(t)
		poll(r, key, 4*time.Second, true)
		r.Get(key).Expect("{}")
		sign(r)
		r.Expire(key)
		r.Get(key).Expect("nil")
	}
}

func TestADatabaseOutageIsNeverLearnedAsAbsence(t *testing.T) {
	const step, strikeSpan = 100 * ms, 900 * ms
	r := newAbsenceRig(t)
	// The key's first load fails before the outage shows in any other, and its last as the outage ends.
	for before := time.Duration(0); before <= 2*step; before += step {
		for outage := strikeSpan + step; outage < 4*strikeSpan; outage += 3 * step {
			key := r.NewKey("product:")
			refused := poll(r, key, before, true) + poll(r, key, outage+strikeSpan, false) + poll(r, key, strikeSpan, true)
			if refused > 0 {
				t.Fatalf("an outage of %v that began %v into a lease read as no such row", outage, before)
			}
		}
	}
}

func TestARowAsSlowAsOthersOfItsFamilyIsNotTakenToBeAbsent(t *testing.T) {
	r := newAbsenceRig(t)
	r.Load("product:", 2500*ms)
	if refused := poll(r, "product:1", 2500*ms, true); refused > 0 {
		t.Fatalf("%d reads were refused while the row was loading", refused)
	}
}

func TestWritingThePlaceholderDoesNotOpenTheFilter(t *testing.T) {
	r := rig.New(t, rig.Products(placeholder, bloomFile))
	scan(r, 10)
	r.Do("SET product:404 {}")
	r.Do("EXPIRE product:404 60")
	r.Expire("product:404")
	r.Get("product:404").Expect("{}")
	r.Do("HSET product:405 name {} price {}")
	r.Expire("product:405")
	r.Connect().Read("HGET product:405 name").Expect("{}")
	r.Do("HSET product:405 name {} price 5")
	r.Expire("product:405")
	r.Connect().Read("HGET product:405 name").Expect("nil")
}

func TestAPlaceholderStandsForAValueOrAFieldButNeverForACollection(t *testing.T) {
	r := rig.New(t, rig.Products(placeholder, "valid: {max: 1}"))
	for read, want := range map[string]string{
		"GETEX product:2": "{}", "HGET product:3 name": "{}", "EXISTS product:4": "{}", "HGETALL product:5": "nil", "LRANGE product:6 0 -1": "nil",
	} {
		r.Connect().Read(read).Expect(want)
	}
}

func TestAPresetGivesThePlaceholderUnlessTheRuleHasItsOwn(t *testing.T) {
	rig.New(t, rig.Products("preset: symfony", "valid: {max: 1}")).Get("product:2").Expect("N;")
	rig.New(t, rig.Products("preset: symfony", placeholder, "valid: {max: 1}")).Get("product:2").Expect("{}")
}

func TestAPlaceholderCountsAsALoadAvoidedOnlyIfTheApplicationBelievesIt(t *testing.T) {
	const keys = 50
	for believes, loads := range map[bool]int{true: 0, false: keys} {
		r := rig.New(t, rig.Products(placeholder, "valid: {max: 1}"))
		for range keys {
			key := r.NewKey("product:")
			r.Get(key).Expect("{}")
			if r.Pass(20 * ms); !believes {
				r.Do("SET " + key + " {}")
			}
		}
		r.Pass(10 * time.Second)
		r.ExpectLoads(loads)
		r.ExpectCount(status.GateSpared, keys-loads)
		if warnings := strings.Count(r.Logged.String(), "level=WARN"); warnings != min(loads, 1) {
			t.Errorf("believed: %t, and the log has %q", believes, &r.Logged)
		}
	}
}
