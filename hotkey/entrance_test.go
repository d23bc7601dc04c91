package hotkey

import (
	"strconv"
	"testing"
	"time"
)

func TestOnlyAFleetCountsKeysFarBelowTheThreshold(t *testing.T) {
	r, key := newDetectorRig(), keyIn(0, "warm")
	read := func() { r.Read(key, &r.client) }
	if r.run(5*time.Second, 10, read); len(r.Busy()) != 0 {
		t.Fatalf("a lone proxy counts %v", r.Busy())
	}
	r.SetInFleet(true)
	r.run(6*time.Second, 10, read)
	if busy := r.Busy(); len(busy) != 1 || busy[0].Reads != 10 || !busy[0].Since.IsZero() || len(r.Snapshot()) != 0 {
		t.Fatalf("at 10 reads a second, the busy keys are %v and the hot ones %v", busy, r.Snapshot())
	}
}

func TestACrowdOfWarmKeysRaisesTheBarAtOnce(t *testing.T) {
	r := newDetectorRig()
	r.SetInFleet(true)
	r.run(5*time.Second, 0, nil)
	for i := range 20_000 {
		for range 10 {
			r.Read(keyIn(0, strconv.Itoa(i)), &r.client)
		}
	}
	r.Tick()
	if counted := len(r.Busy()); counted == 0 || counted > 4*fleetKeys {
		t.Fatalf("%d of 20,000 keys with 10 reads each are counted", counted)
	}
}
