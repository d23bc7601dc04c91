// Package stats counts what the proxy does, without making its clients share a cache line.
package stats

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/status"
	"seawall/proxy/internal/slowlog"
	"seawall/proxy/internal/usage"
)

// Refusal is why a client was turned away or closed.
type Refusal uint8

// The refusals.
const (
	MaxClients Refusal = iota
	NoDescriptors
	ProtectedMode
	BadHandshake
	BadProtocol
	BeforeAuth
	ClientInput
	ClientOutput
	TotalBuffers
	PrivateConnections
	refusalCount
)

var refusalNames = [refusalCount]string{
	"max_clients", "accept_failed", "protected_mode", "tls_handshake", "protocol_error",
	"before_auth", "client_input", "client_output", "total_buffers", "private_connections",
}

// Server has the counts of all clients.
type Server struct {
	Outcomes status.OutcomeCounter
	Accepted atomic.Uint64
	Parked   atomic.Int64

	log      *slog.Logger
	stripes  [status.Stripes]stripe
	refusals [refusalCount]atomic.Uint64
	logged   [refusalCount]rate.Sometimes
}

// stripe is the counters of some of the clients.
type stripe struct {
	commands               []atomic.Uint64 // by command.Spec.ID
	hits, misses, errors   atomic.Uint64
	bytesIn, bytesOut      atomic.Uint64
	proxyTime, backendTime status.Timer
}

// New returns counts of nothing.
func New(log *slog.Logger) *Server {
	s := &Server{log: log}
	for i := range s.stripes {
		s.stripes[i].commands = make([]atomic.Uint64, len(command.Specs()))
	}
	for i := range s.logged {
		s.logged[i].Interval = 10 * time.Second
	}
	return s
}

// Refused counts every refusal, and logs one of each kind now and then.
func (s *Server) Refused(reason Refusal, client, why string) {
	s.refusals[reason].Add(1)
	s.logged[reason].Do(func() { s.log.Warn("refused a client", "reason", refusalNames[reason], "client", client, "why", why) })
}

// Totals returns what has been counted.
func (s *Server) Totals() status.Totals {
	t := status.Totals{
		Commands: map[string]uint64{}, Refusals: map[string]uint64{}, Accepted: s.Accepted.Load(), Outcomes: s.Outcomes.Totals(), Parked: int(s.Parked.Load()),
	}
	for i := range s.stripes {
		part := &s.stripes[i]
		for id, spec := range command.Specs() {
			if n := part.commands[id].Load(); n > 0 {
				t.Commands[spec.Name] += n
			}
		}
		t.Hits += part.hits.Load()
		t.Misses += part.misses.Load()
		t.Errors += part.errors.Load()
		t.BytesIn += part.bytesIn.Load()
		t.BytesOut += part.bytesOut.Load()
		part.proxyTime.AddTo(&t.ProxyTime)
		part.backendTime.AddTo(&t.BackendTime)
	}
	for reason, name := range refusalNames {
		t.Refusals[name] = s.refusals[reason].Load()
	}
	return t
}

// Client has the counts of one connection, whose lock guards it. An atomic add costs more than most steps of a replica
// hit, so what a pipeline's commands count is added up here and flushed before their replies leave.
type Client struct {
	Hits, CopyHits                    uint64
	Misses, Errors, BytesIn, BytesOut Counter
	Own                               usage.Counts // since they were last handed over
	Late                              slowlog.Suspects

	server   *Server
	stripe   *stripe
	id       uint64
	spec     *command.Spec
	commands uint64 // of spec, in a row
	timing   Timing
	timed    uint64 // requests with that timing, in a row
}

// Counter adds to a shared counter and to the client's own.
type Counter struct {
	shared *atomic.Uint64
	own    *uint64
}

// Add counts n more.
func (c Counter) Add(n uint64) {
	c.shared.Add(n)
	*c.own += n
}

// Timing is when a request arrived, when it went to Redis and when Redis answered.
type Timing struct{ Arrived, Sent, Answered clock.Time }

// Init prepares the counts of a new connection.
func (c *Client) Init(s *Server, id uint64) {
	c.server, c.stripe, c.id = s, &s.stripes[id%status.Stripes], id
	c.Misses, c.Errors = Counter{&c.stripe.misses, &c.Own.Misses}, Counter{&c.stripe.errors, &c.Own.Errors}
	c.BytesIn, c.BytesOut = Counter{&c.stripe.bytesIn, &c.Own.BytesIn}, Counter{&c.stripe.bytesOut, &c.Own.BytesOut}
}

// Count counts an outcome.
func (c *Client) Count(outcome status.Outcome) { c.server.Outcomes.Add(c.id, outcome, 1) }

// Command counts a command.
func (c *Client) Command(spec *command.Spec) {
	if spec != c.spec {
		c.flushCommands()
		c.spec = spec
	}
	c.commands++
	c.Own.Commands++
}

// Time records how long a request took.
func (c *Client) Time(t Timing) {
	if t != c.timing {
		c.flushTiming()
		c.timing = t
	}
	c.timed++
}

// Flush adds the pipeline's counts to the server's.
func (c *Client) Flush() {
	c.flushCommands()
	c.flushTiming()
	if c.Hits > 0 {
		c.stripe.hits.Add(c.Hits)
	}
	if c.CopyHits > 0 {
		c.server.Outcomes.Add(c.id, status.ReplicaHit, c.CopyHits)
	}
	c.Hits, c.CopyHits = 0, 0
}

func (c *Client) flushCommands() {
	if c.commands > 0 {
		c.stripe.commands[c.spec.ID].Add(c.commands)
		c.commands = 0
	}
}

func (c *Client) flushTiming() {
	if c.timed == 0 {
		return
	}
	atRedis := c.timing.Answered.Sub(c.timing.Sent)
	if c.timing.Sent != 0 {
		c.stripe.backendTime.Observe(atRedis, c.timed)
	}
	c.stripe.proxyTime.Observe(clock.Now().Sub(c.timing.Arrived)-atRedis, c.timed)
	c.timed = 0
}
