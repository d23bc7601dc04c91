package wire_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
	"seawall/proxy"
)

func TestAClientIsNeverLentTheBackendsCredentials(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	wall := startProxy(t, "redis://:secret@"+server.Addr)
	converse(t, wall.Dial(), "AUTH secret", "OK", "SET k v", "OK", "WATCH k", "OK", "UNWATCH", "OK")
	for _, line := range []string{"GET k", "DEL k", "WATCH k", "BLPOP q 0", "CLIENT LIST", "CLIENT KILL TYPE normal", "SCRIPT KILL", "SHUTDOWN", "INFO", "WAIT 0 0"} {
		e2e.ExpectError(t, do(wall.Dial(), line), "NOAUTH")
	}
	if strings.Contains(wall.Log(), "secret") {
		t.Fatal("the log holds the password")
	}
}

func TestAPasswordSetWhileRunningStopsNewClientsOnly(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	early := wall.Dial()
	converse(t, early, "SET k v", "OK", "WATCH k", "OK", "UNWATCH", "OK")
	converse(t, testenv.Dial(t, server.Addr), "CONFIG SET requirepass secret", "OK")
	late := wall.Dial()
	e2e.ExpectError(t, do(late, "GET k"), "NOAUTH")
	e2e.ExpectError(t, do(late, "WATCH k"), "NOAUTH")
	converse(t, late, "AUTH secret", "OK", "GET k", "v")
	converse(t, early, "GET k", "v")
}

func TestAChangedPasswordKeepsLiveClientsAndAdmitsNoMore(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	admin, live := testenv.Dial(t, server.Addr), wall.Dial()
	converse(t, admin, "ACL SETUSER app on >old ~* +@all", "OK")
	converse(t, live, "AUTH app old", "OK", "INCR n", "1")
	converse(t, admin, "ACL SETUSER app resetpass >new", "OK")
	late := wall.Dial()
	e2e.ExpectError(t, do(late, "AUTH app old"), "WRONGPASS")
	converse(t, late, "ACL WHOAMI", "default", "AUTH app new", "OK", "ACL WHOAMI", "app")
	converse(t, live, "INCR n", "2", "MULTI", "OK", "INCR n", "QUEUED", "EXEC", "[3]", "BLPOP q 0.01", "(nil)")
}

func TestAClientThatSharedAnOldPasswordIsClosedWhenItNeedsANewConnection(t *testing.T) {
	t.Parallel()
	server, wall := start(t, "--requirepass", "old")
	admin, live := testenv.Dial(t, server.Addr), wall.Dial()
	converse(t, live, "AUTH old", "OK", "INCR n", "1")
	converse(t, admin, "AUTH old", "OK", "CONFIG SET requirepass new", "OK")
	converse(t, live, "INCR n", "2")
	e2e.ExpectError(t, do(live, "MULTI"), "WRONGPASS")
	e2e.ExpectClosed(t, live)
}

func TestADeletedUserIsCutOff(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	admin, user, other := testenv.Dial(t, server.Addr), wall.Dial(), wall.Dial()
	converse(t, admin, "ACL SETUSER app on >pw ~* +@all", "OK")
	converse(t, other, "INCR n", "1")
	converse(t, user, "AUTH app pw", "OK", "INCR n", "2")
	converse(t, admin, "ACL DELUSER app", "1")
	testenv.Eventually(t, "the user's connection to close", func() bool {
		reply, err := user.TryDo("INCR", "n")
		if err == nil && !reply.IsError() {
			t.Fatalf("the deleted user got %s", reply)
		}
		return err != nil
	})
	converse(t, other, "INCR n", "3")
}

func TestUsersKeepTheirOwnRights(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	converse(t, testenv.Dial(t, server.Addr),
		"ACL SETUSER ann on >pw ~ann:* +@all", "OK", "ACL SETUSER bob on >pw ~bob:* +@all -client", "OK", "SET ann:1 hers", "OK")
	ann, bob := wall.Dial(), wall.Dial()
	converse(t, ann, "AUTH ann pw", "OK", "WATCH ann:1", "OK", "GET ann:1", "hers", "UNWATCH", "OK")
	converse(t, bob, "AUTH bob pw", "OK", "WATCH bob:1", "OK", "ACL WHOAMI", "bob", "UNWATCH", "OK")
	for _, line := range []string{"GET ann:1", "CLIENT LIST", "CLIENT KILL USER ann"} {
		e2e.ExpectError(t, do(bob, line), "NOPERM")
	}
	converse(t, ann, "GET ann:1", "hers")
}

