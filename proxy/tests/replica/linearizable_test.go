package replica_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// access is a read of one key, or a write if it has a value.
type access struct {
	key   int
	value string
}

var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := make([][]porcupine.Operation, keys)
		for _, operation := range history {
			key := operation.Input.(access).key
			byKey[key] = append(byKey[key], operation)
		}
		return byKey
	},
	Init: func() any { return "old" },
	Step: func(state, input, output any) (bool, any) {
		if written := input.(access).value; written != "" {
			return true, written
		}
		return output == state, state
	},
}

// play sends pipelines whose keys drift over the working set, so that clients meet on each key in turn.
func play(t *testing.T, conn *testenv.Conn, client int, began time.Time) (history []porcupine.Operation) {
	choices := rand.New(rand.NewPCG(1, uint64(client)))
	for round := range 400 {
		var wire string
		accesses := make([]access, 8)
		for i := range accesses {
			a := access{key: (round*2 + choices.IntN(4) + choices.IntN(4)/3*choices.IntN(keys)) % keys}
			command := []string{"GET", key(a.key)}
			if choice := choices.IntN(40); choice < 4 {
				a.value = strconv.Itoa(client<<24 | round<<8 | i)
				command = []string{"SET", key(a.key), a.value}
				if choice == 0 { // only an invalidation tells of this key
					command = []string{"EVAL", "return redis.call('SET', ARGV[1], ARGV[2])", "0", key(a.key), a.value}
				}
			}
			accesses[i], wire = a, wire+testenv.Encode(command...)
		}
		called := time.Since(began)
		if err := conn.TryWrite(wire); err != nil {
			t.Error(err)
		}
		for _, a := range accesses {
			reply, err := conn.TryRead(testenv.Patience)
			if err != nil || reply.IsError() {
				t.Errorf("%+v gave %s, %v", a, reply, err)
				return history
			}
			history = append(history, porcupine.Operation{
				ClientId: client, Input: a, Output: reply.Text, Call: int64(called), Return: int64(time.Since(began)),
			})
		}
	}
	return history
}

// With all writes going through one proxy, its copies must not be told from Redis.
func TestOneProxyIsLinearizableWhileCopiesComeAndGo(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--tracking-table-max-keys", "1000")
	wall := e2e.Start(t, server.URL(), "timeout: 20s", "hot_keys: {replica_size: 256KB}", `rules: [{match: "item:*"}]`)
	forEach(wall.Dial(), "SET", "old")
	copyAll(t, wall, wall.Dial(), keys/8)
	histories, began, hits := make([][]porcupine.Operation, 6), time.Now(), wall.Count(status.ReplicaHit)
	var clients sync.WaitGroup
	for client := range histories {
		conn := wall.Dial()
		clients.Go(func() { histories[client] = play(t, conn, client, began) })
	}
	clients.Wait()
	var history []porcupine.Operation
	for _, part := range histories {
		history = append(history, part...)
	}
	if hits = wall.Count(status.ReplicaHit) - hits; hits < 100 {
		t.Fatalf("copies answered only %d of %d commands, so the history proves nothing", hits, len(history))
	}
	if result := porcupine.CheckOperationsTimeout(registers, history, time.Minute); result != porcupine.Ok {
		t.Fatal(result)
	}
	t.Logf("%d commands, %d from copies", len(history), hits)
}
