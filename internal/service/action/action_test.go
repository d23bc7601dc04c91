package action

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock/clocktest"
	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/base/resp"
)

type rig struct {
	*Board
	t       *testing.T
	clock   *clocktest.Clock
	pins    []glob.Pattern
	evicted int
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: clocktest.New()}
	r.Board = NewBoard(Options{
		Clock: r.clock, Log: slog.New(slog.DiscardHandler),
		Pinned: func(pins []glob.Pattern) { r.pins = pins },
		Evict:  func(func(string) bool) int { r.evicted++; return 0 },
	})
	return r
}

func (r *rig) add(order Order) Action {
	r.t.Helper()
	added, err := r.Add(order, "test")
	if err != nil {
		r.t.Fatal(err)
	}
	return added.Action
}

func (r *rig) command(client string, args ...string) *Command {
	req := resp.NewRequest(args...)
	spec := command.Lookup(req)
	return &Command{Spec: spec, Request: req, Name: client, Keys: spec.AppendKeys(nil, req), Scratch: make([]byte, 0, 256), Now: r.clock.Now()}
}

func (r *rig) ids() (ids []string) {
	for _, a := range r.List() {
		ids = append(ids, a.ID)
	}
	slices.Sort(ids)
	return ids
}

func TestABlockEndsOnTimeEvenBeforeItIsSwept(t *testing.T) {
	r := newRig(t)
	r.add(Order{Do: Block, Key: "a", For: time.Minute})
	set := r.InForce()
	if r.clock.Advance(time.Minute - 1); set.Refusal(r.command("", "GET", "a")) == nil {
		t.Error("it ended early")
	}
	if r.clock.Advance(1); set.Refusal(r.command("", "GET", "a")) != nil || len(r.List()) != 0 {
		t.Error("it ended late")
	}
	if r.Expire(); r.InForce() != nil {
		t.Error("commands still pay for it")
	}
}

func TestAGlobSeesAJavaKeyDecoded(t *testing.T) {
	r, java := newRig(t), "\xac\xed\x00\x05t\x00\x08report:1"
	r.add(Order{Do: Block, Key: Literal(java)})
	if r.InForce().Refusal(r.command("", "GET", java)) == nil || r.InForce().Refusal(r.command("", "GET", "report:1")) == nil {
		t.Error("the key passed")
	}
}

func TestALimitKeepsItsRateAndBoundsItsDelay(t *testing.T) {
	r := newRig(t)
	r.add(Order{Do: Limit, Client: "batch", PerSecond: 100})
	set, passed := r.InForce(), 0
	for end := r.clock.Now().Add(10 * time.Second); r.clock.Now() < end; passed++ {
		delay, refusal := set.Pace(r.command("batch", "GET", "a"), time.Hour)
		if r.clock.Advance(delay); refusal != nil {
			t.Fatalf("a lone connection got %s", refusal)
		}
	}
	if passed < 1000 || passed > 1012 {
		t.Errorf("%d commands passed in 10 s", passed)
	}

	var longest time.Duration
	refused := 0
	for range 500 { // connections at once
		delay, refusal := set.Pace(r.command("batch", "GET", "a"), 0)
		if longest = max(longest, delay); refusal != nil {
			refused++
		}
	}
	if delay, refusal := set.Pace(r.command("shop", "GET", "a"), 0); longest != LongestDelay || refused != 405 || delay != 0 || refusal != nil {
		t.Errorf("the longest delay was %v, %d were refused, and another client got %v %q", longest, refused, delay, refusal)
	}
}

