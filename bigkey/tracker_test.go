package bigkey

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

var (
	trackerLimits = conf.BigKeys{StringSize: 1000, Elements: 100}
	nameSeed      = maphash.MakeSeed()
)

type stoppedClock struct {
	clock.System
	now clock.Time
}

func (c *stoppedClock) Now() clock.Time { return c.now }

func newTestTracker() (*Tracker, *stoppedClock) {
	clk := &stoppedClock{now: clock.Start}
	return NewTracker(trackerLimits, clk), clk
}

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) }

func see(t *Tracker, name string, kind Kind, bytes, elements int64) {
	t.Observe(0, []byte(name), hashOf(name), kind, bytes, elements)
}

func expectReport(t *testing.T, tracker *Tracker, want ...string) {
	t.Helper()
	var got []string
	for _, key := range tracker.Snapshot() {
		got = append(got, fmt.Sprintf("%s %s %d %d", key.Key, key.Type, key.Bytes, key.Elements))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("report %q, want %q", got, want)
	}
}

func TestKeysOverTheirLimitAreReportedWorstFirst(t *testing.T) {
	tracker, _ := newTestTracker()
	see(tracker, "at the string limit", String, 1000, 0)
	see(tracker, "at the element limit", Hash, 1<<20, 100)
	see(tracker, "page", String, 3000, 0)
	see(tracker, "albums", List, 2<<20, 2)
	see(tracker, "feed", List, 0, 400)
	see(tracker, "tags", Set, 900, 101)
	expectReport(t, tracker, "albums list 2097152 2", "feed list 0 400", "page string 3000 0", "tags set 900 101")
}

func TestKeysLeaveWhenSmallDeletedOrFlushed(t *testing.T) {
	tracker, _ := newTestTracker()
	for db, name := range []string{"shrunk", "deleted", "flushed", "kept"} {
		tracker.Observe(db, []byte(name), hashOf(name), String, 2000, 0)
	}
	see(tracker, "shrunk", String, 5, 0)
	tracker.Forget(hashOf("deleted"))
	tracker.Clear(2)
	expectReport(t, tracker, "kept string 2000 0")
	tracker.Clear(-1)
	expectReport(t, tracker)
}

func TestLowerBoundsOnlyRaiseASize(t *testing.T) {
	tracker, _ := newTestTracker()
	atLeast := func(elements int64) {
		tracker.see(0, []byte("feed"), hashOf("feed"), sighting{kind: List, elements: elements})
	}
	atLeast(500)
	atLeast(200)
	atLeast(10)
	expectReport(t, tracker, "feed list 0 500")
	see(tracker, "feed", List, 0, 300)
	expectReport(t, tracker, "feed list 0 300")
}

func TestBytesFollowTheCount(t *testing.T) {
	tracker, _ := newTestTracker()
	see(tracker, "cart", Hash, 7000, 200)
	see(tracker, "cart", Hash, 0, 200)
	expectReport(t, tracker, "cart hash 7000 200")
	see(tracker, "cart", Hash, 0, 900)
	expectReport(t, tracker, "cart hash 31500 900")
}

func TestRaisedLimitsDropKeys(t *testing.T) {
	tracker, _ := newTestTracker()
	see(tracker, "page", String, 2000, 0)
	see(tracker, "video", String, 9000, 0)
	tracker.SetLimits(conf.BigKeys{StringSize: 5000, Elements: 100})
	see(tracker, "other page", String, 2000, 0)
	expectReport(t, tracker, "video string 9000 0")
}

func TestOldKeysAgeOutAndGiveUpTheirSlots(t *testing.T) {
	tracker, clk := newTestTracker()
	for way := range uint64(ways) {
		tracker.Observe(0, []byte("old"), way*bucketCount, String, 1<<20, 0)
	}
	newcomer := func() { tracker.Observe(0, []byte("new"), ways*bucketCount, String, 2000, 0) }
	newcomer()
	expectReport(t, tracker, slices.Repeat([]string{"old string 1048576 0"}, ways)...)
	clk.now = clk.now.Add(maxAge + time.Second)
	newcomer()
	expectReport(t, tracker, "new string 2000 0")
}

func TestLongNamesStayApartAndOnlyHugeOnesAreCut(t *testing.T) {
	tracker, _ := newTestTracker()
	long, huge := strings.Repeat("k", keyname.LongestName), strings.Repeat("k", 1<<20)
	for range 300 { // more than fit, unless each is released
		see(tracker, long, String, 1, 0)
		see(tracker, long, String, 3000, 0)
	}
	see(tracker, huge+"a", String, 2000, 0)
	see(tracker, huge+"b", String, 2000, 0)
	got := tracker.Snapshot()
	if len(got) != 3 || got[0].Key != long || got[0].Cut || !got[1].Cut || got[1].Key == got[2].Key || len(got[1].Key) > keyname.ShortName {
		t.Errorf("%.2000v", got)
	}
}

func TestTheBiggestSurviveAFloodFromManyGoroutines(t *testing.T) {
	tracker, _ := newTestTracker()
	const giants = 20
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 5000 {
				name := fmt.Sprint("flood:", writer, ":", i)
				see(tracker, name, String, 1001+int64(i%7), 0)
				if i%10 == 0 {
					tracker.Forget(hashOf(name))
				}
				if i%1000 == 0 {
					see(tracker, fmt.Sprint("giant:", writer, ":", i), String, 1<<20, 0)
					tracker.Snapshot()
				}
			}
		})
	}
	writers.Wait()
	report := tracker.Snapshot()
	if len(report) != maxReported {
		t.Fatalf("%d keys reported, want %d", len(report), maxReported)
	}
	for _, key := range report[:giants] {
		if !strings.HasPrefix(key.Key, "giant:") {
			t.Fatalf("%q is among the %d worst", key.Key, giants)
		}
	}
}

func TestObservingAllocatesNothing(t *testing.T) {
	tracker, _ := newTestTracker()
	key, hash := []byte("page"), uint64(0)
	allocations := testing.AllocsPerRun(5000, func() {
		hash += 0x9e3779b97f4a7c15
		tracker.Observe(0, key, hash, String, 1001+int64(hash>>56), 0)
		tracker.see(0, key, hash, sighting{kind: String, bytes: 1500})
		tracker.Observe(0, key, hash+2, String, 10, 0)
	})
	if allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func TestAdviceFitsTheTypeAndSize(t *testing.T) {
	for want, key := range map[string]status.BigKey{
		"Compress":        {Type: "string", Bytes: 20 << 10},
		"object store":    {Type: "string", Bytes: 5 << 20},
		"about 51 hashes": {Type: "hash", Elements: 50_001},
		"LTRIM":           {Type: "list", Elements: 6000},
		"about 6 sets":    {Type: "set", Elements: 6000},
		"ZREMRANGEBYRANK": {Type: "zset", Elements: 6000},
		"XTRIM":           {Type: "stream", Elements: 6000},
	} {
		if got := Advice(key); !strings.Contains(got, want) {
			t.Errorf("advice for %+v is %q, want it to mention %q", key, got, want)
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	for name, bytes := range map[string]int64{"small": 100, "just over the limit": 1001} {
		b.Run(name, func(b *testing.B) {
			tracker, key := NewTracker(trackerLimits, clock.System{}), []byte("product:1")
			for hash := uint64(0); b.Loop(); hash += 0x9e3779b97f4a7c15 {
				tracker.Observe(0, key, hash, String, bytes, 0)
			}
		})
	}
}
