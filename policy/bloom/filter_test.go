package bloom

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"seawall/internal/base/clock"
)

const defaultRate = 0.0001

// stoppedClock stands still until a test moves it.
type stoppedClock struct {
	clock.System
	now clock.Time
}

func (c *stoppedClock) Now() clock.Time { return c.now }

func eachID(from, count int, use func(id []byte)) {
	var id []byte
	for n := from; n < from+count; n++ {
		id = strconv.AppendInt(id[:0], int64(n), 10)
		use(id)
	}
}

func admitted(f *Filter, from, count int) (n int) {
	eachID(from, count, func(id []byte) {
		if f.Admits(id) {
			n++
		}
	})
	return n
}

func replacePiece(f *Filter, from, count, piece, pieces int) {
	base := f.NewBase(int64(count), piece, pieces)
	eachID(from, count, base.Add)
	f.Replace(base)
}

func rebuild(f *Filter, from, count int, covers clock.Time) {
	replacePiece(f, from, count, 0, 1)
	f.Cover(covers)
}

func loaded(rate float64, count int) (*Filter, *stoppedClock) {
	clk := &stoppedClock{now: clock.Start}
	f := New(rate, clk)
	rebuild(f, 0, count, 0)
	return f, clk
}

func TestEverythingPassesUntilThereIsABase(t *testing.T) {
	f := New(defaultRate, clock.System{})
	f.Add([]byte("early"))
	if n := admitted(f, 0, 100); n != 100 {
		t.Errorf("%d of 100 passed without a base", n)
	}
	rebuild(f, 0, 1000, 0)
	if !f.Admits([]byte("early")) || f.Admits([]byte("never")) {
		t.Error("the first base must keep the id added before it, and refuse others")
	}
}

func TestTheRateHoldsAsTheFilterGrows(t *testing.T) {
	f, _ := loaded(defaultRate, shardIDs+1)
	before := f.Size()
	eachID(shardIDs, 2*minLayerIDs, f.Add)
	if n, want := admitted(f, 0, shardIDs+2*minLayerIDs), shardIDs+2*minLayerIDs; n != want {
		t.Errorf("%d of %d known ids passed", n, want)
	}
	if n := admitted(f, 1e9, 200_000); n > 20 {
		t.Errorf("%d of 200,000 unknown ids passed", n)
	}
	if after := f.Size(); after.IDs <= before.Capacity || after.Capacity <= after.IDs {
		t.Errorf("the filter went from %+v to %+v", before, after)
	}
}

func TestABaseReplacedInPiecesNeverRefusesAnIDOfBoth(t *testing.T) {
	f, _ := loaded(defaultRate, 2000)
	for piece := range Sections {
		replacePiece(f, 1000, 3000, piece, Sections)
		if both, neither := admitted(f, 1000, 1000), admitted(f, 1e9, 5000); both != 1000 || neither > 2 {
			t.Errorf("after piece %d, %d of 1,000 known ids and %d of 5,000 unknown ones passed", piece, both, neither)
		}
	}
	if gone, listed := admitted(f, 0, 1000), admitted(f, 1000, 3000); gone > 1 || listed != 3000 {
		t.Errorf("%d deleted ids and %d of 3,000 listed ones passed", gone, listed)
	}
}

func TestRewritesTakeNoRoom(t *testing.T) {
	f, _ := loaded(defaultRate, 1000)
	for range 5 {
		eachID(0, 1010, f.Add)
	}
	if ids := f.Size().IDs; ids != 1010 {
		t.Errorf("%d ids, want 1010", ids)
	}
}

func TestConcurrentAddsSurviveGrowthAndRebuilds(t *testing.T) {
	const writers, each = 4, minLayerIDs / 2
	f, _ := loaded(0.01, 1000) // a rate at which the base holds hundreds of the added ids by chance
	f.SetRebuilding(true)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			eachID(1e6+w*each, each, func(id []byte) {
				if f.Add(id); !f.Admits(id) {
					t.Errorf("%s was refused just after its Add", id)
				}
			})
		})
	}
	wg.Wait()
	rebuild(f, 5000, 2000, 0)
	if n := admitted(f, 1e6, writers*each); n != writers*each {
		t.Errorf("%d ids were lost", writers*each-n)
	}
}

func TestKeepRacesWithReplace(t *testing.T) {
	f, _ := loaded(defaultRate, 10)
	var wg sync.WaitGroup
	wg.Go(func() { eachID(1000, 20_000, f.Keep) })
	for range 200 {
		rebuild(f, 0, 10, 0)
	}
	wg.Wait()
	if n := admitted(f, 1000, 20_000); n != 20_000 {
		t.Errorf("%d ids were lost", 20_000-n)
	}
}

func TestAddedIDsGoOnlyWithABaseThatCoversThem(t *testing.T) {
	f, clk := loaded(defaultRate, 1000)
	f.Add([]byte("new"))
	clk.now = clock.Start.Add(time.Hour)
	rebuild(f, 0, 1000, clock.Start)
	rebuild(f, 0, 1000, clk.now-1)
	if !f.Admits([]byte("new")) {
		t.Fatal("the id went before a base covered it")
	}
	rebuild(f, 0, 1000, clk.now)
	if f.Admits([]byte("new")) {
		t.Error("the id outlived a base that covers it and lacks it")
	}
}

func TestAFullLayerAsksForARebuildThatCanFreeIt(t *testing.T) {
	f, clk := loaded(defaultRate, 1000)
	if f.Outgrown(clk.now) {
		t.Error("outgrown while empty")
	}
	eachID(1000, minLayerIDs+100, f.Add)
	if f.Outgrown(clk.now-1) || !f.Outgrown(clk.now) {
		t.Error("the filter must be outgrown from the instant that its layer filled")
	}
}

func TestTheLastLayerOverfillsAndLosesNothing(t *testing.T) {
	f, _ := loaded(defaultRate, 10)
	f.update(func(p *parts) {
		for len(p.closed) < maxLayers-1 {
			f.openLayer(p, 0)
		}
		p.open = f.newLayer(100)
	})
	before := f.Size()
	eachID(1000, 1000, f.Add)
	if after := f.Size(); after.Bytes != before.Bytes || after.IDs <= after.Capacity || admitted(f, 1000, 1000) != 1000 {
		t.Errorf("the filter went from %+v to %+v and admits %d of 1000", before, after, admitted(f, 1000, 1000))
	}
}

func TestTheCommandPathDoesNotAllocate(t *testing.T) {
	f, _ := loaded(defaultRate, 1000)
	id, n := make([]byte, 0, 20), int64(1e6)
	allocations := testing.AllocsPerRun(1000, func() {
		n++
		id = strconv.AppendInt(id[:0], n, 10)
		f.Admits(id)
		f.Add(id)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkAdmits(b *testing.B) {
	f, _ := loaded(defaultRate, 1_000_000)
	b.ResetTimer()
	admitted(f, 1e9, b.N)
}

func BenchmarkAddKnown(b *testing.B) {
	f, _ := loaded(defaultRate, 1_000_000)
	b.ResetTimer()
	for done := 0; done < b.N; done += 1_000_000 {
		eachID(0, min(b.N-done, 1_000_000), f.Add)
	}
}
