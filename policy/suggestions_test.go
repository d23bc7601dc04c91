package policy_test

// These tests take traffic through the engine and its families to the rules that package suggest makes of them.

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/service/admin/suggest"
	"seawall/policy/internal/rig"
)

type suggestions struct {
	t     *testing.T
	yaml  string
	rules []conf.Rule
}

func suggestionsOf(t *testing.T, r *rig.Rig) suggestions {
	t.Helper()
	yaml := suggest.Rules(r.Families(), nil).YAML
	cfg, err := conf.Parse("suggested.yaml", []byte(yaml))
	if err != nil || len(cfg.Warnings) > 0 {
		t.Fatalf("%v in:\n%s", err, yaml)
	}
	return suggestions{t, yaml, cfg.Rules}
}

// declares returns the rule that declares a key, or nil.
func (s suggestions) declares(key string) *conf.Rule {
	if i := slices.IndexFunc(s.rules, func(rule conf.Rule) bool { return rule.Match.Match([]byte(key)) }); i >= 0 && s.rules[i].Cache {
		return &s.rules[i]
	}
	return nil
}

func (s suggestions) expect(declared map[string]bool, atMostRules int) {
	s.t.Helper()
	for key, want := range declared {
		if got := s.declares(key) != nil; got != want {
			s.t.Errorf("%s is declared: %t, in:\n%s", key, got, s.yaml)
		}
	}
	if len(s.rules) > atMostRules {
		s.t.Errorf("%d rules in:\n%s", len(s.rules), s.yaml)
	}
}

// use plays a cache's miss, its refill and three hits.
func use(r *rig.Rig, read string, refill ...string) {
	c := r.Connect()
	c.Read(read)
	r.Pass(5 * ms)
	for _, write := range refill {
		c.Do(write)
	}
	for range 3 {
		c.Read(read)
	}
}

func useString(r *rig.Rig, key, value string) { use(r, "GET "+key, "SETEX "+key+" 600 "+value) }

func useFamily(r *rig.Rig, prefix, value string) {
	for range 10 {
		useString(r, r.NewKey(prefix), value)
	}
}

func useLocks(r *rig.Rig, prefix string) {
	for range 10 {
		key := r.NewKey(prefix)
		r.Do("SET " + key + " me NX EX 10")
		r.Del(key)
	}
}

// slug returns a different row of words for each number.
func slug(n int) string {
	words := strings.Fields("why how red old big cats dogs ships rivers towns sing grow turn rest wait now here again slowly twice")
	return words[n%20] + "-" + words[n/20%20] + "-" + words[n/400]
}

func TestAFrameworksFamilyIsSuggestedWithItsPreset(t *testing.T) {
	for _, c := range []struct{ prefix, value, want string }{
		{"product::", "row", "spring"},
		{":1:product:", "row", "django"},
		{"laravel_database_laravel_cache_product:", "row", "laravel"},
		{"shop:1:product:", "\x80\x05\x95row", "django"},
		{"products/", "\x00\x11row", "rails"},
		{"laravel_cache:product:", "row", "laravel"},
		{"product-", "J\x95:\x80row", "jetcache"},
		{"wp:posts:", "row", "wordpress"},
		{"product:", "row", ""},
		{"shop:7:product:", "row", ""},
		{"app:users:", "row", ""},
	} {
		r := rig.New(t, "")
		useFamily(r, c.prefix, c.value)
		s, got := suggestionsOf(t, r), ""
		if s.expect(map[string]bool{c.prefix + "1": true}, 1); len(s.rules) == 1 && s.rules[0].Preset != nil {
			got = s.rules[0].Preset.Name
		}
		if got != c.want {
			t.Errorf("%s gets the preset %q, want %q", c.prefix, got, c.want)
		}
	}
}

func TestOnlyAPlaceholderThatTheApplicationBelievesIsSuggested(t *testing.T) {
	for _, c := range []struct {
		prefix, null string
		believed     bool
		want         string
	}{
		{"product:", "{}", true, "{}"},
		{"product:", "null", false, ""},
		{"product:", "N;", true, ""},
		{"laravel_cache:product:", "N;", false, ""},
	} {
		r := rig.New(t, "")
		useFamily(r, c.prefix, "row")
		for range 6 {
			key := r.NewKey(c.prefix)
			if useString(r, key, c.null); !c.believed {
				r.Do("SETEX " + key + " 600 " + c.null)
			}
		}
		s, got := suggestionsOf(t, r), ""
		if s.expect(map[string]bool{c.prefix + "1": true}, 1); len(s.rules) == 1 && s.rules[0].Placeholder != nil {
			got = string(s.rules[0].Placeholder.Value)
		}
		if got != c.want {
			t.Errorf("%+v: the placeholder is %q", c, got)
		}
	}
}

