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
	// A second is busy from busyKeys, under which no database notices, and from busyFactor times what is usual.
	busyKeys, busyFactor = 100, 5
	// busySamples keeps chance from making a burst, where there are so many keys that each sample stands for dozens.
	busySamples = 20
	// A burst is busy seconds that lie no further apart than burstGap, and hold burstKeys in all.
	burstGap, burstKeys = 5 * time.Second, 500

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
func Bursts(seconds []status.Expiry, usualLoads float64, now time.Time) []api.Expiry {
	steady := steadyRate(seconds, now)
	isBusy := func(s status.Expiry) bool {
		return s.Samples >= busySamples && float64(s.Keys) >= max(busyKeys, busyFactor*usualLoads, busyFactor*float64(steady))
	}
	// A batch seldom fills its first and last seconds.
	isEdge := func(i int, at time.Time) bool {
		return i >= 0 && i < len(seconds) && seconds[i].At.Equal(at) && seconds[i].Keys > 2*steady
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
		if burst := summarise(seconds[first:last+1], seconds[first].At, seconds[last].At.Add(time.Second), now); burst.Keys >= burstKeys {
			bursts = append(bursts, burst)
		}
		next = last
	}
	return bursts
}

// steadyRate is how many keys expire in each of the next few seconds, at the least. The database bears that already.
func steadyRate(seconds []status.Expiry, now time.Time) uint64 {
	var next [3]uint64
	for _, s := range seconds {
		if ahead := s.At.Unix() - now.Unix() - 1; ahead >= int64(len(next)) {
			break
		} else if ahead >= 0 {
			next[ahead] = s.Keys
		}
	}
	return slices.Min(next[:])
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
