package fault_test

// A write of several megabytes goes to Redis as it arrives. Whatever becomes of its start, none of its value may be
// lost, or be taken for commands.

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

var streamedValue = strings.Repeat("INCR stray\r\n", 6<<20/12)

func expectStored(t *testing.T, conn *testenv.Conn, key string) {
	t.Helper()
	send(conn, "STRLEN "+key+"; EXISTS stray")
	expectReplies(t, conn, strconv.Itoa(len(streamedValue)), "0")
}

// The first SETEX of a declared key waits until Redis has said what its user may do.
func TestAStreamedWriteWhoseStartHasToWaitArrivesWhole(t *testing.T) {
	t.Parallel()
	conn := e2e.Start(t, testenv.Redis(t).URL(), patient, products("")).Dial()
	expect(t, conn.Do("SETEX", "product:1", "600", streamedValue), "OK")
	expectStored(t, conn, "product:1")
}

func TestAStreamedWriteGoesOnWhileAnEarlierCommandWaitsToBeSentAgain(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t).Addr)
	wall := e2e.Start(t, relay.URL(), patient, holding)
	conn := wall.Dial()
	send(conn, "SET small loading; WAIT 0 0") // it now keeps a connection of its own, on which the write need not wait
	expectReplies(t, conn, "OK", "0")
	var once sync.Once
	streaming := make(chan struct{})
	begin := sync.OnceFunc(func() { close(streaming) })
	defer begin()
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer && bytes.Contains(chunk, []byte("stray")) {
			begin()
		} else if !toServer && string(chunk) == "$7\r\nloading\r\n" {
			once.Do(func() { <-streaming; chunk = []byte("-LOADING Redis is loading the dataset in memory\r\n") })
		}
		return chunk
	})
	conn.Write(testenv.Encode("GET", "small") + testenv.Encode("SET", "big", streamedValue+streamedValue))
	expectError(t, conn.Read(), "LOADING") // asked again, it would come after the write
	expectReplies(t, conn, "OK")
	expect(t, conn.Do("EXISTS", "stray"), "0")
}

func TestTheRestOfAStreamedWriteThatIsRefusedIsDropped(t *testing.T) {
	t.Parallel()
	conn := e2e.Start(t, testenv.Cluster(t, 2, 0).Nodes[0].URL(), patient).Dial()
	awaitReply(t, conn, "SET k v", "OK")
	expectError(t, conn.Do("EVAL", "return redis.call('KEYS', ARGV[1])", "0", streamedValue), "seawall")
	expect(t, conn.Do("EXISTS", "stray"), "0")
}

func TestAStreamedWriteWaitsForAPlaceAtAFullServer(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	conn, direct := e2e.Start(t, server.URL(), patient, holding).Dial(), testenv.Dial(t, server.Addr)
	expect(t, conn.Do("PING"), "PONG")
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "1"), "OK")
	var writer sync.WaitGroup
	writer.Go(func() { _ = conn.TryWrite(testenv.Encode("SET", "big", streamedValue)) })
	awaitTurnedAway(t, direct)
	expect(t, direct.Do("CONFIG", "SET", "maxclients", "100"), "OK")
	writer.Wait()
	expectReplies(t, conn, "OK")
	expectStored(t, conn, "big")
}
