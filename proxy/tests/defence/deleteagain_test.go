package defence

import (
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// stop shuts the proxy down, which carries out every second delete, however long its delay.
func (s *stage) stop() {
	s.t.Helper()
	if err := s.Stop(); err != nil {
		s.t.Fatal(err)
	}
}

func newPatientStage(t *testing.T) *stage {
	return newStage(t, "drain: 2s", products("delete_again: 1h"))
}

func TestSecondDeletesFollowAcceptedDeletesOfTheRulesKeysInTheirDatabase(t *testing.T) {
	s := newPatientStage(t)
	s.run(s.conn, "SELECT 2; DEL product:1 lock:1; MULTI; UNLINK product:2; EXEC; MULTI; DEL product:discarded; DISCARD")
	s.run(s.conn, "SELECT 0; MULTI; SELECT 2; DEL product:3; EXEC")
	e2e.ExpectError(t, s.dialAs("guest", "~* +@all -del").Pipeline(commands("SELECT 2; DEL product:refused")...)[1], "NOPERM")
	const write = "MSET product:1 old product:2 old product:3 old lock:1 v product:discarded v product:refused v"
	s.run(s.direct, write+"; SELECT 2; "+write)
	s.stop()
	s.expect(s.direct, "MGET product:1 product:2 product:3 lock:1 product:discarded product:refused", "[(nil) (nil) (nil) v v v]")
	s.expect(s.direct, "SELECT 0; DBSIZE", "6")
}

func TestRepeatsOfADeleteMerge(t *testing.T) {
	s := newPatientStage(t)
	s.conn.Pipeline(repeat(100, "DEL product:1")...)
	s.stop()
	s.expectCount(status.DeleteRepeated, 1)
}

func TestASecondDeleteIsSentAsItsUserEvenAfterTheClientHasLeft(t *testing.T) {
	s := newPatientStage(t)
	for user, key := range map[string]string{"keeper": "product:1", "demoted": "product:2"} {
		conn := s.dialAs(user, "~product:* +@all -unlink")
		s.run(conn, "DEL "+key+"; SET "+key+" old")
		conn.Close()
	}
	s.run(s.direct, "ACL SETUSER demoted resetkeys")
	s.stop()
	s.expect(s.direct, "MGET product:1 product:2", "[(nil) old]")
	s.expectCount(status.DeleteDropped, 1)
}

func TestASecondDeleteOutlastsAnOutage(t *testing.T) {
	s := newRelayedStage(t, "hold: 0", products("delete_again: 50ms"))
	s.run(s.conn, "DEL other; SET product:1 old")
	s.relay.SetFilter(func(pipe *e2e.Pipe, _ bool, _ []byte) []byte {
		pipe.Cut()
		return nil
	})
	if reply, err := s.conn.TryDo("DEL", "product:1"); err == nil && !reply.IsError() {
		t.Fatalf("got %s without Redis", reply)
	}
	testenv.Eventually(t, "the breaker to open", func() bool { return !s.Backend().Ready })
	s.expect(s.direct, "GET product:1", "old")
	s.relay.SetFilter(nil)
	s.await(s.direct, "GET product:1", null)
}

func TestASuspectRefillIsRemovedEvenAfterTheDelay(t *testing.T) {
	s := newStage(t, products("delete_again: 10ms"))
	s.expect(s.conn, "GET product:1", null)
	s.run(s.Dial(), "DEL product:1")
	s.AwaitCount(status.DeleteRepeated, 1)
	s.run(s.conn, "SET product:1 old")
	s.await(s.conn, "EXISTS product:1", "0")
	s.expect(s.conn, "GET product:1", null)
	s.run(s.conn, "SET product:1 new")
	s.stop()
	s.expect(s.direct, "GET product:1", "new")
}
