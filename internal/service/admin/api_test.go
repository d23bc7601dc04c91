package admin_test

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/source"
	"seawall/internal/test/testenv"
)

func TestEmptyListsAreArrays(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Idle(testenv.Redis(t))})
	for _, name := range []string{"hotkeys", "hotkeys/past", "bigkeys", "families", "expiries", "expiries/bursts"} {
		if body := p.get("/api/" + name).body; body != "[]\n" {
			t.Errorf("%s: %q", name, body)
		}
	}
}

func TestKeysAreReadAtRequestTimeAndStayText(t *testing.T) {
	proxy := admintest.Busy(testenv.Redis(t))
	p := serve(t, admin.Options{Source: proxy})

	hot := fetch[[]api.HotKey](p, "/api/hotkeys")
	if len(hot) != 2 || hot[0].Key != "product:1" || hot[1].Key != admintest.HostileKeyText || hot[1].Clients[0].Name != admintest.HostileKeyText {
		t.Errorf("hot keys: %+v", hot)
	}
	big := fetch[[]api.BigKey](p, "/api/bigkeys")
	if len(big) != 2 || big[0].Key != "feed" || big[0].Advice == "" || big[1].Key != admintest.HostileKeyText {
		t.Errorf("big keys: %+v", big)
	}
	if evidence := fetch[[]api.Family](p, "/api/families")[2].Evidence[0]; evidence != admintest.HostileKeyText {
		t.Errorf("evidence: %q", evidence)
	}

	proxy.Change(func(s *admintest.Snapshot) { s.HotKeys = s.HotKeys[1:] })
	if hot := fetch[[]api.HotKey](p, "/api/hotkeys"); len(hot) != 1 {
		t.Errorf("a cooled key is still listed: %+v", hot)
	}
}

func TestAKeyIsExplainedAsItIsListed(t *testing.T) {
	const java, javaText = "\xac\xed\x00\x05t\x00\x09product:2", `\xac\xed\x00\x05t\x00\x09product:2`
	long := strings.Repeat("\xff", keyname.LongestName)
	proxy := admintest.Busy(testenv.Redis(t))
	proxy.Change(func(s *admintest.Snapshot) {
		s.HotKeys = []status.HotKey{{Key: java}, s.HotKeys[1], {Key: "cart", DB: 3}, {Key: long}, {Key: "huge...#1", Cut: true, Rule: "*"}}
		s.BigKeys = []status.BigKey{{Key: "cart"}, {Key: "product:2", DB: 1}}
	})
	p := serve(t, admin.Options{Source: proxy})

	for _, c := range []struct {
		key, db   string
		want      api.Name
		hot       bool
		namesakes int
	}{
		{"product:2", "", api.Name{Key: "product:2", Exact: javaText}, true, 1},
		{"product:2", "0", api.Name{Key: "product:2", Exact: javaText}, true, 1},
		{javaText, "0", api.Name{Key: "product:2", Exact: javaText}, true, 0},
		{"product:2", "1", api.Name{Key: "product:2", DB: 1}, false, 1},
		{"cart", "", api.Name{Key: "cart", DB: 3}, true, 1},
		{"cart", "0", api.Name{Key: "cart"}, false, 1},
		{"cart", "5", api.Name{Key: "cart", DB: 5}, false, 2},
		{"unlisted", "", api.Name{Key: "unlisted"}, false, 0},
		{admintest.HostileKeyText, "", api.Name{Key: admintest.HostileKeyText, DB: 2}, true, 0},
		{api.Text(long), "", api.Name{Key: api.Text(long)}, true, 0},
	} {
		query := url.Values{"key": {c.key}}
		if c.db != "" {
			query.Set("db", c.db)
		}
		if e := fetch[api.Explanation](p, "/api/explain?"+query.Encode()); e.Name != c.want || e.Hot != c.hot || len(e.Namesakes) != c.namesakes {
			t.Errorf("%.40s in db %q: %.100v, hot %t, beside %.100v", c.key, c.db, e.Name, e.Hot, e.Namesakes)
		}
	}

	p.expect(p.get("/api/explain?key=huge...%231"), http.StatusBadRequest, "give the whole name")
	if cut := fetch[[]api.HotKey](p, "/api/hotkeys")[4]; !cut.Cut || cut.Rule != "" {
		t.Errorf("a rule is given for a name that is not whole: %+v", cut)
	}
}

