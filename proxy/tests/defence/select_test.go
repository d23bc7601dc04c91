package defence

import (
	"strings"
	"sync/atomic"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestSelectOfTheSameDatabaseIsStillJudgedByRedis(t *testing.T) {
	s := newStage(t)
	s.run(s.direct, "SET k zero; SELECT 1; SET k one")
	first, second := s.dialAs("shop", "~* +@all"), s.dialAs("shop", "~* +@all")
	s.run(first, "SELECT 1")
	pipeline(first, "SELECT 1; GET k; SELECT 01; GET k; SELECT 0; GET k; SELECT 1; GET k")
	for _, want := range []string{"OK", "one", "ERR", "one", "OK", "zero", "OK", "one"} {
		if got := first.Read(); !strings.HasPrefix(got.Text, want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	pipeline(second, "MULTI; SELECT 1; EXEC; SELECT 0")
	for _, want := range []string{"OK", "QUEUED", "[OK]", "OK"} {
		e2e.Expect(t, second.Read(), want)
	}
	s.expect(second, "GET k", "zero")
	s.run(s.direct, "ACL SETUSER shop -select")
	e2e.ExpectError(t, first.Do("SELECT", "1"), "NOPERM")
	s.expect(first, "GET k", "one")
}

func TestNeitherSelectNorClientIDOvertakesAnEarlierCommand(t *testing.T) {
	s := newStage(t)
	for range 100 {
		s.run(s.direct, "ACL SETUSER default +@all")
		replies := s.conn.Pipeline(commands("ACL SETUSER default -select -client; SELECT 0; CLIENT ID")...)
		e2e.ExpectError(t, replies[1], "NOPERM")
		e2e.ExpectError(t, replies[2], "NOPERM")
	}
}

// switchingStage has used databases 0 and 1, and has a spare private link. inOne is a direct connection to database 1.
func switchingStage(t *testing.T, config ...string) (s *stage, inOne *testenv.Conn) {
	s = newRelayedStage(t, config...)
	inOne = testenv.Dial(t, s.redis.Addr)
	s.run(s.direct, "MSET k zero product:1 zero")
	s.run(inOne, "SELECT 1; MSET k one product:1 one")
	s.run(s.Dial(), "SELECT 1")
	s.withSpareLink()
	return s, inOne
}

// pings are enough to move a client to its private link.
const pings = 64

func (s *stage) sendOnPrivateLink(line string) {
	pipeline(s.conn, strings.Repeat("PING; ", pings)+line)
}

func (s *stage) expectAfterPings(wants ...string) {
	s.t.Helper()
	for range pings {
		e2e.Expect(s.t, s.conn.Read(), "PONG")
	}
	for _, want := range wants {
		e2e.Expect(s.t, s.conn.Read(), want)
	}
}

func TestAPipelineThatChangesDatabaseTakesOneRoundTrip(t *testing.T) {
	s, inOne := switchingStage(t)
	_, release := s.hold("PONG")
	s.sendOnPrivateLink("SELECT 1; GET k; SELECT 0; GET k; SELECT 1; SET k new")
	s.await(inOne, "GET k", "new")
	release()
	s.expectAfterPings("OK", "one", "OK", "zero", "OK", "OK")

	// The link goes back to the pool of the database that it has ended in.
	connections := s.redis.Info("stats", "total_connections_received")
	s.expect(s.conn, "MULTI; GET k; EXEC", "[new]")
	if s.redis.Info("stats", "total_connections_received") != connections {
		t.Error("the link was not used again")
	}
	s.expect(s.Dial(), "MULTI; GET k; EXEC", "[zero]")
}

func TestAClientThatKeepsChangingDatabaseMovesToAPrivateLink(t *testing.T) {
	s, _ := switchingStage(t)
	var isTogether atomic.Bool
	s.relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if !toServer && strings.Contains(string(chunk), "one\r\n+OK\r\n$4\r\nzero") {
			isTogether.Store(true)
		}
		return chunk
	})
	testenv.Eventually(t, "one connection to carry the replies of both databases", func() bool {
		replies := s.conn.Pipeline(commands("SELECT 1; GET k; SELECT 0; GET k")...)
		e2e.Expect(t, replies[1], "one")
		e2e.Expect(t, replies[3], "zero")
		return isTogether.Load()
	})
}

func TestARefusedSwitchClosesTheClientAndLeavesNoWrongCopyOrLink(t *testing.T) {
	s, _ := switchingStage(t, products())
	other := s.Dial()
	s.expect(other, "SELECT 1; GET product:1; GET product:1", "one") // the next reply would be kept
	testenv.Eventually(t, "the key to be watched", func() bool { return s.redis.Calls("pttl") > 0 })
	s.run(s.direct, "ACL SETUSER default -select")
	s.sendOnPrivateLink("SELECT 1; SET other v; GET k; GET product:1")
	s.expectAfterPings()
	e2e.ExpectClosed(t, s.conn)
	s.run(s.direct, "ACL SETUSER default +select")
	s.expect(other, "GET product:1", "one")
	s.expect(other, "MULTI; GET k; EXEC", "[one]")
}

func TestANewcomersSelectLeavesNoPrivateLinkBehind(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--client-output-buffer-limit", "normal", "1gb", "0", "0") // a few commands are then enough for a private link
	s := stageOn(t, redis, redis.URL())
	s.run(s.direct, "SET k zero; SELECT 1; SET k one")
	s.run(s.Dial(), "SELECT 1")
	for range 20 {
		s.withSpareLink()
		replies := s.Dial().Pipeline(commands("SELECT 1; GET k; GET k; GET k; GET k; GET k")...)
		e2e.Expect(t, replies[1], "one")
	}
}

func TestAClientIsClosedIfItsLinkIsLostBeforeItsSwitchIsConfirmed(t *testing.T) {
	s, inOne := switchingStage(t)
	_, release := s.hold("PONG")
	s.sendOnPrivateLink("GET k; SELECT 1; STRLEN k")
	testenv.Eventually(t, "the pipeline to reach Redis", func() bool { return s.redis.Calls("strlen") > 0 })
	s.relay.CutAll()
	release()
	e2e.ExpectClosed(t, s.conn)
	s.expect(inOne, "GET k", "one")
}

func TestWhatSeawallSendsLateGoesToTheDatabaseOfItsCommand(t *testing.T) {
	t.Run("a TTL", func(t *testing.T) {
		s, inOne := switchingStage(t, products("default_ttl: 100s", "jitter: 0"))
		s.run(inOne, "SET product:2 forever")
		s.expect(s.conn, "GET product:2", null)
		s.sendOnPrivateLink("SETNX product:2 row; SELECT 1; GET k")
		s.expectAfterPings("1", "OK", "one")
		s.await(s.direct, "EVAL return(redis.call('ttl','product:2')>0) 0", "1")
		s.expect(inOne, "TTL product:2", "-1")
	})
	t.Run("a DEL in place of a refused UNLINK", func(t *testing.T) {
		s, inOne := switchingStage(t)
		testenv.Eventually(t, "DEL to become UNLINK", func() bool { s.run(s.conn, "DEL none"); return s.redis.Calls("unlink") > 1 })
		s.run(s.direct, "ACL SETUSER default -unlink")
		s.sendOnPrivateLink("DEL k; SELECT 1; GET product:1")
		s.expectAfterPings("1", "OK", "one")
		s.expect(s.direct, "GET k", null)
		s.expect(inOne, "GET k", "one")
	})
}

func TestAWaitingReadStaysInItsDatabase(t *testing.T) {
	s, inOne := switchingStage(t, productsWaiting("20s"))
	s.run(inOne, "SET product:2 one")
	loader := s.Dial()
	s.expect(loader, "GET product:2", null)
	s.sendOnPrivateLink("GET product:2; SELECT 1; GET product:2")
	s.AwaitParked(1)
	s.run(loader, "SET product:2 zero")
	s.expectAfterPings("zero", "OK", "one")
}
