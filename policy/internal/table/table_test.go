package table

import (
	"slices"
	"sync"
	"testing"
	"time"

	"seawall/internal/base/clock"
)

type record struct {
	worth clock.Time
	count int
}

func worth(r *record, _ clock.Time) clock.Time { return r.worth }

// rival returns hashes that compete for one set.
func rival(n int) uint64 { return uint64(n+1) << 32 }

func put(t *Table[record], hash uint64, r record) bool {
	place := t.Ensure(hash, 0, worth, nil)
	if place != nil {
		*place = r
		t.Unlock(hash)
	}
	return place != nil
}

func has(t *Table[record], hash uint64) bool {
	found := t.Find(hash) != nil
	if found {
		t.Unlock(hash)
	}
	return found
}

func TestANewKeyTakesThePlaceOfTheLeastWorthAndStartsBlank(t *testing.T) {
	var table Table[record]
	for i := range SetSize {
		put(&table, rival(i), record{worth: clock.Time(10 + (i+5)%SetSize), count: i})
	}
	var evicted record
	if fresh := table.Ensure(rival(SetSize), 0, worth, func(r *record) { evicted = *r }); *fresh != (record{}) || evicted.worth != 10 {
		t.Errorf("%+v took the place of %+v", *fresh, evicted)
	}
	table.Unlock(rival(SetSize))
	for i := range SetSize + 1 {
		if got := has(&table, rival(i)); got != (i != evicted.count) {
			t.Errorf("key %d is kept: %t", i, got)
		}
	}
}

func TestPinnedRecordsStay(t *testing.T) {
	var table Table[record]
	for i := range SetSize + 1 {
		if got := put(&table, rival(i), record{worth: Pinned}); got != (i < SetSize) {
			t.Errorf("key %d got a place: %t", i, got)
		}
	}
	if !put(&table, rival(0), record{}) {
		t.Error("a key that has a place cannot be reached")
	}
}

func TestAMarkedRecordIsVisitedUntilItSaysNo(t *testing.T) {
	var table Table[record]
	const marked, other = 1 << 8, 2 << 8
	put(&table, other, record{worth: 1, count: 100})
	table.Ensure(marked, 0, worth, nil).count = 2
	table.Mark(marked)
	table.Unlock(marked)
	var seen []int
	for range 4 {
		table.Visit(func(_ uint64, r *record) bool {
			seen, r.count = append(seen, r.count), r.count-1
			return r.count > 0
		})
	}
	if !slices.Equal(seen, []int{2, 1}) {
		t.Errorf("the visits saw %v", seen)
	}
}

func TestARecordIsChangedByOneCallerAtATime(t *testing.T) {
	var table Table[record]
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 1000 {
				table.Ensure(rival(0), 0, worth, nil).count++
				table.Unlock(rival(0))
			}
		})
	}
	if callers.Wait(); table.Find(rival(0)).count != 4000 {
		t.Error("changes were lost")
	}
}

func TestASetForgetsAKeyOnlyForItsRivalOrWhenAsked(t *testing.T) {
	set, first, second := make(Set, 16), rival(1), rival(3)
	set.Add(first)
	if set.Remove(second); !set.Has(first) || set.Has(second) {
		t.Error("a key is taken for its rival")
	}
	if set.Add(second); set.Has(first) || !set.Has(second) {
		t.Error("the newer key did not win")
	}
	if set.Remove(second); set.Has(second) {
		t.Error("a removed key is remembered")
	}
}

func TestRecentRemembersWhen(t *testing.T) {
	recent, now := make(Recent, 16), clock.Start
	recent.Add(rival(1), now)
	for after, want := range map[time.Duration]bool{-time.Second: true, 0: true, 900 * time.Millisecond: true, 1200 * time.Millisecond: false} {
		if got := recent.Has(rival(1), now.Add(after), time.Second); got != want || recent.Has(rival(3), now.Add(after), time.Second) {
			t.Errorf("after %v it is remembered: %t", after, got)
		}
	}
	if recent.Remove(rival(1)); recent.Has(rival(1), now, time.Second) {
		t.Error("a removed key is remembered")
	}
}
