package admin_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/api"
	"seawall/internal/test/testenv"
)

func basic(login string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login))
}

func addUser(t *testing.T, redis *testenv.RedisServer, name string, rules ...string) {
	t.Helper()
	if err := redis.Client.ACLSetUser(t.Context(), name, rules...).Err(); err != nil {
		t.Fatal(err)
	}
}

func (p *port) expectLocked(text string, headers ...string) {
	p.t.Helper()
	for _, path := range guardedPaths {
		p.expect(p.get(path, headers...), http.StatusUnauthorized, text)
	}
	for _, path := range openPaths {
		if got := p.get(path); got.code == http.StatusUnauthorized || strings.Contains(got.body, "product:1") {
			p.t.Errorf("%s: %d %.300q", path, got.code, got.body)
		}
	}
}

func TestOffLoopbackARedisWithoutAPasswordLetsNobodyIn(t *testing.T) {
	p := &port{admintest.ServeOffLoopback(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))}), t}
	for _, header := range []string{"Accept: */*", "Authorization: Bearer ", basic(":"), basic(":guess"), basic("default:guess")} {
		p.expectLocked("admin_token", header)
	}
}

func TestATokenThatIsSetIsNeededOnLoopbackToo(t *testing.T) {
	redis := testenv.Redis(t)
	p := serve(t, admin.Options{Source: admintest.Busy(redis), Config: settings(t, withToken)})
	p.expectLocked("sign in")
	p.expectLocked("missing or wrong", "Authorization: Bearer open-sesam")
	if redis.Calls("auth") > 0 {
		t.Error("a mistyped token was shown to Redis")
	}
	p.expectLocked("neither admin_token nor", basic("default:guess"))
	for _, path := range guardedPaths {
		p.expect(p.get(path, bearer), http.StatusOK, "")
		p.expect(p.get(path, basic("anyone:open-sesame")), http.StatusOK, "")
	}

	p.Reload(settings(t, "admin_token: rotated"))
	p.expect(p.get("/api/hotkeys", bearer), http.StatusUnauthorized, "")
	p.expect(p.get("/api/hotkeys", "Authorization: Bearer rotated"), http.StatusOK, "product:1")
}

func TestARedisLoginThatMayListKeysMayReadAndNotWrite(t *testing.T) {
	redis := testenv.Redis(t, "--requirepass", "pw")
	addUser(t, redis, "operator", "on", ">p:w", "+scan")
	addUser(t, redis, "shop", "on", ">pw", "~*", "+get", "+set")
	addUser(t, redis, "anyone", "on", "nopass", "+@all")
	p := &port{admintest.ServeOffLoopback(t, admin.Options{Source: admintest.Busy(redis), Config: settings(t, withToken+withBloom)}), t}
	for _, login := range []string{":pw", "default:pw", "operator:p:w"} {
		p.expect(p.get("/api/hotkeys", basic(login), "Host: seawall.example"), http.StatusOK, "product:1")
	}
	for _, login := range []string{":wrong", "operator:pw", "shop:pw", "anyone:guess"} {
		p.expect(p.get("/api/hotkeys", basic(login)), http.StatusUnauthorized, "may run SCAN")
	}
	p.expect(p.call(http.MethodPost, addPath, "1", basic(":pw")), http.StatusUnauthorized, "token")
	if redis.Calls("keys") > 0 {
		t.Error("the check ran KEYS")
	}
}

func TestLoopbackClosesWhenRedisStopsListingKeysToStrangers(t *testing.T) {
	for _, rule := range []string{">pw", "-@all"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			redis := testenv.Redis(t)
			p := serve(t, admin.Options{Source: admintest.Busy(redis)})
			p.expect(p.get("/api/bigkeys"), http.StatusOK, "feed")
			addUser(t, redis, "default", rule)
			testenv.Eventually(t, "a refusal", func() bool { return p.get("/api/bigkeys").code == http.StatusUnauthorized })
			redis.Kill()
			p.expectLocked("sign in")
		})
	}
}

func TestARedisWithoutScanIsOpenOnlyWithoutAPassword(t *testing.T) {
	for password, code := range map[string]int{"": http.StatusOK, "pw": http.StatusUnauthorized} {
		redis := testenv.Redis(t, "--rename-command", "SCAN", "", "--requirepass", password)
		p := serve(t, admin.Options{Source: admintest.Busy(redis)})
		p.expect(p.get("/api/bigkeys"), code, "")
	}
}

