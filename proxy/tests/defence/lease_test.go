package defence

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestFiveHundredReadersCauseOneLoad(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "GET product:1", null)
	readers := s.park(499, "product:1")
	s.run(s.conn, "SET product:1 row EX 600")
	s.expectAll(readers, "row")
	s.expectCount(status.LeaseRefilled, 499)
	if totals := s.Totals(); totals.Loads != 1 || totals.Hits != 499 || totals.Parked != 0 {
		t.Errorf("%d loads, %d hits, %d parked", totals.Loads, totals.Hits, totals.Parked)
	}
}

func TestARefillByAnyRouteReleasesTheWaiters(t *testing.T) {
	s := newStage(t, products())
	for family, refill := range map[string]string{
		"nx": "SET KEY row NX EX 600", "mset": "MSET other v KEY row", "multi": "MULTI; SETEX KEY 600 row; EXEC",
		"script": "EVAL return(redis.call('set',KEYS[1],'row')) 1 KEY", "unnamed": "EVAL return(redis.call('set','KEY','row')) 0",
		"rename": "SET other row; RENAME other KEY", "direct": "SET KEY row",
	} {
		key, writer := "product:"+family, s.conn
		s.expect(s.conn, "GET "+key, null)
		readers, symfony := s.park(3, key), s.Dial()
		parked := s.Count(status.LeaseParked)
		symfony.Send("MGET", key)
		if s.AwaitParked(parked + 1); family == "direct" {
			writer = s.direct
		}
		s.run(writer, withKey(refill, key))
		s.expectAll(readers, "row")
		e2e.Expect(t, symfony.Read(), "[row]")
	}
}

func TestAClosedHoldersLeaseGoesToAWaiterThatIsStillConnected(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "GET product:1", null)
	readers := s.park(20, "product:1")
	for _, conn := range readers[:19] {
		conn.Close()
	}
	s.AwaitCount(status.LeaseAbandoned, 19)
	s.conn.Close()
	s.expectAll(readers[19:], null)
	s.expectCount(status.LeaseSecondReader, 1)
}

func TestALoaderThatChecksAgainUnderItsOwnLockDoesNotWaitForItself(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "GET product:1", null)
	readers := s.park(5, "product:1")
	s.expect(s.conn, "SET lock:product:1 me NX EX 10; GET product:1", null)
	s.run(s.conn, "SET product:1 row")
	s.expectAll(readers, "row")
}

func TestADeadHolderStrandsNobody(t *testing.T) {
	s := newStage(t, productsWaiting("200ms"))
	s.expect(s.conn, "GET product:1", null)
	s.conn.Close()
	readers := []*testenv.Conn{s.Dial(), s.Dial(), s.Dial()}
	for _, conn := range readers {
		conn.Send("GET", "product:1")
	}
	s.expectAll(readers, null)
}

func TestNoReadIsParkedInATransactionOrUnderTracking(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "GET product:1", null)
	for line, want := range map[string]string{
		"MULTI; GET product:1; EXEC": "[(nil)]", "WATCH other; GET product:1": null,
		"HELLO 3; CLIENT TRACKING ON; GET product:1": null,
	} {
		s.expect(s.Dial(), line, want)
	}
	s.expectCount(status.LeaseParked, 0)
}

func TestAWaiterGetsOnlyWhatItsOwnUserMayRead(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "GET product:1", null)
	waiter := s.dialAs("guest", "~* +@all")
	waiter.Send("GET", "product:1")
	s.AwaitParked(1)
	s.run(s.direct, "ACL SETUSER guest resetkeys")
	s.run(s.conn, "SET product:1 row")
	e2e.ExpectError(t, waiter.Read(), "NOPERM")
}

