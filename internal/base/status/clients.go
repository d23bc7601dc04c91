package status

import (
	"cmp"
	"time"
)

// Who names an application: the connections from one host that share a name and a library.
type Who struct{ Host, Name, Library string }

// String returns the name and the host.
func (w Who) String() string {
	if w.Name == "" {
		return w.Host
	}
	return w.Name + " " + w.Host
}

// Application is what one application has done.
type Application struct {
	Who         // zero in the row that stands for all those past the limit
	Connections int
	Seen        time.Time
	Totals      Usage[uint64]
	Rates       Usage[float64]
	Notable     []Notable // latest first
}

// Usage is what an application has sent and caused, as counts or as rates.
type Usage[N uint64 | float64] struct {
	Commands, BytesIn, BytesOut N
	Errors, Misses, Loads       N
	Blocked, Delayed            N
}

// Add adds another's figures.
func (u *Usage[N]) Add(other Usage[N]) {
	*u = Combine(*u, other, func(a, b N) N { return a + b })
}

// Combine applies f to each pair of figures.
func Combine[From, To uint64 | float64](a, b Usage[From], f func(a, b From) To) Usage[To] {
	return Usage[To]{
		f(a.Commands, b.Commands), f(a.BytesIn, b.BytesIn), f(a.BytesOut, b.BytesOut), f(a.Errors, b.Errors),
		f(a.Misses, b.Misses), f(a.Loads, b.Loads), f(a.Blocked, b.Blocked), f(a.Delayed, b.Delayed),
	}
}

// Notable counts an application's slow or dangerous commands of one name.
type Notable struct {
	Kind    string
	Command string // in capitals, as "CONFIG SET"
	Count   uint64
	At      time.Time     // of the latest
	Key     string        // of the latest
	Longest time.Duration // of a slow one
}

// The kinds of Notable.
const (
	Slow      = "slow"
	Dangerous = "dangerous"
)

// Busier orders applications, busiest first.
func Busier(a, b Application) int {
	return cmp.Or(cmp.Compare(b.Rates.Commands, a.Rates.Commands), cmp.Compare(b.Totals.Commands, a.Totals.Commands),
		cmp.Compare(a.Name, b.Name), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Library, b.Library))
}
