package policy_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/policy/internal/rig"
	"seawall/policy/loads"
)

func TestJitterSpreadsATTLEvenlyOverItsRange(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		jitter, write  string
		ttl, low, high time.Duration
	}{
		{"-10%", "SET product:1 v EX 1000", 1000 * s, 900 * s, 1000 * s},
		{"-10%", "set product:1 v get px 1000", s, 900 * ms, s},
		{"-10%", "SETEX product:1 10 v", 10 * s, 9 * s, 10 * s},
		{"-10%", "PSETEX product:1 10000 v", 10 * s, 9 * s, 10 * s},
		{"-10%", "EXPIRE product:1 60", 60 * s, 54 * s, 60 * s},
		{"+20%", "PEXPIRE product:1 100000 XX", 100 * s, 100 * s, 120 * s},
		{"+5m", "SETEX product:1 10 v", 10 * s, 10 * s, 310 * s},
		{"-5m", "SETEX product:1 10 v", 10 * s, 5 * s, 10 * s},
	} {
		r := rig.New(t, rig.Products("jitter: "+c.jitter))
		var fifths [5]int
		for range 1000 {
			ttl := cmp.Or(r.Do(c.write).TTL, c.ttl)
			if ttl < c.low || ttl > c.high || ttl%ms != 0 {
				t.Fatalf("%s under %s got %v", c.write, c.jitter, ttl)
			}
			fifths[(ttl-c.low)*5/(c.high-c.low+1)]++
		}
		for _, n := range fifths {
			if n < 120 || n > 280 {
				t.Errorf("%s under %s is spread as %v", c.write, c.jitter, fifths)
			}
		}
	}
}

func TestJitterLeavesLocksAbsoluteTimesAndMistakesAlone(t *testing.T) {
	r := rig.New(t, rig.Products("jitter: +5m"))
	for _, write := range []string{
		"SET product:1 v", "SET product:1 v KEEPTTL", "SET product:1 v EXAT 4000000000", "EXPIREAT product:1 4000000000",
		"EXPIRE product:1 59", "EXPIRE product:1 1000 GT", "EXPIRE product:1 -1", "SET product:1 v EX 0", "SET product:1 v EX 1e3",
		"SET product:1 v EX 10 PX 10", "SET product:1 v EX 9223372036854775807", "SET product:1 v EX", "SET user:1 v EX 1000",
		"SET product:2 v NX EX 1000", "SETNX product:3 v", "EXPIRE product:3 1000",
	} {
		if ttl := r.Do(write).TTL; ttl != 0 {
			t.Errorf("%s got the TTL %v", write, ttl)
		}
	}
}

func TestDefaultTTLGoesOnlyToARefillThatCarriesNone(t *testing.T) {
	r := rig.New(t, rig.Products("jitter: 0", "default_ttl: 30m"))
	for form, want := range map[string]time.Duration{
		"SET %s v": 30 * time.Minute, "MSET %s v": 30 * time.Minute, "SET %s v NX": 30 * time.Minute,
		"SET %s v EX 5": 0, "SET %s v KEEPTTL": 0, "SET %s v PXAT 4000000000000": 0,
	} {
		key := r.NewKey("product:")
		r.Get(key)
		if refill, next := r.Do(fmt.Sprintf(form, key)).TTL, r.Do(fmt.Sprintf(form, key)).TTL; refill != want || next != 0 {
			t.Errorf("%s: the refill got %v and the next write %v, want %v and none", form, refill, next, want)
		}
	}
	r.Get("product:1")
	if r.Pass(loads.RefillWithin + ms); r.Do("SET product:1 v").TTL != 0 {
		t.Error("a write long after the miss got a TTL")
	}
}

func TestTheApplicationsOwnPlaceholderLivesNoLongerThanAbsentTTL(t *testing.T) {
	r := rig.New(t, rig.Products("jitter: 0", placeholder, "absent_ttl: 45s"))
	for write, want := range map[string]time.Duration{
		"SET product:1 {}": 45 * time.Second, "SETEX product:1 3600 {}": 45 * time.Second, "SET product:1 {} EX 10": 0, "SET product:1 row": 0,
	} {
		if got := r.Do(write).TTL; got != want {
			t.Errorf("%s got %v, want %v", write, got, want)
		}
	}
}