func TestCallersThatShareOneConnectionGetTheRefillSentOnIt(t *testing.T) {
	s := newStage(t, products())
	const callers = 1000 // who buy 25 s of waiting
	s.conn.Write(strings.Repeat(testenv.Encode("GET", "product:1"), callers) + testenv.Encode("INCR", "visits"))
	e2e.Expect(t, s.conn.Read(), null)
	s.await(s.direct, "GET visits", "1")
	s.AwaitParked(1)
	s.conn.Send("SET", "product:1", "row")
	for range callers - 1 {
		e2e.Expect(t, s.conn.Read(), "row")
	}
	e2e.Expect(t, s.conn.Read(), "1")
	e2e.Expect(t, s.conn.Read(), "OK")
}

// stampede has callers read a key through a pool, each refilling it after load if it gets nil. It returns the loads.
func (s *stage) stampede(poolSize, callers int, key string, load func()) int {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, PoolSize: poolSize, ReadTimeout: testenv.Patience, PoolTimeout: testenv.Patience})
	defer client.Close()
	var loads atomic.Int64
	var done sync.WaitGroup
	for range callers {
		done.Go(func() {
			err := client.Get(s.t.Context(), key).Err()
			if errors.Is(err, redis.Nil) {
				loads.Add(1)
				load()
				err = client.Set(s.t.Context(), key, "row", hour).Err()
			}
			if err != nil {
				s.t.Error(err)
			}
		})
	}
	done.Wait()
	return int(loads.Load())
}

func (s *stage) untilParked(n int) func() {
	return func() {
		_ = testenv.Run(func(t testenv.T) {
			testenv.Eventually(t, "waiters", func() bool { return s.Count(status.LeaseParked) >= n })
		})
	}
}

func TestAPoolWithRoomLoadsAtMostTwice(t *testing.T) {
	s := newStage(t, products())
	if loads := s.stampede(60, 50, "product:1", s.untilParked(48)); loads > 2 {
		t.Errorf("%d loads", loads)
	}
}

func TestAnExhaustedPoolIsLetGoWithoutErrors(t *testing.T) {
	s := newStage(t, productsWaiting("300ms"))
	s.stampede(4, 100, "product:1", func() {})
	s.expect(s.direct, "GET product:1", "row")
}

func TestAnApplicationWhosePoolRunsOutIsToldOfTheWaitingRoom(t *testing.T) {
	s := newStage(t, products())
	testenv.Eventually(t, "the advice", func() bool {
		s.run(s.conn, "DEL product:1")
		s.stampede(4, 100, "product:1", func() {})
		return strings.Contains(s.Explain(0, []byte("product:1")).Family.Advice, "spring.data.redis.cluster.nodes")
	})
}

func TestUndeclaredKeysAreNeverParked(t *testing.T) {
	s := newStage(t)
	for i := range 50 {
		s.run(s.conn, fmt.Sprintf("GET user:%d", i))
		s.run(s.conn, fmt.Sprintf("SET user:%d row", i))
	}
	for range 5 {
		s.expect(s.Dial(), "GET user:100", null)
	}
	s.expectCount(status.LeaseParked, 0)
}

func TestAParkedReadNeverSeesALaterWriteThatIsNoRefill(t *testing.T) {
	s := newStage(t, products())
	for i, write := range []string{"APPEND KEY x", "GETSET KEY x", "SET KEY x NX", "SETRANGE KEY 0 x", "SETBIT KEY 0 1", "INCR KEY", "EVAL return(redis.call('append',KEYS[1],'x')) 1 KEY"} {
		key := fmt.Sprint("product:", i)
		s.expect(s.conn, "GET "+key, null)
		reader := s.park(1, key)[0]
		reader.Send(strings.Fields(withKey(write, key))...)
		e2e.Expect(t, reader.Read(), null)
	}
}