// Redis 6.2 logs a connection in before it reads the rest of HELLO, and every version ignores what follows a NUL.
func TestAnOddHelloLogsNoOtherClientIn(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	converse(t, testenv.Dial(t, server.Addr), "ACL SETUSER admin on >pw ~* +@all", "OK", "ACL SETUSER default -client", "OK")
	for _, line := range []string{"HELLO 2 AUTH admin pw FROB", `HELLO 2 "AUTH\x00" admin pw`} {
		do(wall.Dial(), line)
		e2e.ExpectError(t, do(wall.Dial(), "CLIENT LIST"), "NOPERM")
	}
}

// Since 7.2, Redis does not answer a wrong password while the connection has other replies waiting.
func TestConcurrentLoginsEachGetTheirOwnVerdict(t *testing.T) {
	t.Parallel()
	server, wall := start(t, "--requirepass", "secret")
	converse(t, wall.Dial(), "AUTH secret", "OK")
	logins := []string{"AUTH secret", "AUTH wrong", "AUTH secret", "HELLO 3 AUTH default wrong", "HELLO 3 AUTH default secret"}
	var conns []*testenv.Conn
	server.Freeze() // so that it reads them all at once
	for i, login := range logins {
		conns = append(conns, wall.Dial())
		conns[i].Write(commands(login))
		testenv.Eventually(t, "the login to be sent", func() bool {
			sent := wall.Totals().Commands
			return int(sent["auth"]+sent["hello"]) == i+2
		})
	}
	server.Thaw()
	for i, login := range logins {
		if reply := conns[i].Read(); strings.HasPrefix(reply.Text, "WRONGPASS") != strings.HasSuffix(login, "wrong") {
			t.Errorf("%s: %s", login, reply)
		}
	}
}

func TestAnAccountCanBeOneArgument(t *testing.T) {
	t.Parallel()
	_, wall := start(t, "--requirepass", "app:secret") // the form that Huawei DCS takes
	conn := wall.Dial()
	converse(t, conn, "AUTH app:secret", "OK", "SELECT 1", "OK", "MULTI", "OK", "INCR n", "QUEUED", "EXEC", "[1]")
	if list := do(conn, "CLIENT LIST").Text; strings.Contains(list, "secret") || !strings.Contains(list, " db=1 ") {
		t.Fatalf("CLIENT LIST: %s", list)
	}
}

func TestAStrangerCannotTieUpAnotherClient(t *testing.T) {
	t.Parallel()
	_, wall := start(t, "--requirepass", "secret")
	member, stranger := wall.Dial(), wall.Dial()
	converse(t, member, "AUTH secret", "OK")
	e2e.ExpectError(t, do(stranger, "CLIENT TRACKING ON REDIRECT "+do(member, "CLIENT ID").Text), "NOAUTH")
	stranger.Close()
	awaitPrivateLinks(t, wall, 0)
}

func awaitPrivateLinks(t *testing.T, wall *e2e.Wall, count int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(count, " private connections"), func() bool { return wall.Totals().PrivateLinks == count })
}

