package bigkey

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

// traffic sends commands to a real Redis, and shows them to a tracker as the proxy does.
type traffic struct {
	*Tracker
	clock     *stoppedClock
	conn, own *testenv.Conn
}

func newTraffic(t *testing.T, addr string) *traffic {
	tracker, clk := newTestTracker()
	r := &traffic{tracker, clk, testenv.Dial(t, addr), testenv.Dial(t, addr)}
	r.conn.Do("FLUSHALL")
	return r
}

func commandOf(args []string, reply string) *Command {
	req := resp.NewRequest(args...)
	return &Command{Spec: command.Lookup(req), Request: req, Reply: []byte(reply)}
}

func (r *traffic) do(line string, more ...string) {
	args := append(strings.Fields(line), more...)
	r.Replied(commandOf(args, r.conn.Do(args...).Raw))
}

func (r *traffic) ask(db int, _, request []byte) ([]byte, error) {
	r.own.Do("SELECT", strconv.Itoa(db))
	r.own.Write(string(request))
	return []byte(r.own.Read().Raw), nil
}

func elements(count, size int) []string {
	return slices.Repeat([]string{strings.Repeat("x", size)}, count)
}

func TestARowFollowsWhatIsDoneToItsKey(t *testing.T) {
	server := testenv.Redis(t)
	for line, want := range map[string][]string{
		"LTRIM feed 0 9":    nil,
		"LTRIM feed 0 199":  {"feed list 2000 200"},
		"LPOP feed 150":     {"feed list 1500 150"},
		"RPOP feed 300":     nil,
		"LRANGE feed 0 9":   {"feed list 3000 300"},
		"LRANGE feed 5 1":   {"feed list 3000 300"},
		"RENAME feed old":   {"old list 3000 300"},
		"RENAME feed feed":  {"feed list 3000 300"},
		"RENAME small feed": nil,
		"MOVE feed 1":       {"feed list 3000 300"},
		"DEL other feed":    nil,
		"FLUSHDB":           nil,
		"SWAPDB 0 1":        nil,
		"SWAPDB 2 1":        {"feed list 3000 300"},

		"RENAMENX feed small":                             {"feed list 3000 300"},
		"EVAL return(redis.call('del',KEYS[1])) 1 feed":   nil,
		"EVAL return(redis.call('set',KEYS[1],1)) 1 feed": nil,
		"EVAL return(1) 1 feed":                           {"feed list 3000 300"},
	} {
		t.Run(line, func(t *testing.T) {
			r := newTraffic(t, server.Addr)
			r.do("SET small v")
			r.do("RPUSH feed", elements(300, 10)...)
			r.do(line)
			r.Recheck(r.ask)
			expectReport(t, r.Tracker, want...)
		})
	}
}

func TestSizesAreThoseOfTheContentInBothProtocols(t *testing.T) {
	server := testenv.Redis(t)
	var pairs []string
	for i := range 200 {
		pairs = append(pairs, strconv.Itoa(100+i), strconv.Itoa(1000+i))
	}
	for _, protocol := range []string{"2", "3"} {
		r := newTraffic(t, server.Addr)
		r.conn.Do("HELLO", protocol)
		r.do("HSET cart", pairs...)
		r.do("ZADD ranks", pairs...)
		r.conn.Do(append([]string{"RPUSH", "albums"}, elements(20, 100_000)...)...)
		for _, read := range []string{"HGETALL cart", "HKEYS cart", "HLEN cart", "ZRANGE ranks 0 -1 WITHSCORES", "LRANGE albums 0 -1"} {
			r.do(read)
		}
		r.do("APPEND page", strings.Repeat("x", 29_000))
		expectReport(t, r.Tracker, "albums list 2000000 20", "page string 29000 0", "cart hash 1400 200", "ranks zset 1400 200")
		for _, key := range r.Snapshot() {
			if key.Estimated {
				t.Errorf("%s was read whole, and is said to be estimated", key.Key)
			}
		}
	}
}

