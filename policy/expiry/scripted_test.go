package expiry

import (
	"fmt"
	"testing"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

func TestTTLsThatScriptsSetAreLearnedFromABoundedSample(t *testing.T) {
	conn, f, asked := testenv.Dial(t, testenv.Redis(t).Addr), new(Forecast), 0
	run := func(script string, keys, times int) map[int]int {
		var calls [][]string
		for i := range keys * times {
			calls = append(calls, []string{"EVAL", script + " return 0", "1", fmt.Sprint("key:", i%keys)})
		}
		conn.Pipeline(calls...)
		for _, call := range calls {
			f.Observe(0, command.Named("eval"), resp.NewRequest(call...), []byte(":0\r\n"), clock.Now())
		}
		asked = 0
		f.AskAfterScripts(func(_ int, key, _ []byte) ([]byte, error) {
			asked++
			return resp.AppendInt(nil, conn.Do("PTTL", string(key)).Int), nil
		}, clock.System{})
		return hoursAhead(f, clock.Now())
	}

	if got := run("redis.call('set', KEYS[1], 1, 'EX', 3600)", 50, 20); got[1] != 50 || asked != 50 {
		t.Errorf("50 keys, written 20 times each: %v after %d questions", got, asked)
	}
	if got := run("redis.call('persist', KEYS[1])", 50, 1); len(got) != 0 {
		t.Errorf("after PERSIST: %v", got)
	}
	// About 94 keys are sampled, so the bounds are five standard deviations away.
	if got := run("redis.call('set', KEYS[1], 1, 'EX', 7200)", 3000, 2); got[2] < 1500 || got[2] > 4800 || asked > mostScripted {
		t.Errorf("3,000 keys: %v after %d questions", got, asked)
	}
}

func TestNotingAScriptAllocatesNothing(t *testing.T) {
	f, req, spec := new(Forecast), resp.NewRequest("EVALSHA", "0", "2", "a", "b"), command.Named("evalsha")
	if allocations := testing.AllocsPerRun(100, func() { f.Observe(0, spec, req, []byte(":1\r\n"), clock.Start) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
