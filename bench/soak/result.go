package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

const (
	// growth allows for the garbage collector's rhythm.
	growth = 1.1
	// pooled allows for the backend connections that the proxy keeps for reuse.
	pooled = 100

	rowFormat = "%8v %8v %11v %12v %12v %12v %7v\n"
)

var header = fmt.Sprintf(rowFormat, "SECONDS", "RSS MB", "GOROUTINES", "DESCRIPTORS", "REQUESTS", "CONNECTIONS", "ERRORS")

type result struct {
	Idle    sample       `json:"idle"`
	Loaded  []sample     `json:"loaded"`
	Settled sample       `json:"settled"`
	Failure string       `json:"failure,omitempty"`
	Targets []rig.Target `json:"targets"`
}

type sample struct {
	Seconds     int   `json:"seconds"`
	Megabytes   int   `json:"rss_mb"`
	Goroutines  int   `json:"goroutines"`
	Descriptors int   `json:"descriptors"`
	Requests    int64 `json:"requests"`
	Connections int64 `json:"connections"`
	Errors      int64 `json:"errors"`
}

func readSample(t testenv.T, proxy *rig.Seawall, at time.Duration, counts *counters) sample {
	usage := rig.UsageOf(t, proxy.Process)
	s := sample{
		Seconds: int(at.Seconds()), Megabytes: usage.Resident >> 20, Descriptors: usage.Descriptors,
		Requests: counts.requests.Load(), Connections: counts.connections.Load(), Errors: counts.errors.Load(),
	}
	page, err := proxy.Get("/metrics")
	rig.Must(t, err)
	_, rest, _ := strings.Cut(string(page), "\ngo_goroutines ")
	if _, err := fmt.Sscan(rest, &s.Goroutines); err != nil {
		t.Fatalf("read go_goroutines from /metrics: %v", err)
	}
	return s
}

func (s sample) row() string {
	return fmt.Sprintf(rowFormat, s.Seconds, s.Megabytes, s.Goroutines, s.Descriptors, s.Requests, s.Connections, s.Errors)
}

// judge leaves out the first third of the run, in which the proxy's bounded tables fill.
func (r result) judge() []rig.Target {
	third := len(r.Loaded) / 3
	middle, last := medianMegabytes(r.Loaded[third:2*third]), medianMegabytes(r.Loaded[2*third:])
	return []rig.Target{{
		Claim:    "memory is flat: the last third is within 10% of the middle one",
		Measured: fmt.Sprintf("%d MB, then %d MB", middle, last),
		Met:      float64(last) <= growth*float64(middle),
	}, {
		Claim:    "goroutines and descriptors leave with the clients",
		Measured: fmt.Sprintf("%d and %d before, %d and %d after", r.Idle.Goroutines, r.Idle.Descriptors, r.Settled.Goroutines, r.Settled.Descriptors),
		Met:      r.Settled.Goroutines <= r.Idle.Goroutines+2*pooled && r.Settled.Descriptors <= r.Idle.Descriptors+pooled,
	}, {
		Claim:    "no error and no wrong answer",
		Measured: strings.TrimSpace(fmt.Sprintf("%d in %d requests %s", r.Settled.Errors, r.Settled.Requests, r.Failure)),
		Met:      r.Settled.Errors == 0,
	}}
}

func medianMegabytes(samples []sample) int {
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return a.Megabytes - b.Megabytes })
	return sorted[len(sorted)/2].Megabytes
}
