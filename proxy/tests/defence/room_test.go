package defence

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// roomsKey is in the one slot that the room owns.
const roomsKey = "{39296}"

func newRoomStage(t *testing.T, config ...string) (s *stage, front, room *testenv.Conn) {
	s = newStage(t, append(config, products(), e2e.WithRoom(t))...)
	return s, testenv.Dial(t, s.Front), testenv.Dial(t, s.Room)
}

// crowd takes the lease of product:1, and has a crowd ask for it.
func (s *stage) crowd() {
	s.expect(s.conn, "GET product:1", null)
	s.park(3, "product:1")
}

func TestAClusterClientWithASmallPoolAndANestedLoaderLoadsOnce(t *testing.T) {
	t.Parallel()
	for name, backend := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return testenv.Redis(t, "--requirepass", "secret").URL() },
		"a cluster":  func(t *testing.T) string { return testenv.Cluster(t, 3, 0).Primaries[0].URL() },
		"Sentinel":   func(t *testing.T) string { return testenv.Sentinel(t, testenv.SentinelOptions{}).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			wall := e2e.Start(t, backend(t), "timeout: 20s", products(), e2e.WithRoom(t))
			options := &redis.ClusterOptions{Addrs: []string{wall.Front}, PoolSize: 4, ReadTimeout: testenv.Patience, PoolTimeout: testenv.Patience}
			if name == "one server" {
				options.Password = "secret"
			}
			client := redis.NewClusterClient(options)
			defer client.Close()
			const callers = 50
			var loads atomic.Int64
			var done sync.WaitGroup
			for range callers {
				done.Go(func() {
					err := client.Get(t.Context(), "product:1").Err()
					if errors.Is(err, redis.Nil) {
						loads.Add(1)
						_ = testenv.Run(func(t testenv.T) {
							testenv.Eventually(t, "the crowd to move", func() bool { return wall.Count(status.LeaseRedirected) >= callers-3 })
						})
						client.Get(t.Context(), "settings")
						err = client.Set(t.Context(), "product:1", "row", hour).Err()
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			if done.Wait(); loads.Load() > 3 {
				t.Errorf("%d loads", loads.Load())
			}
		})
	}
}

func TestALoaderThatIsStuckInTheRoomIsReplaced(t *testing.T) {
	s, front, room := newRoomStage(t)
	for _, key := range []string{"product:outer", "product:inner"} {
		s.expect(s.Dial(), "GET "+key, null)
		s.park(3, key)
		e2e.ExpectError(t, front.Do("GET", key), "ASK")
		room.Send("GET", key)
	}
	s.AwaitParked(8)
	s.run(s.conn, "SET product:inner row")
	s.expectAll([]*testenv.Conn{room}, null)
	s.expectAll([]*testenv.Conn{room}, "row")
}

func TestAReadIsNotRedirectedWhereItsCallerCouldNotFollow(t *testing.T) {
	for name, c := range map[string]struct {
		library, line string
		moves         bool
	}{
		"alone":                  {"jedis", "GET product:1", true},
		"in Jedis's pipeline":    {"jedis", "GET product:1; GET other", false},
		"in an unknown one":      {"other", "GET other; GET product:1", false},
		"among Lettuce's reads":  {"Lettuce(spring)", "GET product:1; SET other v; GET other", true},
		"among ioredis's reads":  {"ioredis", "GET product:1; GET other", true},
		"beside ioredis's write": {"ioredis", "GET product:1; SET other v", false},
		"before its own write":   {"Lettuce", "GET product:1; APPEND product:1 x", false},
	} {
		t.Run(name, func(t *testing.T) {
			s, front, _ := newRoomStage(t)
			front.Do("CLIENT", "SETINFO", "LIB-NAME", c.library)
			s.crowd()
			pipeline := ""
			for _, command := range commands(c.line) {
				pipeline += testenv.Encode(command...)
			}
			front.Write(pipeline)
			testenv.Eventually(t, "a decision", func() bool {
				return s.Count(status.LeaseRedirected)+s.Count(status.LeaseParked)+s.Count(status.LeaseSettled) > 3
			})
			if c.moves {
				e2e.Expect(t, front.Read(), "(error) ASK 0 "+s.Room)
				return
			}
			s.run(s.conn, "SET product:1 row")
			for range commands(c.line) {
				if reply := front.Read(); reply.IsError() {
					t.Error(reply)
				}
			}
		})
	}
}

func TestWhatIsSentToBothNodesAddsUp(t *testing.T) {
	s, front, room := newRoomStage(t)
	s.run(s.direct, "CONFIG SET notify-keyspace-events E$")
	listeners := []*testenv.Conn{testenv.Dial(t, s.Front), testenv.Dial(t, s.Room)}
	for _, listener := range listeners {
		s.run(listener, "SUBSCRIBE __keyevent@0__:set")
		s.run(listener, "SUBSCRIBE news")
	}
	s.run(front, "SET a 1; SET "+roomsKey+" 2; PUBLISH news end")
	for i, key := range []string{"a", roomsKey} {
		e2e.Expect(t, listeners[i].Read(), "[message __keyevent@0__:set "+key+"]")
		e2e.Expect(t, listeners[i].Read(), "[message news end]")
	}
	for line, want := range map[string][2]string{
		"KEYS a*": {"[a]", "[]"}, "KEYS " + roomsKey + "*": {"[]", "[" + roomsKey + "]"}, "SCAN 0 MATCH a": {"[0 [a]]", "[0 []]"}, "DBSIZE": {"2", "0"},
		"PUBSUB NUMSUB news": {"[news 2]", "[news 0]"}, "PUBSUB CHANNELS n*": {"[news]", "[]"}, "ASKING": {"OK", "OK"},
		"CLUSTER KEYSLOT " + roomsKey: {"16383", "16383"},
	} {
		s.expect(front, line, want[0])
		s.expect(room, line, want[1])
	}
	for conn, keys := range map[*testenv.Conn]int{front: 1, room: 0} {
		if info := conn.Do("INFO").Text; !strings.Contains(info, "cluster_enabled:1") || strings.Count(info, "db0:keys=2") != keys {
			t.Errorf("INFO gives:\n%s", info)
		}
	}
}

func TestProxiesBehindOneAddressDescribeOneCluster(t *testing.T) {
	const advertise = "advertise: cache.test:7000"
	s, front, _ := newRoomStage(t, advertise)
	slots := front.Do("CLUSTER", "SLOTS").String()
	s.expect(testenv.Dial(t, e2e.Start(t, s.redis.URL(), advertise, e2e.WithRoom(t)).Room), "CLUSTER SLOTS", slots)
	if !strings.Contains(slots, "cache.test 7000") || !strings.Contains(slots, "cache.test 7001") {
		t.Errorf("CLUSTER SLOTS gives %s", slots)
	}
}

func TestAStrangerLearnsNothingOnTheClusterPorts(t *testing.T) {
	t.Parallel()
	wall := e2e.Start(t, testenv.Redis(t, "--requirepass", "secret").URL(), e2e.WithRoom(t))
	for _, line := range []string{"CLUSTER SLOTS", "DBSIZE", "ASKING"} {
		e2e.ExpectError(t, testenv.Dial(t, wall.Room).Do(strings.Fields(line)...), "NOAUTH")
	}
}
