//go:build alltests

package races

import (
	"testing"
	"time"
)

func TestRacedUpdatesLeaveStuckRowsDirectlyAndNoneThroughSeawall(t *testing.T) {
	const updates = 200
	b := newBed(t, 500*time.Millisecond, 200)
	// These two have the reader's miss before the update, so the outcome does not depend on the machine's speed.
	mixed := style{name: "mixed", actions: []string{commitThenDelete, commitThenSet}}
	for _, on := range []side{direct, seawall} {
		c, err := b.measure(t.Context(), mixed, on, updates)
		if err != nil {
			t.Fatal(err)
		}
		if c.Raced != updates || (c.Stuck > 0) != (on == direct) || on == seawall && c.Cached < updates/2 {
			t.Errorf("%+v", c)
		}
	}
}
