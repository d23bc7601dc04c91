package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/policy/internal/rig"
)

// expectState checks that no defence touches a key that a rule covers.
func expectState(t *testing.T, r *rig.Rig, name string) {
	t.Helper()
	jittered := r.Count(status.Jittered)
	r.Do("SET " + name + " v EX 1000")
	if r.Count(status.Jittered) != jittered {
		t.Errorf("the TTL of %s was changed", name)
	}
	if r.IsCache(r.Key(name)) {
		t.Errorf("%s may be copied", name)
	}
	if isRefreshed(r, name, shortly) {
		t.Errorf("%s is refreshed early", name)
	}
	if x := r.Explain(0, []byte(name)); x.Veto == "" {
		t.Errorf("%s is explained as %q", name, x.Actions)
	}
	r.Expire(name)
	r.ExpectUnprotected(name)
}

func expectCache(t *testing.T, r *rig.Rig, name string) {
	t.Helper()
	jittered := r.Count(status.Jittered)
	r.Do("SET " + name + " v EX 1000")
	if veto := r.Explain(0, []byte(name)).Veto; veto != "" || r.Count(status.Jittered) == jittered || !r.IsCache(r.Key(name)) {
		t.Errorf("%s is not treated as cache; its veto is %q", name, veto)
	}
	r.Expire(name)
	r.ExpectProtected(name)
}

// signsOfState are writes of a key that answer no miss.
var signsOfState = map[string]func(c *rig.Conn, name string){
	"counted":            func(c *rig.Conn, name string) { c.Do("INCR " + name) },
	"counted in a field": func(c *rig.Conn, name string) { c.Do("HINCRBY " + name + " f 1") },
	"taken with NX":      func(c *rig.Conn, name string) { c.Do("SET " + name + " me NX EX 1000") },
	"renewed with XX":    func(c *rig.Conn, name string) { c.Do("SET " + name + " me XX EX 1000") },
	"written under WATCH": func(c *rig.Conn, name string) {
		c.Watching = true
		c.Do("SET " + name + " v EX 1000")
	},
}

func TestAKeyThatShowsASignOfStateIsLeftAloneAndItsSiblingsAreNot(t *testing.T) {
	for name, sign := range signsOfState {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, rig.Everything())
			r.Load("item:", 20*ms)
			sign(r.Connect(), "item:1")
			r.ExpectCount(status.Jittered, 0)
			expectState(t, r, "item:1")
			expectCache(t, r, "item:2")
		})
	}
}

func TestARuleThatNamesTheVeryFamilyIsTakenAtItsWord(t *testing.T) {
	for name, sign := range signsOfState {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, `rules: [{match: "likes:*"}]`)
			for range 20 {
				sign(r.Connect(), r.NewKey("likes:"))
			}
			sign(r.Connect(), "likes:1")
			expectCache(t, r, "likes:1")
		})
	}
	expectCache(t, rig.New(t, `rules: [{match: "session:*"}]`), "session:1")
}

func TestARuleOnlyCoversTheLocksUnderItsPrefix(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Do("SETNX product:1:build me")
	expectState(t, r, "product:1:build")
	expectState(t, r, "product:2:lock")
}

func TestAFamilyThatBehavesAsStateIsVetoedAsAWhole(t *testing.T) {
	for kind, commands := range map[string]string{
		"lock": "SET %s me NX,DEL %s", "counter": "GET %s,INCR %s,INCR %s", "login": "GET %s,SET %s a,GET %s,SET %s b,GET %s,EXPIRE %s 600",
	} {
		t.Run(kind, func(t *testing.T) {
			r := rig.New(t, rig.Everything())
			for range 20 {
				key := r.NewKey("item:")
				for line := range strings.SplitSeq(commands, ",") {
					if line = fmt.Sprintf(line, key); strings.HasPrefix(line, "GET") {
						r.Connect().Read(line)
					} else {
						r.Do(line)
					}
				}
			}
			expectState(t, r, "item:1")
			expectCache(t, r, "product:1")
			if f := r.Family("item:*"); !f.Vetoed || f.Protected || f.Kind != kind {
				t.Errorf("its status is %+v", f)
			}
			if lines := strings.Count(r.Logged.String(), "item:*"); lines != 1 {
				t.Errorf("the log has %q", &r.Logged)
			}
		})
	}
}

func TestAFamilyThatIsNamedAsStateIsVetoedFromItsFirstCommand(t *testing.T) {
	for _, name := range []string{"PHPREDIS_SESSION:9f8e7d6c5b4a", "throttle_user_1", "order:1:lock", "captcha:1", "锁:1"} {
		expectState(t, rig.New(t, rig.Everything()), name)
	}
	for _, name := range []string{"block:1", "author:1", "products:page:1:limit:20", "limit:20:page:1", "banner:1"} {
		expectCache(t, rig.New(t, rig.Everything()), name)
	}
}

func TestARefillByNXIsStillARefill(t *testing.T) {
	r := rig.New(t, rig.Everything())
	for range 20 {
		key := r.NewKey("item:")
		reads := r.Crowd(3, key)
		r.Pass(20 * ms)
		r.Do("SET " + key + " row NX EX 1000")
		r.Expect(reads, rig.Results{"nil": 1, "value": 2})
	}
	r.ExpectCount(status.Jittered, 20)
	r.ExpectCount(status.Vetoed, 0)
}

func TestAPresetsStateKeysAreLeftAloneEvenByARuleThatNamesThem(t *testing.T) {
	r := rig.New(t, `rules: [{match: "product~lock", preset: spring}]`)
	expectState(t, r, "product~lock")
}

func TestAKeyIsCacheAgainLongAfterItsLastSignOfState(t *testing.T) {
	r := rig.New(t, rig.Everything())
	r.Do("INCR item:1")
	r.Pass(24 * time.Hour)
	expectCache(t, r, "item:1")
}

func TestNoSignOfStateIsForgottenInAFloodOfOthers(t *testing.T) {
	r := rig.New(t, rig.Everything())
	var stock []string
	for range 200 {
		stock = append(stock, r.NewKey("stock:"))
		r.Do("SET " + stock[len(stock)-1] + " many XX")
		r.Crowd(10, r.Load("stock:", ms)) // most of the family is cache
	}
	for i := range 200_000 {
		key := r.NewKey("visit:")
		r.Do("SET " + key + [...]string{" a", " a", " a XX"}[i%3])
	}
	for _, key := range stock {
		if r.IsCache(r.Key(key)) {
			t.Fatalf("%s counts as cache again", key)
		}
	}
	if r.IsCache(r.Key("visit:1")) || !r.IsCache(r.Key("stock:1")) {
		t.Error("only the family whose signs found no room is to be left alone as a whole")
	}
}
