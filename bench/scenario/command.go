// Package scenario plays cache failures against a real Redis and a real MariaDB, three times each: with the plain
// application, with defences written into the application, and with the plain application through Seawall.
package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// minScale still leaves a hot key time to expire.
const minScale = 0.3

// Command holds the flags of `bench scenarios`.
type Command struct {
	Only  []string `placeholder:"NAME" help:"Run only these: hot-expiry, cold-key, missing-ids, mass-expiry, outage, big-delete, all-at-once."`
	Scale float64  `default:"1" help:"Shorten durations and key counts to this fraction, from 0.3 to 1."`
}

// Run plays the scenarios, printing each as it ends, and writes scenarios.txt, .json and .svg.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	chosen, err := c.choose()
	if err != nil {
		return err
	}
	var results []result
	var tables strings.Builder
	err = testenv.Run(func(t testenv.T) {
		testenv.Binary(t) // so that the compiler is done before anything is timed
		db := startDatabase(t)
		for _, sc := range chosen {
			r, err := sc.run(ctx, db, c.Scale)
			rig.Must(t, err)
			results = append(results, r)
			tables.WriteString(r.table())
			fmt.Fprint(out.Terminal, r.table())
		}
	})
	if err != nil {
		return err
	}
	if err := out.Save("scenarios.txt", []byte(tables.String())); err != nil {
		return err
	}
	if err := out.Save("scenarios.svg", chart(results)); err != nil {
		return err
	}
	return rig.SaveJSON(out, "scenarios.json", results)
}

func (c *Command) choose() ([]scenario, error) {
	if !(c.Scale >= minScale && c.Scale <= 1) {
		return nil, fmt.Errorf("--scale is %v; it must be from %v to 1", c.Scale, minScale)
	}
	if len(c.Only) == 0 {
		return scenarios, nil
	}
	var chosen []scenario
	for _, name := range c.Only {
		i := slices.IndexFunc(scenarios, func(sc scenario) bool { return sc.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is called %q; --help lists them", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}
