package apps

import (
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

// checkedRows are the cells that every change must keep. To add one, name it here.
var checkedRows = []struct {
	app       string
	scenarios []string
}{
	{app: "spring3-lettuce", scenarios: []string{"cold", "evict"}},
	{app: "spring3-template-hash", scenarios: []string{"cold"}},
	{app: "redisson-spring", scenarios: []string{"cold"}},
	{app: "cluster-jedis", scenarios: []string{"cold"}},
	{app: "sentinel-lettuce", scenarios: []string{"cold"}},
	{app: "django-get-or-set", scenarios: []string{"cold"}},
	{app: "rails", scenarios: []string{"cold"}},
	{app: "laravel", scenarios: []string{"cold", "scan"}},
	{app: "wordpress", scenarios: []string{"cold"}},
}

// attempts allows for a starved machine, on which a lease can run out or a client time out.
// A wrong answer is never tried again.
const attempts = 3

func TestRealApplicationsAreProtected(t *testing.T) {
	var apps []application
	for _, row := range checkedRows {
		apps = append(apps, named(t, row.app))
	}
	prepare(t, apps)
	for i, row := range checkedRows {
		t.Run(row.app, func(t *testing.T) {
			t.Parallel()
			b := newBed(t.Context(), t, apps[i], conditions{binary: testenv.Binary(t), callers: 12, queryCost: 100 * time.Millisecond})
			_, columns, err := (&Command{App: []string{row.app}, Scenario: row.scenarios, Callers: 1, Jobs: 1}).choose()
			if err != nil {
				t.Fatal(err)
			}
			for _, sc := range columns {
				checkCell(t, b, sc)
			}
		})
	}
}

func checkCell(t *testing.T, b *bed, sc scenario) {
	for range attempts {
		c, err := b.run(sc)
		if err != nil {
			t.Fatal(err)
		}
		if c.Seawall.Wrong > 0 {
			t.Fatalf("%s: %+v", sc.name, c)
		}
		left := slices.DeleteFunc(c.Shortfalls, func(s shortfall) bool { return s.Criterion == slower })
		if len(left) == 0 && c.Direct.Queries > 2 { // with no stampede directly, the cell proves nothing
			return
		}
		t.Logf("%s: %v; directly %+v, through Seawall %+v", sc.name, left, c.Direct, c.Seawall)
	}
	t.Errorf("%s fell short %d times", sc.name, attempts)
}

func named(t *testing.T, name string) application {
	i := slices.IndexFunc(applications, func(app application) bool { return app.name == name })
	if i < 0 {
		t.Fatalf("no application is called %s", name)
	}
	return applications[i]
}

func TestQueriesFailuresAndWrongAnswersAreCountedExactly(t *testing.T) {
	b := newBed(t.Context(), t, named(t, "dotnet"), conditions{callers: 1})
	got, err := b.play(scenario{play: func(s *stage) measurement {
		return s.measure(func() {
			for _, id := range []int{1, 1, 2, products + 1, products + 1} {
				s.burst(only(id))
			}
			s.db.update()
			s.burst(only(1))
			s.backend.primaries[0].Client.Set(s.ctx, entryKey(2), "not a hash", 0)
			s.burst(only(2))
		})
	}}, false)
	if err != nil || got.Requests != 7 || got.IDs != 3 || got.Queries != 4 || got.Wrong != 1 || got.Failed != 1 {
		t.Fatalf("%+v, %v", got, err)
	}
}

func TestEachCriterionCanFailACell(t *testing.T) {
	sc := scenario{defence: parking, allowed: forEachKey(2)}
	for name, test := range map[string]struct {
		change     func(*cell)
		beyond     limits
		retryDelay time.Duration
		want       []criterion
	}{
		"a good cell":         {change: func(c *cell) { c.Seawall.Slowest = extraDelay }},
		"a third query":       {change: func(c *cell) { c.Seawall.Queries = 3 }, want: []criterion{unprotected}},
		"one failure":         {change: func(c *cell) { c.Seawall.Failed = 1 }, want: []criterion{moreFailures}},
		"failures like those": {change: func(c *cell) { c.Direct.Failed, c.Seawall.Failed = 50, 55 }},
		"one wrong answer":    {change: func(c *cell) { c.Seawall.Wrong = 1 }, want: []criterion{wrongAnswers}},
		"a stall":             {change: func(c *cell) { c.Seawall.Slowest = extraDelay + 1 }, want: []criterion{slower}},
		"a retry that pays":   {change: func(c *cell) { c.Seawall.Slowest = time.Second }, retryDelay: time.Second},
		"a retry in vain": {
			change:     func(c *cell) { c.Direct.Queries, c.Seawall.Avoided, c.Seawall.Slowest = 2, 0, time.Second },
			retryDelay: time.Second, want: []criterion{slower},
		},
		"a wait for failures": {change: func(c *cell) { c.Direct.Failed, c.Seawall.Slowest = 50, time.Second }},
		"a stalled bystander": {
			change: func(c *cell) { c.Direct.Slowest, c.Seawall.SlowestExisting = time.Second, time.Second },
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
		c := cell{Direct: measurement{tally: asked, Queries: 100}, Seawall: measurement{asked, 2, 2, 98}}
		test.change(&c)
		c.judge(sc, application{beyond: test.beyond, retryDelay: test.retryDelay})
		if !slices.EqualFunc(c.Shortfalls, test.want, func(s shortfall, want criterion) bool { return s.Criterion == want }) {
			t.Errorf("%s: got %v, want %v", name, c.Shortfalls, test.want)
		}
	}
}

func TestTheReportMarksAndListsWhatFallsShort(t *testing.T) {
	bad := cell{Application: "rails", Scenario: "cold", Direct: measurement{Queries: 9}, Seawall: measurement{Queries: 8}}
	bad.fallsShort(unprotected, "8 queries")
	r := report{scenarios: scenarios[:2], judged: true, cells: []cell{{Application: "rails", Scenario: "first"}, bad}}
	for _, want := range []string{"| rails | 0 → 0 | **9 → 8** |", "1 of 2 cells", "- rails, cold: unprotected (8 queries)"} {
		if !strings.Contains(r.markdown(), want) {
			t.Errorf("no %q in:\n%s", want, r.markdown())
		}
	}
}

func TestAResumedRunPlaysWhatIsMissingOrFellShortAndSaysSo(t *testing.T) {
	bad := cell{Application: "rails", Scenario: "cold"}
	bad.fallsShort(unprotected, "8 queries")
	r := report{scenarios: scenarios[:3]}.with(bad).with(cell{Application: "rails", Scenario: "first"})
	if left := r.toPlay(named(t, "rails")); len(left) != 2 || left[0].name != "cold" || left[1].name != "slow" {
		t.Errorf("left to play: %v", left)
	}
	r = r.with(cell{Application: "rails", Scenario: "cold"})
	if len(r.cells) != 2 || len(r.fallingShort()) != 0 || r.cells[r.find("rails", "cold")].Replays != 1 {
		t.Errorf("%+v", r.cells)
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
