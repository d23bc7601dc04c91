package breaker

import (
	"context"
	"errors"
	"testing"
	"time"

	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/clock/clocktest"
)

func TestAnOutageDatesFromTheFirstUnansweredQuestion(t *testing.T) {
	clk := clocktest.New()
	b := New(clk)
	b.Ask()
	b.Answered()
	for range 3 {
		clk.Advance(time.Second)
		b.Ask()
	}
	want := Outage{ErrSilent, clock.Start.Add(time.Second), clk.Now()}
	if !b.Trip(ErrSilent) || *b.Outage() != want {
		t.Fatalf("got %+v", b.Outage())
	}

	// A new cause must not start hold afresh.
	clk.Advance(time.Minute)
	if want.Cause = ErrLoading; b.Trip(ErrLoading) || *b.Outage() != want {
		t.Errorf("after a second cause: %+v", b.Outage())
	}
	if trips, _ := b.History(); trips != 1 {
		t.Errorf("%d trips", trips)
	}
}

func TestWorkEndsWithAnOutageAndNotWithAnEarlierOne(t *testing.T) {
	b := New(clocktest.New())
	before := b.WhileUp()
	if b.Restore() != nil || b.WhileUp() != before {
		t.Error("a node that was up was restored")
	}
	b.Trip(ErrLoading)
	if !errors.Is(context.Cause(before), ErrLoading) || b.WhileUp().Err() == nil {
		t.Error("work goes on during the outage")
	}
	if ended := b.Restore(); ended == nil || ended.SilentSince != ended.Began || b.Outage() != nil || b.WhileUp().Err() != nil {
		t.Errorf("after the outage %+v: %+v", ended, b.Outage())
	}
}

func TestSilenceStartsAgainWithEachAnswerOrSignOfLife(t *testing.T) {
	var s Silence
	for i, c := range []struct {
		askedAt, aliveAt clock.Time
		steps            time.Duration
	}{{0, 0, 0}, {1, 0, 1}, {1, 0, 2}, {2, 0, 1}, {2, 0, 2}, {2, 3, 1}, {2, 3, 2}, {0, 3, 0}} {
		if got := s.Observe(c.askedAt, c.aliveAt); got != c.steps*Step {
			t.Errorf("step %d: %v", i, got)
		}
	}
}

func TestALinkIsLostOnlyIfNothingExplainsItsSilence(t *testing.T) {
	const timeout = 2 * Step
	waiting := func(uint64) link.Activity { return link.Activity{Busy: true, Due: true} }
	for name, c := range map[string]struct {
		activity  func(step uint64) link.Activity
		unblocked bool
		patience  link.Patience
		lost      bool
	}{
		"forgotten by a firewall": {waiting, true, link.Quick, true},
		"under CLIENT PAUSE":      {waiting, false, link.Quick, false},
		"a slow command":          {waiting, true, link.Slow, false},
		"BLPOP":                   {func(uint64) link.Activity { return link.Activity{Busy: true} }, true, link.Quick, false},
		"a reply that trickles":   {func(step uint64) link.Activity { return link.Activity{Busy: true, Due: true, Reads: step / 3} }, true, link.Quick, false},
		"idle":                    {func(uint64) link.Activity { return link.Activity{} }, true, link.Quick, false},
	} {
		var times LinkTimes
		for step := range uint64(12) {
			times.Observe(c.activity(step), c.unblocked)
		}
		if times.Lost(timeout, c.patience) != c.lost {
			t.Errorf("%s: %+v", name, times)
		}
	}
}

// The watcher measures a silence → the node answers → the watcher acts on what it measured.
func TestASilenceThatHasEndedBeginsNoOutage(t *testing.T) {
	b := New(clocktest.New())
	b.Ask()
	askedAt := b.AskedAt()
	b.Answered()
	if b.TripIfUnanswered(askedAt) || b.Outage() != nil {
		t.Error("a node that has answered is down")
	}
	b.Ask()
	if !b.TripIfUnanswered(b.AskedAt()) || b.Outage() == nil {
		t.Error("a silent node is up")
	}
}
