package family_test

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
	"seawall/policy/family"
	"seawall/policy/internal/rig"
)

// word returns a different pronounceable word for each number.
func word(n int) string {
	var w []byte
	for n += 100; n > 0; n /= 50 {
		w = append(w, "gklmnprstv"[n%10], "aeiou"[n/10%5])
	}
	return string(w)
}

// flood misses so many different keys, at one instant.
func flood(r *rig.Rig, c *rig.Conn, n int, prefix string) {
	g, name := c.Prepare("GET "+prefix), []byte(prefix)
	for i := range n {
		name = strconv.AppendInt(name[:len(prefix)], int64(5_000_000+i), 10)
		r.Resolve(g.Key, 0, name, nil)
		r.Miss(&g.Read)
		r.GaveMiss(&g.Read)
	}
}

func TestLeaseAndFamilyStateStaysUnder50MB(t *testing.T) {
	keys, shapes := 300_000, 10_000
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		keys, shapes = 150_000, 5000 // enough to fill both tables, at a twentieth of the speed
	}
	before := testenv.HeapInUse()
	r := rig.New(t, rig.Products())
	c := r.Connect()
	flood(r, c, keys, "product:")
	for i := range shapes {
		flood(r, c, 1, word(i)+":"+word(i/7)+":")
	}
	if used := testenv.HeapInUse() - before; used > 50<<20 {
		t.Errorf("%d KB are in use", used>>10)
	} else {
		t.Logf("%d MB are in use", used>>20)
	}
	if n := len(r.Families()); n > family.MaxFamilies+2 {
		t.Errorf("%d families are kept", n)
	}
}

func TestKeysWhoseIdsAreWordsFormOneFamily(t *testing.T) {
	for _, form := range []string{"user:%s", "user:%s:profile"} {
		r := rig.New(t, "cache: ['user:*']")
		for i := range 300 {
			key := fmt.Sprintf(form, word(i))
			r.Get(key)
			r.Set(key)
		}
		r.ExpectProtected(fmt.Sprintf(form, word(1000)))
		r.ExpectReason("user:*", "declared as cache")
	}
}

func TestWordsUsedAsKeysLeaveRoomForOtherFamilies(t *testing.T) {
	r := rig.New(t, "")
	for i := range 2 * family.MaxFamilies {
		r.Get(word(i))
	}
	for range 5 {
		r.Load("user:", time.Millisecond)
	}
	if refills := r.Family("user:*").Refills; refills != 5 {
		t.Errorf("user:* has %d refills", refills)
	}
}

func TestIdleFamiliesAreForgotten(t *testing.T) {
	r := rig.New(t, "")
	r.Get("old:1")
	for range 2 {
		r.Get("busy:1")
		r.Pass(family.Lifetime)
	}
	if families := r.Families(); len(families) != 1 || families[0].Shape != "busy:*" {
		t.Fatalf("the families are %v", families)
	}
}

func TestFamiliesAreJudgedByTheirTrafficAndNames(t *testing.T) {
	const fill = "GET,SETEX %s 60 row,GET,GET,GET"
	for _, c := range []struct{ prefix, commands, verdict, kind string }{
		{"item:", fill, "cache", ""},
		{"PHPREDIS_SESSION:", fill, "state", "login"},
		{"throttle_user_", fill, "state", "throttle"},
		{"captcha:", fill, "state", "token"},
		{"job:", "SET %s me NX,DEL %s", "state", "lock"},
		{"views:", "GET,INCR %s,INCR %s", "state", "counter"},
		{"cart:", "GET,SET %s a,GET,SET %s b,GET,SET %s c", "state", "login"},
		{"flag:", "GET", "state", "polled"},
		{"log:", "SET %s line", "unknown", ""},
	} {
		r := rig.New(t, "")
		for range 30 {
			key := r.NewKey(c.prefix)
			for line := range strings.SplitSeq(c.commands, ",") {
				if line == "GET" {
					r.Get(key)
				} else {
					r.Do(fmt.Sprintf(line, key))
				}
			}
		}
		if f := r.Family(c.prefix + "*"); f.Verdict != c.verdict || f.Kind != c.kind {
			t.Errorf("%s is judged %s %s: %v", f.Shape, f.Verdict, f.Kind, f.Evidence)
		}
	}
}

func TestOnlyAWordForNothingIsShownAsAPlaceholder(t *testing.T) {
	for value, shown := range map[string]bool{"{}": true, "__NULL__": true, "": true, "hunter2": false} {
		r := rig.New(t, "")
		for range 10 {
			key := r.NewKey("item:")
			r.Get(key)
			r.Do("SET " + key + " " + value)
		}
		if f := r.Family("item:*"); f.WritePlaceholder != shown || shown && string(f.Placeholder) != value {
			t.Errorf("%q gives the placeholder %q, shown: %t", value, f.Placeholder, f.WritePlaceholder)
		}
	}
}

func TestANameIsEvidenceHoweverManyOthersShareItsPrefix(t *testing.T) {
	r := rig.New(t, "cache: ['app:*']")
	for i := range 300 {
		r.Get("app:" + word(i))
		r.Get("app:" + word(i) + ":1")
	}
	for key, isCache := range map[string]bool{
		"app:product:7": true, "app:blocks:7": true, "app:session:7": false, "app:lock:7": false, "app:RateLimit:7": false, "app:rate_limit:7": false,
	} {
		if r.IsCache(r.Key(key)) != isCache {
			t.Errorf("%s counts as cache: %t", key, !isCache)
		}
	}
}

func TestKeysThatDifferOnlyInTheirLastNumberShareAFamilyUnderOneRule(t *testing.T) {
	memos := new(family.Memos)
	table := family.NewTable()
	for range 2 {
		for _, c := range [][3]string{
			{"", "api:v1:7", "api:v1:*"}, {"", "api:v2:7", "api:v2:*"}, {"", "api:v1:8", "api:v1:*"}, {"api:*", "api:v1:8", "api:v1:*"}, {"", "api:v1", "api:v1"},
		} {
			if f := table.Of(0, c[0], []byte(c[1]), memos); f.Rule != c[0] || f.Shape != c[2] {
				t.Errorf("%s under %q is in %s under %q", c[1], c[0], f.Shape, f.Rule)
			}
		}
	}
}

func TestLoadsThatFollowHitsCountAgainstAFamilyWhileTheyLast(t *testing.T) {
	f := &family.Family{Rule: "product:*", Named: true}
	f.Hits.Add(1000)
	f.Refills.Add(500)
	f.Loads.Add(10)
	f.Reloads.Add(10)
	if s := f.Status(time.Second, false, false, clock.Start); s.Protected || s.Lately.Loads != 10 {
		t.Errorf("%+v", s)
	}
}

func TestWhatHappenedOverAMinuteAgoIsNotLately(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Load("product:", 10*time.Millisecond)
	for _, want := range []status.Activity{{Readers: 1, Keys: 1, Loads: 1}, {}} {
		if got := r.Family("product:*").Lately; got != want {
			t.Errorf("lately %+v, want %+v", got, want)
		}
		r.Pass(61 * time.Second)
	}
}
