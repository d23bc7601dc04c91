package auth_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dialerFor(server *testenv.RedisServer, user string, password conf.Secret) *link.Dialer {
	return &link.Dialer{Settings: conf.Backend{
		Network: "tcp", Addrs: []string{server.Addr}, Timeout: testenv.Patience, Username: user, Password: password,
	}}
}

func setUser(t *testing.T, server *testenv.RedisServer, name, rules string) {
	t.Helper()
	must(t, server.Client.ACLSetUser(t.Context(), name, strings.Fields(rules)...).Err())
}

// assume returns a new connection with the identity.
func assume(t *testing.T, d *link.Dialer, identity auth.Identity) (_ *link.Wire, clientID int64, _ error) {
	t.Helper()
	w, err := d.Dial(t.Context(), d.Settings.Addrs[0])
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	clientID, err = identity.Assume(t.Context(), d, w, auth.AskID)
	return w, clientID, err
}

func ask(t *testing.T, w *link.Wire, args ...string) string {
	t.Helper()
	reply, err := link.First(w.Exchange(t.Context(), resp.Command(args...)))
	must(t, err)
	return string(reply)
}

func TestAConnectionTakesOnAllOfAnIdentity(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "admin")
	setUser(t, server, "app", "on >pw ~* +@all")
	w, id, err := assume(t, dialerFor(server, "", ""), auth.Identity{Credentials: auth.FromArguments("app", "pw"), DB: 3, RESP3: true})
	must(t, err)
	info := ask(t, w, "CLIENT", "INFO")
	if info[0] != '=' || !strings.Contains(info, " user=app") || !strings.Contains(info, " db=3 ") || ask(t, w, "CLIENT", "ID") != string(resp.Int(id)) {
		t.Errorf("client %d is %q", id, info)
	}
}

func TestOnlyARefusedLoginIsBlamedOnTheCredentials(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "admin")
	setUser(t, server, "app", "on >pw ~* +@all -client")
	d, right := dialerFor(server, "", ""), auth.FromArguments("app", "pw")
	for identity, blamed := range map[auth.Identity]bool{
		{Credentials: auth.FromArguments("app", "wrong")}: true,
		{Credentials: right, DB: 99}:                      false,
	} {
		_, _, err := assume(t, d, identity)
		if refusal, ok := errors.AsType[*link.Refusal](err); !ok || refusal.Credentials != blamed {
			t.Errorf("in database %d: %v", identity.DB, err)
		}
	}
	if _, id, err := assume(t, d, auth.Identity{Credentials: right}); id != 0 || err != nil {
		t.Errorf("without the right to CLIENT ID: %d, %v", id, err)
	}
}

func TestAClientWithoutCredentialsNeverGetsSeawalls(t *testing.T) {
	t.Parallel()
	d := dialerFor(testenv.Redis(t, "--requirepass", "admin"), "", "admin")
	w, _, err := assume(t, d, auth.Identity{})
	must(t, err)
	reply, err := auth.PingAsStranger(t.Context(), d, d.Settings.Addrs[0])
	if must(t, err); !resp.HasPrefix(reply, "-NOAUTH") || !strings.HasPrefix(ask(t, w, "PING"), "-NOAUTH") {
		t.Errorf("a stranger is let in: %q", reply)
	}
}

func TestSeawallsOwnLoginSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	open, locked := testenv.Redis(t), testenv.Redis(t, "--requirepass", "app:admin")
	for _, c := range []struct {
		name                   string
		dialer                 *link.Dialer
		needsPassword, refused bool
		problem                string
	}{
		{"none is needed", dialerFor(open, "", ""), false, false, ""},
		{"one that is not needed", dialerFor(open, "", "hunter2"), false, true, "without any password"},
		{"the right one", dialerFor(locked, "", "app:admin"), true, false, ""},
		{"as one argument", dialerFor(locked, "app", "admin"), true, false, ""},
		{"a wrong one", dialerFor(locked, "app", "hunter2"), true, true, "WRONGPASS"},
		{"a missing one", dialerFor(locked, "", ""), true, false, "has none"},
		{"no AUTH", dialerFor(testenv.Redis(t, "--rename-command", "AUTH", ""), "", "hunter2"), false, true, "unknown command"},
	} {
		w, login, err := auth.Open(t.Context(), c.dialer, c.dialer.Settings.Addrs[0])
		must(t, err)
		_ = w.Close()
		if login.NeedsPassword != c.needsPassword || login.Refused != c.refused || (login.Problem == "") != (c.problem == "") ||
			!strings.Contains(login.Problem, c.problem) || strings.Contains(login.Problem, "hunter2") {
			t.Errorf("%s: %+v", c.name, login)
		}
	}
}

func TestEachOfSeawallsOwnConnectionsReadsThePasswordsFile(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "admin")
	setUser(t, server, "seawall", "on >second ~* +@all")
	d := dialerFor(server, "seawall", "first")
	d.Settings.PasswordFile = filepath.Join(t.TempDir(), "password")
	if _, _, err := assume(t, d, auth.Identity{Credentials: auth.Own}); !errors.As(err, new(*link.Refusal)) {
		t.Fatalf("with the old password: %v", err)
	}
	must(t, os.WriteFile(d.Settings.PasswordFile, []byte("second\n"), 0o600))
	w, _, err := assume(t, d, auth.Identity{Credentials: auth.Own})
	if must(t, err); !strings.Contains(ask(t, w, "ACL", "WHOAMI"), "seawall") {
		t.Error("it is not signed in")
	}
}

func TestARewriteNeedsTheRightToBothCommands(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	all := auth.Rights{Del: true, Unlink: true, PSetEx: true, PExpire: true, MGet: true}
	for rules, change := range map[string]func(*auth.Rights){
		"~*":         func(*auth.Rights) {},
		"~other:*":   func(*auth.Rights) {}, // Redis judges the keys of each command
		"~* -unlink": func(r *auth.Rights) { r.Unlink = false },
		"~* -del":    func(r *auth.Rights) { r.Del, r.Unlink, r.OnlyUnlink = false, false, true },
		"~* -psetex": func(r *auth.Rights) { r.PSetEx = false },
		"~* -expire": func(r *auth.Rights) { r.PExpire = false },
		"~* -get":    func(r *auth.Rights) { r.MGet = false },
		"~* -multi":  func(r *auth.Rights) { r.NoMulti = true },
	} {
		setUser(t, server, "app", "reset on >pw +@all "+rules)
		w, _, err := assume(t, dialerFor(server, "", ""), auth.Identity{Credentials: auth.FromArguments("app", "pw")})
		must(t, err)
		replies, err := w.Exchange(t.Context(), auth.ProbeRights([]byte("k"))...)
		must(t, err)
		want := all
		change(&want)
		if got, ok := auth.ReadRights(replies); !ok || got != want || got.Complete() != (want == all) {
			t.Errorf("%s: got %+v", rules, got)
		}
	}
	if changes := server.Info("persistence", "rdb_changes_since_last_save"); changes != "0" {
		t.Errorf("the probes made %s changes", changes)
	}
}
