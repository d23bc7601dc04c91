// Package races counts the old rows that stay in Redis when refills race updates. The application is a Spring Boot
// service on MariaDB. It runs directly, with a delayed double delete of its own, and through Seawall with delete_again.
package races

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// Command is `bench races`.
type Command struct {
	Style         []string      `default:"after-commit,before-commit,set,replica,fleet" enum:"after-commit,before-commit,set,replica,fleet" help:"Styles of update."`
	Updates       int           `default:"20000" help:"Raced updates of each style through Seawall."`
	DirectUpdates int           `default:"2000" help:"Raced updates of each style on each of the two direct sides."`
	Rate          int           `default:"400" help:"The most updates a second."`
	Delay         time.Duration `default:"1s" help:"Seawall's delete_again, and the delay of the application's second delete."`
}

// maxExtraLoads is what delete_again may cost for each update.
const maxExtraLoads = 2

type result struct {
	Cells   []cell       `json:"cells"`
	Targets []rig.Target `json:"targets"`
}

// Run measures, prints a table, and writes races.json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	if c.Updates < 1 || c.DirectUpdates < 1 || c.Rate < 1 || c.Rate > 100_000 || c.Delay < 100*time.Millisecond {
		return errors.New("--updates and --direct-updates must be above 0, --rate from 1 to 100000, and --delay at least 100ms")
	}
	var r result
	err := testenv.Run(func(t testenv.T) {
		b := newBed(t, c.Delay, c.Rate)
		fmt.Fprintln(out.Terminal, "| Style | Side | Updates | Raced | By a slow loader | Stuck rows | Loads for each update |\n|---|---|--:|--:|--:|--:|--:|")
		for _, st := range styles {
			if !slices.Contains(c.Style, st.name) {
				continue
			}
			measure := func(on side, updates int) cell {
				m, err := b.measure(ctx, st, on, updates)
				rig.Must(t, err)
				fmt.Fprintf(out.Terminal, "| %s | %s | %d | %d | %d | %d | %.2f |\n", m.Style, m.Side, m.Updates, m.Raced, m.Slow, m.Stuck, m.loadsPerUpdate())
				r.Cells = append(r.Cells, m)
				return m
			}
			baseline := measure(direct, c.DirectUpdates)
			measure(doubleDelete, c.DirectUpdates)
			r.Targets = append(r.Targets, targets(baseline, measure(seawall, c.Updates))...)
		}
	})
	for _, target := range r.Targets {
		fmt.Fprintln(out.Terminal, target)
	}
	if len(r.Cells) == 0 {
		return err
	}
	return errors.Join(err, rig.SaveJSON(out, "races.json", r))
}

func targets(baseline, proxied cell) []rig.Target {
	extra := proxied.loadsPerUpdate() - baseline.loadsPerUpdate()
	return []rig.Target{
		{Claim: proxied.Style + " leaves no stuck row", Measured: fmt.Sprintf("%d in %d", proxied.Stuck, proxied.Raced), Met: proxied.Stuck == 0},
		{
			Claim:    fmt.Sprintf("%s costs at most %d more loads for each update", proxied.Style, maxExtraLoads),
			Measured: fmt.Sprintf("%.2f", extra), Met: extra <= maxExtraLoads,
		},
	}
}
