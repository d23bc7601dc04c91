package defence

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// Redis gets the whole pipeline while its first reply is still on the way.
func TestAPipelineTakesOneRoundTrip(t *testing.T) {
	for name, line := range map[string]string{
		"with a transaction": "GET slow; MULTI; INCR n; EXEC", "with WATCH": "GET slow; WATCH other; INCR n",
		"with INFO": "GET slow; INFO; INCR n", "with CLIENT ID": "GET slow; CLIENT ID; INCR n", "with SELECT of its database": "GET slow; SELECT 0; INCR n",
		"a long one": strings.Repeat("GET slow; ", 1000) + "INCR n",
	} {
		t.Run(name, func(t *testing.T) {
			s := newRelayedStage(t)
			s.run(s.direct, "SET slow delayed")
			_, release := s.hold("delayed")
			pipeline(s.conn, line)
			s.await(s.direct, "GET n", "1")
			release()
			e2e.Expect(t, s.conn.Read(), "delayed")
		})
	}
}

func TestABlockingPopDoesNotWaitForTheRepliesBeforeIt(t *testing.T) {
	s := newRelayedStage(t)
	s.run(s.direct, "SET slow delayed; RPUSH jobs job")
	_, release := s.hold("delayed")
	pipeline(s.conn, "GET slow; BLPOP jobs 0")
	s.await(s.direct, "LLEN jobs", "0")
	release()
	e2e.Expect(t, s.conn.Read(), "delayed")
	e2e.Expect(t, s.conn.Read(), "[jobs job]")
}

func TestABlockingPopHoldsUpNothingThatCameBeforeIt(t *testing.T) {
	s := newStage(t, products("default_ttl: 100s", "jitter: 0"))
	s.expect(s.conn, "GET product:1", null)
	pipeline(s.conn, "SETNX product:1 row; BLPOP jobs 0")
	s.await(s.direct, "EVAL return(redis.call('ttl','product:1')>0) 0", "1")

	limited := s.dialAs("limited", "~* +@all")
	s.run(limited, "DEL k")
	s.run(s.direct, "SET k v; ACL SETUSER limited -unlink")
	pipeline(limited, "DEL k; BLPOP jobs 0")
	e2e.Expect(t, limited.Read(), "1")
}

// pipeline sends the commands in one write.
func pipeline(conn *testenv.Conn, line string) {
	var wire string
	for _, command := range commands(line) {
		wire += testenv.Encode(command...)
	}
	conn.Write(wire)
}

// refillBecomesCopy loads ever new keys until one has a copy that no hit has brought, and returns that key.
func (s *stage) refillBecomesCopy(conn *testenv.Conn, refill string) (key string) {
	n := 0
	testenv.Eventually(s.t, "a refill to become a copy", func() bool {
		n++
		key = fmt.Sprint("product:", n)
		s.expect(conn, "GET "+key, null)
		s.run(conn, withKey(refill, key))
		s.run(s.direct, "PING")
		return strings.HasPrefix(s.Explain(0, []byte(key)).Copy, "a current")
	})
	testenv.Eventually(s.t, "it to be read back", func() bool { return s.redis.Calls("mget") > 0 })
	return key
}

func TestARefillBecomesTheCopyUntilItsKeyChanges(t *testing.T) {
	s := newStage(t, products())
	key := s.refillBecomesCopy(s.conn, "SET KEY row EX 600")
	reads := s.redis.Calls("get")
	if s.expect(s.conn, "GET "+key, "row"); s.redis.Calls("get") != reads {
		t.Error("Redis served the first hit")
	}
	s.run(s.direct, withKey("SET KEY new", key))
	s.await(s.conn, "GET "+key, "new")
}

func TestARefillsCopyEndsWithItsTTL(t *testing.T) {
	s := newStage(t, products("early_refresh: false"))
	key := s.refillBecomesCopy(s.conn, "SET KEY row PX 500")
	testenv.Eventually(t, "the copy to end", func() bool { return !strings.HasPrefix(s.Explain(0, []byte(key)).Copy, "a current") })
	s.await(s.conn, "GET "+key, null)
}

func TestAChangeBetweenARefillAndItsWatchIsSeen(t *testing.T) {
	for change, want := range map[string]string{"SET product:raced new": "new", "PEXPIRE product:raced 200": null} {
		t.Run(change, func(t *testing.T) {
			s := newRelayedStage(t, products("early_refresh: false"))
			s.refillBecomesCopy(s.conn, "SET KEY row")
			s.run(s.direct, "DEBUG SET-ACTIVE-EXPIRE 0") // in a large keyspace, Redis is as slow to report an expiry
			other, once := testenv.Dial(t, s.redis.Addr), sync.Once{}
			changed := make(chan struct{})
			s.relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
				if toServer && bytes.Contains(chunk, []byte(testenv.Encode("PTTL", "product:raced"))) {
					once.Do(func() { other.Do(strings.Fields(change)...); close(changed) })
				}
				return chunk
			})
			s.expect(s.conn, "GET product:raced", null)
			s.run(s.conn, "SET product:raced old EX 600")
			testenv.Eventually(t, "the watch", func() bool { return isClosed(changed) })
			s.await(s.conn, "GET product:raced", want)
		})
	}
}

func TestRefillsKeepToTheReplicasSize(t *testing.T) {
	s := newRelayedStage(t, products(), "hot_keys: {replica_size: 1MB}")
	s.refillBecomesCopy(s.conn, "SET KEY row")
	var misses, refills [][]string
	for i := range 500 {
		key := fmt.Sprint("product:x", i)
		misses, refills = append(misses, []string{"GET", key}), append(refills, []string{"SET", key, strings.Repeat("v", 16<<10)})
	}
	s.conn.Pipeline(misses...)
	watches := s.redis.Calls("mget")
	s.conn.Pipeline(refills...)
	testenv.Eventually(t, "the refills to be read back", func() bool { return s.redis.Calls("mget") > watches })
	// A value counts twice for the moment in which it becomes a copy.
	if totals := s.Totals(); totals.ReplicaBytes > totals.ReplicaLimit+17<<10 {
		t.Errorf("the replica takes %d bytes of %d", totals.ReplicaBytes, totals.ReplicaLimit)
	}
}

func TestRepliesDoNotPileUpBehindAWaitingRead(t *testing.T) {
	s := newStage(t, products(), "limits: {client_output: 64MB}")
	s.direct.Do("SET", "large", strings.Repeat("v", 100<<10))
	s.expect(s.conn, "GET product:1", null)
	reader := s.Dial()
	reader.Write(testenv.Encode("GET", "product:1") + strings.Repeat(testenv.Encode("GET", "large"), 2000))
	e2e.Expect(t, reader.Read(), null)
	for range 2000 {
		if reply := reader.Read(); len(reply.Text) != 100<<10 {
			t.Fatalf("got %.80v", reply)
		}
	}
}

func TestAUserThatMayOnlyWriteGetsNoCopyOfItsRefill(t *testing.T) {
	s := newStage(t, products())
	s.refillBecomesCopy(s.conn, "SET KEY row")
	writer, hits := s.dialAs("writer", "~* +set"), s.Count(status.ReplicaHit)
	s.expect(s.conn, "GET product:other", null)
	s.run(writer, "SET product:other row")
	for range 20 {
		e2e.ExpectError(t, writer.Do("GET", "product:other"), "NOPERM")
	}
	s.expectCount(status.ReplicaHit, hits)
}