// A proxy that has never seen a key cannot tell whether it is cold or has just been deleted, so it asks Redis.
func TestAKeyThatIsNewToTheProxyIsLoadedAgainOnlyAfterADeleteByAnotherRoute(t *testing.T) {
	for route, want := range map[string]int{"direct": 1, "proxy": 0} {
		t.Run(route, func(t *testing.T) {
			s := newStage(t, products())
			s.run(map[string]*testenv.Conn{"direct": s.direct, "proxy": s.conn}[route], "DEL product:2")
			s.awaitCheckOfDeletes()
			s.expect(s.conn, "GET product:1", null)
			waiters := s.park(3, "product:1")
			s.run(s.conn, "SET product:1 old")
			if misses := countMisses(waiters); misses != want {
				t.Errorf("%d waiters got the miss, want %d", misses, want)
			}
		})
	}
}

func TestADeleteJustBeforeTheFirstMissOfAKeyIsFoundWhileItsReadersWait(t *testing.T) {
	s := newStage(t, products())
	s.run(s.direct, "SET product:1 old; DEL product:1")
	s.expect(s.conn, "GET product:1", null)
	waiters := s.park(3, "product:1")
	s.awaitCheckOfDeletes()
	polls := s.redis.Calls("get")
	testenv.Eventually(t, "a waiter to come back", func() bool { return s.redis.Calls("get") > polls+1 })
	s.run(s.conn, "SET product:1 old")
	if misses := countMisses(waiters); misses != 1 {
		t.Errorf("%d waiters got the miss, want 1", misses)
	}
}

func TestAFieldThatIsNewToTheProxyIsLoadedAgainAfterItsHDEL(t *testing.T) {
	s := newStage(t, products())
	s.run(s.direct, "HSET product:1 f old")
	s.run(s.conn, "HDEL product:1 f")
	s.expect(s.conn, "HGET product:1 f", null)
	waiter := s.Dial()
	waiter.Send("HGET", "product:1", "f")
	s.AwaitParked(1)
	s.run(s.conn, "HSET product:1 f old")
	e2e.Expect(t, waiter.Read(), null)
}

// Redis reports no delete of a key that has expired.
func TestADeleteByAnotherRouteJustAfterAnExpiryHasTheKeyLoadedAgain(t *testing.T) {
	for _, c := range []struct{ read, fill, missing string }{
		{"GET product:1", "SET product:1 old", null},
		{"HGETALL product:1", "HSET product:1 f old", "[]"}, // its last value answers all but one reader
	} {
		t.Run(c.read, func(t *testing.T) {
			s := newStage(t, products("early_refresh: "+fmt.Sprint(c.missing != null)))
			s.run(s.direct, "DEL product:2") // Redis's count names no key
			s.awaitCheckOfDeletes()
			s.expect(s.conn, c.read, c.missing)
			testenv.Eventually(t, "a copy that lasts until the key expires", func() bool {
				s.run(s.conn, c.fill+"; PEXPIRE product:1 300")
				for range 5 {
					s.run(s.conn, c.read)
				}
				return strings.HasPrefix(s.Explain(0, []byte("product:1")).Copy, "a current")
			})
			s.await(s.direct, "EXISTS product:1", "0")
			s.expect(s.conn, c.read, c.missing)
			waiter := s.Dial()
			waiter.Send(strings.Fields(c.read)...)
			s.AwaitParked(1)
			s.run(s.conn, c.fill+"; EXPIRE product:1 600")
			e2e.Expect(t, waiter.Read(), c.missing)
		})
	}
}

// awaitCheckOfDeletes returns once the proxy has read Redis's count of them. Each check begins with a PING.
func (s *stage) awaitCheckOfDeletes() {
	pings := s.redis.Calls("ping")
	testenv.Eventually(s.t, "two checks", func() bool { return s.redis.Calls("ping") >= pings+2 })
}

func countMisses(waiters []*testenv.Conn) (misses int) {
	for _, waiter := range waiters {
		if waiter.Read().String() == null {
			misses++
		}
	}
	return misses
}