func TestOnlyASuggestionShowsAPlaceholder(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	p.expect(p.get("/api/suggestions"), http.StatusOK, "no-such-page")
	if body := p.get("/api/families").body; strings.Contains(body, "no-such-page") || strings.Contains(body, `"placeholder"`) {
		t.Errorf("families: %s", body)
	}
}

func TestParameters(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	if families := fetch[[]api.Family](p, "/api/families?limit=1"); len(families) != 1 {
		t.Errorf("limit=1 gave %d families", len(families))
	}
	for path, cause := range map[string]string{
		"/api/hotkeys?limit=-1":   "limit must be",
		"/api/bigkeys?limit=many": "limit must be",
		"/api/overview?after=1.5": "after must be",
		"/api/explain":            "key is required",
		"/api/explain?key=a&db=x": "db must be",
	} {
		p.expect(p.get(path), http.StatusBadRequest, cause)
	}
}

func TestAWrongPathOrMethodFailsInJSON(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Idle(testenv.Redis(t))})
	p.expect(p.get("/api/hot_keys"), http.StatusNotFound, `{"error":"there is no such call`)
	p.expect(p.get("/api/bloom/ids"), http.StatusMethodNotAllowed, `{"error":"this call takes POST`)
	p.expect(p.call(http.MethodPost, "/api/hotkeys", ""), http.StatusMethodNotAllowed, `{"error":"this call takes GET`)
}

func TestOverviewSendsEachSampleOnce(t *testing.T) {
	t.Parallel()
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	testenv.Eventually(t, "a second sample", func() bool { return len(fetch[api.Overview](p, "/api/overview").Samples) >= 2 })
	overview := fetch[api.Overview](p, "/api/overview?after=1")
	if overview.Samples[0].Seq != 2 || overview.Totals.Avoided != 75 || overview.Totals.Loads != 25 || overview.HotKeys != 2 {
		t.Errorf("overview: %+v", overview)
	}
}

func TestRulesCarryTheirFilters(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t)), Filters: func() []source.FilterStatus {
		return []source.FilterStatus{{Rule: "a:*", State: source.Ready, IDs: 9}, {Rule: "b:*", State: source.Stale, LastError: "timed out"}}
	}})
	rules := fetch[api.Rules](p, "/api/rules")
	if f := rules.Filters; len(f) != 2 || !f[0].Active || f[0].IDs != 9 || f[1].Active || f[1].Problem != "timed out" || rules.Rules[1].Matched {
		t.Errorf("rules: %+v", rules)
	}
}

func TestReadinessFollowsTheBackendAndTheDrain(t *testing.T) {
	proxy := admintest.Busy(testenv.Redis(t))
	p := serve(t, admin.Options{Source: proxy})
	p.expect(p.get("/readyz"), http.StatusOK, "ready")

	proxy.Change(func(s *admintest.Snapshot) { s.Backend.Ready = false })
	p.expect(p.get("/readyz"), http.StatusServiceUnavailable, "no Redis primary")
	p.expect(p.get("/readyz?exclude=redis"), http.StatusOK, "ready")
	p.expect(p.get("/readyz?exclude=reddis"), http.StatusBadRequest, "exclude=redis")
	p.expect(p.get("/healthz"), http.StatusOK, "alive")

	proxy.Change(func(s *admintest.Snapshot) {
		s.Backend.Ready, s.Backend.Blind, s.Backend.ControlProblem = true, true, "locked out"
	})
	p.expect(p.get("/readyz"), http.StatusServiceUnavailable, "failover would be missed")
	p.expect(p.get("/readyz?exclude=redis"), http.StatusOK, "ready")
	p.expect(p.get("/metrics"), http.StatusOK, "seawall_control_up 0")

	p.Drain()
	p.expect(p.get("/readyz"), http.StatusServiceUnavailable, "draining")
	p.expect(p.get("/readyz?exclude=redis"), http.StatusServiceUnavailable, "draining")
	p.expect(p.get("/healthz"), http.StatusOK, "alive")
}

func TestAFailedReloadShowsUntilOneSucceeds(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	p.ReloadFailed(errors.New("line 3: unknown key"))
	p.expect(p.get("/metrics"), http.StatusOK, "\nseawall_config_last_reload_successful 0\n")
	p.expect(p.get("/api/overview"), http.StatusOK, "line 3: unknown key")

	p.Reload(settings(t, withBloom), "listen")
	p.expect(p.get("/api/overview"), http.StatusOK, `"needs_restart":["listen"]`)
	p.expect(p.get("/metrics"), http.StatusOK, "\nseawall_config_last_reload_successful 1\n")
}
