//go:build alltests

package apps

import (
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

// checkedRows are the cells that every change must keep. To add one, name it here.
var checkedRows = []struct {
	app       string
	scenarios []string
}{
	{app: "spring3-lettuce", scenarios: []string{"300ms"}},
	{app: "room-spring3-jedis-nested", scenarios: []string{"300ms"}},
	{app: "room-redisson-spring", scenarios: []string{"300ms"}},
	{app: "django-get-or-set", scenarios: []string{"300ms"}},
	{app: "rails", scenarios: []string{"300ms"}},
	{app: "laravel", scenarios: []string{"300ms"}},
	{app: "wordpress", scenarios: []string{"300ms"}},
}

func TestRealApplicationsAreProtected(t *testing.T) {
	var apps []application
	for _, row := range checkedRows {
		apps = append(apps, named(t, row.app))
	}
	prepare(t, apps)
	for i, row := range checkedRows {
		t.Run(row.app, func(t *testing.T) {
			b := newBed(t.Context(), t, apps[i], conditions{binary: testenv.Binary(t), callers: 60, queryCost: 100 * time.Millisecond})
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
