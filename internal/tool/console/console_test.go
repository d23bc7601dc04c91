package console

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"seawall/conf"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

type printer interface {
	print(ctx context.Context, cfg *conf.Config, out io.Writer) error
}

// serve starts a server that demands its token.
func serve(t *testing.T, proxy *admintest.Source) (cfg *conf.Config, stop func()) {
	settings := conf.Default()
	settings.AdminToken = "open-sesame"
	port := admintest.ServeOffLoopback(t, admin.Options{Source: proxy, Config: settings, Version: "1.2.3"})
	return &conf.Config{Admin: port.Addr, AdminToken: settings.AdminToken}, port.Stop
}

func output(t *testing.T, command printer, cfg *conf.Config, wanted ...string) string {
	t.Helper()
	var out strings.Builder
	if err := command.print(t.Context(), cfg, &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range wanted {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if strings.ContainsAny(out.String(), "\x1b\u202e") {
		t.Errorf("a key can steer the terminal: %q", &out)
	}
	return out.String()
}

func TestTopListsHotKeysWithTheirClients(t *testing.T) {
	proxy := admintest.Busy(testenv.Redis(t))
	cfg, _ := serve(t, proxy)
	output(t, &TopCommand{Limit: 20}, cfg, "Seawall 1.2.3:", "12.4k", "50%", "2.0 KB", "storefront 127.0.0.1 (75%)", "product:1\n", admintest.HostileKeyText+" (db 2)")
	if one := output(t, &TopCommand{Limit: 1}, cfg, "product:1"); strings.Contains(one, "(db 2)") {
		t.Errorf("--limit 1:\n%s", one)
	}

	proxy.Change(func(s *admintest.Snapshot) { s.HotKeys, s.Totals.Shadow = nil, true })
	output(t, &TopCommand{Limit: 20}, cfg, "No key is hot", "shadow mode", "would have been avoided")
}

func TestTopNamesWhatTheDashboardWarnsOf(t *testing.T) {
	port := admintest.Serve(t, admin.Options{Source: &admintest.Source{}})
	port.Reload(&conf.Config{AdminToken: "open-sesame"}, "listen")
	port.ReloadFailed(errors.Join(errors.New("line 3"), errors.New("line 4")))
	port.Drain()
	output(t, &TopCommand{}, &conf.Config{Admin: port.Addr, AdminToken: "open-sesame"}, "No Redis primary", "reload failed: line 3; line 4", "needed for: listen", "shutting down")
}

// frames hands each write to the test.
type frames chan string

func (f frames) Write(p []byte) (int, error) {
	f <- string(p)
	return len(p), nil
}

func TestTopOutlivesSeawallAndRestoresTheTerminal(t *testing.T) {
	cfg, stop := serve(t, admintest.Busy(testenv.Redis(t)))
	ctx, interrupt := context.WithCancel(t.Context())
	screen, ticks, done := make(frames), make(chan time.Time), make(chan error)
	go func() {
		done <- (&TopCommand{Limit: 20}).follow(ctx, cfg, screen, ticks, func() (int, int, error) { return 100, 6, nil })
	}()

	if first, table := <-screen, <-screen; first != enterScreen || !strings.Contains(table, "product:1") || strings.Count(table, "\n") != 5 {
		t.Errorf("began with %q and %q", first, table)
	}
	stop()
	ticks <- time.Time{}
	if frame := <-screen; !strings.Contains(frame, "Disconnected: no Seawall is running") {
		t.Errorf("after Seawall stopped: %q", frame)
	}
	interrupt()
	if last, err := <-screen, <-done; last != leaveScreen || err != nil {
		t.Errorf("ended with %q and %v", last, err)
	}
}

func TestExplain(t *testing.T) {
	cfg, _ := serve(t, admintest.Busy(testenv.Redis(t)))
	output(t, &ExplainCommand{Key: "product:1"}, cfg, "product:* declares it as cache", "jitter: -10%", "product:* (cache)", "from Seawall's memory: yes", "hot: 12.4k reads/s", "storefront", "DEL is sent as UNLINK.")
	output(t, &ExplainCommand{Key: "product:1", DB: new(uint(3))}, cfg, "(db 3)", "See also  product:1 (db 0)", "none matches", "no traffic seen", "too little to count", "no, because no rule")
	for _, spelling := range []string{admintest.HostileKey, admintest.HostileKeyText} {
		output(t, &ExplainCommand{Key: spelling}, cfg, admintest.HostileKeyText+" (db 2)", "hot: 150 reads/s")
	}
}

func TestSuggestPrintsAFileThatLoads(t *testing.T) {
	cfg, _ := serve(t, admintest.Busy(testenv.Redis(t)))
	loaded, err := conf.Parse("suggested.yaml", []byte(output(t, &SuggestCommand{}, cfg, "session:* looks like logins")))
	if err != nil || len(loaded.Rules) != 1 || loaded.Rules[0].Match.String() != "page:*" {
		t.Errorf("loaded %+v: %v", loaded, err)
	}
}

func TestEachFailureNamesItsCause(t *testing.T) {
	running, _ := serve(t, admintest.Busy(testenv.Redis(t)))
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	for addr, cause := range map[string]string{
		testenv.FreeAddr(t):            "no Seawall is running",
		"":                             "turned off",
		other.Listener.Addr().String(): "is not Seawall's admin port",
		running.Admin:                  "token is missing or wrong",
	} {
		for _, command := range []printer{&TopCommand{}, &ExplainCommand{Key: "a"}, &SuggestCommand{}} {
			err := command.print(t.Context(), &conf.Config{Admin: addr, AdminToken: "mistyped"}, io.Discard)
			if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "mistyped") {
				t.Errorf("%T at %q: %v, want %q", command, addr, err, cause)
			}
		}
	}
}

func TestCommandsSignInWithTheBackendsLogin(t *testing.T) {
	port := admintest.Serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t, "--requirepass", "pw"))})
	output(t, &TopCommand{Limit: 1}, &conf.Config{Admin: port.Addr, Backend: conf.Backend{Password: "pw"}}, "product:1")
	err := new(SuggestCommand).print(t.Context(), &conf.Config{Admin: port.Addr}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "SEAWALL_BACKEND_PASSWORD") {
		t.Errorf("without a login: %v", err)
	}
}

func TestFlags(t *testing.T) {
	var commands struct {
		Top     TopCommand     `cmd:""`
		Explain ExplainCommand `cmd:""`
	}
	if _, err := kong.Must(&commands).Parse([]string{"explain", "a b", "--db", "4"}); err != nil || commands.Explain.Key != "a b" || *commands.Explain.DB != 4 || commands.Top.Limit != 20 {
		t.Errorf("parsed %+v: %v", commands, err)
	}
}

func TestSparklinesAndLongKeysFitTheirColumns(t *testing.T) {
	if got := sparkline([]uint32{9000, 0, 50, 100}, 3); got != "▁▄█" {
		t.Errorf("sparkline: %s", got)
	}
	if got := shorten("商品:0123456789:42", 9); got != "商品:0…9:42" {
		t.Errorf("shortened: %s", got)
	}
}
