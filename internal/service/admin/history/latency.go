package history

import (
	"slices"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

const (
	recentSeconds = 5  // what "now" means for a stage
	usualSeconds  = 10 // timed seconds needed before a stage has a usual latency
	slowFactor    = 4  // times the usual p99 at which a stage counts as slow
)

// tolerance bounds the comparison with the usual latency: under harmless a stage is never slow, over harmful always.
type tolerance struct {
	harmless, harmful time.Duration
	fewest            uint64 // slow events from which the stage is slow
}

var (
	proxyTolerance = tolerance{5 * time.Millisecond, 25 * time.Millisecond, 1}
	redisTolerance = tolerance{10 * time.Millisecond, 50 * time.Millisecond, 1}
	// Past the default wait, parked readers give up. A write long after a miss need not be a load at all, so it takes
	// several to blame the database.
	databaseTolerance = tolerance{250 * time.Millisecond, time.Second, 5}
)

// Stages says whether the proxy, Redis or the database is slow.
func (h *History) Stages() api.Stages {
	h.mu.Lock()
	defer h.mu.Unlock()
	return api.Stages{
		Proxy:    judge(h.seconds, proxyTolerance, func(s *second) (*counts, api.Latency) { return &s.proxy, s.sample.Proxy }),
		Redis:    judge(h.seconds, redisTolerance, func(s *second) (*counts, api.Latency) { return &s.redis, s.sample.Redis }),
		Database: judge(h.seconds, databaseTolerance, func(s *second) (*counts, api.Latency) { return &s.database, s.sample.Database }),
	}
}

func judge(seconds []second, limits tolerance, pick func(*second) (*counts, api.Latency)) api.Stage {
	var recent counts
	earlier := make([]float64, 0, len(seconds))
	for i := range seconds {
		timed, latency := pick(&seconds[i])
		if i >= len(seconds)-recentSeconds {
			recent.add(timed)
		} else if latency.P99MS > 0 {
			earlier = append(earlier, latency.P99MS)
		}
	}

	stage := api.Stage{Latency: recent.latency(), State: api.StageOK}
	limit := api.Milliseconds(limits.harmful)
	if len(earlier) >= usualSeconds {
		slices.Sort(earlier)
		stage.UsualP99MS = earlier[len(earlier)/2] // the median, which an incident of minutes does not move
		limit = min(limit, max(api.Milliseconds(limits.harmless), slowFactor*stage.UsualP99MS))
	}
	switch {
	case stage.P99MS == 0:
		stage.State = api.StageIdle
	case stage.P99MS > limit && recent.over(limit) < limits.fewest:
		stage.State = api.StageUnclear
	case stage.P99MS > limit:
		stage.State = api.StageSlow
	}
	return stage
}

// counts are the buckets of a status.Histogram over some span of time.
type counts [len(status.Bounds) + 1]uint64

func growth(before, after *status.Histogram) (c counts) {
	for i := range c {
		c[i] = increase(before.Counts[i], after.Counts[i])
	}
	return c
}

func (c *counts) add(other *counts) {
	for i := range c {
		c[i] += other[i]
	}
}

// over counts the events in the buckets that reach past a limit.
func (c *counts) over(limitMS float64) uint64 {
	first := 0
	for first < len(status.Bounds) && api.Milliseconds(status.Bounds[first]) <= limitMS {
		first++
	}
	return sum(c[first:])
}

func (c *counts) latency() api.Latency {
	if sum(c[:]) == 0 {
		return api.Latency{}
	}
	return api.Latency{P50MS: api.Milliseconds(c.quantile(0.5)), P99MS: api.Milliseconds(c.quantile(0.99))}
}

// quantile interpolates within a bucket, as Prometheus does, so that the dashboard and Grafana agree.
func (c *counts) quantile(q float64) time.Duration {
	rank := q * float64(sum(c[:]))
	var lower time.Duration
	for i, upper := range status.Bounds {
		inBucket := float64(c[i])
		if rank <= inBucket {
			return lower + time.Duration(float64(upper-lower)*rank/inBucket)
		}
		rank -= inBucket
		lower = upper
	}
	return lower
}
