// Package redelete removes the old row that a race leaves in the cache:
//
//	reader misses, loads the row → updater changes it, deletes the key → reader writes the old row
//
// delete_again repeats the delete after a delay. A refill can come later still, so the nils that were out at the time
// of the delete are counted, and as many refills are removed. A pool hides whose refill is whose, so the ones taken
// to be old are the last: whatever order they come in, the value that would have stayed is removed. As a later
// nil may never be answered (the row is gone), the first few go too, unless they come from where that nil went.
package redelete

import (
	"seawall/internal/base/clock"
	"seawall/policy/internal/table"
	"seawall/policy/lease"
	"seawall/policy/loads"
)

// Owner is who a delete is sent as, and in which database. It must be comparable.
type Owner interface{ Database() int }

// taint is a delete that came between a nil and its refill.
type taint struct {
	owner       Owner
	at          clock.Time
	nils        int // handed out before the delete, and still unanswered
	doubts      int // refills that may yet be removed though a later nil could account for them
	holder      lease.ConnID
	holderWrote bool
}

// MaxDoubts bounds the loads that one delete can waste, as nils for a row that did not exist are never answered.
const MaxDoubts = 2

// Suspects knows which refills may hold a row from before a delete.
type Suspects struct{ taints table.Table[taint] }

func worth(t *taint, _ clock.Time) clock.Time { return t.at }

// RowChanged makes the refills of the outstanding nils suspect. It is called before the delete is sent: a refill can
// run after the delete and still be answered before it.
func (s *Suspects) RowChanged(hash uint64, outstanding loads.Unanswered, owner Owner, now clock.Time) {
	if outstanding.Misses == 0 {
		return
	}
	t := s.taints.Ensure(hash, now, worth, nil)
	defer s.taints.Unlock(hash)
	*t = taint{owner: owner, at: now, nils: outstanding.Misses, doubts: MaxDoubts, holder: outstanding.First}
}

// Refilled takes a write, with the misses as they were before it. If it is suspect, it returns who is to delete it.
func (s *Suspects) Refilled(hash uint64, conn lease.ConnID, before loads.Unanswered, now clock.Time) Owner {
	t := s.taints.Find(hash)
	if t == nil {
		return nil
	}
	defer s.taints.Unlock(hash)
	if t.nils == 0 || now.Sub(t.at) > loads.RefillWithin {
		*t = taint{}
		return nil
	}
	left := before.Misses - 1
	suspect := left < t.nils
	switch fromOld, fromNew := conn == t.holder, conn == before.First; {
	case fromOld && !fromNew && !t.holderWrote:
		suspect, t.holderWrote = true, true
	case (fromOld || !fromNew || t.holder == 0) && t.doubts > 0: // without a holder, any connection may have had an old nil
		suspect, t.doubts = true, t.doubts-1
	}
	t.nils = min(t.nils, left)
	if !suspect {
		return nil
	}
	return t.owner
}
