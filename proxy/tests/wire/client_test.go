package wire_test

import (
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func expectFields(t *testing.T, line string, fields ...string) {
	t.Helper()
	for _, field := range fields {
		if !strings.Contains(" "+strings.TrimPrefix(line, "txt:"), " "+field+" ") {
			t.Fatalf("no %s in %s", field, line)
		}
	}
}

func TestClientListDescribesSeawallsClients(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	named, subscriber, blocked := wall.Dial(), wall.Dial(), wall.Dial()
	hello := do(named, "HELLO 3 SETNAME shop")
	id := do(named, "CLIENT ID").Text
	if !strings.Contains(hello.String(), " id "+id+" ") {
		t.Fatalf("CLIENT ID says %s, and HELLO %s", id, hello)
	}
	converse(t, named, "SELECT 2", "OK")
	converse(t, subscriber, "SUBSCRIBE c", "[subscribe c 1]")
	blockedID := do(blocked, "CLIENT ID").Text
	blocked.Send("BLPOP", "q", "0")
	awaitBlocked(t, server, 1)

	expectFields(t, do(named, "CLIENT INFO").Text, "id="+id, "addr="+named.Socket.LocalAddr().String(), "name=shop", "db=2", "resp=3", "user=default")
	expectFields(t, do(named, "CLIENT LIST TYPE pubsub").Text, "flags=P", "sub=1")
	expectFields(t, do(named, "CLIENT LIST ID "+blockedID).Text, "flags=b", "cmd=blpop")
	for line, want := range map[string]int{"CLIENT LIST": 3, "CLIENT LIST TYPE normal": 2, "CLIENT LIST ID " + id + " " + blockedID: 2} {
		if list := do(named, line).Text; strings.Count(list, "\n") != want {
			t.Errorf("%s does not show %d clients:\n%s", line, want, list)
		}
	}
	blocked.Close()
}

func TestClientKillClosesOnlyTheClientsItNames(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	admin, direct := wall.Dial(), testenv.Dial(t, server.Addr)
	converse(t, direct, "ACL SETUSER app on >pw ~* +@all", "OK")
	for _, c := range []struct{ line, want string }{
		{"CLIENT KILL <addr>", "OK"},
		{"CLIENT KILL ADDR <addr>", "1"},
		{"CLIENT KILL ID <id>", "1"},
		{"CLIENT KILL USER app", "1"},
		{"CLIENT KILL TYPE normal", "1"},
		{"CLIENT KILL TYPE replica TYPE normal", "1"},
		{"CLIENT KILL LADDR " + wall.Addr + " SKIPME yes", "1"},
	} {
		victim := wall.Dial()
		converse(t, victim, "AUTH app pw", "OK")
		line := strings.NewReplacer("<addr>", victim.Socket.LocalAddr().String(), "<id>", do(victim, "CLIENT ID").Text).Replace(c.line)
		converse(t, admin, line, c.want)
		e2e.ExpectClosed(t, victim)
	}
	do(admin, "CLIENT KILL ID 0") // to Redis 6.2, every connection
	converse(t, direct, "PING", "PONG")
	converse(t, admin, "CLIENT KILL TYPE normal SKIPME no", "1")
	e2e.ExpectClosed(t, admin)
}

func TestClientPauseHoldsWritesUntilUnpause(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	admin, writer := wall.Dial(), wall.Dial()
	converse(t, admin, "CLIENT PAUSE 60000 WRITE", "OK")
	writer.Send("INCR", "n")
	awaitBlocked(t, server, 1)
	converse(t, admin, "CLIENT UNPAUSE", "OK")
	e2e.Expect(t, writer.Read(), "1")
}

func TestOneClientsSilenceIsNotAnothers(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	other := wall.Dial()
	for _, off := range []string{"OFF", `"OFF\x00"`} {
		wall.Dial().Write(commands("CLIENT REPLY "+off, "SET k "+off))
		testenv.Eventually(t, "the silent write", func() bool { return do(other, "DEL k").Int == 1 })
	}
}
