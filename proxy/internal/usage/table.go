// Package usage adds up what each application does.
//
// No command comes here. A session counts in fields of its own, under the lock that it holds anyway, and hands the
// counts over once a second and when it closes. They go to whatever it is called by then, so a handshake counts for the
// application that it names.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"seawall/internal/base/status"
)

const (
	// MaxApplications bounds the table. Those that find no place share one row.
	MaxApplications = 10_000
	// memory is how long an application without connections stays, unless its place is needed.
	memory = time.Hour
	// longestText bounds a name, a library and a key.
	longestText = 256
	maxNotable  = 16
	// rateRounds is the number of rounds over which rates are taken.
	rateRounds = 3
)

// Counts are what a session has done since it last handed them over.
type Counts = status.Usage[uint64]

// Table is safe for concurrent use. The zero value is empty.
type Table struct {
	mu      sync.Mutex
	rows    map[status.Who]*row
	roundAt [rateRounds]time.Time // latest first
}

type row struct {
	status.Application
	atRound [rateRounds]Counts // its totals at each of roundAt
	audits  map[string]*auditPace
}

func cut(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.Clone(text[:longestText]) + "…"
}

func shortened(who status.Who) status.Who {
	return status.Who{Host: who.Host, Name: cut(who.Name), Library: cut(who.Library)}
}

func (t *Table) row(who status.Who, now time.Time) *row {
	who = shortened(who)
	if t.rows[who] == nil && len(t.rows) >= MaxApplications {
		who = status.Who{}
	}
	if t.rows == nil {
		t.rows = map[status.Who]*row{}
	}
	r := t.rows[who]
	if r == nil {
		r = &row{Application: status.Application{Who: who, Seen: now}}
		t.rows[who] = r
	}
	return r
}

func (r *row) add(counts Counts, now time.Time) {
	r.Totals.Add(counts)
	if counts.Commands > 0 {
		r.Seen = now
	}
}

// Add takes the last counts of a connection that has closed. One that never spoke, such as a balancer's probe, is left out.
func (t *Table) Add(who status.Who, counts Counts, now time.Time) {
	if counts == (Counts{}) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.row(who, now).add(counts, now)
}

// Census is every open connection, by application.
type Census map[status.Who]*Present

// Present is an application's open connections.
type Present struct {
	Connections int
	Counts      Counts
}

// Add enters one connection.
func (c Census) Add(who status.Who, counts Counts) {
	if c[who] == nil {
		c[who] = new(Present)
	}
	c[who].Connections++
	c[who].Counts.Add(counts)
}

// Take adds a census, and the database loads by host and name. Leases do not tell libraries apart, so where several
// share a host and a name, the loads are divided as their recent misses are.
func (t *Table) Take(census Census, loads map[status.Who]uint64, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.rows {
		r.Connections = 0
	}
	for who, present := range census {
		r := t.row(who, now)
		r.add(present.Counts, now)
		r.Connections += present.Connections
	}
	// Such a row was that of a connection which had not yet said its name.
	maps.DeleteFunc(t.rows, func(_ status.Who, r *row) bool {
		return r.Connections == 0 && r.Totals == Counts{} && len(r.Notable) == 0
	})
	if len(loads) == 0 {
		return
	}
	namesakes := map[status.Who][]*row{}
	for who, r := range t.rows {
		who.Library = ""
		namesakes[who] = append(namesakes[who], r)
	}
	for who, n := range loads {
		if rows := namesakes[shortened(who)]; len(rows) > 0 {
			divide(n, rows)
		} else {
			t.row(who, now).Totals.Loads += n
		}
	}
}

func divide(loads uint64, rows []*row) {
	recent := func(r *row) uint64 { return r.Totals.Misses - r.atRound[rateRounds-1].Misses }
	var misses uint64
	for _, r := range rows {
		misses += recent(r)
	}
	left := loads
	for _, r := range rows {
		part := loads * recent(r) / max(misses, 1)
		r.Totals.Loads, left = r.Totals.Loads+part, left-part
	}
	slices.MaxFunc(rows, func(a, b *row) int {
		return cmp.Or(cmp.Compare(recent(a), recent(b)), cmp.Compare(a.Totals.Misses, b.Totals.Misses))
	}).Totals.Loads += left
}

// EndRound slides the window of the rates, and forgets applications that have left. It follows a Take, once a second.
func (t *Table) EndRound(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	copy(t.roundAt[1:], t.roundAt[:])
	t.roundAt[0] = now
	keep := memory
	if len(t.rows) >= MaxApplications {
		keep = rateRounds * time.Second
	}
	for who, r := range t.rows {
		copy(r.atRound[1:], r.atRound[:])
		r.atRound[0] = r.Totals
		if r.Connections == 0 && now.Sub(r.Seen) > keep {
			delete(t.rows, who)
		}
	}
}

// Note counts a slow or dangerous command.
func (t *Table) Note(who status.Who, n status.Notable) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.row(who, n.At).note(n)
}

func (r *row) note(n status.Notable) {
	n.Count, n.Command, n.Key = 1, cut(n.Command), cut(n.Key)
	if i := slices.IndexFunc(r.Notable, func(known status.Notable) bool { return known.Kind == n.Kind && known.Command == n.Command }); i >= 0 {
		n.Count, n.Longest = r.Notable[i].Count+1, max(n.Longest, r.Notable[i].Longest)
		r.Notable = slices.Delete(r.Notable, i, i+1)
	}
	r.Notable = slices.Insert(r.Notable[:min(len(r.Notable), maxNotable-1)], 0, n)
}

// Snapshot lists the applications, busiest first. It follows a Take.
func (t *Table) Snapshot(now time.Time) []status.Application {
	t.mu.Lock()
	oldest := rateRounds - 1
	for oldest > 0 && t.roundAt[oldest].IsZero() {
		oldest--
	}
	seconds := max(now.Sub(cmp.Or(t.roundAt[oldest], now)).Seconds(), 1)
	list := make([]status.Application, 0, len(t.rows))
	for _, r := range t.rows {
		app := r.Application
		app.Notable = slices.Clone(app.Notable)
		app.Rates = status.Combine(r.Totals, r.atRound[oldest], func(to, from uint64) float64 { return float64(to-from) / seconds })
		list = append(list, app)
	}
	t.mu.Unlock()
	slices.SortFunc(list, status.Busier)
	return list
}
