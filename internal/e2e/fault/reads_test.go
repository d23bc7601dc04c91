package fault_test

import (
	"strings"
	"testing"

	"seawall/internal/e2e"
	"seawall/internal/testenv"
)

func TestReadsThatAreWritesGetWhatWasRefilledDuringAnOutage(t *testing.T) {
	// Redisson's scripts for an RMapCache. They also name keys that no rule declares.
	const (
		read = "EVALSHA a383653c28a2f1517924412ba236179ad89548b2 2 product redisson__timeout__set:{product} 1000 "
		fill = "EVALSHA 4c4fce63ce80c4d4aa282ce739d8495713b49efa 2 product redisson__timeout__set:{product} 1000 0 0 0 "
	)
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "hold: 0", "rules:", `- {match: "product*", preset: redisson, outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "PING", "PONG")
	server.Kill()
	wall.Dial().Send("GET", "undeclared")
	awaitDown(t, wall)

	for _, step := range [][2]string{
		{"GETEX product:1 EX 600", "(nil)"}, {"SET product:1 row EX 600", "OK"}, {"GETEX product:1 EX 600", "row"},
		{read + "a", "(nil)"}, {fill + "a first", "1"}, {read + "b", "(nil)"}, {fill + "b second", "1"},
		{read + "a", "first"}, {read + "b", "second"},
	} {
		expect(t, conn.Do(strings.Fields(step[0])...), step[1])
	}
}
