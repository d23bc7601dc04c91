// Package metrics exports a proxy's snapshots to Prometheus. Label values come from fixed tables and from the
// topology, never from traffic: no key name or family shape is among them.
package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

// Collector reads the source at each scrape.
type Collector struct {
	source  status.Source
	version string
}

// New returns a collector over source.
func New(source status.Source, version string) *Collector {
	return &Collector{source: source, version: version}
}

// Describe sends nothing, which makes the collector unchecked: each metric is declared once, where it is collected.
func (*Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	totals, to := c.source.Totals(), sink(out)
	to.gauge("build_info", "Always 1; the labels name the build.", "version", "goversion")(1, c.version, runtime.Version())
	to.gauge("shadow_mode", "1 when the defences only count what they would have done.")(flag(totals.Shadow))
	to.gauge("hot_keys", "Keys that are hot now.")(float64(len(c.source.HotKeys())))
	to.gauge("big_keys", "Keys known to be over the size limits.")(float64(len(c.source.BigKeys())))
	traffic(to, &totals)
	defences(to, &totals)
	connections(to, &totals)
	backend(to, c.source.Backend())
}

func traffic(to sink, t *status.Totals) {
	commands := to.counter("commands_total", "Commands received from clients.", "command")
	for name, count := range t.Commands {
		commands(float64(count), name)
	}
	to.counter("cache_hits_total", "Keys that GET and MGET found.")(float64(t.Hits))
	to.counter("cache_misses_total", "Keys that GET and MGET did not find.")(float64(t.Misses))
	to.counter("error_replies_total", "Error replies, Redis's and Seawall's.")(float64(t.Errors))
	to.counter("client_received_bytes_total", "Bytes read from clients.")(float64(t.BytesIn))
	to.counter("client_sent_bytes_total", "Bytes written to clients.")(float64(t.BytesOut))
	to.histogram("proxy_duration_seconds", "Time that a command spent in Seawall, not counting waits for a refill.", &t.ProxyTime)
	to.histogram("backend_duration_seconds", "Time from the write to Redis to its reply, blocking commands aside.", &t.BackendTime)
	to.histogram("fill_duration_seconds", "Time from a nil to its refill: the database's latency as the application feels it.", &t.FillTime)
}

func defences(to sink, t *status.Totals) {
	outcomes := to.counter("defence_outcomes_total", "What each defence did or, in shadow mode, would have done.", "defence", "outcome")
	avoidedBy := map[string]uint64{}
	for i, info := range status.Outcomes {
		outcomes(float64(t.Outcomes[i]), info.Defence, info.Name)
		if info.AvoidsLoad {
			avoidedBy[info.Defence] += t.Outcomes[i]
		}
	}
	avoided := to.counter("database_loads_avoided_total", "Database loads that a defence avoided or, in shadow mode, would have.", "defence")
	for defence, count := range avoidedBy {
		avoided(float64(count), defence)
	}
	to.counter("database_loads_total", "Database loads, as the misses and the refills show them.")(float64(t.Loads))
	to.counter("raced_refills_total", "Refills that raced an update, and so may hold an old row.")(float64(t.Races))
	to.gauge("parked_reads", "Reads waiting for a refill.")(float64(t.Parked))
	to.gauge("pending_deletes", "Deletes that are owed to Redis.")(float64(t.PendingDeletes))
	to.gauge("replica_copies", "Copies in the local replica.")(float64(t.Copies))
	to.gauge("replica_bytes", "Size of the local replica.")(float64(t.ReplicaBytes))
}

func connections(to sink, t *status.Totals) {
	to.gauge("client_connections", "Connected clients.")(float64(t.Clients))
	to.counter("client_connections_accepted_total", "Client connections accepted.")(float64(t.Accepted))
	refusals := to.counter("client_refusals_total", "Clients refused or closed by Seawall.", "reason")
	for reason, count := range t.Refusals {
		refusals(float64(count), reason)
	}
	to.gauge("client_buffered_bytes", "Requests and replies held for clients.")(float64(t.BufferedBytes))
	links := to.gauge("backend_connections", "Connections to Redis that carry clients' commands.", "kind")
	links(float64(t.SharedLinks), "shared")
	links(float64(t.PrivateLinks), "private")
}

func backend(to sink, b status.Backend) {
	to.gauge("backend_ready", "1 while at least one primary answers.")(flag(b.Ready))
	to.gauge("control_up", "0 while Seawall's own password is refused, or it cannot ask where the primaries are.")(flag(b.ControlProblem == ""))
	crossSlot := to.counter("crossslot_errors_total", "Commands refused because their keys are in different slots.", "command")
	for name, count := range b.CrossSlot {
		crossSlot(float64(count), name)
	}
	up := to.gauge("node_up", "0 while the node's breaker is open.", "node")
	trips := to.counter("node_breaker_trips_total", "Times that the node's breaker opened.", "node")
	tracking := to.gauge("node_tracking", "1 when the node offers client tracking.", "node")
	info := to.gauge("node_info", "Always 1; the labels name the node's server.", "node", "topology", "server", "version")
	for _, node := range api.NewBackend(b).Nodes {
		up(flag(node.Up), node.Addr)
		trips(float64(node.Trips), node.Addr)
		tracking(flag(node.Tracking), node.Addr)
		info(1, node.Addr, b.Topology, node.Server, node.Version)
	}
}
