// Package control tests what an operator sees and does, through the admin port of real proxies.
package control

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/api"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token     = "a-long-enough-token"
	withToken = "admin_token: " + token
	null      = "(nil)"
	blocked   = "an operator has blocked"
)

// wall is a proxy with its admin port.
type wall struct {
	*e2e.Wall
	t              *testing.T
	port           *admintest.Port
	backend, token string
}

func startWall(t *testing.T, backend, version string, config ...string) *wall {
	t.Helper()
	cfg := e2e.Config(t, backend, config...)
	w := &wall{Wall: e2e.Start(t, backend, config...), t: t, backend: backend, token: string(cfg.AdminToken)}
	w.port = admintest.Serve(t, admin.Options{Source: w.Server, Control: w.Server, Config: cfg, Version: version})
	return w
}

// alone starts a Redis, and one proxy that has the token.
func alone(t *testing.T, config ...string) (*wall, *testenv.RedisServer) {
	t.Helper()
	t.Parallel()
	redis := testenv.Redis(t)
	return startWall(t, redis.URL(), "1.0", append(config, withToken)...), redis
}

func (w *wall) reload(config ...string) {
	cfg := e2e.Config(w.t, w.backend, config...)
	w.Reload(cfg)
	w.port.Reload(cfg)
	w.token = string(cfg.AdminToken)
}

func (w *wall) named(name string) *testenv.Conn {
	conn := w.Dial()
	e2e.Expect(w.t, conn.Do("CLIENT", "SETNAME", name), "OK")
	return conn
}

// call sends a request under /api/, and fails the test unless it gets the status.
func call[T any](w *wall, method, path, body string, status int) (answer T) {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+w.port.Addr+"/api/"+path, strings.NewReader(body))
	if err != nil {
		w.t.Fatal(err)
	}
	if request.Close = true; w.token != "" {
		request.Header.Set("Authorization", "Bearer "+w.token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		w.t.Fatal(err)
	}
	defer response.Body.Close()
	var text bytes.Buffer
	_, _ = text.ReadFrom(response.Body)
	if err := json.Unmarshal(text.Bytes(), &answer); err != nil || response.StatusCode != status {
		w.t.Fatalf("%s %s %s: got %d %.300s, want %d (%v)", method, path, body, response.StatusCode, &text, status, err)
	}
	return answer
}

func get[T any](w *wall, path string) T {
	w.t.Helper()
	return call[T](w, http.MethodGet, path, "", http.StatusOK)
}

func (w *wall) order(order string) api.Action {
	w.t.Helper()
	return call[api.Action](w, http.MethodPost, "actions", order, http.StatusCreated)
}

func (w *wall) undo(a api.Action) {
	w.t.Helper()
	call[api.Action](w, http.MethodDelete, "actions/"+a.ID, "", http.StatusOK)
}

// application returns the row of that name, or a zero one. query may hold a scope.
func (w *wall) application(name, query string) api.Application {
	w.t.Helper()
	apps := get[[]api.Application](w, "clients"+query)
	if i := slices.IndexFunc(apps, func(app api.Application) bool { return app.Name == name }); i >= 0 {
		return apps[i]
	}
	return api.Application{}
}

func (w *wall) expectLogged(parts ...string) {
	w.t.Helper()
	for line := range strings.Lines(w.Log()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return
		}
	}
	w.t.Errorf("no line of the log has all of %q", parts)
}

func words(command string) []string { return strings.Fields(command) }

// keepSending repeats the commands until the test ends.
func keepSending(t *testing.T, conn *testenv.Conn, commands ...string) {
	var sender sync.WaitGroup
	t.Cleanup(sender.Wait)
	sender.Go(func() {
		for i := 0; t.Context().Err() == nil; i++ {
			if _, err := conn.TryDo(words(commands[i%len(commands)])...); err != nil {
				return
			}
		}
	})
}
