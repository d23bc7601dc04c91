package copies

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/hotkey"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/testenv"
	"seawall/policy"
)

func parse(line string) (*command.Spec, *resp.Request) {
	req := resp.NewRequest(strings.Split(line, " ")...)
	return command.Lookup(req), req
}

func keep(kept *hotkey.Refill, line string) (_ *hotkey.Refill, acknowledgement []byte) {
	spec, req := parse(line)
	w := &policy.Write{Spec: spec, Request: req, Position: 1, Store: policy.ReadStore(spec, req), Now: clock.Start}
	if !Keepable(kept, w) {
		return kept, nil
	}
	next := Refilled(kept, w, true)
	return &next, Acknowledgement(kept, &next, w)
}

// unordered renders the replies whose order Redis does not promise.
func unordered(frame string) []string {
	return slices.Sorted(slices.Values(strings.Split(frame, "\r\n")))
}

func TestAKeptRefillAnswersAsRedisWould(t *testing.T) {
	server, choices := testenv.Redis(t), rand.New(rand.NewPCG(1, 2))
	ranges := []string{"EXISTS k", "LRANGE k 0 -1"}
	for range 50 {
		ranges = append(ranges, "LRANGE k "+strconv.Itoa(choices.IntN(15)-7)+" "+strconv.Itoa(choices.IntN(15)-7))
	}
	for _, protocol := range []string{"2", "3"} {
		conn := testenv.Dial(t, server.Addr)
		conn.Do("HELLO", protocol)
		for _, c := range []struct{ writes, reads []string }{
			{[]string{"SET k v"}, []string{"GET k", "EXISTS k", "TTL k", "PTTL k"}},
			{[]string{"SET k "}, []string{"GET k", "EXISTS k"}},
			{[]string{"SETEX k 1000 v"}, []string{"GET k"}},
			{[]string{"SETNX k v", "EXPIRE k 1000"}, []string{"GET k"}},
			{[]string{"HSET k a 1 b 2", "HMSET k c ", "PEXPIRE k 900000"}, []string{"HGET k a", "HGET k c", "HMGET k b none c", "HGETALL k", "HKEYS k", "HVALS k"}},
			{[]string{"SADD k a b c"}, []string{"SMEMBERS k", "EXISTS k"}},
			{[]string{"RPUSH k a b c d e"}, ranges},
			{[]string{"LPUSH k a b c d e"}, ranges},
			{[]string{"RPUSH k a b", "RPUSH k c", "LPUSH k d e"}, ranges},
			{[]string{"SADD k a b", "SADD k b c"}, []string{"SMEMBERS k"}},
			{[]string{"SADD k a a b"}, []string{"SMEMBERS k"}},
			{[]string{"HSET k a 1 a 2", "HSET k a 3 b 4"}, []string{"HGETALL k"}},
		} {
			conn.Do("DEL", "k")
			var kept *hotkey.Refill
			for _, line := range c.writes {
				var got []byte
				if kept, got = keep(kept, line); string(got) != conn.Do(strings.Split(line, " ")...).Raw {
					t.Errorf("%s of %q was acknowledged with %q", line, c.writes, got)
				}
			}
			for _, line := range c.reads {
				spec, req := parse(line)
				field := 0
				if spec.Name == "hget" {
					field = 2
				}
				got, want := string(Answer(kept, spec, req, field, protocol == "3", clock.Start)), conn.Do(strings.Fields(line)...).Raw
				if got != want && (spec.Name == "lrange" || spec == command.HMGet || !slices.Equal(unordered(got), unordered(want))) {
					t.Errorf("%s after %q: %q, and Redis says %q", line, c.writes, got, want)
				}
			}
		}
	}
}

func TestOnlyAPlainRefillIsKept(t *testing.T) {
	for _, line := range []string{"SET k v XX", "SET k v GET", "SET k v EX none", "INCR k", "APPEND k v", "HSET k a 1 b", "ZADD k 1 a", "DEL k"} {
		if _, acknowledgement := keep(nil, line); acknowledgement != nil {
			t.Errorf("%s was acknowledged with %q", line, acknowledgement)
		}
	}
}

func TestACollectionIsKeptWholeOrNotAtAll(t *testing.T) {
	kept, _ := keep(nil, "RPUSH k"+strings.Repeat(" v", maxKeptElements+1))
	if _, acknowledgement := keep(kept, "RPUSH k v"); len(kept.Members) != maxKeptElements+1 || acknowledgement != nil {
		t.Fatalf("%d members were kept, and one more got %q", len(kept.Members), acknowledgement)
	}
}
