// Package soak keeps Seawall under a mixed load with connection churn, and watches what the process holds.
package soak

import (
	"context"
	"fmt"
	"strings"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

const (
	samples = 30
	// settling is how long the proxy gets to let go of its clients before the last sample.
	settling = 5 * time.Second
)

// settings turn on every defence that keeps state.
const settings = `rules:
  - {match: "product:*", stale: 5s, placeholder: "{}", absent_ttl: 20s, default_ttl: 1m, delete_again: 500ms}
`

// Command holds the flags of `bench soak`.
type Command struct {
	Length time.Duration `default:"10m" help:"How long the load runs."`
}

// Run prints a sample as it is taken, and writes soak.json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	if c.Length < 3*time.Second || c.Length > 24*time.Hour {
		return fmt.Errorf("--length is %v; it must be from 3s to 24h", c.Length)
	}
	var r result
	err := testenv.Run(func(t testenv.T) {
		server := testenv.Redis(t, "--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru")
		proxy := rig.StartSeawall(t, server.URL(), t.TempDir(), settings)
		start := time.Now()
		take := func(counts *counters) sample {
			s := readSample(t, proxy, time.Since(start), counts)
			fmt.Fprint(out.Terminal, s.row())
			return s
		}
		fmt.Fprint(out.Terminal, header)
		counts := new(counters)
		r.Idle = take(counts)

		stop := startTraffic(ctx, t, proxy.Addr, counts)
		for n := range time.Duration(samples) {
			rig.Must(t, shop.Sleep(ctx, time.Until(start.Add(c.Length*(n+1)/samples))))
			r.Loaded = append(r.Loaded, take(counts))
		}
		stop()
		rig.Must(t, shop.Sleep(ctx, settling))
		r.Settled = take(counts)
		if failure := counts.failure.Load(); failure != nil {
			r.Failure = *failure
		}
	})
	if err != nil {
		return err
	}
	r.Targets = r.judge()
	var verdicts strings.Builder
	for _, target := range r.Targets {
		fmt.Fprintln(&verdicts, target)
	}
	fmt.Fprintf(out.Terminal, "\n%s\n", &verdicts)
	return rig.SaveJSON(out, "soak.json", r)
}
