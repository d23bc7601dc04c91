// Package defence tests the defences through the proxy, against real servers.
package defence

import (
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const null = "(nil)"

// products declares product:*. Its wait is long so that no deadline races a test; a family's first lease takes all of it.
func products(settings ...string) string {
	return productsWaiting("1m", settings...)
}

// stage is a proxy and its Redis.
type stage struct {
	*e2e.Wall
	t      *testing.T
	redis  *testenv.RedisServer
	relay  *e2e.Relay    // nil unless asked for
	conn   *testenv.Conn // through the proxy
	direct *testenv.Conn
}

func newStage(t *testing.T, config ...string) *stage {
	t.Helper()
	t.Parallel()
	redis := testenv.Redis(t)
	return stageOn(t, redis, redis.URL(), config...)
}

func newRelayedStage(t *testing.T, config ...string) *stage {
	t.Helper()
	t.Parallel()
	redis := testenv.Redis(t)
	relay := e2e.NewRelay(t, redis.Addr)
	s := stageOn(t, redis, relay.URL(), config...)
	s.relay = relay
	return s
}

func stageOn(t *testing.T, redis *testenv.RedisServer, url string, config ...string) *stage {
	t.Helper()
	wall := e2e.Start(t, url, append([]string{"timeout: 20s"}, config...)...) // a loaded machine is no outage
	s := &stage{Wall: wall, t: t, redis: redis, conn: wall.Dial(), direct: testenv.Dial(t, redis.Addr)}
	testenv.Eventually(t, "the proxy to reach Redis", func() bool { return s.conn.Do("PING").Text == "PONG" && s.Backend().Ready })
	return s
}

// commands splits a line such as "MULTI; SET k v; EXEC".
func commands(line string) (all [][]string) {
	for command := range strings.SplitSeq(line, ";") {
		all = append(all, strings.Fields(command))
	}
	return all
}

// run pipelines a line of commands that must not fail, and returns the last reply.
func (s *stage) run(conn *testenv.Conn, line string) testenv.Reply {
	s.t.Helper()
	replies := conn.Pipeline(commands(line)...)
	for _, reply := range replies {
		if reply.IsError() {
			s.t.Fatalf("%s: %s", line, reply)
		}
	}
	return replies[len(replies)-1]
}

func (s *stage) expect(conn *testenv.Conn, line, want string) {
	s.t.Helper()
	if got := s.run(conn, line).String(); got != want {
		s.t.Fatalf("%s: got %s, want %s", line, got, want)
	}
}

func (s *stage) await(conn *testenv.Conn, line, want string) {
	s.t.Helper()
	testenv.Eventually(s.t, line+" to give "+want, func() bool { return conn.Do(strings.Fields(line)...).String() == want })
}

func (s *stage) expectCount(outcome status.Outcome, want int) {
	s.t.Helper()
	if got := s.Count(outcome); got != want {
		s.t.Fatalf("%s was counted %d times, want %d", status.Outcomes[outcome].Name, got, want)
	}
}

// dialAs makes a user with the ACL rules, and logs in as it.
func (s *stage) dialAs(user, rules string) *testenv.Conn {
	s.t.Helper()
	s.run(s.direct, "ACL SETUSER "+user+" on nopass "+rules)
	conn := s.Dial()
	s.run(conn, "AUTH "+user+" any")
	return conn
}

// park opens connections that each read the key, and returns once all of them wait.
func (s *stage) park(n int, key string) (conns []*testenv.Conn) {
	s.t.Helper()
	before := s.Count(status.LeaseParked)
	for range n {
		conn := s.Dial()
		conn.Send("GET", key)
		conns = append(conns, conn)
	}
	s.AwaitParked(before + n)
	return conns
}

func (s *stage) expectAll(conns []*testenv.Conn, want string) {
	s.t.Helper()
	for _, conn := range conns {
		e2e.Expect(s.t, conn.Read(), want)
	}
}

// hold keeps back each chunk from Redis that contains text. held is closed at the first.
func (s *stage) hold(text string) (held <-chan struct{}, release func()) {
	caught, released := make(chan struct{}), make(chan struct{})
	catch, release := sync.OnceFunc(func() { close(caught) }), sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	s.relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if !toServer && strings.Contains(string(chunk), text) {
			catch()
			<-released
		}
		return chunk
	})
	return caught, release
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func repeat(n int, line string) [][]string { return commands(strings.Repeat(line+";", n-1) + line) }

// withKey puts a key in place of the word KEY.
func withKey(line, key string) string {
	return strings.NewReplacer("KEYS", "KEYS", "KEY", key).Replace(line)
}

func productsWaiting(wait string, settings ...string) string {
	return "rules:\n  - match: \"product:*\"\n    wait: " + wait + "\n    " + strings.Join(settings, "\n    ")
}
