package binlog

import "github.com/prometheus/client_golang/prometheus"

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("seawall_binlog_"+name, help, labels, nil)
}

var (
	followingDesc = describe("following", "Whether the binlog follower is connected and its deletes are getting through.")
	lagDesc       = describe("lag_seconds", "Age of the point in the binlog up to which Redis has confirmed the deletes.")
	rowsDesc      = describe("rows_total", "Changed rows of the followed tables.")
	deletesDesc   = describe("deletes_total", "Keys whose deletion Redis has confirmed.")
	queuedDesc    = describe("queued_bytes", "Memory held by keys that wait to be deleted.")
	problemDesc   = describe("problem", "Whether this cause holds the follower up, or made it miss a change in the last 15 minutes.", "cause")
	problemsDesc  = describe("problems_total", "Times that the follower was held up or missed changes.", "cause")
)

// collector reads the follower's state when it is scraped, so that the lag grows even while the follower is stuck.
type collector struct{ follower *Follower }

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	status := c.follower.Status()
	out <- flag(followingDesc, status.Following)
	out <- prometheus.MustNewConstMetric(lagDesc, prometheus.GaugeValue, status.LagSeconds)
	out <- prometheus.MustNewConstMetric(rowsDesc, prometheus.CounterValue, float64(status.Rows))
	out <- prometheus.MustNewConstMetric(deletesDesc, prometheus.CounterValue, float64(status.Deletes))
	out <- prometheus.MustNewConstMetric(queuedDesc, prometheus.GaugeValue, float64(c.follower.queue.size()))
	for _, cause := range causes {
		count, present := c.follower.health.tally(cause)
		out <- flag(problemDesc, present, string(cause))
		out <- prometheus.MustNewConstMetric(problemsDesc, prometheus.CounterValue, float64(count), string(cause))
	}
}

func flag(desc *prometheus.Desc, set bool, labels ...string) prometheus.Metric {
	value := 0.0
	if set {
		value = 1
	}
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
