package defence

// A wrong guess about a key may cost a load or a wait. These tests show that it costs no answer and no data.

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestACollectionIsNeverRefreshedEarlyOrDeletedUnasked(t *testing.T) {
	for _, c := range [][2]string{
		{"LRANGE KEY 0 -1", "RPUSH KEY a b"}, {"SMEMBERS KEY", "SADD KEY a"}, {"HGET KEY f", "HSET KEY f v"}, {"HGETALL KEY", "HSET KEY f v"},
	} {
		t.Run(c[0], func(t *testing.T) {
			s := newStage(t, products())
			read := withKey(c[0], "product:1")
			missing := s.run(s.conn, read).String()
			s.run(s.conn, withKey(c[1]+"; PEXPIRE KEY 600", "product:1"))
			testenv.Eventually(t, "a miss", func() bool { return s.run(s.conn, read).String() == missing })
			s.expect(s.direct, "EXISTS product:1", "0")
			s.expectCount(status.RefreshedEarly, 0)
		})
	}
}

func TestAnExpiredCollectionsLastValueBridgesItsReloadUntilItIsWritten(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "HGETALL product:1", "[]")
	testenv.Eventually(t, "a copy that lasts until the hash expires", func() bool {
		s.run(s.conn, "HSET product:1 f old; PEXPIRE product:1 300")
		for range 5 {
			s.run(s.conn, "HGETALL product:1")
			s.run(s.conn, "HLEN product:1")
		}
		return strings.HasPrefix(s.Explain(0, []byte("product:1")).Copy, "a current")
	})
	s.await(s.direct, "EXISTS product:1", "0")
	s.expect(s.conn, "HGETALL product:1", "[]")
	other := s.Dial()
	s.expect(other, "HGETALL product:1", "[f old]")

	for _, probe := range [][2]string{{"EXISTS", "0"}, {"TTL", "-2"}, {"HLEN", "0"}} {
		other.Write(testenv.Encode(probe[0], "product:1") + testenv.Encode("APPEND", "product:1:other", "x"))
		other.CloseWrite() // so that it does not wait
		e2e.Expect(t, other.Read(), probe[1])
		other = s.Dial()
	}
	s.run(other, "DEL product:1")
	bridged := s.Count(status.ServedStale)
	other.Send("HGETALL", "product:1")
	other.CloseWrite()
	e2e.Expect(t, other.Read(), "[]")
	s.expectCount(status.ServedStale, bridged)
}

// HEXISTS says yes, the hash expires, and the application would take the nil of its HGET for an empty row.
func TestAFieldThatHasJustBeenSaidToExistOutlivesItsExpiry(t *testing.T) {
	s := newStage(t, products())
	s.expect(s.conn, "HEXISTS product:1 f", "0")
	testenv.Eventually(t, "a copy that lasts until the hash expires", func() bool {
		s.run(s.conn, "HSET product:1 f old; PEXPIRE product:1 300")
		for range 5 {
			s.run(s.conn, "HEXISTS product:1 f; HGET product:1 f")
		}
		return strings.Contains(s.Explain(0, []byte("product:1")).Copy, "copies")
	})
	s.await(s.direct, "EXISTS product:1", "0")
	s.expect(s.conn, "HGET product:1 f", "old")
	s.expect(s.conn, "HEXISTS product:1 f", "0")
}

func TestAbsenceEndsWithAnyPurgeAndIsNeverLearnedOfAKeyThatHadAValue(t *testing.T) {
	s, n := newStage(t, productsWaiting("0", "placeholder: none", "absent_ttl: 10m")), 0
	learn := func(reads ...string) {
		t.Helper()
		testenv.Eventually(t, "absence to be learned", func() bool {
			n++
			s.run(s.conn, fmt.Sprint("GET product:", 1000+n))
			s.run(s.conn, fmt.Sprint("SET product:", 1000+n, " row"))
			s.expect(s.conn, "GET product:2", null)
			learned := true
			for _, read := range reads {
				learned = s.run(s.conn, read).Text == "none" && learned
			}
			return learned
		})
	}
	s.run(s.conn, "SET product:2 row; DEL product:2")
	for _, purge := range []string{"FLUSHDB", "KEYS product:*", "SCAN 0 MATCH product:*", "DEL product:1 product:3"} {
		learn("GET product:1", "HGET product:3 f")
		s.run(s.conn, purge)
		s.expect(s.conn, "GET product:1", null)
		s.expect(s.conn, "HGET product:3 f", null)
	}
}

