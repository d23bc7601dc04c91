package fault_test

// Libraries rebuild their state when a connection closes, and Seawall's outlast Redis.

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// startAndLose returns a proxy whose Redis has gone.
func startAndLose(t *testing.T, lines ...string) (*e2e.Wall, *testenv.RedisServer) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), append(lines, patient)...)
	expect(t, wall.Dial().Do("PING"), "PONG")
	server.Kill()
	awaitDown(t, wall)
	return wall, server
}

func TestASubscriberHearsAgainAfterARestart(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient)
	client := redis.NewClient(&redis.Options{Addr: wall.Addr, ReadTimeout: testenv.Patience})
	defer client.Close()
	subscription := client.Subscribe(ctx, "news")
	defer subscription.Close()
	messages := subscription.Channel()
	awaitReply(t, wall.Dial(), "PUBSUB NUMSUB news", "[news 1]")

	server.Kill()
	awaitDispatched(t, wall, "hello", 2)
	awaitDown(t, wall)
	server.Restart()
	awaitReply(t, wall.Dial(), "PUBLISH news back", "1")
	if message := <-messages; message.Payload != "back" {
		t.Errorf("heard %q", message.Payload)
	}
}

func TestAClientThatCouldNotGetItsStateIsClosed(t *testing.T) {
	wall, _ := startAndLose(t, "hold: 0")
	for _, command := range []string{"SELECT 3", "MULTI", "WATCH k", "CLIENT TRACKING ON", "MONITOR", "RESET", "AUTH app secret", "HELLO 3", "CLIENT SETNAME shop"} {
		alone, pipelined := wall.Dial(), wall.Dial()
		expectError(t, alone.Do(strings.Fields(command)...), "unavailable")
		expectClosed(t, alone)
		pipelined.Write(testenv.Encode(strings.Fields(command)...) + testenv.Encode("SET", "k", "v"))
		expectClosed(t, pipelined)
	}
	for _, command := range []string{"SUBSCRIBE", "PSUBSCRIBE"} {
		conn := wall.Dial()
		conn.Send(command, "news")
		expectClosed(t, conn)
	}
	conn := wall.Dial()
	for _, command := range []string{"SELECT 0", "PING"} {
		expectError(t, conn.Do(strings.Fields(command)...), "unavailable")
	}
}

func TestOnlyAnErrorThatIsSafeToRetryIsCalledLoading(t *testing.T) {
	wall, server := startAndLose(t, "hold: 0", `rules: [{match: "product:*", outage: 0}]`)
	expectCode := func(reply testenv.Reply, want string) {
		t.Helper()
		if !reply.IsError() || !strings.HasPrefix(reply.Text, want+" seawall:") || !strings.Contains(reply.Text, "ECONNREFUSED") {
			t.Errorf("got %s, want %s", reply, want)
		}
	}
	worker, shop := wall.Dial(), wall.Dial()
	expectCode(worker.Do("LPUSH", "queue", "job"), "LOADING")
	expectCode(worker.Pipeline([]string{"GET", "a"}, []string{"INCR", "b"})[0], "ERR")
	expectCode(shop.Do("GET", "product:1"), "ERR")
	expectCode(shop.Do("SET", "product:1", "row"), "ERR")

	server.Restart()
	awaitReply(t, worker, "PING", "PONG")
	writer := wall.Dial()
	expect(t, writer.Do("INCR", "n"), "1")
	worker.Send("BRPOP", "queue", "0")
	awaitBlocked(t, server)
	must(t, server.Client.Do(ctx, "CLIENT", "PAUSE", "60000", "WRITE").Err())
	writer.Send("INCR", "n")
	testenv.Eventually(t, "the write to be held", func() bool { return server.Info("clients", "blocked_clients") == "2" })
	server.Kill()
	expectClosed(t, worker)
	expectClosed(t, writer)
}

func TestAConnectionsScriptsOutliveARestart(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "hold: 0")
	const body = "return redis.call('INCR', KEYS[1])"
	conn, call := wall.Dial(), []string{"EVALSHA", redis.NewScript(body).Hash(), "1", "n"}
	expect(t, conn.Do("EVAL", body, "1", "n"), "1")
	server.Kill()
	awaitDown(t, wall)
	expectError(t, conn.Do(call...), "was not sent")
	server.Restart()
	awaitReply(t, conn, "PING", "PONG")

	expectError(t, wall.Dial().Do(call...), "NOSCRIPT")
	expect(t, conn.Pipeline([]string{"MULTI"}, call, []string{"EXEC"})[2], "[1]")
	expect(t, conn.Do(call...), "2")
	if evals := server.Calls("eval"); evals != 1 {
		t.Errorf("the script was sent %d times", evals)
	}
	must(t, server.Client.ScriptFlush(ctx).Err())
	expectError(t, conn.Do(call...), "NOSCRIPT")
}