func TestACrawlersKeysAreNotExemptedFromTheirFamilysRule(t *testing.T) {
	r := rig.New(t, "")
	useFamily(r, "product::", "row")
	junk := map[string]bool{}
	for i := range 60 {
		for _, key := range []string{fmt.Sprint("product::-", i), fmt.Sprint("product::id", i), "product::undefined", fmt.Sprint("product::", i, "'or")} {
			r.Get(key)
			junk[key] = true
		}
		r.Pass(100 * ms)
	}
	suggestionsOf(t, r).expect(junk, 1)
}

func TestSlugsGetOneRule(t *testing.T) {
	for _, slugs := range []int{30, 400} {
		r := rig.New(t, "")
		useLocks(r, "article:edit:")
		for i := range slugs {
			useString(r, "article:"+slug(i), "row")
		}
		suggestionsOf(t, r).expect(map[string]bool{"article:" + slug(0): true, "article:" + slug(999): true, "article:edit:1": false}, 2)
	}
}

func TestALockStaysExactAmongHundredsOfFamilies(t *testing.T) {
	traffic := func(r *rig.Rig) {
		useLocks(r, "app:job:")
		for i := range 400 {
			for range 4 {
				useString(r, r.NewKey("app:"+slug(i)+":"), "row")
			}
		}
		useLocks(r, "app:mail:") // too late for a family of its own
	}
	r := rig.New(t, "")
	traffic(r)
	s := suggestionsOf(t, r)
	s.expect(map[string]bool{"app:" + slug(0) + ":1": true, "app:" + slug(399) + ":1": true, "app:job:1": false}, 2)

	r = rig.New(t, s.yaml)
	traffic(r)
	r.Do("SET app:mail:1 me NX EX 10")
	expectState(t, r, "app:mail:1")
}

func TestChineseNamesAreToldApart(t *testing.T) {
	r := rig.New(t, "")
	useFamily(r, "商品:", "row")
	useLocks(r, "锁:")
	suggestionsOf(t, r).expect(map[string]bool{"商品:1": true, "锁:1": false}, 1)
}

func TestAPagedListIsNoThrottle(t *testing.T) {
	r, pages := rig.New(t, ""), map[string]bool{}
	for i := range 10 {
		for _, form := range []string{"products:page:%d:limit:20", "orders?offset=%d&limit=20", "list_limit_20_offset_%d"} {
			useString(r, fmt.Sprintf(form, i), "row")
			pages[fmt.Sprintf(form, i)] = true
		}
	}
	suggestionsOf(t, r).expect(pages, 3)
}

func TestHashesAreSuggested(t *testing.T) {
	r := rig.New(t, "")
	for range 10 {
		key, query := r.NewKey("user:"), r.NewKey("select")
		use(r, "HGETALL "+key, "HMSET "+key+" name v", "PEXPIRE "+key+" 600000")
		use(r, "HGET com.shop.ProductMapper "+query, "HSET com.shop.ProductMapper "+query+" row")
	}
	s := suggestionsOf(t, r)
	if s.expect(map[string]bool{"user:1": true, "com.shop.ProductMapper": true}, 2); !strings.Contains(s.yaml, "preset: mybatis") {
		t.Errorf("no preset in:\n%s", s.yaml)
	}
}

func TestBusyKeysThatSeldomMissAreSuggestedOrElseMentioned(t *testing.T) {
	const page = "shop:1:views.decorators.cache.cache_page..GET.9f86d081884c7d659a2feaa0c55ad015.d41d8cd98f00b204e9800998ecf8427e.en-us.UTC"
	r := rig.New(t, "")
	r.Get("homepage")
	r.Pass(5 * ms)
	for _, key := range []string{"homepage", page, "settings"} {
		r.Do("SET " + key + " body EX 600")
		r.Crowd(100, key)
	}
	s := suggestionsOf(t, r)
	if s.expect(map[string]bool{"homepage": true, page: true, "settings": false}, 2); !strings.Contains(s.yaml, "settings is read often") {
		t.Errorf("no word of settings in:\n%s", s.yaml)
	}
}

func TestWhatNoDatabaseIsBehindIsKeptOutOfASuggestedRule(t *testing.T) {
	r := rig.New(t, "")
	useFamily(r, "user:", "row")
	for range 10 {
		user := r.NewKey("user:")
		r.Do("SET " + user + ":sid secret EX 600")
		r.Crowd(20, user+":sid")

		r.Get(user + ":cart")
		r.Pass(100 * time.Microsecond)
		r.Do("SET " + user + ":cart [] EX 600")
		r.Crowd(5, user+":cart")

		useString(r, user+":failures", "1")
		r.Del(user + ":failures")
		useString(r, user+":avatar", "row")
	}
	r.Do("SET user:defaults dark")
	r.Crowd(3, "user:defaults")
	suggestionsOf(t, r).expect(map[string]bool{
		"user:1": true, "user:1:avatar": true, "user:1:sid": false, "user:1:cart": false, "user:1:failures": false, "user:defaults": false,
	}, 5)
}
