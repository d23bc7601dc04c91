package defence

import (
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestANewcomersReadGoesAheadButItsReplyWaitsForRedissWordOnAPassword(t *testing.T) {
	s := newRelayedStage(t)
	s.run(s.conn, "SET k secret; GET k")
	s.run(s.direct, "CONFIG SET requirepass new")
	held, release := s.hold("NOAUTH")
	newcomer := s.Dial()
	newcomer.Write(testenv.Encode("GET", "k") + testenv.Encode("SELECT", "1") + testenv.Encode("SET", "k", "overwritten"))
	testenv.Eventually(t, "the read to reach Redis", func() bool {
		return isClosed(held) && strings.Contains(s.run(s.direct, "INFO commandstats").Text, "cmdstat_get:calls=2,")
	})
	release()
	for range 3 {
		e2e.ExpectError(t, newcomer.Read(), "NOAUTH")
	}
	s.expect(newcomer, "AUTH new; GET k", "secret")
}

// withSpareLink leaves a private link in the pool, which has been let in without a password.
func (s *stage) withSpareLink() {
	s.run(s.conn, "MULTI; INCR n; EXEC; PING")
}

func TestANewcomersWriteGoesAheadOfRedissWordOnAPassword(t *testing.T) {
	s := newRelayedStage(t)
	s.withSpareLink()
	_, release := s.hold("PONG")
	newcomer := s.Dial()
	pipeline(newcomer, "SET k written; GET k")
	if s.redis.Version.AtLeast(7, 0) { // an older one may refuse RESET, so the write waits
		s.await(s.direct, "GET k", "written")
	}
	release()
	e2e.Expect(t, newcomer.Read(), "OK")
	e2e.Expect(t, newcomer.Read(), "written")
	s.expect(newcomer, "SELECT 1; GET k", null)
}

func TestANewcomersWriteIsRefusedOnceAPasswordIsSet(t *testing.T) {
	for _, line := range []string{"SET k overwritten; GET k; DEL k", "MULTI; DEL k; EXEC", "DEL k; FLUSHALL; SELECT 1"} {
		t.Run(line, func(t *testing.T) {
			s := newStage(t)
			s.withSpareLink()
			s.run(s.direct, "SET k secret; CONFIG SET requirepass new")
			newcomer := s.Dial()
			pipeline(newcomer, line)
			for range 3 {
				if reply := newcomer.Read(); !strings.Contains(reply.Raw, "NOAUTH") {
					t.Errorf("got %v", reply)
				}
			}
			s.expect(newcomer, "AUTH new; GET k", "secret")
		})
	}
}

// knowsLogin has some clients sign in and read in database 1, so that the next one's login is presumed to work.
func (s *stage) knowsLogin() {
	s.run(s.direct, "ACL SETUSER shop on >secret ~* +@all; SET k zero; SELECT 1; SET k one")
	for range 2 {
		s.expect(s.Dial(), "AUTH shop secret; GET k; SELECT 1; GET k", "one")
	}
}

func TestReadsGoAheadOfALoginThatRedisHasLatelyAccepted(t *testing.T) {
	s := newRelayedStage(t)
	s.knowsLogin()
	reads := s.redis.Calls("get")
	_, release := s.hold("+OK")
	newcomer := s.Dial()
	pipeline(newcomer, "AUTH shop secret; CLIENT SETNAME web; SELECT 1; GET k; INCR n; CLIENT GETNAME")
	testenv.Eventually(t, "the read to reach Redis", func() bool { return s.redis.Calls("get") > reads })
	s.expect(s.direct, "GET n", null)
	release()
	for _, want := range []string{"OK", "OK", "OK", "one", "1", "web"} {
		e2e.Expect(t, newcomer.Read(), want)
	}
}

const labels = "CLIENT MAINT_NOTIFICATIONS ON; CLIENT SETNAME web; CLIENT SETINFO LIB-NAME lib"

func TestAHandshakeAfterTheLoginTakesOneRoundTrip(t *testing.T) {
	s := newRelayedStage(t)
	s.run(s.Dial(), "CLIENT SETNAME other") // it opens the link that carries those
	_, release := s.hold("+OK")
	pipeline(s.conn, labels+"; SELECT 1; CLIENT SETNAME last; CLIENT GETNAME")
	testenv.Eventually(t, "SELECT to reach Redis", func() bool { return s.redis.Calls("select") > 0 })
	release()
	for range 5 {
		s.conn.Read()
	}
	e2e.Expect(t, s.conn.Read(), "last")
}

func TestARefusedNameIsTakenBack(t *testing.T) {
	s := newStage(t)
	replies := s.conn.Pipeline(commands("CLIENT SETNAME web; CLIENT SETNAME caf\u00e9; GET k; CLIENT GETNAME")...)
	e2e.ExpectError(t, replies[1], "ERR")
	e2e.Expect(t, replies[3], "web")
}

func TestAHandshakeGoesAheadOfItsLoginThoughItComesInPiecesAndSeawallHasNoPassword(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--requirepass", "secret")
	relay, admin := e2e.NewRelay(t, redis.Addr), testenv.Dial(t, redis.Addr)
	s := &stage{Wall: e2e.Start(t, relay.URL(), "timeout: 20s"), t: t, relay: relay}
	s.run(admin, "AUTH secret")
	for range 2 {
		s.run(s.Dial(), "HELLO 3 AUTH default secret; GET k")
	}
	held, release := s.hold("modules")
	newcomer := s.Dial()
	pipeline(newcomer, "HELLO 3 AUTH default secret")
	<-held
	pipeline(newcomer, labels+"; STRLEN k")
	testenv.Eventually(t, "the read to reach Redis", func() bool { return strings.Contains(s.run(admin, "INFO commandstats").Text, "cmdstat_strlen") })
	release()
	for range 4 {
		newcomer.Read()
	}
	e2e.Expect(t, newcomer.Read(), "0")
}

func TestAPresumedLoginThatFailsGetsWhatItWouldDirectly(t *testing.T) {
	const line = "AUTH shop secret; CLIENT SETNAME web; GET k; SELECT 1; GET k; ACL WHOAMI; CLIENT GETNAME"
	for _, change := range []string{
		"ACL SETUSER shop <secret", "ACL SETUSER shop <secret; ACL SETUSER default -get", "ACL SETUSER shop -select",
		"ACL SETUSER shop -client", "ACL SETUSER shop off; CONFIG SET requirepass new",
	} {
		t.Run(change, func(t *testing.T) {
			s := newStage(t)
			s.knowsLogin()
			s.run(s.direct, change)
			direct, newcomer := testenv.Dial(t, s.redis.Addr), s.Dial()
			pipeline(newcomer, line)
			for _, command := range commands(line) {
				if got, want := newcomer.Read().Raw, direct.Do(command...).Raw; got != want {
					t.Errorf("%s: got %q, want %q", command, got, want)
				}
			}
		})
	}
}

func TestNoWriteOvertakesAReadByAChangeOfIdentity(t *testing.T) {
	s := newRelayedStage(t)
	s.run(s.direct, "SET k old")
	s.expect(s.Dial(), "HELLO 3; GET k", "old")
	s.expect(s.conn, "GET k", "old")
	hellos := s.redis.Calls("hello")
	held, release := s.hold("old")
	newcomer := s.Dial()
	pipeline(newcomer, "GET k; HELLO 3; SET k new")
	<-held
	s.run(s.Dial(), "HELLO 2")
	if sent := s.redis.Calls("hello") - hellos; sent != 1 {
		t.Errorf("Redis got %d HELLOs, so the newcomer's went ahead of its read's reply", sent)
	}
	release()
	e2e.Expect(t, newcomer.Read(), "old")
}

func TestANewcomersReadThatIsAWriteStillWaitsForTheRefill(t *testing.T) {
	s := newStage(t, products())
	s.withSpareLink()
	s.expect(s.conn, "GET product:1", null)
	newcomer := s.Dial()
	newcomer.Send("GETEX", "product:1", "EX", "600")
	s.AwaitParked(1)
	s.run(s.conn, "SET product:1 row")
	e2e.Expect(t, newcomer.Read(), "row")
}
