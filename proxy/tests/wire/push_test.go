package wire_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestMessagesArriveInOrderAmongReplies(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	const messages = 300
	subscribers, publisher := []*testenv.Conn{wall.Dial(), dialRESP3(t, wall)}, wall.Dial()
	for _, conn := range subscribers {
		converse(t, conn, "SUBSCRIBE news", "[subscribe news 1]", "PSUBSCRIBE n*", "[psubscribe n* 2]")
	}
	for i := range messages {
		publisher.Send("PUBLISH", "news", strconv.Itoa(i))
		for _, conn := range subscribers {
			conn.Send("PING", "p"+strconv.Itoa(i))
		}
	}
	for _, conn := range subscribers {
		next := map[string]int{}
		for range 3 * messages {
			reply, kind := conn.Read(), "pong"
			if reply.Items != nil {
				kind, reply = reply.Items[0].Text, reply.Items[len(reply.Items)-1]
			}
			if strings.TrimPrefix(reply.Text, "p") != strconv.Itoa(next[kind]) {
				t.Fatalf("%s %d is %s", kind, next[kind], reply)
			}
			next[kind]++
		}
	}
}

func TestASubscriberThatLeavesIsUnsubscribed(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	subscriber, other := wall.Dial(), wall.Dial()
	converse(t, subscriber, "SUBSCRIBE c", "[subscribe c 1]")
	converse(t, other, "PUBSUB NUMSUB c", "[c 1]")
	subscriber.Close()
	testenv.Eventually(t, "the channel to empty", func() bool { return do(other, "PUBLISH c m").Int == 0 })
}

func TestKeyspaceEventsNameTheClientsCommand(t *testing.T) {
	t.Parallel()
	_, wall := start(t, "--notify-keyspace-events", "KA")
	subscriber := wall.Dial()
	converse(t, subscriber, "SUBSCRIBE __keyspace@3__:k", "[subscribe __keyspace@3__:k 1]")
	converse(t, wall.Dial(), "SELECT 3", "OK", "SET k v", "OK", "DEL k", "1")
	e2e.Expect(t, subscriber.Read(), "[message __keyspace@3__:k set]")
	e2e.Expect(t, subscriber.Read(), "[message __keyspace@3__:k del]")
}

func TestASlowSubscriberMeetsTheServersOwnLimit(t *testing.T) {
	t.Parallel()
	_, wall := start(t, "--client-output-buffer-limit", "pubsub", "4mb", "0", "0")
	slow, publisher := wall.Dial(), wall.Dial()
	converse(t, slow, "SUBSCRIBE c", "[subscribe c 1]")
	message := strings.Repeat("m", 8<<10)
	burst := slices.Repeat([][]string{{"PUBLISH", "c", message}}, 32)
	for sent := 0; publisher.Pipeline(burst...)[0].Int == 1; sent += len(burst) * len(message) {
		if sent > 100<<20 {
			t.Fatal("Seawall takes messages that its client does not")
		}
	}
	for {
		reply, err := slow.TryRead(testenv.Patience)
		if err != nil {
			break
		}
		if len(reply.Items) != 3 || reply.Items[2].Text != message {
			t.Fatalf("a damaged message: %.80s", reply.Raw)
		}
	}
	testenv.Eventually(t, "the subscriber to be closed", func() bool { return wall.Totals().Clients == 1 })
}

func TestMonitorShowsOtherClientsCommands(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	monitor := wall.Dial()
	monitor.Write(commands("MONITOR", "MONITOR", "ECHO own")) // the second gets no reply
	e2e.Expect(t, monitor.Read(), "OK")
	awaitLine := func(suffix string) {
		for !strings.HasSuffix(monitor.Read().Text, suffix) {
			continue
		}
	}
	awaitLine("own")
	converse(t, wall.Dial(), "SET k v", "OK")
	awaitLine(`"SET" "k" "v"`)
	monitor.Send("RESET")
	awaitLine("RESET")
	converse(t, wall.Dial(), "SET k w", "OK")
	converse(t, monitor, "GET k", "w")
}

func TestTrackingInvalidatesWhatTheClientRead(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	writer := wall.Dial()
	for _, script := range [][]string{
		{"CLIENT TRACKING ON", "OK", "STRLEN a:1", "0"},
		{"CLIENT TRACKING ON OPTIN", "OK", "STRLEN b:1", "0", "CLIENT CACHING YES", "OK", "STRLEN a:1", "0"},
		{"CLIENT TRACKING ON OPTOUT", "OK", "CLIENT CACHING NO", "OK", "STRLEN b:1", "0", "STRLEN a:1", "0"},
		{"CLIENT TRACKING ON BCAST PREFIX a:", "OK"},
	} {
		reader := dialRESP3(t, wall)
		converse(t, reader, script...)
		converse(t, writer, `SET b:1 ""`, "OK", `SET a:1 ""`, "OK")
		e2e.Expect(t, reader.Read(), "[invalidate [a:1]]")
	}
}

func TestTrackingRedirectsToAClientOfSeawall(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	target, reader := wall.Dial(), wall.Dial()
	id := do(target, "CLIENT ID").Text
	converse(t, reader, "CLIENT TRACKING ON REDIRECT "+id, "OK", "GET k", "(nil)", "CLIENT GETREDIR", id,
		"CLIENT TRACKINGINFO", "[flags [on] redirect "+id+" prefixes []]")
	converse(t, target, "SUBSCRIBE __redis__:invalidate", "[subscribe __redis__:invalidate 1]")
	converse(t, wall.Dial(), "SET k v", "OK")
	e2e.Expect(t, target.Read(), "[message __redis__:invalidate [k]]")
}

// Seawall holds a script's reply until its own copies are safe. An invalidation that went ahead of the reply would
// leave the client caching the old value for good.
func TestAnInvalidationNeverOvertakesTheReplyBeforeIt(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	relay := e2e.NewRelay(t, server.Addr)
	wall := startProxy(t, relay.URL(), `rules: [{match: "hot"}]`)
	direct, reader := testenv.Dial(t, server.Addr), dialRESP3(t, wall)
	converse(t, direct, "MSET hot v k old", "OK")
	converse(t, reader, "CLIENT TRACKING ON", "OK")
	wall.Heat(wall.Dial(), "GET", "hot")

	pushed := make(chan struct{})
	release := sync.OnceFunc(func() { close(pushed) })
	defer release()
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		switch {
		case toServer:
		case bytes.Contains(chunk, []byte("+PONG")):
			<-pushed
		case bytes.Contains(chunk, []byte("invalidate")):
			release()
		}
		return chunk
	})
	reader.Send("EVAL", "return redis.call('GET', KEYS[1])", "1", "k")
	testenv.Eventually(t, "the script to run", func() bool { return server.Calls("eval") == 1 })
	converse(t, direct, "SET k new", "OK")
	e2e.Expect(t, reader.Read(), "old")
	e2e.Expect(t, reader.Read(), "[invalidate [k]]")
}

// Seawall corrects the reply to CLIENT GETREDIR, which holds that of the whole transaction up. The PING keeps QUIT, which
// Seawall answers itself, from closing the connection before the invalidation has come.
func TestAnInvalidationNeverOvertakesItsTransaction(t *testing.T) {
	t.Parallel()
	pair := startTwins(t)
	if pair.reference.Version.AtLeast(7, 0) { // before, Redis puts the push inside the reply
		pair.compare(t, commands("HELLO 3", "CLIENT TRACKING ON", "GET k", "MULTI", "CLIENT GETREDIR", "SET k v", "EXEC", "PING"))
	}
}