func TestHandshakesCostNoPrivateConnection(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	wall := startProxy(t, "redis://:secret@"+server.Addr, "limits: {private_connections: 1}")
	first := wall.Dial() // to have these credentials. They might be a token, so it keeps a connection of its own
	converse(t, first, "AUTH default secret", "OK")
	first.Close()
	testenv.Eventually(t, "its connection to be closed", func() bool { return wall.Totals().Clients+wall.Totals().PrivateLinks == 0 })
	holder := wall.Dial()
	converse(t, holder, "AUTH secret", "OK", "WATCH k", "OK")
	for _, handshake := range [][]string{
		{"HELLO 3 AUTH default secret SETNAME app", "CLIENT MAINT_NOTIFICATIONS ON", "CLIENT SETINFO LIB-NAME lib", "SELECT 1", "INFO"},
		{"AUTH secret", "CLIENT SETNAME app", "CLIENT ID", "CONFIG GET timeout", "CLUSTER SLOTS", "COMMAND COUNT", "ECHO hi", "READONLY"},
	} {
		conn := wall.Dial()
		conn.Write(commands(handshake...))
		for _, line := range handshake {
			if reply := conn.Read(); reply.IsError() && strings.Contains(reply.Text, "seawall") {
				t.Fatalf("%s: %s", line, reply)
			}
		}
		converse(t, conn, "PING", "PONG")
	}
}

// remoteListener makes loopback clients seem to come from another host.
type remoteListener struct{ net.Listener }

type remoteConn struct{ net.Conn }

func (l remoteListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return remoteConn{conn}, err
}

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 5000} }

func startForRemoteClients(t *testing.T, backend string, lines ...string) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := proxy.New(e2e.Config(t, backend, lines...), proxy.Options{})
	go func() { _ = server.Serve(remoteListener{listener}) }()
	t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	return listener.Addr().String()
}

func TestProtectedModeRefusesRemoteClientsWhileRedisHasNoPassword(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	addr := startForRemoteClients(t, server.URL())
	refused := testenv.Dial(t, addr)
	e2e.ExpectError(t, do(refused, "SET k v"), "DENIED")
	e2e.ExpectClosed(t, refused)
	converse(t, testenv.Dial(t, startForRemoteClients(t, server.URL(), "protected_mode: false")), "EXISTS k", "0")

	admin := testenv.Dial(t, server.Addr)
	converse(t, admin, "CONFIG SET requirepass secret", "OK")
	converse(t, testenv.Dial(t, addr), "AUTH secret", "OK", "SET k v", "OK")
	converse(t, admin, "ACL SETUSER default nopass", "OK")
	testenv.Eventually(t, "the refusals to begin again", func() bool {
		return strings.HasPrefix(do(testenv.Dial(t, addr), "GET k").Text, "DENIED")
	})
}

func TestProtectedModeAdmitsNoRemoteClientBeforeRedisHasAnswered(t *testing.T) {
	t.Parallel()
	conn := testenv.Dial(t, startForRemoteClients(t, "redis://"+testenv.FreeAddr(t)))
	e2e.ExpectError(t, do(conn, "PING"), "unavailable")
	e2e.ExpectClosed(t, conn)
}

// Redis 7.2 and later drop the error of a wrong password while a push is waiting to be written. The relay does so always.
func TestAClientThatLeavesBehindAnUnansweredLoginIsForgotten(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	wall := startProxy(t, relay.URL())
	conn := wall.Dial()
	do(conn, "HELLO 3")
	converse(t, conn, "CLIENT TRACKING ON", "OK")
	relay.SetFilter(func(_ *e2e.Pipe, _ bool, chunk []byte) []byte {
		if bytes.HasPrefix(chunk, []byte("-WRONGPASS")) {
			return nil
		}
		return chunk
	})
	conn.Send("AUTH", "nobody", "wrong")
	conn.Send("PING")
	conn.Close()
	testenv.Eventually(t, "the client and its link to end", func() bool {
		totals := wall.Totals()
		return totals.Clients == 0 && totals.PrivateLinks == 0
	})
}

// Before Redis 6 a wrong password signs the connection out. Since then it changes nothing.
func TestAWrongPasswordDoesWhatItDoesDirectly(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	wall := e2e.Start(t, "redis://:secret@"+server.Addr)
	direct, proxied := testenv.Dial(t, server.Addr), wall.Dial()
	for _, command := range []string{"AUTH secret", "SELECT 2", "SET k v", "AUTH wrong", "GET k", "AUTH secret", "GET k"} {
		e2e.Expect(t, proxied.Do(strings.Fields(command)...), direct.Do(strings.Fields(command)...).String())
	}
}
