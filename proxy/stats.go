package proxy

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/proxy/internal/slowlog"
	"seawall/proxy/internal/usage"
)

// refusal is why a client was turned away or closed.
type refusal uint8

const (
	refusedClients refusal = iota
	refusedDescriptors
	refusedProtected
	refusedTLS
	refusedProtocol
	refusedBeforeAuth
	refusedInput
	refusedOutput
	refusedTotal
	refusedPrivate
	refusalCount
)

var refusalNames = [refusalCount]string{
	"max_clients", "accept_failed", "protected_mode", "tls_handshake", "protocol_error",
	"before_auth", "client_input", "client_output", "total_buffers", "private_connections",
}

type stats struct {
	stripes  [status.Stripes]statsStripe
	outcomes status.OutcomeCounter
	accepted atomic.Uint64
	refusals [refusalCount]atomic.Uint64
	logged   [refusalCount]rate.Sometimes
}

// statsStripe is the counters of some of the sessions.
type statsStripe struct {
	commands               []atomic.Uint64 // by command.Spec.ID
	hits, misses, errors   atomic.Uint64
	bytesIn, bytesOut      atomic.Uint64
	proxyTime, backendTime status.Timer
}

func (st *stats) init() {
	for i := range st.stripes {
		st.stripes[i].commands = make([]atomic.Uint64, len(command.Specs()))
	}
	for i := range st.logged {
		st.logged[i].Interval = 10 * time.Second
	}
}

// sessionStats is a session's stripe, and its own part of some of the counters there. The session's lock guards it.
type sessionStats struct {
	*statsStripe
	misses, errors, bytesIn, bytesOut ownPart
	own                               usage.Counts // since they were last handed over
	late                              slowlog.Suspects
	_                                 [32]byte // fills the last cache line, which another session's would share
}

// ownPart adds to a shared counter and to the session's own.
type ownPart struct {
	shared *atomic.Uint64
	own    *uint64
}

func (p ownPart) Add(n uint64) {
	p.shared.Add(n)
	*p.own += n
}

func (st *stats) forSession(id uint64) *sessionStats {
	stripe := &st.stripes[id%status.Stripes]
	s := &sessionStats{statsStripe: stripe}
	s.misses, s.errors = ownPart{&stripe.misses, &s.own.Misses}, ownPart{&stripe.errors, &s.own.Errors}
	s.bytesIn, s.bytesOut = ownPart{&stripe.bytesIn, &s.own.BytesIn}, ownPart{&stripe.bytesOut, &s.own.BytesOut}
	return s
}

// pipelineCounts adds up what the commands of one pipeline count, as an atomic add costs more than most steps of a
// replica hit. It is flushed before their replies are.
type pipelineCounts struct {
	spec           *command.Spec
	commands       uint64 // of spec, in a row
	hits, copyHits uint64
}

func (p *pipelineCounts) command(stats *sessionStats, spec *command.Spec) {
	if spec != p.spec {
		p.flushCommands(stats)
		p.spec = spec
	}
	p.commands++
	stats.own.Commands++
}

func (p *pipelineCounts) flushCommands(stats *sessionStats) {
	if p.commands > 0 {
		stats.commands[p.spec.ID].Add(p.commands)
		p.commands = 0
	}
}

func (s *session) flushCounts() {
	p := &s.counts
	p.flushCommands(s.stats)
	if p.hits > 0 {
		s.stats.hits.Add(p.hits)
	}
	if p.copyHits > 0 {
		s.srv.stats.outcomes.Add(s.id, status.ReplicaHit, p.copyHits)
	}
	p.hits, p.copyHits = 0, 0
	s.timings.flush(s.stats) // now, so that the time that a read stays parked is not counted as Seawall's
}

func (s *session) count(outcome status.Outcome) { s.srv.stats.outcomes.Add(s.id, outcome, 1) }

func (s *session) refused(reason refusal, why string) {
	s.srv.refused(reason, s.conn.RemoteAddr().String(), why)
}

// refused counts every refusal, and logs one of each kind now and then.
func (srv *Server) refused(reason refusal, client, why string) {
	srv.stats.refusals[reason].Add(1)
	srv.stats.logged[reason].Do(func() {
		srv.log.Warn("refused a client", "reason", refusalNames[reason], "client", client, "why", why)
	})
}
