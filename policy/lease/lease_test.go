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

func TestAnotherPoolIsNotHeldUpOnceCallersHaveQueued(t *testing.T) {
	for queued, want := range map[int]Action{longQueue - 1: Wait, longQueue: GiveNil} {
		var l Lease
		step := func(reader Reader) Effect {
			reader.ArrivedAt, reader.SentAt, reader.CanWait, reader.Asked, reader.Behind = clock.Start, clock.Start, true, true, true
			effects := l.Step(clock.Start, &Event{Terms: Terms{Wait: time.Second}, Reader: reader, Holder: InUse}, nil)
			return effects[len(effects)-1]
		}
		for conn := range ConnID(20) {
			step(Reader{Conn: conn + 1, WouldBlock: true})
		}
		for range queued {
			step(Reader{Conn: 1, WouldBlock: true, LetGoAt: clock.Start})
		}
		if got := step(Reader{Conn: 30, WouldBlock: true}).Action; got != want {
			t.Errorf("after %d callers had queued, a pool's reader got %v, want %v", queued, got, want)
		}
		if wait := step(Reader{Conn: 31}).Until.Sub(clock.Start); wait <= shortWait {
			t.Errorf("after %d callers had queued, a shared connection's reader waits only %v", queued, wait)
		}
	}
}