func TestOneLargeElementDoesNotMakeAQueueBig(t *testing.T) {
	r := newTraffic(t, testenv.Redis(t).Addr)
	r.do("RPUSH jobs", elements(50, 10)...)
	r.do("RPUSH jobs", elements(1, 100_000)...)
	expectReport(t, r.Tracker)
}

func TestAKeyThatCannotBeMeasuredAgainIsSaidToHaveChanged(t *testing.T) {
	r := newTraffic(t, testenv.Redis(t).Addr)
	r.do("RPUSH feed", elements(300, 10)...)
	r.do("LPOP feed")
	r.Recheck(func(int, []byte, []byte) ([]byte, error) { return []byte("-NOAUTH\r\n"), nil })
	r.clock.now = r.clock.now.Add(time.Minute)
	if got := r.Snapshot()[0]; !got.Changed || got.Elements != 300 {
		t.Errorf("%+v", got)
	}
	r.Recheck(r.ask)
	r.Recheck(func(int, []byte, []byte) ([]byte, error) { panic("asked without a doubt") })
	if got := r.Snapshot()[0]; got.Changed || !got.Estimated || got.Elements != 299 {
		t.Errorf("%+v", got)
	}
}

func TestAQuietKeyLeavesWhenItIsGoneFromRedis(t *testing.T) {
	r := newTraffic(t, testenv.Redis(t).Addr)
	for _, key := range []string{"deleted", "kept", "replaced"} {
		r.do("RPUSH "+key, elements(300, 10)...)
	}
	r.conn.Pipeline([]string{"DEL", "deleted"}, []string{"SET", "replaced", "v"})
	r.clock.now = r.clock.now.Add(quietAfter)
	r.Recheck(r.ask)
	r.Recheck(func(int, []byte, []byte) ([]byte, error) { panic("asked again at once") })
	expectReport(t, r.Tracker, "kept list 3000 300")
}

func TestAWriteDuringARecheckIsNotLost(t *testing.T) {
	r := newTraffic(t, testenv.Redis(t).Addr)
	r.do("RPUSH feed", elements(300, 10)...)
	r.do("LPOP feed")
	r.Recheck(func(db int, key, request []byte) ([]byte, error) {
		defer r.do("LTRIM feed 0 9")
		return r.ask(db, key, request)
	})
	r.Recheck(r.ask)
	expectReport(t, r.Tracker)
}

func TestTheStartOfAStreamedMGetShowsItsBigValue(t *testing.T) {
	tracker, _ := newTestTracker()
	keys := append(append([]string{"MGET"}, slices.Repeat([]string{"absent"}, 1500)...), "big", "later")
	c := commandOf(keys, "*1502\r\n"+strings.Repeat("$-1\r\n", 1500)+"$900000\r\nvvv")
	c.Unseen, c.ReplySize = true, 1<<20
	if allocations := testing.AllocsPerRun(10, func() { tracker.Replied(c) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
	if size := tracker.Bytes(c.hash(1501, 0)); size != 900000 {
		t.Errorf("the big value has %d bytes", size)
	}
	if key, _ := tracker.suspects.take(); key.name != "later" || len(tracker.suspects.keys) > 0 {
		t.Errorf("Redis is to be asked about %q and %d more", key.name, len(tracker.suspects.keys))
	}
}

func TestFollowingCommandsAllocatesNothing(t *testing.T) {
	tracker, _ := newTestTracker()
	commands := []*Command{
		commandOf([]string{"RPUSH", "feed", "a"}, ":500\r\n"), commandOf([]string{"LPOP", "feed"}, "$1\r\na\r\n"),
		commandOf([]string{"LRANGE", "feed", "0", "0"}, "*1\r\n$1\r\na\r\n"), commandOf([]string{"RENAME", "feed", "old"}, "+OK\r\n"),
	}
	if allocations := testing.AllocsPerRun(100, func() {
		for _, c := range commands {
			tracker.Replied(c)
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
