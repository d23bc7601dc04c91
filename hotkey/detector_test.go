package hotkey

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock/clocktest"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/keyname"
	"seawall/internal/test/testenv"
)

type detectorRig struct {
	*Detector
	clock  *clocktest.Clock
	client Client
}

func newDetectorRig() *detectorRig {
	clk := clocktest.New()
	return &detectorRig{Detector: NewDetector(100, clk), clock: clk, client: Client{ID: 1, Host: "10.0.0.1", Name: "shop"}}
}

func keyIn(db int, name string) *Key {
	return &Key{Name: []byte(name), DB: db, Hash: keyhash.InDB(keyhash.Name([]byte(name)), db)}
}

// run calls each so many times a second.
func (r *detectorRig) run(span time.Duration, perSecond int, each func()) {
	for range span / TickInterval {
		for range perSecond / ticksPerWindow {
			each()
		}
		r.clock.Advance(TickInterval)
		r.Tick()
	}
}

func TestTheHottestOfAMillionKeysAreFoundWithTheirRates(t *testing.T) {
	const keys, perSecond = 1_000_000, 100_000
	cumulative, sum := make([]float64, keys), 0.0
	for rank := range cumulative {
		sum += math.Pow(float64(rank+1), -0.99)
		cumulative[rank] = sum
	}
	random, exact := rand.New(rand.NewPCG(1, 2)), make([]int32, keys)
	before := testenv.HeapInUse()
	r := newDetectorRig()
	read := func() {
		rank, _ := slices.BinarySearch(cumulative, random.Float64()*sum)
		exact[rank]++
		r.Read(keyIn(0, strconv.Itoa(rank)), &r.client)
	}
	r.run(time.Second, perSecond, read)
	clear(exact)
	r.run(time.Second, perSecond, read)
	used := testenv.HeapInUse() - before
	runtime.KeepAlive(cumulative)

	twentieth := slices.SortedFunc(slices.Values(exact[:1000]), func(a, b int32) int { return cmp.Compare(b, a) })[19]
	found := 0
	for _, key := range r.Snapshot()[:20] {
		rank, _ := strconv.Atoi(key.Key)
		if exact[rank] >= twentieth {
			found++
		}
		if math.Abs(key.Reads/float64(exact[rank])-1) > 0.05 {
			t.Errorf("key %d is said to have %.0f reads, and had %d", rank, key.Reads, exact[rank])
		}
	}
	if t.Logf("%d of the top 20, in %d KB", found, used>>10); found < 19 || used > 16<<20 {
		t.Fail()
	}
}

func TestADetectorFullOfLongNamesStaysUnder20MB(t *testing.T) {
	before := testenv.HeapInUse()
	r, name := newDetectorRig(), strings.Repeat("x", 4*keyname.ShortName)
	r.SetThreshold(4)
	for i := range 3 * buckets * ways {
		r.Read(keyIn(i, name), &r.client)
	}
	if used := testenv.HeapInUse() - before; used > 20<<20 {
		t.Errorf("%d KB are in use", used>>10)
	}
	runtime.KeepAlive(r)
}

func TestAKeyShowsWithinTwoSecondsAndLeavesWithinTen(t *testing.T) {
	r, key, cold := newDetectorRig(), keyIn(3, "product:1"), 0
	r.run(2*time.Second, 120, func() {
		r.Read(key, &r.client)
		for range 200 {
			cold++
			r.Read(keyIn(0, strconv.Itoa(cold)), &r.client)
		}
	})
	listed := r.Snapshot()
	if len(listed) != 1 || listed[0].Key != "product:1" || listed[0].DB != 3 || listed[0].Reads != 120 {
		t.Fatalf("listed: %+v", listed)
	}
	r.run(10*time.Second, 10, func() { r.Read(key, &r.client) })
	if listed := r.Snapshot(); len(listed) != 0 || r.Read(key, &r.client) != nil {
		t.Fatalf("still hot; listed: %+v", listed)
	}
}

func TestAKeyIsHotFromItsHundredthReadInASecond(t *testing.T) {
	r, steady, sudden := newDetectorRig(), keyIn(0, "steady"), keyIn(0, "sudden")
	r.run(5*time.Second, 90, func() {
		if r.Read(steady, &r.client) != nil {
			t.Fatal("90 reads a second count as hot")
		}
	})
	for n := 1; n <= 100; n++ {
		if hot := r.Read(sudden, &r.client) != nil; hot != (n == 100) {
			t.Fatalf("read %d: hot is %t", n, hot)
		}
	}
}

