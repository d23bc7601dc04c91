package rig

import (
	"maps"
	"strings"

	"seawall/internal/base/status"
)

// Results counts reads by their result.
type Results map[string]int

// ResultsOf counts some.
func ResultsOf(reads []*Read) Results {
	got := Results{}
	for _, g := range reads {
		got[g.Result]++
	}
	return got
}

// Expect ends the test unless the reads have these results.
func (r *Rig) Expect(reads []*Read, want Results) {
	r.t.Helper()
	if got := ResultsOf(reads); !maps.Equal(got, want) {
		r.t.Fatalf("the reads got %v, want %v", got, want)
	}
}

// Expect ends the test unless the read has this result.
func (g *Read) Expect(want string) *Read {
	if t := g.conn.rig.t; g.Result != want {
		t.Helper()
		t.Fatalf("the read of %q got %s, want %s", g.Key.Name, g.Result, want)
	}
	return g
}

// ExpectProtected has a crowd miss the key, of which only one may load it.
func (r *Rig) ExpectProtected(name string) {
	r.t.Helper()
	r.Expect(r.Crowd(5, name), Results{"nil": 1, "parked": 4})
}

// ExpectUnprotected has a crowd miss the key, of which none may wait.
func (r *Rig) ExpectUnprotected(name string) {
	r.t.Helper()
	r.Expect(r.Crowd(5, name), Results{"nil": 5})
}

// Count returns how often an outcome was counted.
func (r *Rig) Count(outcome status.Outcome) int { return int(r.Outcomes.Totals()[outcome]) }

// ExpectCount ends the test unless an outcome was counted so often.
func (r *Rig) ExpectCount(outcome status.Outcome, want int) {
	r.t.Helper()
	if got := r.Count(outcome); got != want {
		info := status.Outcomes[outcome]
		r.t.Fatalf("%s %s was counted %d times, want %d", info.Defence, info.Name, got, want)
	}
}

// ExpectLoads ends the test unless so many database queries were counted.
func (r *Rig) ExpectLoads(want int) {
	r.t.Helper()
	if got := int(r.Loads.Total.Total()); got != want {
		r.t.Fatalf("%d loads were counted, want %d", got, want)
	}
}

// Family returns the status of the family with a shape.
func (r *Rig) Family(shape string) status.Family {
	r.t.Helper()
	for _, f := range r.Families() {
		if f.Shape == shape {
			return f
		}
	}
	r.t.Fatalf("no family %s among %v", shape, r.Families())
	return status.Family{}
}

// ExpectReason ends the test unless the family gives this reason for being protected, or not.
func (r *Rig) ExpectReason(shape, reason string) {
	r.t.Helper()
	if why := r.Family(shape).Why; !strings.Contains(why, reason) {
		r.t.Fatalf("%s: %q does not say %q", shape, why, reason)
	}
}
