package source

import (
	"github.com/prometheus/client_golang/prometheus"

	"seawall/internal/base/keyname"
)

// The rule label takes only the matches in the configuration, so it is bounded and names no key.
var (
	activeMetric   = describe("active", "1 while the filter refuses unknown ids, 0 while it lets every key through.")
	idsMetric      = describe("ids", "Ids in the filter.")
	capacityMetric = describe("capacity_ids", "Ids at which the filter next grows.")
	sizeMetric     = describe("size_bytes", "Memory that the filter takes.")
	loadedMetric   = describe("last_load_timestamp_seconds", "When the last full load succeeded.")
	datedMetric    = describe("source_timestamp_seconds", "How recent the loaded ids are: the file's modification time, or the start of the query.")
	loadsMetric    = describe("loads_total", "Full loads of the source.", "result")
	pollsMetric    = describe("incremental_queries_total", "Rounds of the incremental query.", "result")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("seawall_bloom_"+name, help, append([]string{"rule"}, labels...), nil)
}

// collector reads the filters at each scrape, so that a rule's series go with the rule.
type collector struct{ filters *Filters }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		activeMetric, idsMetric, capacityMetric, sizeMetric, loadedMetric, datedMetric, loadsMetric, pollsMetric,
	} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, s := range c.filters.Status() {
		rule := keyname.Escape(s.Rule)
		gauge := func(desc *prometheus.Desc, value uint64) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), rule)
		}
		results := func(desc *prometheus.Desc, succeeded, failed uint64) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(succeeded), rule, "success")
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(failed), rule, "failure")
		}
		var active uint64
		if s.State == Ready {
			active = 1
		}
		gauge(activeMetric, active)
		gauge(idsMetric, s.IDs)
		gauge(capacityMetric, s.Capacity)
		gauge(sizeMetric, s.Bytes)
		if !s.LastLoad.IsZero() {
			gauge(loadedMetric, uint64(s.LastLoad.Unix()))
			gauge(datedMetric, uint64(max(s.Dated.Unix(), 0)))
		}
		results(loadsMetric, s.Loads, s.FailedLoads)
		results(pollsMetric, s.Polls, s.FailedPolls)
	}
}
