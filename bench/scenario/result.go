package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"seawall/bench/rig"
	"seawall/internal/tool/shop"
)

type result struct {
	Name    string       `json:"name"`
	Title   string       `json:"title"`
	Setup   string       `json:"setup"`
	By      measurements `json:"routes"`
	Targets []rig.Target `json:"targets"`
}

type measurements [routeCount]measurement

type measurement struct {
	Route    string             `json:"route"`
	Requests int                `json:"requests"`
	Queries  int                `json:"queries"`
	Peak     int                `json:"peak_queries_per_second"`
	TimedOut int                `json:"timed_out"`
	Refused  int                `json:"refused"`
	Failed   int                `json:"failed"`
	Failure  string             `json:"failure,omitempty"`
	P50      float64            `json:"p50_ms"`
	P99      float64            `json:"p99_ms"`
	Worst    float64            `json:"worst_ms"`
	Other    map[string]float64 `json:"other,omitempty"` // figures of this scenario alone, by their label
	Timeline timeline           `json:"queries_per_100ms"`
}

func newMeasurement(tally shop.Tally, queries timeline) measurement {
	m := measurement{
		Requests: tally.Requests(), Queries: queries.total(), Peak: queries.peak(),
		TimedOut: tally.TimedOut, Refused: tally.Refused, Failed: tally.Failed,
		P50: rig.Milliseconds(tally.Latency(0.5)), P99: rig.Milliseconds(tally.Latency(0.99)), Worst: rig.Milliseconds(tally.Latency(1)),
		Other: map[string]float64{}, Timeline: queries,
	}
	if tally.Failure != nil {
		m.Failure = tally.Failure.Error()
	}
	return m
}

func (r result) table() string {
	var text strings.Builder
	const row = "  %-38s %14s %14s %14s\n"
	fmt.Fprintf(&text, "%s\n  %s\n\n", r.Title, r.Setup)
	fmt.Fprintf(&text, row, "", routeNames[direct], routeNames[guarded], routeNames[throughSeawall])
	add := func(label string, figure func(measurement) float64) {
		fmt.Fprintf(&text, row, label, number(figure(r.By[direct])), number(figure(r.By[guarded])), number(figure(r.By[throughSeawall])))
	}
	add("requests", func(m measurement) float64 { return float64(m.Requests) })
	add("database queries", func(m measurement) float64 { return float64(m.Queries) })
	add("peak queries a second", func(m measurement) float64 { return float64(m.Peak) })
	add("timed out", func(m measurement) float64 { return float64(m.TimedOut) })
	add("refused as busy", func(m measurement) float64 { return float64(m.Refused) })
	add("other errors", func(m measurement) float64 { return float64(m.Failed) })
	add("p50, ms", func(m measurement) float64 { return m.P50 })
	add("p99, ms", func(m measurement) float64 { return m.P99 })
	add("worst, ms", func(m measurement) float64 { return m.Worst })
	for _, label := range slices.Sorted(maps.Keys(r.By[direct].Other)) {
		add(label, func(m measurement) float64 { return m.Other[label] })
	}
	text.WriteString("\n")
	for _, target := range r.Targets {
		fmt.Fprintf(&text, "  %s\n", target)
	}
	return text.String() + "\n"
}

// number shows a count as it is, and a measure with no more decimals than matter.
func number(value float64) string {
	if value >= 99.5 || value == float64(int(value)) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}