func TestHoldingACommandAgainstActionsAllocatesNothing(t *testing.T) {
	r := newRig(t)
	r.add(Order{Do: Block, Key: "report:*", Command: "MGET"})
	r.add(Order{Do: Limit, Client: "shop", PerSecond: maxPerSecond})
	set, c := r.InForce(), r.command("shop", "MGET", "a", "report:1")
	if n := testing.AllocsPerRun(100, func() { set.Refusal(c); set.Pace(c, 0); set.Observe(c) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestPinsAndEvictionsCostACommandNothing(t *testing.T) {
	r := newRig(t)
	r.add(Order{Do: Pin, Key: "a:*", For: time.Minute})
	eviction := r.add(Order{Do: Evict, Key: "b"})
	r.Merge([]Action{eviction})
	if len(r.pins) != 1 || r.evicted != 1 || r.InForce() != nil {
		t.Errorf("pins %v, %d evictions, set %v", r.pins, r.evicted, r.InForce())
	}
	r.clock.Advance(time.Minute)
	if r.Expire(); len(r.pins) != 0 {
		t.Error("the pin outlasts its time")
	}
}

func TestMergeSkipsWhatHasEndedOrIsNotUnderstood(t *testing.T) {
	r, later := newRig(t), time.Now().Add(time.Hour)
	r.Merge([]Action{
		{ID: "ended", Order: Order{Do: Block, Key: "a"}, Until: time.Now().Add(-time.Second)},
		{ID: "newer", Order: Order{Do: "mirror", Key: "a"}, Until: later},
		{ID: "good", Order: Order{Do: Block, Key: "a"}, Until: later},
	})
	if got := strings.Join(r.ids(), " "); got != "good" {
		t.Errorf("in force: %s", got)
	}
}

func TestBoardsAgreeWhateverTheOrderAndThoughTheStoreIsEmptied(t *testing.T) {
	for seed := range uint64(20) {
		random, boards := rand.New(rand.NewPCG(seed, 0)), []*rig{newRig(t), newRig(t), newRig(t)}
		store, want := map[string]Action{}, []string(nil)
		exchange := func(r *rig) {
			var stored []Action
			for _, a := range store {
				stored = append(stored, a)
			}
			for _, a := range r.Merge(stored) {
				store[a.ID] = a
			}
		}
		for range 60 {
			switch r := boards[random.IntN(len(boards))]; random.IntN(6) {
			case 0:
				want = append(want, r.add(Order{Do: Block, Key: "a"}).ID)
			case 1:
				if ids := r.ids(); len(ids) > 0 {
					id := ids[random.IntN(len(ids))]
					r.Undo(id, "test")
					want = slices.DeleteFunc(want, func(other string) bool { return other == id })
				}
			case 2:
				clear(store)
			default:
				exchange(r)
			}
		}
		for _, r := range slices.Repeat(boards, 2) {
			exchange(r)
		}
		slices.Sort(want)
		for _, r := range boards {
			if !slices.Equal(r.ids(), want) {
				t.Fatalf("seed %d: a board has %v, want %v", seed, r.ids(), want)
			}
		}
	}
}

func TestAClientIsSelectedByNameHostOrBoth(t *testing.T) {
	for selector, want := range map[string]string{"shop": "ab", "h1": "acd", "shop@h1": "a", "@h1": "c", "job@7": "d", "job@7@h1": "d"} {
		r, got := newRig(t), ""
		r.add(Order{Do: Block, Client: selector})
		for _, client := range [][3]string{{"a", "shop", "h1"}, {"b", "shop", "h2"}, {"c", "", "h1"}, {"d", "job@7", "h1"}} {
			c := r.command(client[1], "GET", "k")
			if c.Host = client[2]; r.InForce().Refusal(c) != nil {
				got += client[0]
			}
		}
		if got != want {
			t.Errorf("%s takes %s, want %s", selector, got, want)
		}
	}
}

func TestActionsThatEndInAnyWayAreListedUpToALimit(t *testing.T) {
	r := newRig(t)
	replaced := r.add(Order{Do: Limit, Client: "batch", PerSecond: 10})
	expired := r.add(Order{Do: Limit, Client: "batch", PerSecond: 500})
	r.clock.Advance(DefaultSpan)
	r.Expire()
	if ended := r.Ended(); len(ended) != 2 || ended[0].ID != expired.ID || ended[0].Undone || ended[1].ID != replaced.ID || !ended[1].Undone {
		t.Errorf("%+v", ended)
	}
	for range 2 * maxEnded {
		r.Undo(r.add(Order{Do: Block, Key: "a"}).ID, "test")
	}
	if n := len(r.Ended()); n != maxEnded {
		t.Errorf("%d are listed", n)
	}
}