func TestWritesListAKeyWithItsClientsAndDoNotMakeItHot(t *testing.T) {
	r, key, other := newDetectorRig(), keyIn(0, "counter"), &Client{ID: 2, Host: "10.0.0.2"}
	r.run(2*time.Second, 500, func() {
		for _, client := range []*Client{&r.client, &r.client, &r.client, other} {
			r.Write(key, client)
		}
	})
	listed := r.Snapshot()
	if len(listed) != 1 || listed[0].Writes != 2000 || listed[0].Clients[0].Name != "shop" || math.Abs(listed[0].Clients[0].Share-0.75) > 0.05 {
		t.Fatalf("listed: %+v", listed)
	}
	if _, hot := r.Describe(key.Hash); !hot {
		t.Error("a listed key is described as not hot")
	}
	if r.Read(key, other) != nil {
		t.Error("one read is hot")
	}
}

func TestTheHeaviestClientIsNamedWithItsShare(t *testing.T) {
	for _, c := range []struct{ pods, rogueTurns, perSecond int }{{30, 4, 1500}, {10, 3, 200}, {35, 4, 100_000}, {300, 30, 20_000}} {
		var turns []*Client
		for i := range c.pods {
			turns = append(turns, &Client{Host: fmt.Sprint("pod-", i)})
		}
		turns = append(turns, slices.Repeat([]*Client{{Host: "rogue"}}, c.rogueTurns)...)
		want := float64(c.rogueTurns) / float64(len(turns))
		random, turn := rand.New(rand.NewPCG(1, 2)), 0
		for order, next := range map[string]func() int{
			"in turn":   func() int { turn++; return turn % len(turns) },
			"at random": func() int { return random.IntN(len(turns)) },
		} {
			r, key := newDetectorRig(), keyIn(0, "product:1")
			r.run(4*time.Second, c.perSecond, func() { r.Read(key, turns[next()]) })
			if top := r.Snapshot()[0].Clients[0]; top.Addr != "rogue" || math.Abs(top.Share-want) > 0.03 {
				t.Errorf("%+v %s: the top client is %+v, want rogue at %.2f", c, order, top, want)
			}
		}
	}
}

func TestEveryHotKeyIsListedUnderANameOfItsOwn(t *testing.T) {
	r, want := newDetectorRig(), map[string]bool{}
	r.SetThreshold(4)
	heat := func(name string) {
		for range 4 {
			r.Read(keyIn(0, name), &r.client)
		}
	}
	// The second round fits only if the names of the first were released.
	for round := range 2 {
		r.run(5*time.Second, 0, nil)
		clear(want)
		for i := range 250 {
			name := fmt.Sprint(strings.Repeat("x", keyname.LongestName-10), round, ":", i)
			want[name] = true
			heat(name)
		}
	}
	heat(strings.Repeat("x", keyname.LongestName) + "a")
	heat(strings.Repeat("x", keyname.LongestName) + "b")
	cut := map[string]bool{}
	for _, key := range r.Snapshot() {
		if delete(want, key.Key); key.Cut {
			cut[key.Key] = true
		}
	}
	if len(want) > 0 || len(cut) != 2 {
		t.Errorf("%d names are missing, and %d are cut", len(want), len(cut))
	}
}

func TestAKeysSizeIsThatOfItsContent(t *testing.T) {
	r, key, reply := newDetectorRig(), keyIn(0, "product:1"), []byte("$5\r\nhello\r\n")
	r.run(time.Second, 200, func() { r.Read(key, &r.client) })
	r.Find(key.Hash).SetReply(reply, len(reply))
	if size := r.Snapshot()[0].Size; size != 5 {
		t.Errorf("%d bytes", size)
	}
}

func detectorPaths() map[string]func() {
	detector, hot, turn := newDetectorRig(), keyIn(0, "product:1"), 0
	cold := make([]*Key, 1<<12)
	for i := range cold {
		cold[i] = keyIn(0, fmt.Sprint("user:", i))
	}
	detector.run(time.Second, 1000, func() { detector.Read(hot, &detector.client) })
	return map[string]func(){
		"ReadHot":  func() { detector.Read(hot, &detector.client) },
		"WriteHot": func() { detector.Write(hot, &detector.client) },
		"ReadCold": func() {
			turn++
			key := cold[turn%len(cold)]
			key.Hash = key.Hash*6364136223846793005 + 1
			detector.Read(key, &detector.client)
		},
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	for name, path := range detectorPaths() {
		if allocs := testing.AllocsPerRun(1000, path); allocs != 0 {
			t.Errorf("%s allocates %v times", name, allocs)
		}
	}
}

func BenchmarkDetector(b *testing.B) {
	for name, path := range detectorPaths() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				path()
			}
		})
	}
}
