package backend

import (
	"errors"
	"testing"
)

func TestCopiesServeAnOutageToItsEndThoughTheNextEpochHasBegun(t *testing.T) {
	n := newNode(&Pool{ctx: t.Context()}, "node", 0)
	before := n.Epoch()
	for range 2 { // the first attempt to return fails
		n.breaker.Trip(errors.New("down"))
		n.renewEpochAfter(n.Outage())
		if n.Epoch() == before || n.EpochEndedBy(n.Outage()) != before {
			t.Fatal("the outage has lost its epoch, or no other has begun")
		}
	}
	if n.EpochEndedBy(nil) != n.Epoch() {
		t.Error("the old epoch serves without an outage")
	}
	if n.renewEpoch(); n.EpochEndedBy(n.Outage()) == before {
		t.Error("copies that were disowned still serve")
	}
}
