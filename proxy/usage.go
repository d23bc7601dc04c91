package proxy

// Who does what: the sessions' counts by application, the audit of dangerous commands, and the slow log's senders.

import (
	"strings"
	"time"

	"seawall/internal/backend"
	"seawall/internal/command"
	"seawall/internal/keyname"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/proxy/internal/slowlog"
	"seawall/proxy/internal/usage"
)

func (s *session) application() status.Who {
	who := status.Who{Host: s.who.client.Host, Name: s.who.client.Name, Library: s.who.libName}
	if who.Library != "" && s.who.libVersion != "" {
		who.Library += " " + s.who.libVersion
	}
	return who
}

// handOver returns what the session has counted since it last did.
func (s *session) handOver() (who status.Who, counts usage.Counts) {
	who, counts, s.stats.own = s.application(), s.stats.own, usage.Counts{}
	s.srv.slowLog.Take(who, &s.stats.late)
	return who, counts
}

// mayBeNaming reports whether a handshake may be under way, whose counts belong to a name that is not yet known.
func (s *session) mayBeNaming() bool {
	last := s.who.lastCommand
	return s.who.client.Name == "" && (last == nil || last.Has(command.Conn) && s.replies.Len() > 0)
}

func (s *session) handOverLast() {
	who, counts := s.handOver()
	s.srv.usage.Add(who, counts, time.Now())
}

func (srv *Server) takeCensus() {
	census, loads := usage.Census{}, map[status.Who]uint64{}
	for name, n := range srv.apps.TakeLoads() { // first, so that the misses behind them are in the census
		host, name, _ := strings.Cut(name, " ")
		loads[status.Who{Host: host, Name: name}] = n
	}
	for _, s := range srv.allSessions() {
		s.mu.Lock()
		switch {
		case s.phase == closed:
		case s.mayBeNaming():
			census.Add(s.application(), usage.Counts{})
		default:
			census.Add(s.handOver())
		}
		s.mu.Unlock()
	}
	srv.usage.Take(census, loads, time.Now())
}

func (srv *Server) countUsage() {
	srv.takeCensus()
	srv.usage.EndRound(time.Now())
}

// Clients lists the applications, busiest first.
func (srv *Server) Clients() []status.Application {
	srv.takeCensus()
	return srv.usage.Snapshot(time.Now())
}

// audit logs a dangerous command before it is sent, as it may be the last that Redis answers.
func (s *session) audit(spec *command.Spec, req *resp.Request, refused bool) {
	if s.who.access == locked { // Redis will refuse it, and a stranger must not fill the log
		return
	}
	who, name, subject := s.application(), usage.Name(spec, req), usage.Subject(spec, req)
	if logged, skipped := s.srv.usage.Audit(who, name, subject, time.Now()); logged {
		identity, text := s.who.group.Identity, func(raw string) string { return keyname.Escape(raw[:min(len(raw), 256)]) }
		s.srv.log.Warn("audit", "command", name, "subject", keyname.Printable(subject), "refused", refused, "db", identity.DB,
			"client", s.conn.RemoteAddr().String(), "name", text(who.Name), "library", text(who.Library), "user", text(identity.User), "unlogged_before", skipped)
	}
}

// noteIfLate keeps a call that may be in the node's slow log. That lists a transaction's commands one by one.
func (s *session) noteIfLate(c *call, node *backend.Node, took time.Duration) {
	if !slowlog.IsLate(c.spec, took) || c.mode >= stranger {
		return
	}
	if sent := c.outgoing(); sent.Len() > 0 {
		s.stats.late.Add(node, c.spec, sent, took)
	}
	if c.exec != nil {
		for _, member := range c.exec.members {
			s.noteIfLate(member, node, took)
		}
	}
}

func (srv *Server) readSlowLogs() {
	for _, entry := range srv.slowLog.Read(time.Now()) {
		spec := command.Lookup(&entry.Request)
		srv.usage.Note(entry.Who, status.Notable{
			Kind: status.Slow, Command: usage.Name(spec, &entry.Request), Key: usage.Subject(spec, &entry.Request), At: time.Now(), Longest: entry.Took,
		})
	}
}

// SlowSender returns the application behind an entry of a node's slow log, if it is one of this proxy's.
func (srv *Server) SlowSender(node string, id int64, at time.Time) (status.Who, bool) {
	return srv.slowLog.Sender(node, id, at.Unix())
}

// BusyKeys returns the hot keys and, without a Since, those that may be hot in a fleet's sum. The busiest is first.
func (srv *Server) BusyKeys() []status.HotKey {
	keys := srv.detector.Busy()
	for i := range keys {
		srv.locate(&keys[i])
	}
	return keys
}
