package request

import "testing"

func TestARequestMovesOnlyThroughQueued(t *testing.T) {
	for from := Done; from <= Working; from++ {
		for to := Done; to <= Working; to++ {
			r := Request{facts: facts{state: from}}
			moved := func() (moved bool) {
				defer func() { moved = recover() == nil }()
				r.Move(to)
				return moved
			}()
			if want := from == Queued && to != Queued || from > Queued && to == Queued; moved != want {
				t.Errorf("%v to %v is allowed: %t", from, to, moved)
			}
		}
	}
}
