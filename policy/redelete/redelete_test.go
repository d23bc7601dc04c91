package redelete_test

import (
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/policy/internal/rig"
	"seawall/policy/redelete"
)

const ms = time.Millisecond

// sendDeletes carries out the deletes that are due.
func sendDeletes(r *rig.Rig) (sent int) {
	due := r.Deletes.Take(r.Now())
	for _, d := range due {
		r.Expire(d.Key)
	}
	r.Deletes.Done(len(due), 0)
	return len(due)
}

func expectDeletesAfter(t *testing.T, r *rig.Rig, d time.Duration, want int) {
	t.Helper()
	r.Pass(d)
	if got := sendDeletes(r); got != want {
		t.Fatalf("%d deletes were due, want %d", got, want)
	}
}

func TestADeleteIsRepeatedAfterTheDelayForTheRulesKeysOnly(t *testing.T) {
	r := rig.New(t, rig.Products("delete_again: 1s"))
	r.Del("product:1")
	r.Do("UNLINK product:2")
	r.Del("lock:1")
	expectDeletesAfter(t, r, time.Second-1, 0)
	expectDeletesAfter(t, r, 2*redelete.Interval, 2)
	expectDeletesAfter(t, r, time.Hour, 0)
}

func TestRepeatsOfOneKeyMergeIntoTheLast(t *testing.T) {
	r := rig.New(t, rig.Products("delete_again: 1s"))
	for range 5 {
		r.Del("product:1")
		expectDeletesAfter(t, r, 600*ms, 0)
	}
	expectDeletesAfter(t, r, 410*ms, 1)
}

func TestTheQueueOfDeletesIsBounded(t *testing.T) {
	r := rig.New(t, "limits: {pending_deletes: 10}\n"+rig.Products("delete_again: 1s"))
	for range 2 {
		for range 15 {
			r.Del(r.NewKey("product:"))
		}
		expectDeletesAfter(t, r, 2*time.Second, 10)
	}
	r.ExpectCount(status.DeleteDropped, 10)
}

func TestALateCollectionIsRemovedWholeAndNotAfterItsFirstPart(t *testing.T) {
	r := rig.New(t, rig.Products("delete_again: 1s"))
	loader := r.Connect()
	loader.Read("LRANGE product:1 0 -1")
	r.Del("product:1")
	expectDeletesAfter(t, r, 2*time.Second, 1)
	for _, part := range []string{"RPUSH product:1 a", "RPUSH product:1 b", "EXPIRE product:1 60"} {
		loader.Do(part)
		expectDeletesAfter(t, r, 50*ms, 0)
	}
	expectDeletesAfter(t, r, time.Second, 1)
}

// orders returns every interleaving of the sequences.
func orders(sequences ...string) (all []string) {
	for i, s := range sequences {
		if s == "" {
			continue
		}
		rest := append([]string{}, sequences...)
		rest[i] = s[1:]
		for _, tail := range orders(rest...) {
			all = append(all, s[:1]+tail)
		}
	}
	if all == nil {
		return []string{""}
	}
	return all
}

// In an order, a small letter is a reader's miss, its capital that reader's refill, and a dash a delete. Each step
// comes after the second delete, so only the tracking of suspects can remove an old row.
func TestNoOrderOfMissesRefillsAndDeletesLeavesAnOldRow(t *testing.T) {
	r := rig.New(t, rig.Products("delete_again: 20ms", "wait: 0"))
	conns := map[rune]*rig.Conn{'a': r.Connect(), 'b': r.Connect(), 'c': r.Connect(), 'n': r.Connect()}
	for style, connOf := range map[string]func(reader rune) *rig.Conn{
		"a connection each": func(reader rune) *rig.Conn { return conns[reader] },
		"one connection":    func(rune) *rig.Conn { return conns['a'] },
		"a pool":            func(rune) *rig.Conn { return r.Connect() },
	} {
		// Reader n finds that the row is gone, and writes nothing.
		for _, order := range append(orders("aA", "bB", "cC", "--"), orders("aA", "bB", "n", "-")...) {
			key, version, cached, loaded := r.NewKey("product:"), 0, 0, map[rune]int{}
			for _, step := range order {
				reader := step | 0x20
				_, missed := loaded[reader]
				switch {
				case step == '-':
					version++
					r.Del(key)
				case step == reader && connOf(reader).Get(key).Result == "nil":
					loaded[reader] = version
				case missed:
					cached = loaded[reader]
					connOf(reader).Set(key)
				}
				r.Pass(40 * ms)
				sendDeletes(r)
			}
			if r.Stored[key] != nil && cached != version {
				t.Fatalf("%s on %s leaves an old row", order, style)
			}
		}
	}
}

func TestARefillWhoseMissCameAfterTheDeleteStays(t *testing.T) {
	r := rig.New(t, rig.Products("delete_again: 20ms", "wait: 0s"))
	early, late := r.Connect(), r.Connect()
	early.Get("product:1")
	r.Del("product:1")
	expectDeletesAfter(t, r, 40*ms, 1)
	late.Get("product:1")
	late.Do("SET product:1 new")
	expectDeletesAfter(t, r, 40*ms, 0)
	early.Do("SET product:1 old")
	expectDeletesAfter(t, r, 0, 1)
	r.Get("product:1")
	r.Set("product:1")
	expectDeletesAfter(t, r, time.Second, 0)
}

func TestNilsThatAreNeverAnsweredWasteFewLoads(t *testing.T) {
	r := rig.New(t, rig.Products("delete_again: 20ms", "wait: 0"))
	r.Crowd(1000, "product:1")
	r.Del("product:1")
	expectDeletesAfter(t, r, 40*ms, 1)
	for range 10 {
		if r.Get("product:1").Result == "nil" {
			r.Set("product:1")
		}
		sendDeletes(r)
	}
	r.ExpectCount(status.DeleteSuspect, redelete.MaxDoubts)
}
