package topology_test

import (
	"strings"
	"testing"

	"github.com/tidwall/redcon"

	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
)

// The server's own GET and APPEND stand in for the module's commands, so that its tracking is real.
func TestJSONGetHasCopies(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--rename-command", "GET", "JSON.GET", "--rename-command", "APPEND", "JSON.STRAPPEND")
	wall := start(t, server.URL(), `rules: [{match: "doc:*"}]`)
	conn := wall.Dial()
	conn.Do("JSON.STRAPPEND", "doc:1", "a")
	wall.Heat(conn, "JSON.GET", "doc:1")
	expect(t, script(conn, "JSON.STRAPPEND doc:1 b", "JSON.GET doc:1"), "ab")
	wall.Heat(conn, "JSON.GET", "doc:1")
	testenv.Dial(t, server.Addr).Do("JSON.STRAPPEND", "doc:1", "c")
	awaitReply(t, conn, "JSON.GET doc:1", "abc")
}

// withModule adds commands that only COMMAND describes. Its writes store their last argument under their first.
func (v *vendor) withModule(conn redcon.Conn, command redcon.Command) {
	entry := func(name, flag string, key int) []any {
		at := redcon.SimpleInt(key)
		return []any{name, redcon.SimpleInt(-2), []any{redcon.SimpleString(flag)}, at, at, at}
	}
	switch strings.ToLower(string(command.Args[0])) {
	case "command":
		conn.WriteAny([]any{entry("mod.count", "readonly", 1), entry("mod.put", "write", 1), entry("mod.sweep", "write", 0)})
	case "mod.count":
		conn.WriteInt(7)
	case "mod.put", "mod.sweep":
		v.locked(func() { v.values[string(command.Args[1])] = string(command.Args[2]) })
		conn.WriteString("OK")
	default:
		v.serve(conn, command)
	}
}

func TestAModulesCommandEndsOnlyTheCopiesThatItMayChange(t *testing.T) {
	t.Parallel()
	service := &vendor{values: map[string]string{"hot": "v"}} // without tracking, so nothing else tells of changes
	wall := start(t, "redis://app:secret@"+serveScripted(t, service.withModule), `rules: [{match: "*"}]`, "hot_keys: {reads_per_second: 5}")
	conn := wall.Dial()
	conn.Do("AUTH", "app:secret")
	for _, harmless := range []string{"MOD.COUNT hot", "MOD.PUT other v"} {
		testenv.Eventually(t, "a copy to outlast "+harmless, func() bool {
			wall.Heat(conn, "GET", "hot")
			script(conn, harmless)
			before := wall.Count(status.ReplicaHit)
			expect(t, conn.Do("GET", "hot"), "v")
			return wall.Count(status.ReplicaHit) > before
		})
	}
	for _, write := range words("MOD.PUT MOD.SWEEP") {
		wall.Heat(conn, "GET", "hot")
		expect(t, conn.Do(write, "hot", write), "OK")
		expect(t, conn.Do("GET", "hot"), write)
	}
}
