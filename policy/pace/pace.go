// Package pace limits the loads that a database has in flight to what it keeps up with.
//
// It works as TCP's congestion window does. A miss is a packet, and its refill acknowledges it and all earlier ones,
// since a miss of a row that does not exist is never refilled. A limiter that needs to hear the end of each request
// would take a crawler for a database that has stopped.
//
// The window is the number of loads that the database finishes within a target time. The database counts as behind when
// refills take longer and longer, or longer than readers wait, or when those of keys that are known to exist stop coming.
// One that is merely slow is not behind.
package pace

import (
	"slices"
	"sort"
	"sync"
	"time"

	"seawall/internal/base/clock"
)

const (
	leastWindow = 4
	// evidence is the number of loads below which nothing shows that the database is behind.
	evidence = 8
	// behindFor is how long it counts as behind after the last sign.
	behindFor = 5 * time.Second
	// A queue is growing if the quickest refill of a tick takes rise longer than that of the last, risingTicks times.
	rise        = 20 * time.Millisecond
	risingTicks = 2
	// A refill is looked for among maxLoads, for up to memory.
	maxLoads = 1 << 16
	memory   = 10 * time.Second
)

type load struct {
	at    clock.Time
	depth int // the loads in flight, with this one
	known bool
}

type sample struct {
	took  time.Duration
	depth int
}

// Limiter is that of one database. The zero value has the least window, and it is safe for concurrent use.
type Limiter struct {
	mu          sync.Mutex
	loads       []load // unacknowledged, oldest first
	overdue     int    // how many of them no longer count as in flight
	known, lost int    // loads of keys that exist: in flight, and overdue since the last refill

	window      float64
	unloaded    time.Duration // how long a refill takes with no queue ahead of it
	quickest    sample        // of this tick
	last        time.Duration // the last tick's
	rising      int
	behindUntil clock.Time
}

// Request describes a load that is about to begin.
type Request struct {
	Known   bool    // its key exists, so a refill should follow
	Reserve float64 // the share of the window that it must leave to others
	// It is always kept to the window if Optional is set, and otherwise only if Refusable is and the database is behind.
	Optional, Refusable bool
}

// Admit reports whether a load may begin, and counts it.
func (l *Limiter) Admit(r Request, now clock.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	inFlight := len(l.loads) - l.overdue
	isFull := float64(inFlight) >= max(l.window*(1-r.Reserve), leastWindow) && (!r.Known || l.known >= leastWindow)
	if isFull && (r.Optional || r.Refusable && now < l.behindUntil) {
		return false
	}
	if len(l.loads) == maxLoads {
		l.forget(maxLoads / 2)
	}
	l.loads = append(l.loads, load{now, inFlight + 1, r.Known})
	if r.Known {
		l.known++
	}
	return true
}

// Withdraw takes back a load that was admitted at a time, and will not begin.
func (l *Limiter) Withdraw(at clock.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := len(l.loads) - 1; i >= l.overdue; i-- {
		if l.loads[i].at == at {
			if l.loads[i].known {
				l.known--
			}
			l.loads = slices.Delete(l.loads, i, i+1)
			return
		}
	}
}

// IsFull reports whether the window has no room for another load.
func (l *Limiter) IsFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return float64(len(l.loads)-l.overdue) >= max(l.window, leastWindow)
}

// forget drops the oldest loads, and keeps their space.
func (l *Limiter) forget(n int) {
	for ; l.overdue < n; l.overdue++ {
		if l.loads[l.overdue].known {
			l.known--
		}
	}
	l.loads, l.overdue = l.loads[:copy(l.loads, l.loads[n:])], l.overdue-n
}

// Refilled takes the refill of a load that began at a time.
func (l *Limiter) Refilled(began, now clock.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost = 0
	n := sort.Search(len(l.loads), func(i int) bool { return l.loads[i].at > began })
	if n == 0 {
		return
	}
	s := sample{max(now.Sub(began), time.Millisecond), l.loads[n-1].depth}
	l.forget(n)
	if s.depth <= leastWindow || s.took < l.unloaded {
		l.unloaded = s.took
	}
	if l.quickest.took == 0 || s.took < l.quickest.took {
		l.quickest = s
	}
}

// Restart goes back to the least window.
func (l *Limiter) Restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.window = leastWindow
}

// Tick is called ten times a second. wait is the longest that the database's clients are known to wait.
func (l *Limiter) Tick(now clock.Time, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	patience, target := max(wait, 2*l.unloaded), max(wait/3, 2*l.unloaded)
	for ; l.overdue < len(l.loads) && now.Sub(l.loads[l.overdue].at) > patience; l.overdue++ {
		if l.loads[l.overdue].known {
			l.known, l.lost = l.known-1, l.lost+1
		}
	}
	l.forget(sort.Search(l.overdue, func(i int) bool { return now.Sub(l.loads[i].at) < memory }))
	if l.lost >= evidence {
		l.window, l.behindUntil, l.lost = leastWindow, now.Add(behindFor), 0
	}

	s := l.quickest
	if s.took == 0 {
		return
	}
	l.rising++
	if l.last == 0 || s.took < l.last+rise {
		l.rising = 0
	}
	l.last, l.quickest = s.took, sample{}
	finished := min(float64(s.depth)*float64(target)/float64(s.took), 2*max(l.window, leastWindow, float64(s.depth)))
	isGrowing := l.rising >= risingTicks && float64(len(l.loads)-l.overdue) > finished
	if s.took < target*3/4 && !isGrowing {
		l.window = max(l.window, finished)
		return
	}
	l.window = finished
	if s.depth >= evidence && (now < l.behindUntil || isGrowing || s.took > patience) {
		l.behindUntil = now.Add(behindFor)
	}
}
