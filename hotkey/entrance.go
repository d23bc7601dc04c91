package hotkey

import "sync/atomic"

const (
	// lowestBar: one use in a second tells nothing of a key.
	lowestBar = 2
	// fleetKeys is about how many keys are counted for a fleet's sake, and how many may be admitted in a second.
	fleetKeys = 128
)

// entrance decides which count in the sketch, within a second, earns a key exact counters. That is a quarter of the
// threshold. In a fleet a key can be hot on far less from each proxy, so there the bar sinks while few keys are counted. It
// rises at once when many come in, as each admission takes the detector's lock, which guards all but bar.
type entrance struct {
	bar     atomic.Int64
	usual   int64
	inFleet bool
	recent  int // admissions in this second
}

func (e *entrance) reset(threshold int64) {
	e.usual = min(max(threshold/4, 1), 1000)
	e.bar.Store(e.usual)
}

func (e *entrance) raise() { e.bar.Store(min(2*e.bar.Load(), e.usual)) }

func (e *entrance) admitted() {
	e.recent++
	if e.recent%fleetKeys == 0 {
		e.raise()
	}
}

func (e *entrance) endSecond(counted int) {
	e.recent = 0
	switch {
	case counted > 2*fleetKeys:
		e.raise()
	case counted < fleetKeys && e.inFleet:
		e.bar.Store(min(max(e.bar.Load()/2, lowestBar), e.usual))
	}
}