// The update deletes the key, the only loader reads the old row, and then the update commits.
func TestOneWaiterLoadsAgainAfterADeleteByAnyRoute(t *testing.T) {
	for name, c := range map[string]struct {
		read, refill string
		direct       bool
		misses       int
	}{
		"a string":                {"GET KEY", "SET KEY old", false, 1},
		"deleted elsewhere":       {"GET KEY", "SET KEY old", true, 1},
		"a field":                 {"HGET KEY f", "HSET KEY f old", false, 1},
		"a hash, from elsewhere":  {"HGETALL KEY", "HSET KEY f old; EXPIRE KEY 600", true, 1},
		"a list":                  {"LRANGE KEY 0 -1", "RPUSH KEY old; EXPIRE KEY 600", false, 0},
		"a list that is replaced": {"LRANGE KEY 0 -1", "DEL KEY; RPUSH KEY old; RPUSH KEY older; EXPIRE KEY 600", true, 1},
		"a refill with NX":        {"GET KEY", "SET KEY old NX", false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, products())
			read, refill := withKey(c.read, "product:1"), withKey(c.refill, "product:1")
			missing := s.run(s.conn, read).String()
			s.run(s.conn, refill)
			s.run(map[bool]*testenv.Conn{false: s.Dial(), true: s.direct}[c.direct], "DEL product:1")
			s.await(s.conn, read, missing)
			waiters := []*testenv.Conn{s.Dial(), s.Dial(), s.Dial()}
			for _, waiter := range waiters {
				waiter.Send(strings.Fields(read)...)
			}
			s.AwaitParked(len(waiters))
			s.run(s.conn, refill)
			misses := 0
			for _, waiter := range waiters {
				if waiter.Read().String() == missing {
					misses++
				}
			}
			if misses != c.misses {
				t.Errorf("%d waiters got the miss, want %d", misses, c.misses)
			}
		})
	}
}

func TestTheLastValueBridgesARefillAfterADeleteOrAnExpiry(t *testing.T) {
	s := newStage(t, products("stale: 1m"))
	s.run(s.conn, "DEL other") // which waits until the user's rights are known, as MGET needs them
	for key, removal := range map[string]string{"product:deleted": "DEL product:deleted", "product:expired": "PEXPIRE product:expired 1"} {
		s.run(s.conn, "SET "+key+" old")
		s.Heat(s.conn, "GET", key)
		s.run(s.conn, removal)
		s.await(s.direct, "EXISTS "+key, "0")
		s.expect(s.conn, "GET "+key, null)
		other := s.Dial()
		s.expect(other, "GET "+key, "old")
		s.expect(other, "MGET "+key+" user:1", "[old (nil)]")
		s.expect(other, "WATCH "+key+"; GET "+key, null)
		s.run(s.conn, "SET "+key+" new")
		if key == "product:deleted" { // that refill may have read its row before the update's commit
			s.expect(s.Dial(), "GET "+key, null)
		}
		s.expect(s.Dial(), "GET "+key, "new")
	}
}

func TestAHotKeyIsRefreshedByOneReaderBeforeItExpires(t *testing.T) {
	for _, read := range []string{"GET KEY", "MGET KEY", "MGET user:1 KEY"} {
		t.Run(read, func(t *testing.T) {
			s, attempt := newStage(t, e2e.EasilyHot, products()), 0
			s.run(s.conn, "SET user:1 row")
			// A busy machine can sleep through the moment, and the family then backs off: each attempt has a new one.
			testenv.Eventually(t, "an early nil", func() bool {
				attempt++
				key, before := "product"+strings.Repeat(":more", attempt)+":1", s.Count(status.RefreshedEarly)
				s.run(s.conn, withKey(read, key))
				s.run(s.conn, "SET "+key+" row PX 1000")
				for missed := false; !missed; {
					missed = strings.Contains(s.run(s.conn, withKey(read, key)).String(), null)
				}
				return s.Count(status.RefreshedEarly) == before+1 && s.run(s.direct, "GET "+key).Text == "row"
			})
			s.expectCount(status.LeaseParked, 0)
		})
	}
}

