package wire_test

import (
	"strconv"
	"sync"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestWatchMakesConcurrentIncrementsExact(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	const clients, each = 8, 15
	var all sync.WaitGroup
	for range clients {
		conn := wall.Dial()
		all.Go(func() {
			for done := 0; done < each; {
				n, _ := strconv.Atoi(conn.Pipeline([]string{"WATCH", "n"}, []string{"GET", "n"})[1].Text)
				if !conn.Pipeline([]string{"MULTI"}, []string{"SET", "n", strconv.Itoa(n + 1)}, []string{"EXEC"})[2].Null {
					done++
				}
			}
		})
	}
	all.Wait()
	converse(t, wall.Dial(), "GET n", strconv.Itoa(clients*each))
}

func TestAnAbandonedTransactionReachesNoOtherClient(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	for _, lines := range [][]string{
		{"WATCH k"},
		{"MULTI", "INCR n"},
		{"SUBSCRIBE c", "MULTI", "EXEC", "UNSUBSCRIBE", "MULTI", "INCR n"}, // only the second MULTI works
	} {
		transcript(t, wall.Addr, []string{commands(lines...)})
		converse(t, wall.Dial(), "SET k v", "OK", "MULTI", "OK", "GET n", "QUEUED", "EXEC", "[(nil)]")
	}
}

func TestARefusedMultiLeavesLaterCommandsToBlock(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	converse(t, testenv.Dial(t, server.Addr), "ACL SETUSER app on >pw ~* +@all -multi", "OK")
	conn := wall.Dial()
	conn.Write(commands("AUTH app pw", "MULTI", "BLPOP q 0"))
	awaitBlocked(t, server, 1)
	conn.Close()
	awaitBlocked(t, server, 0)
}

func TestAClientWhoseWatchIsLostIsClosed(t *testing.T) {
	t.Parallel()
	server, wall := start(t)
	watcher, plain := wall.Dial(), wall.Dial()
	converse(t, plain, "INCR n", "1")
	converse(t, watcher, "WATCH n", "OK")
	do(testenv.Dial(t, server.Addr), "CLIENT KILL TYPE normal")
	e2e.ExpectClosed(t, watcher)
	testenv.Eventually(t, "the other client to be served", func() bool { return do(plain, "GET n").Text == "1" })
}

func TestScriptKillReachesABusyServer(t *testing.T) {
	t.Parallel()
	server, wall := start(t, "--lua-time-limit", "10")
	runner, killer, direct := wall.Dial(), dialRESP3(t, wall), testenv.Dial(t, server.Addr)
	converse(t, killer, "SELECT 1", "OK")
	runner.Send("EVAL", "while true do end", "0")
	testenv.Eventually(t, "the server to be busy", func() bool { return do(direct, "PING").IsError() })
	converse(t, killer, "SCRIPT KILL", "OK")
	e2e.ExpectError(t, runner.Read(), "killed")

	runner.Send("EVAL", "while true do end", "0")
	testenv.Eventually(t, "the server to be busy again", func() bool { return do(direct, "PING").IsError() })
	converse(t, wall.Dial(), "SCRIPT KILL", "OK")
	e2e.ExpectError(t, runner.Read(), "killed")
}
