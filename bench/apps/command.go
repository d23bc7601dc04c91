// Package apps takes small applications on real frameworks through cache failures, directly and through Seawall, and
// counts their queries at a real database. README.md says how to run it and how to add an application.
package apps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// Command holds the flags of `bench apps`.
type Command struct {
	App       []string      `default:"*" placeholder:"GLOB" help:"Run only these applications, such as rails or 'spring3-*'."`
	Scenario  []string      `default:"*" placeholder:"GLOB" help:"Run only these scenarios."`
	List      bool          `help:"List the applications and the scenarios, and run nothing."`
	Judge     bool          `help:"List the cells that fall short, and fail if there are any."`
	Callers   int           `default:"200" help:"Threads or workers in each application, up to 500."`
	QueryCost time.Duration `default:"50ms" help:"How long a query takes, unless the scenario says."`
	Rule      string        `placeholder:"YAML" help:"More settings for each application's rule, such as 'stale: 5s, jitter: 0'."`
	Binary    string        `type:"existingfile" help:"The Seawall to run, in place of one built from the checkout."`
	Direct    string        `type:"existingfile" placeholder:"JSON" help:"An earlier apps.json, made with the same callers and query cost, whose direct runs are not repeated."`
	Resume    string        `type:"existingfile" placeholder:"JSON" help:"An earlier apps.json of the same build. Only the cells that it lacks are played."`
	Jobs      int           `default:"1" help:"Applications to run at once. Times are to be trusted only with 1."`
}

// Run plays the cells, prints a summary, and writes the whole matrix to apps.md and apps.json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	apps, columns, err := c.choose()
	if err != nil {
		return err
	}
	if c.List {
		_, err := fmt.Fprint(out.Terminal, list(apps, columns))
		return err
	}
	r := report{conditions: conditions{binary: c.Binary, extraRule: c.Rule, callers: c.Callers, queryCost: c.QueryCost}, scenarios: columns, judged: c.Judge}
	if r.earlier, err = readCells(c.Direct); err != nil {
		return err
	}
	if r.cells, err = readCells(c.Resume); err != nil {
		return err
	}
	err = testenv.Run(func(t testenv.T) {
		if r.binary == "" {
			r.binary = testenv.Binary(t)
		}
		fmt.Fprintln(os.Stderr, "installing and building what is missing")
		prepare(t, apps)
	})
	if err != nil {
		return err
	}

	// An application that breaks loses the rest of its row, and leaves the others theirs.
	done, failures := &results{report: r, out: rig.Output{Dir: out.Dir, Terminal: io.Discard}}, make([]error, len(apps))
	var jobs errgroup.Group
	jobs.SetLimit(c.Jobs)
	for i, app := range apps {
		jobs.Go(func() error {
			failures[i] = runRow(ctx, app, r.toPlay(app), r.conditions, done)
			return ctx.Err()
		})
	}
	if err := jobs.Wait(); err != nil {
		return err
	}
	r = done.report
	fmt.Fprintln(out.Terminal, r.summary()+r.shortfalls())
	failures = append(failures, r.save(out))
	if short := len(r.fallingShort()); c.Judge && short > 0 {
		failures = append(failures, fmt.Errorf("%d of %d cells fall short", short, len(r.cells)))
	}
	return errors.Join(failures...)
}

func readCells(file string) ([]cell, error) {
	if file == "" {
		return nil, nil
	}
	var saved struct{ Results []cell }
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	return saved.Results, nil
}

// results writes the report again after each cell, so that a run that is cut short can be resumed.
type results struct {
	mu     sync.Mutex
	report report
	out    rig.Output
}

func (r *results) add(c cell) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(os.Stderr, c.progress())
	r.report = r.report.with(c)
	return r.report.save(r.out)
}

func runRow(ctx context.Context, app application, columns []scenario, under conditions, done *results) error {
	if len(columns) == 0 {
		return nil
	}
	err := testenv.Run(func(t testenv.T) {
		rig.Must(t, ctx.Err())
		b := newBed(ctx, t, app, under)
		for _, sc := range columns {
			c, err := b.run(sc)
			rig.Must(t, err)
			rig.Must(t, done.add(c))
		}
	})
	if err != nil {
		return fmt.Errorf("%s: %w", app.name, err)
	}
	return nil
}

func (c *Command) choose() ([]application, []scenario, error) {
	switch {
	case c.Callers < 1 || c.Callers > maxCallers:
		return nil, nil, fmt.Errorf("--callers is %d; it must be from 1 to %d", c.Callers, maxCallers)
	case c.Jobs < 1:
		return nil, nil, fmt.Errorf("--jobs is %d; it must be at least 1", c.Jobs)
	case c.QueryCost < 0:
		return nil, nil, fmt.Errorf("--query-cost is %v; it cannot be negative", c.QueryCost)
	}
	apps, noApp := matching("application", c.App, applications, func(app application) string { return app.name })
	columns, noScenario := matching("scenario", c.Scenario, scenarios, func(sc scenario) string { return sc.name })
	return apps, columns, errors.Join(noApp, noScenario)
}

// matching returns, in their own order, the items that any glob names. Each glob must name at least one.
func matching[Item any](kind string, globs []string, all []Item, name func(Item) string) ([]Item, error) {
	matches := func(glob string, item Item) bool {
		matched, _ := path.Match(glob, name(item)) // a malformed glob matches nothing
		return matched
	}
	if len(globs) == 0 {
		return nil, fmt.Errorf("no %s is named; --list names them", kind)
	}
	for _, glob := range globs {
		if !slices.ContainsFunc(all, func(item Item) bool { return matches(glob, item) }) {
			return nil, fmt.Errorf("no %s matches %q; --list names them", kind, glob)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item Item) bool {
		return !slices.ContainsFunc(globs, func(glob string) bool { return matches(glob, item) })
	}), nil
}

func list(apps []application, columns []scenario) string {
	var text strings.Builder
	for _, app := range apps {
		fmt.Fprintf(&text, "%-30s%s\n", app.name, app.rule)
	}
	text.WriteString("\n")
	for _, sc := range columns {
		fmt.Fprintf(&text, "%-10s%s\n", sc.name, sc.title)
	}
	return text.String()
}
