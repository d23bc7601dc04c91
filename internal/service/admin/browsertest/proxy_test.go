//go:build alltests

package browsertest

import (
	"os"
	"path/filepath"
	"testing"

	"seawall/internal/test/testenv"
)

const (
	adminToken = "a-long-enough-token"
	withToken  = "admin_token: " + adminToken + "\n"
)

// proxy is the real program.
type proxy struct {
	*testenv.Process
	t                   *testing.T
	addr, url, settings string
}

func startProxy(t *testing.T, backend, settings string) *proxy {
	addr, adminAddr, file := testenv.FreeAddr(t), testenv.FreeAddr(t), filepath.Join(t.TempDir(), "seawall.yaml")
	p := &proxy{t: t, addr: addr, url: "http://" + adminAddr, settings: file}
	p.rewrite(settings)
	p.Process = testenv.Start(t, addr, testenv.Binary(t), "--backend", backend, "--listen", addr, "--admin", adminAddr, "--config", file)
	return p
}

// rewrite changes the settings, which a running proxy notices by itself.
func (p *proxy) rewrite(settings string) { p.rewriteAll("shadow: false\n" + settings) }

func (p *proxy) rewriteAll(settings string) {
	if err := os.WriteFile(p.settings, []byte(settings), 0o600); err != nil {
		p.t.Fatal(err)
	}
}

func (p *proxy) client(name string) *testenv.Conn {
	conn := testenv.Dial(p.t, p.addr)
	conn.Do("CLIENT", "SETNAME", name)
	return conn
}