func TestNewsOfAWriteNeverOvertakesItsInvalidation(t *testing.T) {
	for name, c := range map[string]struct{ before, signal, learn string }{
		"a message":     {"SUBSCRIBE changes", "PUBLISH changes product:1", ""},
		"a popped job":  {"PING", "RPUSH jobs product:1", "LPOP jobs"},
		"a blocked pop": {"PING", "RPUSH jobs product:1", "BLPOP jobs 0"},
		"a won lock":    {"SET turn theirs", "DEL turn", "SET turn mine NX"},
		"a script":      {"PING", "SET flag 1", "EVAL return(redis.call('get',KEYS[1])) 1 flag"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRelayedStage(t, products())
			listener := s.Dial()
			s.run(listener, c.before)
			s.run(s.conn, "SET product:1 old")
			s.Heat(s.conn, "GET", "product:1")
			held, _ := s.hold("invalidate")
			s.run(s.direct, "SET product:1 new; "+c.signal)
			<-held
			if c.learn == "" {
				listener.Read()
			} else {
				s.run(listener, c.learn)
			}
			s.expect(s.conn, "GET product:1", "new")
		})
	}
}

func TestARevokedClientReadsNoCopyThatOthersKeepFresh(t *testing.T) {
	s := newStage(t, products())
	s.run(s.direct, "ACL SETUSER app on >old >new ~* +@all")
	revoked, other := s.Dial(), s.Dial()
	s.run(revoked, "AUTH app old; GET product:0")
	s.run(s.direct, "ACL SETUSER app <old; CLIENT KILL USER app; SET product:1 secret")
	s.run(other, "AUTH app new")
	s.Heat(other, "GET", "product:1")
	if reply, err := revoked.TryDo("GET", "product:1"); err == nil && !reply.IsError() {
		t.Errorf("it read %s", reply)
	}
}

func TestTrackingTakesAtMostAQuarterOfRedissFreeMemory(t *testing.T) {
	const keys = 20_000
	t.Parallel()
	redis := testenv.Redis(t)
	direct, used := testenv.Dial(t, redis.Addr), func() int {
		n, _ := strconv.Atoi(redis.Info("memory", "used_memory"))
		return n
	}
	var writes, reads [][]string
	for i := range keys {
		key := fmt.Sprintf("product:%032x", uint64(i)*0x9e3779b97f4a7c15)
		writes, reads = append(writes, []string{"SET", key, "row"}), append(reads, []string{"GET", key})
	}
	direct.Pipeline(writes...)
	const free = 4 << 20
	direct.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used()+free))
	s := stageOn(t, redis, redis.URL(), products())
	for range 4 {
		for i := 0; i < keys; i += 500 {
			s.conn.Pipeline(reads[i : i+500]...)
		}
	}
	if tracked, _ := strconv.Atoi(redis.Info("stats", "tracking_total_keys")); tracked == 0 || tracked*200 > free/4 {
		t.Errorf("Redis tracks %d keys", tracked)
	}
}

func TestALeaseKeepsNoClosedConnectionAlive(t *testing.T) {
	redis := testenv.Redis(t) // not in parallel, as the heap is the whole process's
	s := stageOn(t, redis, redis.URL(), products())
	read := []string{"MGET", ""}
	for i := range 500 {
		read = append(read, fmt.Sprint("other:", i))
	}
	visit := func(first, count int) {
		for i := range count {
			conn := s.Dial()
			read[1] = fmt.Sprint("product:", first+i)
			conn.Do(read...)
			conn.Close()
		}
		testenv.Eventually(t, "the clients to be gone", func() bool { return s.Totals().Clients == 1 })
	}
	visit(0, 1500) // until the tables of fixed size are allocated
	before := testenv.HeapInUse()
	visit(10_000, 500)
	if grown := testenv.HeapInUse() - before; grown > 500*10<<10 {
		t.Errorf("each closed connection has left %d bytes", grown/500)
	}
}
