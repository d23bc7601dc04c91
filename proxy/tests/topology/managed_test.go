package topology_test

import (
	"cmp"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
)

func TestEachMissingCommandDegradesOnlyItsOwnFeature(t *testing.T) {
	t.Parallel()
	for missing, lost := range map[string]string{
		"CONFIG": "config", "COMMAND": "command", "CLIENT": "client tracking", "MEMORY": "memory",
		"UNLINK": "unlink", "HELLO": "hello tracking", "INFO": "info", "RESET": "reset",
	} {
		t.Run(missing, func(t *testing.T) {
			server := testenv.Redis(t, "--rename-command", missing, "")
			wall := start(t, server.URL(), `rules: [{match: "*", wait: 20s}]`)
			conn := wall.Dial()
			expectLease(t, wall, conn, wall.Dial(), "k")
			c := wall.Backend().Nodes[0].Capabilities
			for feature, works := range map[string]bool{
				"config": c.Config, "command": c.Command, "client": c.Client, "tracking": c.Tracking, "memory": c.Memory,
				"unlink": c.Unlink, "hello": c.Hello, "info": c.Info, "reset": c.Reset,
			} {
				if works == strings.Contains(lost, feature) {
					t.Errorf("%s: %t", feature, works)
				}
			}
			wall.Heat(conn, "GET", "k")
			must(t, server.Client.Set(ctx, "k", "direct", 0).Err())
			awaitReply(t, conn, "GET k", "direct")
			expect(t, script(conn, "MULTI", "INCR n", "EXEC"), "[1]")
			expect(t, conn.Do("DEL", "k"), "1")
			if unlinked := wall.Count(status.Unlinked) == 1; unlinked != c.Unlink {
				t.Errorf("DEL was sent as UNLINK: %t", unlinked)
			}
			expectError(t, conn.Do(missing), "unknown command")
		})
	}
}

// vendor is a scripted managed service: a proxy without tracking, whose accounts log in with one argument.
type vendor struct {
	addr    string
	hangsUp bool // on a command that it does not know

	mu      sync.Mutex
	values  map[string]string
	lagging map[string]string // what reads see in place of values
	removed []string          // the DEL and UNLINK commands that it ran
}

func startVendor(t *testing.T, hangsUp bool) *vendor {
	v := &vendor{hangsUp: hangsUp, values: map[string]string{}, lagging: map[string]string{}}
	v.addr = serveScripted(t, v.serve)
	return v
}

func serveScripted(t *testing.T, serve func(redcon.Conn, redcon.Command)) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = redcon.Serve(listener, serve, nil, nil) }()
	return listener.Addr().String()
}

func (v *vendor) locked(f func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	f()
}

func (v *vendor) serve(conn redcon.Conn, command redcon.Command) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var args []string
	for _, arg := range command.Args[1:] {
		args = append(args, string(arg))
	}
	switch name := strings.ToUpper(string(command.Args[0])); {
	case name == "AUTH" && len(args) == 1 && args[0] == "app:secret":
		conn.SetContext(true)
		conn.WriteString("OK")
	case name == "AUTH":
		conn.WriteError("ERR invalid password")
	case conn.Context() == nil:
		conn.WriteError("NOAUTH Authentication required.")
	case name == "PING":
		conn.WriteString("PONG")
	case name == "INFO":
		conn.WriteBulkString("redis_version:5.0.14\r\n")
	case name == "PTTL":
		conn.WriteInt(-1)
	case name == "SET":
		v.values[args[0]] = args[1]
		conn.WriteString("OK")
	case name == "GET":
		conn.WriteBulkString(cmp.Or(v.lagging[args[0]], v.values[args[0]]))
	case name == "DEL" || name == "UNLINK":
		v.removed = append(v.removed, name+" "+strings.Join(args, " "))
		conn.WriteInt(0)
	case v.hangsUp:
		_ = conn.Close()
	default:
		conn.WriteError("ERR unknown command '" + name + "'")
	}
}

func TestAccountLogsInWithOneArgument(t *testing.T) {
	t.Parallel()
	for _, credentials := range words("app:secret :app%3Asecret") {
		wall := start(t, "redis://"+credentials+"@"+startVendor(t, false).addr)
		conn := wall.Dial()
		expectError(t, conn.Do("GET", "k"), "NOAUTH")
		expectError(t, conn.Do("AUTH", "app:wrong"), "invalid password")
		expect(t, script(conn, "AUTH app:secret", "SET k v", "GET k"), "v")
		if c := wall.Backend().Nodes[0].Capabilities; c.CredentialsBad != "" || !c.VendorProxy || c.Tracking {
			t.Errorf("found %+v", c)
		}
	}
}

func TestVendorProxyGetsDelForSeveralKeys(t *testing.T) {
	t.Parallel()
	service := startVendor(t, false)
	conn := start(t, "redis://app:secret@"+service.addr).Dial()
	script(conn, "AUTH app:secret", "DEL a b", "DEL c")
	service.locked(func() {
		if got := strings.Join(service.removed, ", "); !strings.HasSuffix(got, "DEL a b, UNLINK c") {
			t.Errorf("it ran %s", got)
		}
	})
}

func TestVendorProxyThatHangsUpOnUnknownCommandsIsServed(t *testing.T) {
	t.Parallel()
	wall := start(t, "redis://app:secret@"+startVendor(t, true).addr)
	expect(t, script(wall.Dial(), "AUTH app:secret", "SET k v", "DEL other", "GET k"), "v")
	if c := wall.Backend().Nodes[0].Capabilities; !c.Info || c.Hello || c.Tracking {
		t.Errorf("found %+v", c)
	}
}

func TestLaggingReadOutlivesTheLagByAtMost100ms(t *testing.T) {
	t.Parallel()
	service := startVendor(t, false)
	wall := start(t, "redis://app:secret@"+service.addr, `rules: [{match: "*"}]`)
	conn := wall.Dial()
	service.locked(func() { service.lagging["k"] = "old" })
	script(conn, "AUTH app:secret", "SET k new")
	wall.Heat(conn, "GET", "k")
	service.locked(func() { clear(service.lagging) })
	caughtUp := time.Now()
	testenv.Eventually(t, "the written value", func() bool {
		asked := time.Since(caughtUp)
		value := conn.Do("GET", "k").Text
		if value == "old" && asked > 100*time.Millisecond {
			t.Fatalf("the old value was served after %s", asked)
		}
		return value == "new"
	})
}

func TestWrongPasswordIsRefusedAmongRightOnes(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	wall := start(t, "redis://:secret@"+server.Addr)
	conns := []*testenv.Conn{wall.Dial(), wall.Dial(), wall.Dial()}
	expect(t, conns[0].Do("AUTH", "secret"), "OK")
	server.Freeze() // Redis then reads the logins together
	for i, password := range words("secret wrong secret") {
		conns[i].Send("AUTH", password)
		testenv.Eventually(t, "the login to be on its way", func() bool { return wall.Totals().Commands["auth"] == uint64(i+2) })
	}
	server.Thaw()
	expect(t, conns[0].Read(), "OK")
	expectError(t, conns[1].Read(), "WRONGPASS")
	expect(t, conns[2].Read(), "OK")
}
