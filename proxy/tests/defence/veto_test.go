package defence

// People declare "*". What is state under it stays exact.

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const everything = `rules: [{match: "*", wait: 1m}]`

func TestStateUnderABroadGlobKeepsItsTTL(t *testing.T) {
	s := newStage(t, everything)
	for family, form := range map[string]string{
		"visits":  "INCR KEY; EXPIRE KEY 36000",
		"seat":    "SET KEY me NX EX 36000",
		"owner":   "SET KEY me NX EX 60; SET KEY me XX EX 36000",
		"balance": "WATCH KEY; GET KEY; MULTI; SET KEY 5 EX 36000; EXEC",
		"session": "SETEX KEY 36000 me",
	} {
		for i := range 20 {
			key, began := fmt.Sprint(family, ":", i), time.Now()
			s.run(s.conn, withKey(form, key))
			if ttl := time.Duration(s.run(s.direct, "PTTL "+key).Int) * time.Millisecond; ttl < 10*hour-time.Since(began)-time.Millisecond {
				t.Fatalf("%s left %s a TTL of %s", form, key, ttl)
			}
		}
	}
	s.expectCount(status.Jittered, 0)
	s.expectTTLs(s.conn, "SETEX KEY 36000 row", 9*hour, 10*hour)
}

func TestACounterIsCopiedOnlyIfARuleNamesItsFamily(t *testing.T) {
	s := newStage(t, e2e.EasilyHot, `rules: [{match: "likes:*"}, {match: "*"}]`)
	for i := range 20 {
		s.run(s.conn, "INCR visits:1")
		s.conn.Pipeline(repeat(50, "GET visits:1")...)
		s.run(s.direct, "INCR visits:1")
		s.expect(s.conn, "GET visits:1", strconv.Itoa(2*i+2))
	}
	s.expectCount(status.ReplicaHit, 0)
	s.run(s.conn, "INCR likes:1")
	s.Heat(s.conn, "GET", "likes:1")
}

// A limiter opens a new window when it reads nil, and so does a login ask for the password again.
func TestStateNeverReadsAsNilBeforeItExpires(t *testing.T) {
	s := newStage(t, e2e.EasilyHot, everything)
	s.run(s.conn, "INCR window:1; DEL window:1")
	for _, key := range []string{"window:1", "session:1"} {
		s.expect(s.conn, "GET "+key, null)
		began := time.Now()
		s.run(s.conn, "SET "+key+" 1 PX 600")
		for !s.run(s.conn, "GET "+key).Null {
			continue
		}
		if lived := time.Since(began); lived < 599*time.Millisecond {
			t.Errorf("%s read as nil after %s", key, lived)
		}
	}
	s.expectCount(status.RefreshedEarly, 0)
}

// Each write has a proxy of its own: two misses to a refill soon teach a family that nobody is to wait.
func TestAReadNeverSeesAWriteThatWasPipelinedBehindIt(t *testing.T) {
	// The SELECT keeps its write waiting until the read has missed.
	for _, write := range []string{"SET item:1 mine", "INCR item:1", "RPUSH item:1 x", "SELECT 0; SET item:1 mine"} {
		t.Run(write, func(t *testing.T) {
			s := newStage(t, everything)
			s.expect(s.Dial(), "GET item:1", null)
			s.expect(s.Dial(), "GET item:9", null)
			readers := s.park(2, "item:9") // so a read by itself does wait
			s.run(s.conn, "SET item:9 row")
			s.expectAll(readers, "row")
			e2e.Expect(t, s.conn.Pipeline(commands("GET item:1; " + write)...)[0], null)
		})
	}
}

func TestAPipelineThatArrivesInPiecesIsStillOne(t *testing.T) {
	for name, size := range map[string]int{"a short command": 100, "a streamed one": 5 << 20} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, everything)
			s.expect(s.Dial(), "GET item:1", null)
			between := testenv.Encode("SET", "other", strings.Repeat("x", size))
			s.conn.Write(testenv.Encode("GET", "item:1") + between[:len(between)-10])
			s.AwaitParked(1)
			s.conn.Write(between[len(between)-10:] + testenv.Encode("SET", "item:1", "mine"))
			e2e.Expect(t, s.conn.Read(), null)
		})
	}
}

func TestAPipelineGoesOnAfterAReadThatFilledItsBuffer(t *testing.T) {
	s := newStage(t, everything)
	s.expect(s.Dial(), "GET item:1", null)
	first := testenv.Encode("GET", "item:1") + testenv.Encode("ECHO", strings.Repeat("x", 10_000))
	first = testenv.Encode("GET", "item:1") + testenv.Encode("ECHO", strings.Repeat("x", 10_000+16<<10-len(first)))
	s.conn.Write(first)
	s.AwaitParked(1)
	s.conn.Send("SET", "item:1", "mine")
	e2e.Expect(t, s.conn.Read(), null)
}
