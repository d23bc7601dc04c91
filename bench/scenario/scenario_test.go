package scenario

import (
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

func TestATimelineFindsItsPeakAndItsBursts(t *testing.T) {
	var queries timeline
	for _, sample := range []struct{ milliseconds, count int }{{100, 5}, {960, 7}, {1100, 1}, {1120, 1}, {3000, 2}, {5000, 0}} {
		queries = queries.add(time.Duration(sample.milliseconds)*time.Millisecond, sample.count)
	}
	if len(queries) != 50 || queries.total() != 16 || queries.peak() != 12 || queries.bursts() != 2 {
		t.Fatalf("%d steps, total %d, peak %d, %d bursts", len(queries), queries.total(), queries.peak(), queries.bursts())
	}
}

func TestNoScenarioPassesWhenSeawallDoesAsBadlyAsDirect(t *testing.T) {
	bad := measurement{
		Requests: 9000, Queries: 9000, Peak: 900, TimedOut: 50, P99: 800, Worst: 1000, Timeline: make(timeline, 100),
		Other: map[string]float64{
			steadyP99: 1, expiries: 4, coldQueries: 400, deleteQueries: 400, queriesPerRequest: 1e6, fullestTenth: 100, failedHot: 50,
		},
	}
	for _, sc := range scenarios {
		if targets := sc.judge(measurements{bad, bad, bad}); slices.ContainsFunc(targets, func(t rig.Target) bool { return t.Met }) {
			t.Errorf("%s: %v", sc.name, targets)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, command := range map[string]Command{"--scale": {Scale: 2}, `"tsunami"`: {Scale: 1, Only: []string{"outage", "tsunami"}}} {
		if _, err := command.choose(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", command, err)
		}
	}
}

func readTwiceAndMiss(s *stage, reads int64) measurement {
	front, crowd := s.open(longTTL), shop.Crowd{Customers: 1, Patience: testenv.Patience}
	return s.measure(func() (sum shop.Tally) {
		for id := int64(1); id <= reads; id++ {
			for _, asked := range []int64{id, id, products + id} {
				sum = shop.Sum(sum, crowd.Rush(s.ctx, shop.Browse(front, shop.Only(asked))))
			}
		}
		return sum
	})
}
