package apps

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func checkCell(t *testing.T, b *bed, sc scenario) {
	c, err := b.run(sc)
	if err != nil {
		t.Fatal(err)
	}
	left := slices.DeleteFunc(c.Shortfalls, func(s shortfall) bool { return s.Criterion == slower })
	if len(left) > 0 || c.Direct.Queries <= 5 { // with no stampede directly, the cell proves nothing
		t.Errorf("%s: %v; directly %+v, through Seawall %+v", sc.name, left, c.Direct, c.Seawall)
	}
}

func named(t *testing.T, name string) application {
	i := slices.IndexFunc(applications, func(app application) bool { return app.name == name })
	if i < 0 {
		t.Fatalf("no application is called %s", name)
	}
	return applications[i]
}

func TestEachCriterionCanFailACell(t *testing.T) {
	sc := scenario{defence: parking, allowed: forEachKey(2)}
	for name, test := range map[string]struct {
		change func(*cell)
		beyond limits
		want   []criterion
	}{
		"a good cell":         {change: func(c *cell) { c.Seawall.Slowest = extraDelay }},
		"a third query":       {change: func(c *cell) { c.Seawall.Queries = 3 }, want: []criterion{unprotected}},
		"one failure":         {change: func(c *cell) { c.Seawall.Failed = 1 }, want: []criterion{moreFailures}},
		"failures like those": {change: func(c *cell) { c.Direct.Failed, c.Seawall.Failed = 50, 55 }},
		"one wrong answer":    {change: func(c *cell) { c.Seawall.Wrong = 1 }, want: []criterion{wrongAnswers}},
		"a stall":             {change: func(c *cell) { c.Seawall.Slowest = extraDelay + 1 }, want: []criterion{slower}},
		"a failed login":      {change: func(c *cell) { c.Seawall.Visits.Failed = 1 }, want: []criterion{moreFailures}},
		"a wait for failures": {change: func(c *cell) { c.Direct.Failed, c.Seawall.Slowest = 50, 2*time.Second }},
		"a stalled bystander": {
			change: func(c *cell) { c.Direct.Slowest, c.Seawall.SlowestExisting = 2*time.Second, 2*time.Second },
			want:   []criterion{slower},
		},
		"no loads to avoid": {change: func(c *cell) { c.Direct.Queries = 2 }, want: []criterion{falseCounts}},
		"loads not counted": {change: func(c *cell) { c.Seawall.Loads = 0 }, want: []criterion{falseCounts}},
		"loads not avoided": {
			change: func(c *cell) { c.Seawall.Queries, c.Seawall.Loads = 100, 100 },
			beyond: smallPool, want: []criterion{falseCounts},
		},
		"harm where parking cannot work": {
			change: func(c *cell) {
				c.Direct.Queries, c.Seawall.Queries, c.Seawall.Loads, c.Seawall.Avoided = 50, 100, 100, 0
			},
			beyond: smallPool, want: []criterion{moreQueries},
		},
	} {
		asked := tally{Requests: 100, IDs: 1}
		c := cell{Direct: measurement{tally: asked, Queries: 100}, Seawall: measurement{tally: asked, Queries: 2, Loads: 2, Avoided: 98}}
		test.change(&c)
		c.judge(sc, application{beyond: test.beyond})
		if !slices.EqualFunc(c.Shortfalls, test.want, func(s shortfall, want criterion) bool { return s.Criterion == want }) {
			t.Errorf("%s: got %v, want %v", name, c.Shortfalls, test.want)
		}
	}
}

func TestTheReportMarksAndListsWhatFallsShort(t *testing.T) {
	bad := cell{Application: "rails", Scenario: "50ms", Direct: measurement{Queries: 9}, Seawall: measurement{Queries: 8}}
	bad.fallsShort(unprotected, "8 queries")
	r := report{scenarios: scenarios[:2], judged: true, cells: []cell{{Application: "rails", Scenario: "first"}, bad}}
	for _, want := range []string{"| rails | 0 → 0 | **9 → 8** |", "1 of 2 cells", "- rails, 50ms: unprotected (8 queries)"} {
		if !strings.Contains(r.markdown(), want) {
			t.Errorf("no %q in:\n%s", want, r.markdown())
		}
	}
}

func TestAResumedRunPlaysNoCellAgain(t *testing.T) {
	bad := cell{Application: "rails", Scenario: "50ms"}
	bad.fallsShort(unprotected, "8 queries")
	r := report{scenarios: scenarios[:3]}.with(bad).with(cell{Application: "rails", Scenario: "first"})
	if left := r.toPlay(named(t, "rails")); len(left) != 1 || left[0].name != "300ms" {
		t.Errorf("left to play: %v", left)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	all := []string{"*"}
	for want, command := range map[string]Command{
		"--callers": {App: all, Scenario: all, Callers: maxCallers + 1, Jobs: 1},
		"--jobs":    {App: all, Scenario: all, Callers: 1},
		`"struts"`:  {App: []string{"rails", "struts"}, Scenario: all, Callers: 1, Jobs: 1},
		`"["`:       {App: all, Scenario: []string{"["}, Callers: 1, Jobs: 1},
	} {
		if _, _, err := command.choose(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", command, err)
		}
	}
}
