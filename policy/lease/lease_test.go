package lease

import (
	"testing"
	"time"

	"seawall/internal/base/clock"
)

// Two waiters fall due together, and the second has read the clock before the first.
func TestAnEventMayBeOlderThanTheLast(t *testing.T) {
	var l Lease
	step := func(at time.Duration, conn ConnID, waited bool) Action {
		reader := Reader{Conn: conn, ArrivedAt: clock.Start, SentAt: clock.Start, CanWait: true, Asked: true, Waited: waited, FullSince: clock.Start, Holds: true}
		event := Event{Terms: Terms{Wait: time.Second}, Reader: reader, Holder: InUse}
		effects := l.Step(clock.Start.Add(at), &event, nil)
		return effects[len(effects)-1].Action
	}
	for conn := range ConnID(3) {
		step(0, conn+1, false)
	}
	if first, second := step(2*Slice, 2, true), step(2*Slice-1, 3, true); first != GiveNil || second != GiveNil {
		t.Errorf("the waiters got %v and %v", first, second)
	}
}
