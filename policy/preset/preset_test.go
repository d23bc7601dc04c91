package preset

import (
	"slices"
	"testing"
)

func name(p *Preset) string {
	if p == nil {
		return ""
	}
	return p.Name
}

func TestEveryPresetIsWholeAndItsScriptsAreItsOwn(t *testing.T) {
	for _, n := range Names() {
		p := Named(n)
		if p.Name != n || p.Title == "" {
			t.Errorf("%s is %+v", n, p)
		}
		for digest, script := range p.Scripts {
			if found, of := ForScript(digest); found != script || of != p {
				t.Errorf("%x of %s is taken for %s's", digest, n, name(of))
			}
			if !slices.Contains([]Effect{Reads, Fills, Removes, Sweeps}, script.Does) || (script.Field == 0) != (script.Does == Sweeps) ||
				(script.Now == 0) != (script.ExpiresAt == 0) {
				t.Errorf("%x of %s is %+v", digest, n, script)
			}
		}
	}
	if script, _ := ForScript(Digest{1}); script != nil || Named("none") != nil {
		t.Error("something unknown was found")
	}
}

func TestAFrameworkIsKnownByItsKeys(t *testing.T) {
	for key, want := range map[string]string{
		"product::1": "spring", "com.shop.ProductMapper": "mybatis", ":1:product:7": "django", "laravel_cache:product:1": "laravel",
		"wp:options:alloptions": "wordpress", "product:1": "", "product": "",
	} {
		if got := name(ForKey([]byte(key))); got != want {
			t.Errorf("%s is taken for %q, want %q", key, got, want)
		}
	}
}

func TestAFrameworkIsKnownByItsValues(t *testing.T) {
	for value, want := range map[string]string{
		"\x80\x05\x95\x10": "django", "\x04\bo: ActiveSupport::Cache::Entry\t": "rails", "J\x95:\x80\xac\xed": "jetcache", `{"id":1}`: "", "": "",
	} {
		if got := name(ForValue([]byte(value))); got != want {
			t.Errorf("%q is taken for %q, want %q", value, got, want)
		}
	}
}

func TestAPresetTellsItsStateFromItsCache(t *testing.T) {
	for n, keys := range map[string]struct{ state, cache string }{
		"spring":   {"product~lock", "product::1"},
		"redisson": {"redisson_lock__channel:{a}", "products"},
		"jetcache": {"product-1_#RL#", "product-1"},
		"django":   {":1:django.contrib.sessions.cacheabc", ":1:product:1"},
		"rails":    {"rack::attack:1:logins/ip:10.0.0.1", "products/1"},
	} {
		if p := Named(n); !p.IsState([]byte(keys.state)) || p.IsState([]byte(keys.cache)) {
			t.Errorf("%s does not tell %s from %s", n, keys.state, keys.cache)
		}
	}
	if Named("none").IsState([]byte("product~lock")) {
		t.Error("no preset knows of state")
	}
}

func TestADigestIsFortyHexDigits(t *testing.T) {
	for text, valid := range map[string]bool{
		"a4a9ee0c75d574fecc66bd2aeb3bda3db0489fd5": true, "A4A9EE0C75D574FECC66BD2AEB3BDA3DB0489FD5": true,
		"a4a9": false, "a4a9ee0c75d574fecc66bd2aeb3bda3db0489fd5ff": false, "z4a9ee0c75d574fecc66bd2aeb3bda3db0489fd5": false,
	} {
		if err := new(Digest).UnmarshalText([]byte(text)); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestLaravelsSessionsAreStateInEveryVersion(t *testing.T) {
	const id = "Xb7RkQ2mN9pLwT4vYz1cHs8dFg3jKa6eUo5iVn0B"
	for _, prefix := range []string{"laravel_database_laravel_cache:", "laravel_database_laravel_cache_", "shop-database-shop-cache-"} {
		if p := Named("laravel"); !p.IsState([]byte(prefix+id)) || p.IsState([]byte(prefix+"product:7")) {
			t.Errorf("under %s, sessions are not told from cache", prefix)
		}
	}
}
