package defence

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestAtMostOneReadInAThousandOfAHotKeyReachesRedis(t *testing.T) {
	s := newStage(t, products())
	s.run(s.conn, "SET product:1 row")
	s.Heat(s.conn, "GET", "product:1")
	before, began := s.redis.Calls("get"), time.Now()
	for range 20 {
		e2e.Expect(t, s.conn.Pipeline(repeat(1000, "GET product:1")...)[999], "row")
	}
	// A copy is renewed by the clock, however slowly the reads come.
	if reached := s.redis.Calls("get") - before; reached > 20+int(time.Since(began)/(75*time.Millisecond)) {
		t.Errorf("%d of 20000 reads reached Redis", reached)
	}
}

var anyKeyWrites = []string{
	"DEL KEY", "UNLINK other KEY", "PEXPIREAT KEY 1", "RENAME KEY other", "MOVE KEY 5", "FLUSHDB", "SWAPDB 0 1",
	"MULTI; DEL KEY; EXEC", "EVAL return(redis.call('del',KEYS[1])) 1 KEY", "EVAL return(redis.call('del','KEY')) 0",
}

type replicaCase struct {
	create        string
	reads, writes []string
}

var replicaCases = map[string]replicaCase{
	"string": {
		"SET KEY 1", []string{"GET KEY", "MGET KEY", "MGET user:1 KEY", "STRLEN KEY"},
		append([]string{"SET KEY 22", "INCRBY KEY 50", "APPEND KEY 2", "MSET other 1 KEY 33", "SET other 44; RENAME other KEY", "SETBIT KEY 30 1"}, anyKeyWrites...),
	},
	"hash": {"HSET KEY f 1 g 1", []string{"HGET KEY f", "HMGET KEY f g", "HGETALL KEY"}, []string{"HSET KEY f 2", "HINCRBY KEY f 1", "HDEL KEY f"}},
	"list": {
		"RPUSH KEY 2 1", []string{"LRANGE KEY 0 -1", "LLEN KEY"},
		[]string{"LPUSH KEY 3", "BLPOP KEY 1", "RPOPLPUSH KEY other", "RPUSH other 7; SORT other STORE KEY"},
	},
	"set":  {"SADD KEY 1", []string{"SMEMBERS KEY", "SISMEMBER KEY 1"}, []string{"SPOP KEY", "SADD other 5; SUNIONSTORE KEY other"}},
	"zset": {"ZADD KEY 1 a", []string{"ZRANGE KEY 0 -1 WITHSCORES", "ZSCORE KEY a"}, []string{"ZINCRBY KEY 1 a", "ZPOPMIN KEY"}},
}

var lastKey atomic.Int64

func (s *stage) expectEveryWriteSeen(c replicaCase) {
	writer := s.Dial()
	for _, write := range c.writes {
		// Each write has a key of its own: one that changes this often would not be copied for long.
		key := fmt.Sprint("product:", lastKey.Add(1)+1000)
		fill := func(line string) string { return withKey(line, key) }
		s.run(writer, fill("DEL other; "+c.create))
		for _, read := range c.reads {
			s.Heat(s.conn, strings.Fields(fill(read))...)
		}
		s.run(writer, fill(write))
		for _, read := range c.reads {
			got := s.run(s.conn, fill(read))
			if want := s.run(s.direct, fill(read)); got.Raw != want.Raw {
				s.t.Errorf("%s after %s: got %s, want %s", read, write, got, want)
			}
		}
	}
}

func TestEveryWriteThroughTheProxyIsSeenByTheNextRead(t *testing.T) {
	s := newStage(t, productsWaiting("0"))
	for _, c := range replicaCases {
		s.expectEveryWriteSeen(c)
	}
}

func TestWithoutTrackingWritesAreSeenAtOnceAndDirectOnesWithin100Milliseconds(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--rename-command", "CLIENT", "")
	s := stageOn(t, redis, redis.URL(), productsWaiting("0", noOutage))
	s.expectEveryWriteSeen(replicaCase{"SET KEY 1", []string{"GET KEY"}, anyKeyWrites})
	s.run(s.conn, "SET product:1 old")
	s.Heat(s.conn, "GET", "product:1")
	s.expectDirectWriteSeenWithin(100 * time.Millisecond)
}

// noOutage keeps a stalled machine from passing for an outage, in which a copy may be older.
const noOutage = "outage: 0"

// expectDirectWriteSeenWithin judges a read by when it was sent, which holds however slow the machine is.
func (s *stage) expectDirectWriteSeenWithin(bound time.Duration) {
	s.t.Helper()
	s.run(s.direct, "SET product:1 new")
	written := time.Now()
	testenv.Eventually(s.t, "the direct write to be seen", func() bool {
		late := time.Since(written) > bound
		got := s.run(s.conn, "GET product:1").Text
		if late && got != "new" {
			s.t.Fatalf("got %s after %v", got, bound)
		}
		return got == "new"
	})
}

func TestADirectWriteIsSeenWithinASecondEvenIfItsInvalidationIsHeldUp(t *testing.T) {
	s := newRelayedStage(t, products(noOutage))
	s.run(s.conn, "SET product:1 old")
	s.Heat(s.conn, "GET", "product:1")
	_, release := s.hold("invalidate")
	defer release()
	s.expectDirectWriteSeenWithin(time.Second)
}

