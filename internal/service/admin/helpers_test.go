package admin_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"seawall/conf"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// port is a running admin server, with a client for it.
type port struct {
	*admintest.Port
	t *testing.T
}

func serve(t *testing.T, options admin.Options) *port { return &port{admintest.Serve(t, options), t} }

type answer struct {
	code   int
	body   string
	header http.Header
}

// call sends a request. Headers are written as "Name: value".
func (p *port) call(method, path, body string, headers ...string) answer {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, "http://"+p.Addr+path, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Close = true
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return answer{response.StatusCode, string(content), response.Header}
}

func (p *port) get(path string, headers ...string) answer {
	p.t.Helper()
	return p.call(http.MethodGet, path, "", headers...)
}

func (p *port) expect(got answer, code int, text string) {
	p.t.Helper()
	if got.code != code || !strings.Contains(got.body, text) {
		p.t.Errorf("got %d %.300q, want %d with %q", got.code, got.body, code, text)
	}
}

func fetch[T any](p *port, path string) (body T) {
	p.t.Helper()
	got := p.get(path)
	if err := json.Unmarshal([]byte(got.body), &body); err != nil || got.code != http.StatusOK {
		p.t.Fatalf("%s: %d %.300q: %v", path, got.code, got.body, err)
	}
	return body
}

func settings(t *testing.T, yaml string) *conf.Config {
	t.Helper()
	config, err := conf.Parse("test.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return config
}
