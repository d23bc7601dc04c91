// Package health asks each Redis primary how it is, for as long as somebody is looking.
package health

import (
	"cmp"
	"context"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

const (
	// With these two, and a page that asks each second, a frozen node shows within three.
	pollInterval = 500 * time.Millisecond
	silentAfter  = 750 * time.Millisecond
	// interest is how long a node is polled after the last report. Unwatched, a fleet of sidecars costs Redis nothing.
	interest = 30 * time.Second
	// firstWait is how long the report that starts the polling waits for it, so that a single call gets figures.
	firstWait = 250 * time.Millisecond
)

// Monitor keeps one connection to each node that was lately reported on. It is safe for concurrent use.
type Monitor struct {
	backend conf.Backend
	clock   clock.Clock
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	polling sync.WaitGroup

	mu      sync.Mutex
	watches map[string]*watch // by address; at most the nodes of the topologies seen within interest
}

// watch is the polling of one node. Its fields but ready are guarded by the monitor's lock.
type watch struct {
	wanted clock.Time
	latest *api.Health   // never changed once stored
	ready  chan struct{} // closed after the first poll

	unanswered clock.Time // since when, or 0
	refusal    string
}

// New returns a monitor that signs in with the backend's credentials. It connects only once asked for a report.
func New(backend conf.Backend, clock clock.Clock) *Monitor {
	ctx, stop := context.WithCancel(context.Background())
	return &Monitor{backend: backend, clock: clock, ctx: ctx, stop: stop, watches: map[string]*watch{}}
}

// Report adds the latest health of each node to a snapshot. It does not wait for a node that is slow to answer.
func (m *Monitor) Report(ctx context.Context, backend status.Backend) api.Backend {
	ctx, cancel := context.WithTimeout(ctx, firstWait)
	defer cancel()
	for _, started := range m.want(backend.Nodes) {
		select {
		case <-started.ready:
		case <-ctx.Done():
		}
	}

	return m.describe(backend, true)
}

// Summary adds to a snapshot only whether each node answers, and takes writes. It does not wait.
func (m *Monitor) Summary(backend status.Backend) api.Backend {
	m.want(backend.Nodes)
	return m.describe(backend, false)
}

func (m *Monitor) describe(backend status.Backend, withHealth bool) api.Backend {
	report := api.NewBackend(backend)
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range report.Nodes {
		node, w := &report.Nodes[i], m.watches[backend.Nodes[i].Addr]
		if w == nil {
			continue
		}
		if silence := m.clock.Now().Sub(w.unanswered); w.unanswered != 0 && silence >= silentAfter {
			node.SilentSeconds = silence.Round(time.Second).Seconds()
		}
		if node.Refusal = w.refusal; withHealth {
			node.Health = w.latest
		}
	}
	return report
}

// want keeps the nodes polled, and returns the watches that it had to start.
func (m *Monitor) want(nodes []status.Node) (started []*watch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil
	}
	for _, node := range nodes {
		w := m.watches[node.Addr]
		if w == nil {
			w = &watch{ready: make(chan struct{})}
			m.watches[node.Addr] = w
			started = append(started, w)
			m.polling.Go(func() { m.poll(node, w) })
		}
		w.wanted = m.clock.Now()
	}
	return started
}

func (m *Monitor) poll(node status.Node, w *watch) {
	p := probe{backend: m.backend, node: node}
	defer p.close()
	announce := sync.OnceFunc(func() { close(w.ready) })
	due := make(chan struct{}, 1)
	for {
		m.mu.Lock()
		w.unanswered = cmp.Or(w.unanswered, m.clock.Now())
		m.mu.Unlock()
		health, answered := p.read(m.ctx, m.clock)
		timer := m.clock.AfterFunc(pollInterval, func() { due <- struct{}{} })
		m.mu.Lock()
		w.latest, w.refusal = &health, p.refusal(m.clock.Now())
		if answered {
			w.unanswered = 0
		}
		m.mu.Unlock()
		announce()

		select {
		case <-m.ctx.Done():
			timer.Stop()
			return
		case <-due:
		}
		if m.forgetUnwanted(node.Addr) {
			return
		}
	}
}

func (m *Monitor) forgetUnwanted(addr string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	unwanted := m.clock.Now().Sub(m.watches[addr].wanted) > interest
	if unwanted {
		delete(m.watches, addr)
	}
	return unwanted
}

// Close ends the polling and closes the connections.
func (m *Monitor) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.polling.Wait()
}