func TestAKeyThatAScriptDidNotNameIsReadAnewThoughItsInvalidationIsHeldUp(t *testing.T) {
	s := newRelayedStage(t, products())
	s.run(s.conn, "SET product:1 old")
	s.Heat(s.conn, "GET", "product:1")
	_, release := s.hold("invalidate")
	e2e.Expect(t, s.Dial().Do("EVAL", "return redis.call('set', 'product:1', 'new')", "0"), "OK")
	s.expect(s.conn, "GET product:1", "new")
	release()
}

func TestAConnectionReadsItsOwnPipelinedWrite(t *testing.T) {
	s := newStage(t, products())
	s.run(s.conn, "SET product:1 old")
	s.Heat(s.conn, "GET", "product:1")
	s.expect(s.conn, "EVAL return(redis.call('set','product:1','new')) 0; GET product:1", "new")
}

func TestACopyIsNotServedPastItsTTLOrThatOfAField(t *testing.T) {
	s := newStage(t, productsWaiting("0", "early_refresh: false"))
	s.run(s.direct, "DEBUG SET-ACTIVE-EXPIRE 0")
	cases := map[string]string{"GET product:1": "SET product:1 v PX 300"}
	if s.redis.Version.AtLeast(7, 4) && !s.direct.Do("HPTTL", "none", "FIELDS", "1", "f").IsError() {
		cases["HGET product:2 f"] = "HSET product:2 f v g v; HPEXPIRE product:2 300 FIELDS 1 f"
	}
	for read, write := range cases {
		testenv.Eventually(t, "a copy to be served before it expires", func() bool {
			s.run(s.direct, write)
			gone, before := time.Now().Add(302*time.Millisecond), s.Count(status.ReplicaHit)
			for time.Now().Before(gone) {
				s.conn.Pipeline(repeat(20, read)...)
			}
			s.expect(s.conn, read, null)
			return s.Count(status.ReplicaHit) > before
		})
	}
}

func TestACopyServesOnlyItsOwnUserDatabaseAndProtocol(t *testing.T) {
	s := newStage(t, products())
	s.run(s.conn, "SET product:1 row; HSET product:2 f v")
	s.Heat(s.conn, "GET", "product:1")
	s.Heat(s.conn, "HGETALL", "product:2")
	guest, elsewhere, modern := s.dialAs("guest", "~guest:* +@all"), s.Dial(), s.Dial()
	s.run(elsewhere, "SELECT 1; SET product:1 other")
	s.run(modern, "HELLO 3")
	for range 200 {
		e2e.ExpectError(t, guest.Do("GET", "product:1"), "NOPERM")
		s.expect(elsewhere, "GET product:1", "other")
		if kind := modern.Do("HGETALL", "product:2").Kind; kind != '%' {
			t.Fatalf("a RESP3 client got %c", kind)
		}
	}
}

func TestACopyDoesNotAnswerAnMGetThatTheUserMayNotSend(t *testing.T) {
	s := newStage(t, products())
	s.run(s.conn, "SET product:1 row")
	guest := s.dialAs("guest", "~* +get")
	s.Heat(guest, "GET", "product:1")
	for _, reply := range guest.Pipeline(commands("MGET product:1; MGET product:1 product:1")...) {
		e2e.ExpectError(t, reply, "NOPERM")
	}
}

func TestReadersOfAnUndeclaredHotKeyShareACommandSentAfterTheyArrived(t *testing.T) {
	s := newRelayedStage(t)
	readers := make([]*testenv.Conn, 20)
	for i := range readers {
		readers[i] = s.Dial()
		s.run(readers[i], "PING")
	}
	// On a busy machine the key can cool before the readers come. How many of them share depends on their speed.
	testenv.Eventually(t, "200 reads to cost fewer commands than there are readers", func() bool {
		s.run(s.direct, "SET stock before")
		s.conn.Pipeline(repeat(300, "GET stock")...)
		held, release := s.hold("before")
		defer release()
		s.conn.Send("GET", "stock")
		testenv.Eventually(t, "Redis to answer the first read", func() bool { return isClosed(held) })
		s.run(s.direct, "SET stock after")
		reached, taken := s.redis.Calls("get"), s.Totals().Commands["get"]
		for _, conn := range readers {
			conn.Write(strings.Repeat(testenv.Encode("GET", "stock"), 10))
		}
		testenv.Eventually(t, "the reads to arrive", func() bool { return s.Totals().Commands["get"] == taken+200 })
		release()
		e2e.Expect(t, s.conn.Read(), "before")
		for range 10 {
			s.expectAll(readers, "after")
		}
		return s.redis.Calls("get")-reached < len(readers)
	})
}

func TestOneMGetTakesBoundedBytesFromCopies(t *testing.T) {
	s := newStage(t, e2e.EasilyHot, products())
	s.conn.Do("SET", "product:1", strings.Repeat("v", 200<<10))
	testenv.Eventually(t, "a copy to answer", func() bool { return s.conn.Do("GET", "product:1").Text != "" && s.Count(status.ReplicaHit) > 0 })
	const repeats = 100 // 20 MB
	values := s.conn.Do(append([]string{"MGET"}, slices.Repeat([]string{"product:1"}, repeats)...)...).Items
	if len(values) != repeats || len(values[repeats-1].Text) != 200<<10 || s.redis.Calls("mget") == 0 {
		t.Errorf("%d values, and %d MGETs for those past the limit", len(values), s.redis.Calls("mget"))
	}
}
