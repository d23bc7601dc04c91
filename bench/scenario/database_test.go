//go:build alltests

package scenario

import (
	"encoding/xml"
	"slices"
	"testing"

	"seawall/bench/rig"
)

func TestQueriesAreCountedAtTheDatabaseOnEveryRoute(t *testing.T) {
	const reads = 25
	sc := scenario{
		title: "Reads & re-reads", connections: 1, jitter: usualJitter, rule: []string{placeholder, knownIDs},
		judge: func(measurements) []rig.Target { return nil },
		play:  func(s *stage) measurement { return readTwiceAndMiss(s, reads) },
	}
	r, err := sc.run(t.Context(), startDatabase(t), 1)
	if err != nil {
		t.Fatal(err)
	}
	// Seawall lets two filtered keys a second pass, so only its bounds are known.
	if got := r.By[throughSeawall].Queries; r.By[direct].Queries != 2*reads || r.By[guarded].Queries != reads || got < reads || got >= 2*reads {
		t.Errorf("wrong counts:\n%s", r.table())
	}
	var svg struct {
		Titles []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(chart([]result{r}), &svg); err != nil || !slices.Contains(svg.Titles, sc.title) {
		t.Errorf("the chart has the texts %q: %v", svg.Titles, err)
	}
}
