package defence

import (
	"testing"

	"seawall/internal/test/e2e"
)

func TestAMissOnASharedConnectionDoesNotWaitOutAnotherKeysLoad(t *testing.T) {
	s := newStage(t, productsWaiting("1h"))
	s.expect(s.Dial(), "GET product:1", null) // this holder stays silent
	s.conn.Send("GET", "product:1")
	s.AwaitParked(1)
	s.conn.Send("GET", "product:2")
	e2e.Expect(t, s.conn.Read(), null)
	e2e.Expect(t, s.conn.Read(), null)
}
