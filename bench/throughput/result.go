package throughput

import (
	"fmt"
	"slices"
	"strings"

	"seawall/bench/load"
)

const rowFormat = "%-28s %-14s %10s %9s %9s %12s  %s\n"

var header = fmt.Sprintf(rowFormat, "WORKLOAD", "THROUGH", "K CMD/S", "P50 MS", "P99 MS", "CPU µS/CMD", "")

type result struct {
	Workload load.Workload `json:"workload"`
	Entries  []entry       `json:"contenders"`
}

type entry struct {
	Name   string    `json:"name"`
	Median figures   `json:"median"`
	Rounds []figures `json:"rounds"`
	// Ratio is a Seawall's rate over that of the contender named by Against. A virtual machine's speed drifts from one
	// round to the next, so it is the median of each round's own ratio.
	Ratio   float64 `json:"ratio,omitempty"`
	Against string  `json:"against,omitempty"`
}

type figures struct {
	PerSecond float64 `json:"commands_per_second"`
	P50       float64 `json:"p50_ms"` // of a whole pipeline's round trip
	P99       float64 `json:"p99_ms"`
	CPU       float64 `json:"proxy_cpu_us_per_command"`
}

func summarise(w load.Workload, contenders []contender, turns [][]figures) result {
	r := result{Workload: w}
	named := map[string]entry{}
	for i, who := range contenders {
		e := entry{Name: who.name, Rounds: turns[i], Median: figures{
			PerSecond: median(turns[i], func(f figures) float64 { return f.PerSecond }),
			P50:       median(turns[i], func(f figures) float64 { return f.P50 }),
			P99:       median(turns[i], func(f figures) float64 { return f.P99 }),
			CPU:       median(turns[i], func(f figures) float64 { return f.CPU }),
		}}
		r.Entries = append(r.Entries, e)
		if named[who.name] = e; who.isPeer() && e.Median.PerSecond > named[bestPeer].Median.PerSecond {
			named[bestPeer] = e
		}
	}
	for i, who := range contenders {
		if e, other := &r.Entries[i], named[who.against]; who.against != "" {
			ratios := make([]float64, len(e.Rounds))
			for round, f := range e.Rounds {
				ratios[round] = f.PerSecond / other.Rounds[round].PerSecond
			}
			e.Ratio, e.Against = median(ratios, func(ratio float64) float64 { return ratio }), other.Name
		}
	}
	return r
}

func median[Round figures | float64](rounds []Round, of func(Round) float64) float64 {
	values := make([]float64, len(rounds))
	for i, f := range rounds {
		values[i] = of(f)
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func (r result) rows() string {
	var text strings.Builder
	workload := r.Workload.String()
	for _, e := range r.Entries {
		cpu, remark := fmt.Sprintf("%.2f", e.Median.CPU), ""
		if e.Median.CPU == 0 {
			cpu = "-"
		}
		if e.Against != "" {
			remark = fmt.Sprintf("%.2f× %s", e.Ratio, e.Against)
		}
		fmt.Fprintf(&text, rowFormat, workload, e.Name, fmt.Sprintf("%.1f", e.Median.PerSecond/1000), fmt.Sprintf("%.2f", e.Median.P50), fmt.Sprintf("%.2f", e.Median.P99), cpu, remark)
		workload = ""
	}
	return text.String()
}
