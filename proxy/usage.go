package proxy

// Who does what: the sessions' counts by application, the audit of dangerous commands, and the slow log's senders.

import (
	"strings"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/usage"
)

// handOver returns what the session has counted since it last did.
func (srv *Server) handOver(s *session) (who status.Who, counts usage.Counts) {
	who, counts, s.conn.Stats.Own = s.mode.Application(), s.conn.Stats.Own, usage.Counts{}
	srv.slowLog.Take(who, &s.conn.Stats.Late)
	return who, counts
}

// noteUsage takes a session that is ending.
func (srv *Server) noteUsage(s *session) {
	who, counts := srv.handOver(s)
	srv.usage.Add(who, counts, time.Now())
}

func (srv *Server) takeCensus() {
	census, loads := usage.Census{}, map[status.Who]uint64{}
	for name, n := range srv.cache.Engine.Callers.TakeLoads(clock.Now()) { // first, so that the misses behind them are in the census
		host, name, _ := strings.Cut(name, " ")
		loads[status.Who{Host: host, Name: name}] = n
	}
	for _, s := range srv.clients.all() {
		s.conn.Lock()
		switch last := s.mode.LastCommand; {
		case s.ended:
		case s.mode.Client.Name == "" && (last == nil || last.Has(command.Conn) && s.conn.Replies.Len() > 0):
			// A handshake may be under way, whose counts belong to a name that is not yet known.
			census.Add(s.mode.Application(), usage.Counts{})
		default:
			census.Add(srv.handOver(s))
		}
		s.conn.Unlock()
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
func (srv *Server) audit(s *session, spec *command.Spec, args *resp.Request, refused bool) {
	if s.mode.Access == client.Locked { // Redis will refuse it, and a stranger must not fill the log
		return
	}
	who, name, subject := s.mode.Application(), usage.Name(spec, args), usage.Subject(spec, args)
	if logged, skipped := srv.usage.Audit(who, name, subject, time.Now()); logged {
		identity, text := s.mode.Group.Identity, func(raw string) string { return keyname.Escape(raw[:min(len(raw), 256)]) }
		srv.log.Warn("audit", "command", name, "subject", keyname.Printable(subject), "refused", refused, "db", identity.DB,
			"client", s.conn.Socket.RemoteAddr().String(), "name", text(who.Name), "library", text(who.Library), "user", text(identity.User), "unlogged_before", skipped)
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
	keys := srv.cache.Detector.Busy()
	for i := range keys {
		srv.locate(&keys[i])
	}
	return keys
}