func TestAPipelineOfLeasedKeysCostsRedisLinearWork(t *testing.T) {
	s := newStage(t, products())
	const keys = 200
	follower, reads := s.Dial(), ""
	for i := range keys {
		s.expect(s.Dial(), fmt.Sprintf("GET product:%d", i), null)
		reads += testenv.Encode("GET", fmt.Sprintf("product:%d", i))
	}
	follower.Write(reads)
	s.AwaitParked(1)
	for i := range keys {
		s.run(s.conn, fmt.Sprintf("SET product:%d row", i))
		e2e.Expect(t, follower.Read(), "row")
	}
	// Polls add to these, a few for each key on a slow machine. Reading all again after each refill takes 20,000.
	if reads := s.redis.Calls("get"); reads > 25*keys {
		t.Errorf("%d reads reached Redis for %d keys", reads, keys)
	}
}

func TestReadsByScriptAreCalledProtectedOnlyIfItIsAPresets(t *testing.T) {
	const redissonsRead, unknown = "a383653c28a2f1517924412ba236179ad89548b2", "0000000000000000000000000000000000000000"
	for _, command := range []string{"EVALSHA", "EVALSHA_RO"} {
		for _, digest := range []string{redissonsRead, unknown} {
			t.Run(command+" "+digest[:4], func(t *testing.T) {
				s := newStage(t, products())
				s.run(s.conn, "GET product:1")
				for range 3 {
					s.conn.Do(command, digest, "1", "product:1", "1700000000000", "field")
				}
				if f := s.Families()[0]; f.Protected != (digest == redissonsRead) {
					t.Errorf("protected is %t: %s", f.Protected, f.Why)
				}
				if counted := s.Rules()[0].Commands; counted != 4 {
					t.Errorf("the rule has counted %d commands of 4", counted)
				}
			})
		}
	}
}

func TestAWokenMGETGetsTheKeysThatWereRefilled(t *testing.T) {
	s := newStage(t, products())
	const read = "MGET product:1 product:2 product:3 product:4 product:5"
	s.run(s.conn, read)
	waiter := s.Dial()
	waiter.Send(strings.Fields(read)...)
	s.AwaitParked(1)
	s.run(s.conn, "MSET product:1 a product:2 b product:3 c")
	s.run(s.conn, "SET product:4 d")
	s.run(s.conn, "SET product:5 e")
	e2e.Expect(t, waiter.Read(), "[a b c d e]")
	s.expectCount(status.LeaseLed, 5)
	s.expectCount(status.LeaseRefilled, 5)
}

func TestAWriteThatCannotCreateTheKeyIsNoRefill(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "ZRANGE product:1 0 -1", "[]")
	waiter := s.Dial()
	s.run(waiter, "ZREMRANGEBYSCORE product:1 0 5")
	waiter.Send("ZRANGE", "product:1", "0", "-1")
	s.AwaitParked(1)
	s.run(s.conn, "ZADD product:1 9 row; EXPIRE product:1 600")
	e2e.Expect(t, waiter.Read(), "[row]")
}

func TestEachReadOnASharedConnectionSeesOnlyAWholeRefill(t *testing.T) {
	for _, c := range []struct{ first, read, write, want string }{
		{"GET product:0", "HGET product:1 f", "HSET product:1 f row", "row"},
		{"HGET product:0 f", "LRANGE product:1 0 -1", "RPUSH product:1 half", "[]"},
	} {
		t.Run(c.read, func(t *testing.T) {
			s := newStage(t, products())
			holder := s.Dial()
			for i, read := range []string{c.first, c.read} {
				s.run(s.Dial(), read)
				s.conn.Send(strings.Fields(read)...)
				s.AwaitParked(i + 1)
			}
			s.conn.Send(strings.Fields(c.write)...)
			s.await(s.direct, "EXISTS product:1", "1")
			s.run(holder, map[bool]string{true: "SET product:0 row", false: "HSET product:0 f row"}[c.first[0] == 'G'])
			s.expectAll([]*testenv.Conn{s.conn}, "row")
			s.expectAll([]*testenv.Conn{s.conn}, c.want)
		})
	}
}
