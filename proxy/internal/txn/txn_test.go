package txn

import (
	"strings"
	"testing"

	"seawall/internal/backend"
	"seawall/internal/backend/topology"
	"seawall/internal/base/command"
	"seawall/internal/test/testenv"
	"seawall/proxy/internal/proxytest"
)

func TestStateFollowsWhatRedisDoes(t *testing.T) {
	server := testenv.Redis(t)
	for _, script := range []string{
		"MULTI", "WATCH k", "WATCH k, UNWATCH", "WATCH k, MULTI, EXEC", "WATCH k, MULTI, DISCARD", "WATCH k, EXEC", "WATCH k, DISCARD",
		"WATCH k, MULTI, UNWATCH", "WATCH k, MULTI, GET, EXEC", "WATCH k, SET k v, MULTI, EXEC", "WATCH k, MULTI, EXEC now", "MULTI, MULTI",
		"MULTI now", "WATCH k, MULTI, SET k v",
	} {
		var state State
		conn := testenv.Dial(t, server.Addr)
		for line := range strings.SplitSeq(script, ", ") {
			spec, req := proxytest.Command(line)
			if !spec.Accepts(req) {
				spec = command.Unlisted
			}
			state.Confirm(spec, []byte(conn.Do(strings.Fields(line)...).Raw))
		}
		testenv.Dial(t, server.Addr).Do("SET", "k", "changed")
		open := strings.Contains(conn.Do("PING").Raw, "QUEUED")
		if !open {
			conn.Do("MULTI")
		}
		aborts := conn.Do("EXEC").Raw == "*-1\r\n"
		if want := (State{Open: open, Watching: aborts}); state != want {
			t.Errorf("after %s: %+v, and in Redis %+v", script, state, want)
		}
	}
}

type member struct{ releases *int }

func (m member) Release() { *m.releases++ }

func TestMembersOfAMultiThatRedisRefusedAreReleased(t *testing.T) {
	var releases int
	tx := Transaction[member]{State: State{Open: true}}
	tx.Add(member{&releases}, 100)
	if tx.Correct(State{Open: true}); releases != 0 || tx.Len() != 1 || tx.Bytes() < 100 {
		t.Fatalf("a confirmed MULTI: %d released, %d left", releases, tx.Len())
	}
	tx.Correct(State{Watching: true})
	if releases != 1 || tx.Len() != 0 || tx.Bytes() != 0 || tx.State != (State{Watching: true}) {
		t.Errorf("a refused MULTI: %d released, %+v", releases, tx)
	}
}

func TestTheFirstKeyFixesTheSlot(t *testing.T) {
	var s Shard
	for _, c := range []struct {
		command     string
		fits, fixed bool
	}{
		{"PING", true, false}, {"MGET a b", false, false}, {"MSET {u}1 a {u}2 b", true, true}, {"GET a", false, true},
		{"SPUBLISH a m", false, true}, {"SPUBLISH {u}c m", true, true},
	} {
		fits := s.FixSlot(proxytest.Command(c.command))
		if slot, fixed := s.Slot(); fits != c.fits || fixed != c.fixed || fixed && slot != topology.Slot([]byte("u")) {
			t.Errorf("%s: fits %v, slot %d", c.command, fits, slot)
		}
	}
}

func TestWatchingOnASecondNodeIsAConflict(t *testing.T) {
	var s Shard
	first := new(backend.Node)
	s.Watched(first, false)
	if s.Watched(first, true); s.Conflict || !s.WatchAsks {
		t.Fatalf("on one node: %+v", s)
	}
	if s.Watched(new(backend.Node), false); !s.Conflict || s.WatchNode != first {
		t.Errorf("on two: %+v", s)
	}
}

func TestResultsSkipPushes(t *testing.T) {
	results := ResultsOf([]byte("*3\r\n+OK\r\n>2\r\n+invalidate\r\n*1\r\n+k\r\n*1\r\n:1\r\n"))
	for _, want := range []struct {
		reply string
		index int
	}{{"+OK\r\n", 0}, {"*1\r\n:1\r\n", 2}, {"", 3}} {
		if reply, index := results.Next(); string(reply) != want.reply || index != want.index {
			t.Errorf("got %q at %d, want %+v", reply, index, want)
		}
	}
}
