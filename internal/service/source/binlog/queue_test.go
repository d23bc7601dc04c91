package binlog

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

func TestFullQueueHoldsTheReaderUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, pushed := newQueue(10*keyOverhead), 0
		go func() {
			for ; pushed < 15; pushed++ {
				b := &batch{checkpoint: &checkpoint{position: position{Offset: uint64(pushed)}}}
				b.add(change{key: key{db: pushed}})
				if err := q.push(t.Context(), b); err != nil {
					t.Error(err)
				}
			}
		}()
		for _, want := range []struct{ pushed, keys, offset int }{{10, 11, 10}, {15, 4, 14}} {
			synctest.Wait()
			if pushed != want.pushed {
				t.Fatalf("%d pushes returned, want %d", pushed, want.pushed)
			}
			b, err := q.pop(t.Context())
			must(t, err)
			if len(b.keys) != want.keys || b.checkpoint.Offset != uint64(want.offset) {
				t.Fatalf("popped %d keys up to %d, want %+v", len(b.keys), b.checkpoint.Offset, want)
			}
		}
	})
}

func TestUndecidedXAKeysAreBounded(t *testing.T) {
	var x xaTransactions
	big, held := change{key: key{name: strings.Repeat("k", 1<<20-keyOverhead)}}, 0
	for x.start(); held < 1000 && x.hold(big); x.start() {
		x.name(strconv.Itoa(held))
		x.prepare(nil)
		held++
	}
	if held != maxXABytes>>20 {
		t.Fatalf("held %d MiB", held)
	}
	if x.forget("0"); !x.hold(big) {
		t.Fatal("a decision made no room")
	}
}
