// Package forecast turns the seconds in which keys will expire into a chart and a list of bursts. Both go by the time
// of day, so that an unchanged batch keeps its figure from one look to the next.
package forecast

import (
	"slices"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

const (
	// A second is busy from busyKeys, and from busyFactor times the usual loads. Keys that are written steadily expire
	// steadily, so it must also have twice the usual writes.
	busyKeys, busyFactor = 1000, 5
	// busySamples keeps chance from making a burst, where there are so many keys that each sample stands for dozens.
	busySamples = 20
	// A burst is busy seconds that lie no further apart than burstGap.
	burstGap = 5 * time.Second

	mostSpans = 120
)

var spanLengths = []time.Duration{5 * time.Second, 30 * time.Second, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute}

// Spans divides the time up to the last expiry evenly, but for the first span, which is under way.
func Spans(seconds []status.Expiry, now time.Time) []api.Expiry {
	spans := []api.Expiry{}
	if len(seconds) == 0 {
		return spans
	}
	furthest, length := seconds[len(seconds)-1].At.Sub(now), spanLengths[len(spanLengths)-1]
	if i := slices.IndexFunc(spanLengths, func(length time.Duration) bool { return furthest <= mostSpans*length }); i >= 0 {
		length = spanLengths[i]
	}
	for start := now.Truncate(length); len(seconds) > 0; start = start.Add(length) {
		count := 0
		for count < len(seconds) && seconds[count].At.Before(start.Add(length)) {
			count++
		}
		spans, seconds = append(spans, summarise(seconds[:count], start, start.Add(length), now)), seconds[count:]
	}
	return spans
}

// Bursts lists, soonest first, the stretches whose keys would multiply the database's load if they were all read.
func Bursts(seconds []status.Expiry, usualLoads, usualWrites float64, now time.Time) []api.Expiry {
	isBusy := func(s status.Expiry) bool {
		return s.Samples >= busySamples && float64(s.Keys) >= max(busyKeys, busyFactor*usualLoads, 2*usualWrites)
	}
	// A batch seldom fills its first and last seconds.
	isEdge := func(i int, at time.Time) bool {
		return i >= 0 && i < len(seconds) && seconds[i].At.Equal(at) && float64(seconds[i].Keys) > 2*usualWrites
	}
	bursts := []api.Expiry{}
	for next := 0; next < len(seconds); next++ {
		if !isBusy(seconds[next]) {
			continue
		}
		first, last := next, next
		for i := last + 1; i < len(seconds) && seconds[i].At.Sub(seconds[last].At) <= burstGap; i++ {
			if isBusy(seconds[i]) {
				last = i
			}
		}
		if isEdge(first-1, seconds[first].At.Add(-time.Second)) {
			first--
		}
		if isEdge(last+1, seconds[last].At.Add(time.Second)) {
			last++
		}
		burst := summarise(seconds[first:last+1], seconds[first].At, seconds[last].At.Add(time.Second), now)
		burst.DefendedPeak = defendedPeak(seconds, seconds[first:last+1])
		bursts, next = append(bursts, burst), last
	}
	return bursts
}

// defendedPeak looks at all the seconds to which jitter would move a burst's keys.
func defendedPeak(seconds, burst []status.Expiry) (peak uint64) {
	from, until := burst[0].At, burst[len(burst)-1].At
	for _, s := range burst {
		from = slices.MinFunc([]time.Time{from, s.At.Add(-s.Sooner)}, time.Time.Compare)
		until = slices.MaxFunc([]time.Time{until, s.At.Add(s.Later)}, time.Time.Compare)
	}
	i, _ := slices.BinarySearchFunc(seconds, from, func(s status.Expiry, at time.Time) int { return s.At.Compare(at) })
	for ; i < len(seconds) && !seconds[i].At.After(until); i++ {
		peak = max(peak, seconds[i].Defended)
	}
	return peak
}

func summarise(seconds []status.Expiry, start, end, now time.Time) api.Expiry {
	in := max(start.Sub(now), 0).Round(time.Millisecond)
	sum := api.Expiry{At: start, InSeconds: in.Seconds(), SpanSeconds: (end.Sub(now).Round(time.Millisecond) - in).Seconds()}
	for _, s := range seconds {
		sum.Keys += s.Keys
		sum.Peak, sum.DefendedPeak = max(sum.Peak, s.Keys), max(sum.DefendedPeak, s.Defended)
	}
	return sum
}
