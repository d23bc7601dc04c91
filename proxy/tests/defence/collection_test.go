package defence

import (
	"testing"

	"seawall/internal/test/e2e"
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
