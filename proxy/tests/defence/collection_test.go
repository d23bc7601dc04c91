package defence

import (
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// Callers share the connection, and the loader sends each part only when it has the reply to the one before.
func TestAReadOnTheLoadersConnectionNeitherHoldsUpACollectionNorSeesAPartOfIt(t *testing.T) {
	s := newStage(t, products())
	for range 2 { // the holder may read again
		s.expect(s.conn, "LRANGE product:1 0 -1", "[]")
	}
	s.conn.Send("LRANGE", "product:1", "0", "-1")
	s.AwaitParked(1)
	s.conn.Send("RPUSH", "product:1", "first")
	e2e.Expect(t, s.conn.Read(), "[]")
	e2e.Expect(t, s.conn.Read(), "1")
}

func TestReadsOnTheLoadersConnectionGetARefillThatBeginsWithADelete(t *testing.T) {
	s := newStage(t, products())
	const readers = 400 // so many wait for 10 s
	s.conn.Write(strings.Repeat(testenv.Encode("LRANGE", "product:1", "0", "-1"), 1+readers))
	e2e.Expect(t, s.conn.Read(), "[]")
	s.AwaitParked(readers)
	s.conn.Write(testenv.Encode("DEL", "product:1") + testenv.Encode("RPUSH", "product:1", "a", "b") + testenv.Encode("EXPIRE", "product:1", "600"))
	replies := map[string]int{}
	for range readers {
		replies[s.conn.Read().String()]++
	}
	if replies["[]"] != 1 || replies["[a b]"] != readers-1 {
		t.Errorf("the readers got %v, want one miss and otherwise the list", replies)
	}
}
