// Package races finds the refills that may hold a row from before an update:
//
//	a reader misses, and loads the row → an updater changes it, and deletes the key → the reader writes the old row
//
// A pool hides whose write is whose. So Judge goes by the time of the last update, and by the misses that no write has
// answered yet. Connections only ever make it stricter.
package races

import (
	"time"

	"seawall/internal/base/clock"
	"seawall/policy/loads"
)

// Write is a write that could be a refill.
type Write struct {
	Missed    loads.Unanswered // before it
	Awaited   bool             // some miss was unanswered when it was sent
	NX        bool
	Conn      uint32
	Exclusive bool // its connection seems to have one caller

	FollowsDelete bool // the last update may be its own first step

	UpdatedAt clock.Time
	Lag       time.Duration // for how long after an update the database may still give the old row
	SlowFill  time.Duration
}

// Finding is what should become of a write.
type Finding struct {
	Raced bool          // it has raced an update, as far as can be told
	Drop  bool          // it may have
	Cap   time.Duration // it may hold an old row, so it should live no longer than this
}

// Judge has the rules.
func Judge(w *Write, now clock.Time) Finding {
	m, updatedAt := &w.Missed, w.UpdatedAt
	if m.Misses == 0 { // an update, unless the write before it was the update, and this is the refill
		drop := (m.Unsure || w.Awaited) && (!w.NX || updatedAt > m.Last)
		isMissed := w.Exclusive && w.Conn == m.LastConn
		return Finding{Drop: drop, Raced: drop && (isMissed || now.Sub(m.Last) <= 2*w.SlowFill)}
	}
	isOld, isNew := w.Conn == m.OldestConn && w.Conn != m.LastConn, w.Conn == m.LastConn && w.Conn != m.OldestConn
	switch {
	case updatedAt <= m.Oldest.Add(-w.Lag) || now.Sub(updatedAt) > loads.RefillWithin+w.Lag:
		return Finding{}
	case w.FollowsDelete:
		return Finding{Cap: max(w.Lag, leastCap)}
	case updatedAt > m.Last, updatedAt > m.Oldest && (isOld || m.Misses == 1 && m.Since == 0 && !isNew):
		return Finding{Raced: true, Drop: true}
	case m.Since == 0 || updatedAt >= m.Since.Add(-w.Lag):
		return Finding{Cap: max(w.Lag, leastCap)}
	case updatedAt > m.Oldest: // a miss from before the update may never be answered, so each load lasts twice as long
		return Finding{Cap: now.Sub(updatedAt)}
	}
	return Finding{}
}

// leastCap is for an update that has no lag of its own.
const leastCap = 10 * time.Millisecond
