package fault_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// step is a command on one key. A missing key holds 0.
type step struct {
	command string
	value   int64
}

var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		held, got := state.(int64), output.(int64)
		switch s := input.(step); s.command {
		case "SET":
			return true, s.value
		case "INCR":
			return got == held+1, got
		case "DEL":
			return (got == 1) == (held != 0), int64(0)
		}
		return got == held, held
	},
}

// record has each connection send random commands on the key, and returns what they saw.
func record(t *testing.T, conns []*testenv.Conn, key string, round int) []porcupine.Operation {
	var mu sync.Mutex
	var history []porcupine.Operation
	var clients sync.WaitGroup
	began := time.Now()
	for client, conn := range conns {
		clients.Go(func() {
			choices := random(round*len(conns) + client)
			for i := range 100 {
				s, args := step{command: "GET"}, []string{key}
				switch choice := choices.IntN(100); {
				case choice < 12:
					s = step{"SET", int64(client+1)<<40 | int64(i)<<20}
					args = append(args, strconv.FormatInt(s.value, 10))
				case choice < 20:
					s.command = "INCR"
				case choice < 22:
					s.command = "DEL"
				}
				called := time.Since(began)
				reply, err := conn.TryDo(append([]string{s.command}, args...)...)
				returned := time.Since(began)
				if err != nil || reply.IsError() {
					t.Errorf("%s gave %s, %v", s.command, reply, err)
					return
				}
				got, _ := strconv.ParseInt(reply.Text, 10, 64)
				mu.Lock()
				history = append(history, porcupine.Operation{ClientId: client, Input: s, Output: got, Call: int64(called), Return: int64(returned)})
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	return history
}

func TestHotUndeclaredKeysAreLinearizable(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	walls := []*e2e.Wall{e2e.Start(t, server.URL(), patient, e2e.EasilyHot), e2e.Start(t, server.URL(), patient, e2e.EasilyHot)}
	conns := []*testenv.Conn{testenv.Dial(t, server.Addr), testenv.Dial(t, server.Addr)}
	for i := range 10 {
		conns = append(conns, walls[i%2].Dial())
	}
	operations, shared := 0, func() int { return min(walls[0].Count(status.SharedRead), walls[1].Count(status.SharedRead)) }
	for round := 0; round < rounds(4) || shared() == 0; round++ {
		if round > rounds(100) {
			t.Fatal("no read was shared, so the histories prove nothing")
		}
		key := fmt.Sprint("counter:", round%2)
		conns[0].Do("DEL", key)
		history := record(t, conns, key, round)
		if result := porcupine.CheckOperationsTimeout(register, history, time.Minute); result != porcupine.Ok {
			t.Fatalf("round %d of seed %d: %s", round, *seed, result)
		}
		operations += len(history)
	}
	t.Logf("%d operations, with at least %d shared reads in each proxy", operations, shared())
}

func TestCheckerFindsThatCopiesAreNotLinearizableWithoutInvalidations(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, dropInvalidations(t, server), patient, e2e.EasilyHot, `rules: [{match: "k", wait: 0}]`)
	conns, round := []*testenv.Conn{testenv.Dial(t, server.Addr), wall.Dial(), wall.Dial()}, 0
	testenv.Eventually(t, "the checker to object", func() bool {
		round++
		conns[1].Do("DEL", "k")
		return !porcupine.CheckOperations(register, record(t, conns, "k", round))
	})
}
