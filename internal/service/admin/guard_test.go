package admin_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

const (
	withToken = "admin_token: open-sesame\n"
	withBloom = "rules: [{match: 'product:*', placeholder: '', bloom: {file: ids.txt, prefix: 'product:'}}]\n"
	bearer    = "Authorization: Bearer open-sesame"
	addPath   = "/api/bloom/ids?rule=product:*"
)

var (
	guardedPaths = []string{
		"/api/overview", "/api/hotkeys", "/api/hotkeys/past", "/api/bigkeys", "/api/families", "/api/expiries",
		"/api/expiries/bursts", "/api/suggestions", "/api/redis", "/api/rules", "/api/explain?key=a", "/api/debug/pprof/goroutine",
	}
	openPaths = []string{"/", "/web/js/main.js", "/metrics", "/healthz", "/readyz"}
)

func TestOnLoopbackForeignHostsAreRefused(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	for _, path := range guardedPaths {
		for _, host := range []string{"other.example", "localhost.other.example:9380", "127.0.0.1.other.example"} {
			p.expect(p.get(path, "Host: "+host), http.StatusForbidden, "Host header")
		}
		for _, host := range []string{"localhost:8080", "LOCALHOST", "127.0.0.1:9380", "[::1]:9380"} {
			p.expect(p.get(path, "Host: "+host), http.StatusOK, "")
		}
	}
}

func TestAddingIDs(t *testing.T) {
	added := make(chan []string, 10)
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t)), Config: settings(t, withBloom), AddIDs: func(rule string, ids []string) error {
		if ids[0] == "refuse" {
			return errors.New("the gate is off")
		}
		added <- append([]string{rule}, ids...)
		return nil
	}})
	post := func(path, body string, headers ...string) answer {
		return p.call(http.MethodPost, path, body, headers...)
	}

	p.expect(post(addPath, "1", bearer), http.StatusForbidden, "set admin_token")
	p.Reload(settings(t, withToken+withBloom))
	p.expect(post(addPath, "1"), http.StatusUnauthorized, "token")
	p.expect(post(addPath, "1", bearer, "Sec-Fetch-Site: cross-site"), http.StatusForbidden, "another site")
	p.expect(post(addPath, "1", bearer, "Origin: http://other.example"), http.StatusForbidden, "another site")
	p.expect(post("/api/bloom/ids?rule=user:*", "1", bearer), http.StatusNotFound, "has a Bloom filter")
	p.expect(post(addPath, `["1"]`, bearer, "Content-Type: application/json"), http.StatusUnsupportedMediaType, "one a line")
	p.expect(post(addPath, "\n \n", bearer), http.StatusBadRequest, "no id")
	p.expect(post(addPath, strings.Repeat("1\n", 1<<19+1), bearer), http.StatusRequestEntityTooLarge, "several requests")
	p.expect(post(addPath, "refuse", bearer), http.StatusConflict, "the gate is off")
	p.expect(p.get(addPath, bearer), http.StatusMethodNotAllowed, "")
	if len(added) > 0 {
		t.Fatalf("a refused request added %q", <-added)
	}

	p.expect(post(addPath, "41\r\n\n42", bearer), http.StatusOK, `{"added":2}`)
	if got := <-added; !slices.Equal(got, []string{"product:*", "41", "42"}) {
		t.Errorf("added %q", got)
	}
}

func TestThePageMayLoadOnlyItsOwnFiles(t *testing.T) {
	header := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))}).get("/").header
	policy := header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("policy %q", policy)
	}
	if header.Get("X-Content-Type-Options") != "nosniff" {
		t.Error("a browser may sniff JSON as HTML")
	}
}

func TestProfilesAreServedButNotTheCommandLine(t *testing.T) {
	t.Parallel()
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	p.expect(p.get("/api/debug/pprof/heap?debug=1"), http.StatusOK, "heap profile")
	p.expect(p.get("/api/debug/pprof/cmdline"), http.StatusNotFound, "")
	p.expect(p.get("/debug/pprof/cmdline"), http.StatusNotFound, "")
	p.expect(p.get("/api/debug/pprof/block"), http.StatusBadRequest, "seconds")
	p.expect(p.get("/api/debug/pprof/mutex?seconds=1"), http.StatusOK, "\x1f\x8b") // gzip
}

func TestAnotherSiteCannotStartAProfile(t *testing.T) {
	const path, browser = "/api/debug/pprof/heap", "User-Agent: Mozilla/5.0"
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))})
	p.expect(p.get(path, browser, "Sec-Fetch-Site: cross-site"), http.StatusForbidden, "another site")
	p.expect(p.get(path, browser, "Sec-Fetch-Site: same-site"), http.StatusForbidden, "another site")
	p.expect(p.get(path, "Origin: http://other.example"), http.StatusForbidden, "another site")
	p.expect(p.get(path, browser), http.StatusForbidden, "does not say which site")
	p.expect(p.get(path, browser, "Sec-Fetch-Site: none"), http.StatusOK, "")
	p.expect(p.get("/", browser, "Sec-Fetch-Site: cross-site"), http.StatusOK, "") // a link from a wiki
}
