package defence

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// expectTTLs writes many keys, with KEY standing for each, and checks the TTLs that Redis was given. It allows for
// the time that passes until they are read.
func (s *stage) expectTTLs(conn *testenv.Conn, form string, low, high time.Duration) {
	s.t.Helper()
	s.run(s.direct, "FLUSHALL")
	var writes []string
	var reads [][]string
	for i := range 200 {
		key := fmt.Sprint("product:", i)
		writes, reads = append(writes, withKey(form, key)), append(reads, []string{"PTTL", key})
	}
	began := time.Now()
	s.run(conn, strings.Join(writes, ";")+"; PING")
	s.run(conn, "PING") // behind any TTL that follows a reply
	var ttls []time.Duration
	for _, reply := range s.direct.Pipeline(reads...) {
		ttls = append(ttls, time.Duration(reply.Int)*time.Millisecond)
	}
	passed, least, most := time.Since(began)+time.Millisecond, slices.Min(ttls), slices.Max(ttls)
	if least < low-passed || most > high || most-least < (high-low)*3/4 {
		s.t.Errorf("%s: TTLs from %v to %v, want from %v to %v", form, least, most, low, high)
	}
}

const (
	hour  = time.Hour
	noTTL = -time.Millisecond
)

var jitteredForms = []string{
	"SET KEY v EX 36000", "set KEY v px 36000000", "SETEX KEY 36000 v", "PSETEX KEY 36000000 v", "HSET KEY f v; EXPIRE KEY 36000",
	"SET KEY v; PEXPIRE KEY 36000000", "MULTI; SETEX KEY 36000 v; EXEC", "MULTI; SADD KEY v; EXPIRE KEY 36000; EXEC",
}

func TestJitterSpreadsEveryFormOfTTL(t *testing.T) {
	s := newStage(t, products())
	for _, form := range jitteredForms {
		s.expectTTLs(s.conn, form, 9*hour, 10*hour)
	}
}

func TestJitterNeedsNoRightThatTheClientDoesNotUse(t *testing.T) {
	s := newStage(t, products("default_ttl: 10h"))
	conn := s.dialAs("narrow", "~* +@all -psetex -pexpire")
	for _, form := range jitteredForms {
		if !strings.Contains(form, "PSETEX") && !strings.Contains(form, "PEXPIRE") {
			s.expectTTLs(conn, form, 9*hour, 10*hour)
		}
	}
	s.run(conn, "GET product:new")
	s.run(conn, "MSET product:new v")
	if ttl := s.run(conn, "TTL product:new").Int; ttl <= 0 {
		t.Errorf("the refill has the TTL %d", ttl)
	}
	if reply := s.dialAs("other", "~* +@all -setex").Do("SETEX", "product:1", "36000", "v"); !reply.IsError() {
		t.Errorf("a forbidden SETEX got %s", reply)
	}
}

func TestJitterLeavesLocksScriptsAndUndeclaredKeysAlone(t *testing.T) {
	s := newStage(t, products())
	for _, form := range []string{
		"SET KEY v NX EX 36000", "SETNX KEY v; EXPIRE KEY 36000", "EVAL return(redis.call('setex',KEYS[1],36000,1)) 1 KEY",
		"SET user:KEY v EX 36000; RENAME user:KEY KEY",
	} {
		s.expectTTLs(s.conn, form, 10*hour, 10*hour)
	}
	s.expectTTLs(s.conn, "SET KEY v", noTTL, noTTL)
}

func (s *stage) expectTTL(key string, want time.Duration) {
	s.t.Helper()
	got := time.Duration(s.run(s.conn, "PTTL "+key).Int) * time.Millisecond
	if got > want || got < want-testenv.Patience || (got < 0) != (want < 0) {
		s.t.Errorf("%s has the TTL %v, want %v", key, got, want)
	}
}

func TestDefaultTTLGoesToRefillsOfEveryFormAndYieldsToTheApplications(t *testing.T) {
	s := newStage(t, products("jitter: 0", "default_ttl: 1h"))
	for form, want := range map[string]time.Duration{
		"SET KEY v": hour, "SET KEY v NX": hour, "SETNX KEY v": hour, "MSET other v KEY v": hour, "GETSET KEY v": hour,
		"MULTI; SET KEY v; EXEC": hour, "MSET KEY v; EXPIRE KEY 7200": 2 * hour, "SETNX KEY v; EXPIRE KEY 7200": 2 * hour,
	} {
		key := fmt.Sprintf("product:%x", form)
		s.expect(s.conn, "GET "+key, null)
		s.run(s.conn, withKey(form, key))
		s.expectTTL(key, want)
	}
	s.run(s.conn, "SET product:1 kept")
	s.expectTTL("product:1", noTTL)
}

func TestAFailedSetNXGivesAnothersValueNoTTL(t *testing.T) {
	s := newStage(t, products("default_ttl: 1h", `placeholder: "{}"`, "absent_ttl: 10m"))
	s.expect(s.conn, "GET product:1", null)
	s.run(s.direct, "SET product:1 kept")
	s.expect(s.conn, "SETNX product:1 {}", "0")
	s.expectTTL("product:1", noTTL)
}

func TestTheApplicationsPlaceholderIsCapped(t *testing.T) {
	s := newStage(t, products("jitter: 0", `placeholder: "{}"`, "absent_ttl: 10m"))
	s.run(s.conn, "SET product:1 {}; SETEX product:2 3600 {}; MSET product:3 {} product:4 row; SET product:5 {} EX 120")
	for i, want := range []time.Duration{10 * time.Minute, 10 * time.Minute, 10 * time.Minute, noTTL, 2 * time.Minute} {
		s.expectTTL(fmt.Sprint("product:", i+1), want)
	}
}

func TestAnExpireThatFollowsThePlaceholderIsCapped(t *testing.T) {
	s := newStage(t, products("jitter: 0", `placeholder: "{}"`, "absent_ttl: 10m"))
	s.run(s.conn, "SET product:1 {}; EXPIRE product:1 3600; MULTI; SET product:2 {}; PEXPIRE product:2 3600000; EXEC")
	s.run(s.conn, "SET product:3 {}; EXPIRE product:3 120; SET product:4 {}; SET product:4 row; EXPIRE product:4 3600")
	for i, want := range []time.Duration{10 * time.Minute, 10 * time.Minute, 2 * time.Minute, time.Hour} {
		s.expectTTL(fmt.Sprint("product:", i+1), want)
	}
}

func TestARefusedWriteGetsRedissOwnErrorThoughItWasJittered(t *testing.T) {
	s := newStage(t, products())
	s.dialAs("reader", "~* +@all -@write")
	replies := s.dialAs("reader", "").Pipeline(commands("SET product:1 row EX 900; GET product:1")...)
	e2e.ExpectError(t, replies[0], "NOPERM")
}