func TestAnExpireIsCappedOnlyWhileThePlaceholderCanStillBeThere(t *testing.T) {
	r := rig.New(t, rig.Products("jitter: 0", placeholder, "absent_ttl: 45s"))
	r.Do("SET product:1 {}")
	r.Pass(44 * time.Second)
	if got := r.Do("EXPIRE product:1 3600").TTL; got != 45*time.Second {
		t.Errorf("behind the placeholder, EXPIRE got %v", got)
	}
	r.Pass(2 * time.Second) // a row may have come by another route
	if got := r.Do("EXPIRE product:1 3600").TTL; got != 0 {
		t.Errorf("after absent_ttl, EXPIRE got %v", got)
	}
}

func TestAnExpireOfARowIsNotCappedForAnEarlierPlaceholder(t *testing.T) {
	for _, writes := range [][]string{{"SET product:1 row", "SET product:1 {} NX"}, {"SET product:1 {}", "DEL product:1", "HSET product:1 f v"}} {
		r := rig.New(t, rig.Products("jitter: 0", placeholder, "absent_ttl: 45s"))
		for _, write := range writes {
			r.Do(write)
		}
		if got := r.Do("EXPIRE product:1 3600").TTL; got != 0 {
			t.Errorf("after %q, EXPIRE got %v", writes, got)
		}
	}
}

func TestJitterLeavesRailsSomeOfItsFiveMinutesOfGrace(t *testing.T) {
	const entry, day = "\x00\x11entry", 24*time.Hour + 5*time.Minute
	for config, value := range map[string]string{rig.Products("preset: rails"): "row", rig.Products(): entry} {
		r, spread := rig.New(t, config), false
		for range 200 {
			ttl := r.Do(fmt.Sprintf("SET product:1 %s EX %d", value, day/time.Second)).TTL
			if spread = spread || ttl != 0; ttl != 0 && ttl <= 24*time.Hour {
				t.Fatalf("under %q the TTL became %v", config, ttl)
			}
		}
		if !spread {
			t.Errorf("under %q no TTL was spread", config)
		}
	}
}

func TestTheExpireThatCompletesARefillIsSpreadHoweverShort(t *testing.T) {
	r := rig.New(t, rig.Products("jitter: +5m"))
	r.Connect().Read("HGETALL product:1")
	r.Do("HSET product:1 f v")
	r.Do("EXPIRE product:1 10")
	r.ExpectCount(status.Jittered, 1)
}

func TestTagsAndVersionsKeepTheirTTLUnlessTheRuleNamesThem(t *testing.T) {
	for _, c := range []struct {
		commands string
		isCache  bool
	}{
		{"SET KEY 7 EX 600", false},
		{"SET KEY 7;EXPIRE KEY 600", false},
		{"SADD KEY page;EXPIRE KEY 600", false},
		{"ZADD KEY 1 page;EXPIRE KEY 600", false},
		{"EXPIRE KEY 600", false},
		{"SMEMBERS KEY;SADD KEY row;EXPIRE KEY 600", true},
		{"HSET KEY name row;EXPIRE KEY 600", true},
		{"SET KEY row;EXPIRE KEY 600", true},
	} {
		for _, glob := range []string{"*", "tag:*"} {
			r := rig.New(t, "cache: ['"+glob+"']")
			for line := range strings.SplitSeq(strings.ReplaceAll(c.commands, "KEY", "tag:1"), ";") {
				if strings.HasPrefix(line, "SMEMBERS") {
					r.Connect().Read(line)
				} else {
					r.Do(line)
				}
			}
			if jittered := r.Count(status.Jittered) > 0; jittered != (c.isCache || glob != "*") {
				t.Errorf("%s under %s: jittered is %t", c.commands, glob, jittered)
			}
		}
	}
}
