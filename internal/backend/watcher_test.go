package backend

import (
	"testing"
	"time"

	"seawall/internal/backend/breaker"
	"seawall/internal/base/clock"
)

type ignoreSilence struct{ Events }

func (ignoreSilence) Unreachable() {}

// An unreachable node's copies are served past the bound, so a pause of Seawall must not make a node that.
func TestOnlyStepsWithoutAnAnswerMakeANodeUnreachable(t *testing.T) {
	pool := &Pool{ctx: t.Context(), Options: Options{Events: ignoreSilence{}}}
	pool.dialer.Settings.Timeout = time.Hour
	w, now := watcher{node: newNode(pool, "node", 0)}, clock.Now()
	w.rechecking.Store(true) // the test gives the answers
	w.node.breaker.Ask()
	const steps = int(silentAfter / breaker.Step)
	for range 2 * steps {
		now = now.Add(breaker.Step)
		w.answeredAt.Store(now)
		w.step(now)
	}
	now = now.Add(time.Minute)
	for range steps - 2 {
		now = now.Add(breaker.Step)
		if w.step(now); w.node.UnreachableSince() != 0 {
			t.Fatal("the node is blamed for Seawall's pause")
		}
	}
	if w.step(now.Add(breaker.Step)); w.node.UnreachableSince() == 0 {
		t.Error("the node is not found to be silent")
	}
}
