package console

import (
	"errors"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/api"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func serveProxy(t *testing.T) (*e2e.Wall, *conf.Config) {
	backend := testenv.Redis(t).URL()
	wall, cfg := e2e.Start(t, backend), e2e.Config(t, backend, "admin_token: open-sesame")
	port := admintest.Serve(t, admin.Options{Source: wall.Server, Control: wall.Server, Config: cfg})
	return wall, &conf.Config{Admin: port.Addr, AdminToken: cfg.AdminToken}
}

func TestAnActionWaitsForAYesAtATerminal(t *testing.T) {
	wall, cfg := serveProxy(t)
	order := api.Order{Do: "block", Key: "report:\x1b*"}
	var out strings.Builder
	if err := (Confirmation{}).order(t.Context(), cfg, order, strings.NewReader("\n"), &out); err == nil || len(wall.Actions().List()) != 0 {
		t.Fatalf("it went ahead on Enter: %v", err)
	}
	if err := (Confirmation{}).order(t.Context(), cfg, order, strings.NewReader("y\n"), &out); err != nil || !strings.Contains(out.String(), "matched nothing") {
		t.Fatalf("%v:\n%s", err, &out)
	}
	output(t, &ActionsCommand{}, cfg, `block key report:\x1b*`, "here")

	cfg.AdminToken = ""
	if err := (Confirmation{}).order(t.Context(), cfg, order, nil, &out); !errors.Is(err, errNoToken) {
		t.Errorf("without the token: %v", err)
	}
}

func TestClientsStayTextAndOneProxyIsNotPassedOffAsAFleet(t *testing.T) {
	wall, cfg := serveProxy(t)
	wall.Dial().Pipeline([]string{"CLIENT", "SETNAME", "cron"}, []string{"KEYS", "\x1b[2J"})
	output(t, &ClientsCommand{Limit: 20}, cfg, "cron 127.0.0.1", `KEYS \x1b[2J x1, dangerous`)
	if err := (&ClientsCommand{Scope: Scope{Fleet: true}}).print(t.Context(), cfg, new(strings.Builder)); err == nil || !strings.Contains(err.Error(), "in no fleet") {
		t.Errorf("--fleet: %v", err)
	}
}
