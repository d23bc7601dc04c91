// Package wire_test checks that one server behind Seawall answers as it does on a direct connection.
package wire_test

import (
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startProxy runs a proxy that does not take a loaded machine for a silent server.
func startProxy(t *testing.T, backend string, lines ...string) *e2e.Wall {
	t.Helper()
	return e2e.Start(t, backend, append(lines, "timeout: 20s")...)
}

// start runs a server with the options and a proxy in front of it.
func start(t *testing.T, options ...string) (*testenv.RedisServer, *e2e.Wall) {
	t.Helper()
	server := testenv.Redis(t, options...)
	return server, startProxy(t, server.URL())
}

// commands encodes each line as a command. An argument that begins with a quote is a Go string without spaces.
func commands(lines ...string) string {
	var wire strings.Builder
	for _, line := range lines {
		args := strings.Fields(line)
		for i, arg := range args {
			if unquoted, err := strconv.Unquote(arg); err == nil {
				args[i] = unquoted
			}
		}
		wire.WriteString(testenv.Encode(args...))
	}
	return wire.String()
}

// do sends one line, as commands reads it, and returns the reply.
func do(conn *testenv.Conn, line string) testenv.Reply {
	conn.Write(commands(line))
	return conn.Read()
}

// converse takes lines and the replies that they must get, in turn.
func converse(t *testing.T, conn *testenv.Conn, script ...string) {
	t.Helper()
	for i := 0; i < len(script); i += 2 {
		if got := do(conn, script[i]).String(); got != script[i+1] {
			t.Fatalf("%s: got %s, want %s", script[i], got, script[i+1])
		}
	}
}

func dialRESP3(t *testing.T, wall *e2e.Wall) *testenv.Conn {
	t.Helper()
	conn := wall.Dial()
	if reply := do(conn, "HELLO 3"); reply.Kind != '%' {
		t.Fatalf("HELLO 3: %s", reply)
	}
	return conn
}

func awaitBlocked(t *testing.T, server *testenv.RedisServer, clients int) {
	t.Helper()
	testenv.Eventually(t, strconv.Itoa(clients)+" blocked clients", func() bool {
		return server.Info("clients", "blocked_clients") == strconv.Itoa(clients)
	})
}

// twins are two like servers, one of them behind the proxy.
type twins struct {
	reference, backend *testenv.RedisServer
	wall               *e2e.Wall
	admins             []*testenv.Conn
}

func startTwins(t *testing.T, options ...string) *twins {
	t.Helper()
	pair := &twins{reference: testenv.Redis(t, options...)}
	pair.backend, pair.wall = start(t, options...)
	pair.admins = []*testenv.Conn{testenv.Dial(t, pair.reference.Addr), testenv.Dial(t, pair.backend.Addr)}
	return pair
}

// onBoth sends a line to each server directly.
func (pair *twins) onBoth(t *testing.T, line string) {
	t.Helper()
	for _, admin := range pair.admins {
		if reply := do(admin, line); reply.IsError() {
			t.Fatalf("%s: %s", line, reply)
		}
	}
}

// compare empties the servers, sends the chunks to both sides and reports any difference in what comes back.
func (pair *twins) compare(t *testing.T, chunks ...string) {
	t.Helper()
	pair.onBoth(t, "FLUSHALL")
	want, got := transcript(t, pair.reference.Addr, chunks), transcript(t, pair.wall.Addr, chunks)
	if pair.reference.Version.AtLeast(7, 2) { // it drops this error when other replies are waiting
		want, got = wrongPassword.ReplaceAllString(want, ""), wrongPassword.ReplaceAllString(got, "")
	}
	if got == want {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	from := max(same-120, 0)
	t.Errorf("the replies differ at byte %d:\n got %.320q\nwant %.320q", same, got[from:], want[from:])
}

var (
	helloID       = regexp.MustCompile(`\$2\r\nid\r\n:\d+`)
	wrongPassword = regexp.MustCompile(`-WRONGPASS .*\r\n`)
)

// transcript returns all that a server says to the chunks. QUIT follows them, as it works in every state.
func transcript(t *testing.T, addr string, chunks []string) string {
	t.Helper()
	conn := testenv.Dial(t, addr)
	written, read := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		for _, chunk := range chunks {
			_ = conn.TryWrite(chunk) // the server may rightly have hung up
		}
		_ = conn.TryWrite(commands("QUIT"))
		for { // Valkey 9 can leave commands that followed a blocked one unrun until more input comes
			select {
			case <-read:
				return
			case <-time.After(500 * time.Millisecond):
				_ = conn.TryWrite("\r\n")
			}
		}
	}()
	_ = conn.Socket.SetReadDeadline(time.Now().Add(testenv.Patience))
	said, err := io.ReadAll(conn.Socket)
	conn.Close()
	close(read)
	<-written
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s fell silent after %q", addr, said[max(len(said)-200, 0):])
	}
	return helloID.ReplaceAllString(string(said), "<id>")
}
