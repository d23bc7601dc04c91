package defence

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// Redis gets the whole pipeline while its first reply is still on the way.
func TestAPipelineTakesOneRoundTrip(t *testing.T) {
	for name, line := range map[string]string{
		"with a transaction": "GET slow; MULTI; INCR n; EXEC", "with WATCH": "GET slow; WATCH other; INCR n",
		"a long one": strings.Repeat("GET slow; ", 1000) + "INCR n",
	} {
		t.Run(name, func(t *testing.T) {
			s := newRelayedStage(t)
			s.run(s.direct, "SET slow delayed")
			_, release := s.hold("delayed")
			var wire string
			for _, command := range commands(line) {
				wire += testenv.Encode(command...)
			}
			s.conn.Write(wire)
			s.await(s.direct, "GET n", "1")
			release()
			e2e.Expect(t, s.conn.Read(), "delayed")
		})
	}
}

func TestANewcomersReadGoesAheadButItsReplyWaitsForRedissWordOnAPassword(t *testing.T) {
	s := newRelayedStage(t)
	s.run(s.conn, "SET k secret; GET k")
	s.run(s.direct, "CONFIG SET requirepass new")
	held, release := s.hold("NOAUTH")
	newcomer := s.Dial()
	newcomer.Write(testenv.Encode("GET", "k") + testenv.Encode("SELECT", "1") + testenv.Encode("SET", "k", "overwritten"))
	testenv.Eventually(t, "the read to reach Redis", func() bool {
		return isClosed(held) && strings.Contains(s.run(s.direct, "INFO commandstats").Text, "cmdstat_get:calls=2,")
	})
	release()
	for range 3 {
		e2e.ExpectError(t, newcomer.Read(), "NOAUTH")
	}
	s.expect(newcomer, "AUTH new; GET k", "secret")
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
		return strings.HasPrefix(s.Explain(0, []byte(key)).Copy, "fresh")
	})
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
	testenv.Eventually(t, "the copy to end", func() bool { return !strings.HasPrefix(s.Explain(0, []byte(key)).Copy, "fresh") })
	s.await(s.conn, "GET "+key, null)
}

func TestARefillThatIsOverwrittenBeforeItsWatchIsNoCopy(t *testing.T) {
	s := newRelayedStage(t, products())
	s.refillBecomesCopy(s.conn, "SET KEY row")
	s.relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer && bytes.Contains(chunk, []byte("GETRANGE")) {
			s.redis.Client.Set(t.Context(), "product:raced", "new", 0)
		}
		return chunk
	})
	watches := s.redis.Calls("getrange")
	s.expect(s.conn, "GET product:raced", null)
	s.run(s.conn, "SET product:raced old")
	testenv.Eventually(t, "the watch", func() bool { return s.redis.Calls("getrange") > watches })
	for range 20 {
		s.expect(s.conn, "GET product:raced", "new")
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
