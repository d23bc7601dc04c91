package fault_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestRedisThatIsDownAtStartIsUsedOnceItIsUp(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	server.Kill()
	wall := e2e.Start(t, "redis://:secret@"+server.Addr, patient, "hold: 0")
	conn := wall.Dial()
	expectError(t, conn.Do("GET", "k"), "unavailable")
	if wall.Backend().Ready {
		t.Error("ready without Redis")
	}
	server.Restart()
	// Redis may ask a client for its password a moment before the outage has ended, and nothing is held here.
	testenv.Eventually(t, "the outage to end", func() bool { return wall.Backend().Ready })
	expect(t, conn.Do("GET", "k"), "(error) NOAUTH Authentication required.")
	expect(t, conn.Do("AUTH", "secret"), "OK")
	expect(t, conn.Do("INCR", "k"), "1")
}

func TestFirstDelAfterABusyStartIsUnlinked(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--lua-time-limit", "1")
	direct, runner := testenv.Dial(t, server.Addr), testenv.Dial(t, server.Addr)
	runner.Send("EVAL", "while true do end", "0")
	testenv.Eventually(t, "Redis to be busy", func() bool { return direct.Do("PING").IsError() })
	wall := e2e.Start(t, server.URL(), patient)
	early := wall.Dial()
	expectError(t, early.Do("GET", "k"), "BUSY")
	direct.Do("SCRIPT", "KILL")
	runner.Read()
	expect(t, early.Do("DEL", "a", "b"), "0")
	expect(t, wall.Dial().Do("DEL", "a", "b"), "0")
	if n := server.Calls("del"); n > 0 {
		t.Errorf("Redis ran %d DEL", n)
	}
}

// beginLoading restarts a server that loads slowly, and keeps it loading until end is called.
func beginLoading(t *testing.T, server *testenv.RedisServer) (end func()) {
	dir := server.Client.ConfigGet(ctx, "dir").Val()["dir"]
	server.Restart()
	testenv.Eventually(t, "Redis to be loading", func() bool { return redis.HasErrorPrefix(server.Client.Ping(ctx).Err(), "LOADING") })
	return func() {
		server.Kill()
		for _, name := range []string{"appendonly.aof", "appendonlydir"} {
			must(t, os.RemoveAll(filepath.Join(dir, name)))
		}
		server.Restart()
	}
}

func TestHotKeysOutliveRedis(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *testenv.RedisServer) (end func()){
		"killed":  func(_ *testing.T, server *testenv.RedisServer) func() { server.Kill(); return server.Restart },
		"frozen":  func(_ *testing.T, server *testenv.RedisServer) func() { server.Freeze(); return server.Thaw },
		"loading": beginLoading,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, "--appendonly", "yes", "--appendfsync", "no", "--key-load-delay", "500")
			if name == "loading" {
				expect(t, testenv.Dial(t, server.Addr).Do("EVAL", "for i = 1, 50000 do redis.call('INCR', 'filler') end", "0"), "(nil)")
			}
			wall := e2e.Start(t, server.URL(), "hold: 0", "rules:",
				`- {match: "hot:*", outage: 10m}`, `- {match: "strict:*", outage: 0}`)
			conn := wall.Dial()
			for _, key := range strings.Fields("hot:kept hot:written hot:deleted strict:1") {
				awaitReply(t, conn, "SET "+key+" v", "OK")
				wall.Heat(conn, "GET", key)
			}
			wall.Heat(conn, "MGET", "hot:kept") // Redis has now said that the user may
			end := lose(t, server)
			wall.Dial().Send("GET", "undeclared") // only a command that waits makes silence an outage
			awaitDown(t, wall)

			expectError(t, conn.Do("SET", "hot:written", "new"), "")
			expectError(t, conn.Do("DEL", "hot:deleted"), "")
			expectError(t, conn.Do("EVAL", "return 1", "0"), "")
			for _, key := range strings.Fields("strict:1 undeclared hot:written hot:deleted hot:cold") {
				expectError(t, conn.Do("GET", key), "")
			}
			expect(t, conn.Do("GET", "hot:kept"), "v")
			expect(t, wall.Dial().Do("MGET", "hot:kept", "hot:kept"), "[v v]")
			expectError(t, wall.Dial().Do("MGET", "hot:other", "hot:kept"), "")

			end()
			testenv.Eventually(t, "Redis to be back", func() bool { return server.Client.Set(ctx, "hot:kept", "new", 0).Err() == nil })
			awaitReply(t, conn, "GET hot:kept", "new")
			awaitReply(t, conn, "INCR counter", "1")
		})
	}
}

