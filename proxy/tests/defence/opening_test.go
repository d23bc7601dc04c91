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
	s.await(s.direct, "GET k", "written")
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
