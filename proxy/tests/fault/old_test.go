package fault_test

// Much of Huawei DCS runs Redis 4 or 5, which have neither HELLO nor client tracking.

import (
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// oldRedis lacks those commands. With REDIS_SERVER it may be such a release itself.
func oldRedis(t *testing.T, options ...string) *testenv.RedisServer {
	t.Parallel()
	if testenv.Redis(t).Version.AtLeast(6, 0) {
		options = append(options, "--rename-command", "HELLO", "")
	}
	return testenv.Redis(t, options...)
}

func TestHelloIsUnknownInAnOutageIfItWasBefore(t *testing.T) {
	server := oldRedis(t, "--requirepass", "secret")
	wall := e2e.Start(t, "redis://:secret@"+server.Addr, patient, holding, products(""))
	expect(t, wall.Dial().Do("AUTH", "secret"), "OK")
	server.Kill()
	awaitDown(t, wall)
	conn := wall.Dial()
	expectError(t, conn.Do("HELLO", "3", "AUTH", "default", "secret"), "unknown command")
	expect(t, conn.Do("AUTH", "secret"), "OK")
}

func TestWithoutTrackingAnOutageServesOnlyCopiesThatNothingHasContradicted(t *testing.T) {
	server := oldRedis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0", products(""))
	conn, direct := wall.Dial(), testenv.Dial(t, server.Addr)
	// A copy serves only if it was read within a second of the outage, which a loaded machine may not manage.
	testenv.Eventually(t, "a copy to outlast a script", func() bool {
		expect(t, conn.Do("MSET", "product:1", "old", "product:2", "old", "product:3", "old", "product:4", "kept"), "OK")
		for range 6 {
			for _, key := range []string{"product:1", "product:2", "product:3", "product:4"} {
				conn.Do("GET", key)
			}
		}
		direct.Pipeline([]string{"DEL", "product:1"}, []string{"SET", "product:2", "new"})
		awaitReply(t, conn, "GET product:1", "(nil)")
		awaitReply(t, conn, "GET product:2", "new")
		expect(t, conn.Do("EVAL", "return redis.call('del', KEYS[1])", "1", "product:3"), "1")
		server.Kill()
		awaitDown(t, wall)
		for _, key := range []string{"product:1", "product:2", "product:3"} {
			if reply := conn.Do("GET", key); reply.Text == "old" {
				t.Fatalf("%s is back", key)
			}
		}
		kept := conn.Do("GET", "product:4").Text == "kept"
		server.Restart()
		awaitUp(t, wall)
		direct = testenv.Dial(t, server.Addr)
		return kept
	})
}
