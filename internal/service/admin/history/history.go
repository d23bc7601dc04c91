// Package history samples a proxy once a second and remembers, within fixed limits, what the dashboard charts.
package history

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

// MaxSamples is fifteen minutes of samples.
const MaxSamples = 15 * 60

// History is safe for concurrent use.
type History struct {
	source status.Source

	mu       sync.Mutex
	previous status.Totals
	taken    time.Time
	seq      uint64
	seconds  []second // oldest first, at most MaxSamples
	heat     heat

	calmLoads, calmMisses calm
}

// second keeps the histograms beside the sample, because percentiles of several seconds cannot be had from theirs.
type second struct {
	sample                  api.Sample
	proxy, redis, database  counts
	writes, timedWrites     float64
	lostDeletes             uint64
	loadsSurge, missesSurge bool
}

// New starts a history at now.
func New(source status.Source, now time.Time) *History {
	return &History{source: source, previous: source.Totals(), taken: now}
}

// Run samples once a second until ctx ends.
func (h *History) Run(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			h.Sample(time.Now())
		}
	}
}

// Sample records what has happened since the last call.
func (h *History) Sample(now time.Time) {
	totals, hot := h.source.Totals(), h.source.HotKeys()

	h.mu.Lock()
	defer h.mu.Unlock()
	elapsed := now.Sub(h.taken)
	if elapsed <= 0 {
		return
	}
	next := between(&h.previous, &totals, elapsed)
	h.judge(&next)
	h.seq++
	next.sample.Seq, next.sample.UnixMS = h.seq, now.UnixMilli()
	if len(h.seconds) == MaxSamples {
		h.seconds = h.seconds[1:]
	}
	h.seconds = append(h.seconds, next)
	h.previous, h.taken = totals, now
	h.heat.record(hot, now)
}

// After returns the samples whose Seq is greater than seq, oldest first; of those, the latest limit.
func (h *History) After(seq uint64, limit int) []api.Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	unseen := min(h.seq-min(seq, h.seq), uint64(min(len(h.seconds), limit)))
	return api.Map(h.seconds[uint64(len(h.seconds))-unseen:], func(s second) api.Sample { return s.sample })
}

func between(before, after *status.Totals, elapsed time.Duration) second {
	rate := func(from, to uint64) float64 {
		return math.Round(float64(increase(from, to))/elapsed.Seconds()*10) / 10
	}
	outcome := func(o status.Outcome) float64 { return rate(before.Outcomes[o], after.Outcomes[o]) }

	s := second{
		proxy:       growth(&before.ProxyTime, &after.ProxyTime),
		redis:       growth(&before.BackendTime, &after.BackendTime),
		database:    growth(&before.FillTime, &after.FillTime),
		writes:      rate(commandsWith(before, isWrite), commandsWith(after, isWrite)),
		timedWrites: rate(commandsWith(before, maySetTTL), commandsWith(after, maySetTTL)),

		lostDeletes: increase(before.Outcomes[status.DeleteDropped], after.Outcomes[status.DeleteDropped]),
	}
	s.sample = api.Sample{
		Requests:   rate(commands(before), commands(after)),
		Errors:     rate(before.Errors, after.Errors),
		Hits:       rate(before.Hits, after.Hits),
		Misses:     rate(before.Misses, after.Misses),
		Loads:      rate(before.Loads, after.Loads),
		Local:      outcome(status.ReplicaHit) + outcome(status.SharedRead) + outcome(status.OutageServed),
		CopyHits:   outcome(status.ReplicaHit) + outcome(status.OutageServed),
		CopyMisses: outcome(status.ReplicaMissed),
		Avoided:    map[string]float64{},
		Proxy:      s.proxy.latency(),
		Redis:      s.redis.latency(),
		Database:   s.database.latency(),
		Clients:    after.Clients,
		Parked:     after.Parked,
	}
	for o := range status.OutcomeCount {
		if info, avoided := status.Outcomes[o], outcome(o); info.AvoidsLoad && avoided > 0 {
			s.sample.Avoided[info.Defence] += avoided
		}
	}
	return s
}

func commands(t *status.Totals) uint64 { return sum(slices.Collect(maps.Values(t.Commands))) }

func isWrite(spec *command.Spec) bool { return spec.Has(command.Write) }

func maySetTTL(spec *command.Spec) bool {
	return spec.Has(command.Expiry|command.Script) || spec == command.Set || spec == command.SetEx || spec == command.PSetEx
}

func commandsWith(t *status.Totals, is func(*command.Spec) bool) (total uint64) {
	for _, spec := range command.Specs() {
		if is(spec) {
			total += t.Commands[spec.Name]
		}
	}
	return total
}

func sum(numbers []uint64) (total uint64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// increase does not wrap when a total, summed from shards without a lock, reads lower than it did.
func increase(from, to uint64) uint64 { return to - min(from, to) }