func TestAFirstVisitDuringAnOutageGoesByWhatTheProxyFound(t *testing.T) {
	redis := testenv.Redis(t)
	redis.Kill()
	for _, c := range []struct {
		found status.Capabilities
		login string
		code  int
	}{
		{status.Capabilities{}, "", http.StatusUnauthorized},
		{status.Capabilities{Probed: true, NeedsPassword: true}, "", http.StatusUnauthorized},
		{status.Capabilities{Probed: true}, "seawall:pw@", http.StatusUnauthorized},
		{status.Capabilities{Probed: true}, "", http.StatusOK},
	} {
		proxy := admintest.Busy(redis)
		proxy.Change(func(s *admintest.Snapshot) {
			s.Backend = status.Backend{Nodes: []status.Node{{Network: "tcp", Addr: redis.Addr, Capabilities: c.found}}}
		})
		p := serve(t, admin.Options{Source: proxy, Config: settings(t, "backend: redis://"+c.login+redis.Addr)})
		p.expect(p.get("/api/bigkeys"), c.code, "")
	}
}

func TestSeawallsCertificateIsNobodysLogin(t *testing.T) {
	set, tlsPort := testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	redis := testenv.Redis(t, "--tls-port", tlsPort, "--tls-cert-file", set.ServerCert, "--tls-key-file", set.ServerKey, "--tls-ca-cert-file", set.CA)
	proxy := admintest.Busy(redis)
	proxy.Change(func(s *admintest.Snapshot) {
		s.Backend.Nodes = []status.Node{{Network: "tcp", Addr: "127.0.0.1:" + tlsPort, Up: true}}
	})
	p := serve(t, admin.Options{Source: proxy, Config: settings(t, fmt.Sprintf(
		"backend: rediss://127.0.0.1:%s\nbackend_tls: {ca: %s, cert: %s, key: %s}", tlsPort, set.CA, set.ClientCert, set.ClientKey))})
	p.expect(p.get("/api/bigkeys"), http.StatusOK, "feed")
	if redis.Calls("reset") == 0 {
		t.Error("the connection was not signed out before it asked as a stranger")
	}
}

func TestGuessesAreLimitedAndDoNotShutOutAnOperator(t *testing.T) {
	redis := testenv.Redis(t, "--requirepass", "pw")
	p := serve(t, admin.Options{Source: admintest.Busy(redis), Config: settings(t, withToken)})
	p.expect(p.get("/api/hotkeys", basic(":pw")), http.StatusOK, "product:1")
	for guess := 0; p.get("/api/hotkeys", basic(":"+strconv.Itoa(guess))).code != http.StatusTooManyRequests; guess++ {
		if guess == 200 {
			t.Fatal("200 guesses were all put to Redis")
		}
	}
	p.expect(p.get("/api/hotkeys", basic(":pw")), http.StatusOK, "product:1")
	p.expect(p.get("/api/hotkeys", bearer), http.StatusOK, "product:1")
}

func TestASessionStandsForItsLogin(t *testing.T) {
	p := serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t)), Config: settings(t, withToken)})
	p.expect(p.call(http.MethodPost, "/api/session", "", basic(":guess")), http.StatusUnauthorized, "")
	var opened api.Session
	if err := json.Unmarshal([]byte(p.call(http.MethodPost, "/api/session", "", bearer).body), &opened); err != nil {
		t.Fatal(err)
	}
	p.expect(p.get("/api/hotkeys", "Seawall-Session: "+opened.Session), http.StatusOK, "product:1")
	if again := p.call(http.MethodPost, "/api/session", "", "Seawall-Session: "+opened.Session).body; opened.Ticket == "" || strings.Contains(again, `"ticket"`) {
		t.Errorf("the token got the ticket %q, and its session got %s", opened.Ticket, again)
	}
	p.Reload(settings(t, "admin_token: rotated"))
	p.expect(p.get("/api/hotkeys", "Seawall-Session: "+opened.Session), http.StatusUnauthorized, "")
}

func TestOnlyAProgramIsOfferedBasicAuthentication(t *testing.T) {
	p := serve(t, admin.Options{Source: &admintest.Source{}})
	for agent, scheme := range map[string]string{"Wget/1.21": "Basic ", "Mozilla/5.0": "Bearer "} {
		if got := p.get("/api/hotkeys", "User-Agent: "+agent).header.Get("WWW-Authenticate"); !strings.HasPrefix(got, scheme) {
			t.Errorf("%s is offered %q", agent, got)
		}
	}
}
