package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"seawall/internal/base/status"
)

const prefix = "seawall_"

// sink receives one scrape.
type sink chan<- prometheus.Metric

// series sends one value of a metric.
type series func(value float64, labelValues ...string)

func (s sink) counter(name, help string, labels ...string) series {
	return s.metric(prometheus.CounterValue, name, help, labels)
}

func (s sink) gauge(name, help string, labels ...string) series {
	return s.metric(prometheus.GaugeValue, name, help, labels)
}

func (s sink) metric(kind prometheus.ValueType, name, help string, labels []string) series {
	desc := prometheus.NewDesc(prefix+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		s <- prometheus.MustNewConstMetric(desc, kind, value, labelValues...)
	}
}

func (s sink) histogram(name, help string, h *status.Histogram) {
	buckets := make(map[float64]uint64, len(status.Bounds))
	var count uint64
	for i, bound := range status.Bounds {
		count += h.Counts[i]
		buckets[bound.Seconds()] = count
	}
	count += h.Counts[len(status.Bounds)]
	s <- prometheus.MustNewConstHistogram(prometheus.NewDesc(prefix+name, help, nil, nil), count, h.Sum.Seconds(), buckets)
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
