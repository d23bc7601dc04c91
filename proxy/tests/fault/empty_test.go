package fault_test

import (
	"fmt"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// restartUnderCopies has Redis come back after the proxy has copies of so many products.
func restartUnderCopies(t *testing.T, keys int, options ...string) (*e2e.Wall, *testenv.RedisServer) {
	t.Parallel()
	server := testenv.Redis(t, options...)
	wall := e2e.Start(t, server.URL(), patient, holding, products(""))
	conn := wall.Dial()
	for i := range keys {
		conn.Do("SET", fmt.Sprint("product:", i), "old")
		wall.Heat(conn, "GET", fmt.Sprint("product:", i))
	}
	server.Kill()
	awaitDown(t, wall)
	server.Restart()
	awaitUp(t, wall)
	return wall, server
}

func TestAfterAnEmptyRestartCopiesAnswerWhileAFewKeysAreReloaded(t *testing.T) {
	wall, _ := restartUnderCopies(t, 20)
	var reads [][]string
	for i := range 20 {
		reads = append(reads, []string{"GET", fmt.Sprint("product:", i)})
	}
	misses, conn := 0, wall.Dial()
	for _, reply := range conn.Pipeline(reads...) {
		if reply.Text != "old" {
			misses++
		}
	}
	if misses != 4 {
		t.Errorf("%d of 20 reads got a miss", misses)
	}
	conn.Do("DEL", "product:18")
	expect(t, conn.Do("GET", "product:18"), "(nil)")
	conn.Do("SET", "product:19", "new")
	expect(t, conn.Do("GET", "product:19"), "new")
}

func TestAfterAnEmptyRestartCopiesOfFieldsAnswerToo(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, holding, products(""))
	conn := wall.Dial()
	for i := range 8 {
		conn.Do("HSET", fmt.Sprint("product:", i), "f", "old")
		wall.Heat(conn, "HGET", fmt.Sprint("product:", i), "f")
	}
	server.Kill()
	awaitDown(t, wall)
	server.Restart()
	awaitUp(t, wall)
	for i := range 4 { // these use up the loads
		expect(t, conn.Do("HGET", fmt.Sprint("product:", i), "f"), "(nil)")
	}
	expect(t, conn.Do("HGET", "product:7", "f"), "old")
}

func TestAKeyThatWasSaidToExistKeepsItsValueForAReadAheadOfItsRefill(t *testing.T) {
	wall, _ := restartUnderCopies(t, 8)
	conn := wall.Dial()
	for i := range 4 { // these use up the loads
		conn.Do("GET", fmt.Sprint("product:", i))
	}
	expect(t, conn.Do("EXISTS", "product:7"), "1")
	expect(t, conn.Pipeline([]string{"GET", "product:7"}, []string{"SET", "product:7", "new"})[0], "old")
	expect(t, conn.Do("GET", "product:7"), "new")
}

func TestAfterARestartWithDataAMissIsAMiss(t *testing.T) {
	wall, server := restartUnderCopies(t, 8, durable...)
	server.Client.FlushAll(t.Context())
	for i := range 8 {
		expect(t, wall.Dial().Do("GET", fmt.Sprint("product:", i)), "(nil)")
	}
}

func TestAClientThatWouldQueueItsCommandsIsHeldLongerThanOthers(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient)
	lettuce, jedis, unnamed := wall.Dial(), wall.Dial(), wall.Dial()
	lettuce.Do("CLIENT", "SETINFO", "LIB-NAME", "Lettuce")
	jedis.Do("CLIENT", "SETINFO", "LIB-NAME", "jedis")
	server.Kill()
	awaitDown(t, wall)
	lettuce.Send("INCR", "visits")
	wall.AwaitCount(status.OutageHeld, 1)
	unnamed.Write(testenv.Encode("INCR", "shared") + testenv.Encode("GET", "shared"))
	wall.AwaitCount(status.OutageHeld, 2)
	for range 5 { // other callers, who show themselves by a pause between their commands
		time.Sleep(10 * time.Millisecond)
		unnamed.Send("GET", "shared")
	}
	expectError(t, jedis.Do("INCR", "visits"), "unavailable")
	server.Restart()
	expect(t, unnamed.Read(), "1")
	expect(t, lettuce.Read(), "1")
}

func TestAfterAnEmptyRestartAPurgeByPatternEndsTheCopies(t *testing.T) {
	wall, _ := restartUnderCopies(t, 20)
	conn := wall.Dial()
	conn.Do("KEYS", "product:*") // it lists nothing, so no DEL follows
	for i := range 20 {
		expect(t, conn.Do("GET", fmt.Sprint("product:", i)), "(nil)")
	}
}