func TestCopyIsServedNeitherPastItsTTLNorPastOutage(t *testing.T) {
	const limit = 3 * time.Second
	for name, c := range map[string]struct{ outage, ttl time.Duration }{"TTL": {time.Hour, limit}, "outage": {limit, time.Hour}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t)
			wall := e2e.Start(t, server.URL(), patient, "hold: 0", `rules: [{match: "k", early_refresh: false, outage: `+c.outage.String()+`}]`)
			conn := wall.Dial()
			conn.Do("SET", "k", "v")
			wall.Heat(conn, "GET", "k")
			conn.Do("PEXPIRE", "k", strconv.FormatInt(c.ttl.Milliseconds(), 10))
			began := time.Now()
			wall.Heat(conn, "GET", "k")
			server.Kill()
			if awaitDown(t, wall); c.outage == limit {
				began = time.Now()
			}
			testenv.Eventually(t, "the copy to end", func() bool {
				asked := time.Since(began)
				reply := conn.Do("GET", "k")
				if reply.Text == "v" && asked > limit+time.Millisecond {
					t.Fatalf("got %s after %s", reply, asked)
				}
				return reply.Text != "v"
			})
			if wall.Count(status.OutageServed) == 0 {
				t.Error("the copy was never served")
			}
		})
	}
}

func TestOnlyClientsWhoseStateIsLostAreClosed(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0")
	var stateful []*testenv.Conn
	for _, command := range []string{"WATCH k", "MULTI", "SUBSCRIBE news", "CLIENT TRACKING ON"} {
		conn := wall.Dial()
		conn.Do(strings.Fields(command)...)
		stateful = append(stateful, conn)
	}
	plain, blocked := wall.Dial(), wall.Dial()
	plain.Pipeline([]string{"SELECT", "3"}, []string{"HELLO", "3", "SETNAME", "me"}, []string{"MULTI"}, []string{"EXEC"})
	blocked.Send("BLPOP", "queue", "0")
	awaitBlocked(t, server)

	server.Kill()
	for _, conn := range stateful {
		expectClosed(t, conn)
	}
	expectClosed(t, blocked)
	awaitDown(t, wall)
	expectError(t, plain.Do("GET", "k"), "was not sent")

	server.Restart()
	awaitReply(t, plain, "SET k v", "OK")
	expect(t, plain.Do("CLIENT", "GETNAME"), "me")
	if server.Info("keyspace", "db3") == "" {
		t.Error("the client lost its database")
	}
}

func TestHotKeysDoNotWaitForTheBreaker(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "timeout: 10m", "drain: 1s", "rules:", `- {match: "hot:*", outage: 10m}`)
	conn := wall.Dial()
	awaitReply(t, conn, "SET hot:1 v", "OK")
	wall.Heat(conn, "GET", "hot:1")
	server.Freeze()
	defer server.Thaw()
	testenv.Eventually(t, "the copy to outlast its freshness", func() bool {
		conn.Write(strings.Repeat(testenv.Encode("GET", "hot:1"), 20))
		for range 20 {
			expect(t, conn.Read(), "v")
		}
		return wall.Count(status.OutageServed) > 0
	})
	expectNoTrip(t, wall)
}

func TestAClientThatHasNotSignedInChangesNothing(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "secret")
	wall := e2e.Start(t, "redis://:secret@"+server.Addr, patient, "hold: 0", `rules: [{match: "hot:*", outage: 10m}]`)
	member, stranger, guest := wall.Dial(), wall.Dial(), wall.Dial()
	member.Pipeline([]string{"AUTH", "secret"}, []string{"SET", "hot:1", "v"}, []string{"EVAL", "return 7", "0"})
	expect(t, member.Do("ACL", "SETUSER", "guest", "on", "nopass", "+@all", "-script"), "OK")
	expect(t, guest.Do("AUTH", "guest", "any"), "OK")
	expectError(t, guest.Do("SCRIPT", "FLUSH"), "NOPERM")
	expectError(t, stranger.Do("SCRIPT", "FLUSH"), "NOAUTH")
	for range 300 {
		expectError(t, stranger.Do("GET", "planted"), "NOAUTH")
	}
	if keys := wall.HotKeys(); len(keys) > 0 {
		t.Errorf("a stranger made %q hot", keys[0].Key)
	}
	wall.Heat(member, "GET", "hot:1")
	server.Kill()
	awaitDown(t, wall)
	expectError(t, stranger.Do("SET", "hot:1", "z"), "")
	expect(t, member.Do("GET", "hot:1"), "v")
	server.Restart()
	awaitReply(t, member, "EVALSHA "+redis.NewScript("return 7").Hash()+" 0", "7")
}
