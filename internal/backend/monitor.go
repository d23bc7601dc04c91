package backend

// Seawall keeps one connection of its own to each node. The monitor opens it, probes the node, and asks a question
// twice a second. The answers show that the node is alive, and that nothing has happened which tracking does not
// report: Redis counts the calls of each command, so a SWAPDB or a change of ACLs shows there, from a script too.

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"seawall/conf"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
)

const (
	redialInterval = 50 * time.Millisecond
	// heartbeat leaves half of tracking.Bound for the answer, or for finding that none will come.
	heartbeat = 500 * time.Millisecond
	// pressureEvery is how often the node's memory is looked at.
	pressureEvery = 900 * time.Millisecond
	// loginEvery is how often a password that was refused is tried again. Each try counts in ACL LOG.
	loginEvery = 3 * time.Second
)

var (
	infoCalls   = resp.Command("INFO", "commandstats")
	infoMemory  = resp.Command("INFO", "memory")
	infoStats   = resp.Command("INFO", "stats")
	infoClients = resp.Command("INFO", "clients")
	slotsQuery  = resp.Command("CLUSTER", "SLOTS")
)

// monitor belongs to its own goroutine.
type monitor struct {
	node       *Node
	last       *unreported // nil until the connection's first check
	pressureAt clock.Time
	loginAt    clock.Time
	lostAt     clock.Time // when the last connection ended; 0 if the node has been seen to live since
}

func (m *monitor) run() {
	n := m.node
	for attempt := link.Patience(1); n.ctx.Err() == nil; attempt = min(attempt+1, link.Slow) {
		pause := redialInterval
		var hurry <-chan struct{}
		feed, err := m.connect()
		var dialError *net.OpError
		switch {
		case err == nil:
			m.admitClients()
			m.keepAlive(feed)
			m.lostAt = feed.link.FailedAt()
			pause -= clock.Now().Sub(feed.link.born)
		case m.isAliveDespite(err):
			m.lostAt = 0
			n.renewEpochAfter(n.Outage())
			n.restore()
			pause, hurry = 5*redialInterval, n.check
			drain(n.check)
		case errors.Is(err, breaker.ErrSilent) && !errors.As(err, &dialError) && (n.Capabilities().Probed || attempt < link.Slow):
			continue // it may only be busy: the watcher decides or, before there are clients, the number of attempts
		default:
			n.trip(err)
		}
		m.admitClients()
		select {
		case <-n.ctx.Done():
		case <-hurry:
		case <-time.After(pause):
		}
	}
}

// isAliveDespite takes the error of a new connection. A busy or full node says so, unless its reset comes first or it
// has TLS. Then, as when DNS fails, only the connections that are open can tell, and their clients must not be failed.
func (m *monitor) isAliveDespite(err error) bool {
	if refusal, ok := errors.AsType[*link.Refusal](err); ok && link.IsPassing(refusal.Reply) {
		return true
	}
	return !errors.Is(err, breaker.ErrSilent) && !errors.Is(err, breaker.ErrLoading) && m.node.links.stillAnswer()
}

func drain(signal <-chan struct{}) {
	select {
	case <-signal:
	default:
	}
}

// admitClients lets clients in. On a cluster that is left to the node through which it was found.
func (m *monitor) admitClients() {
	if p := m.node.pool; !p.Routes().Sharded() || m.node.Addr == p.dialer.Settings.Addrs[0] {
		p.markAttempted()
	}
}

// timeQuestion starts the clock on a question to the node.
func (m *monitor) timeQuestion() (context.Context, context.CancelFunc) {
	m.node.breaker.Ask()
	return context.WithTimeoutCause(m.node.ctx, m.node.pool.dialer.Settings.Timeout, breaker.ErrSilent)
}

func (m *monitor) connect() (*Feed, error) {
	n, p := m.node, m.node.pool
	ctx, cancel := m.timeQuestion()
	defer cancel()
	began := clock.Now()
	outage := n.Outage()
	past := PastOutage{Epoch: n.EpochEndedBy(outage), SilentSince: cmp.Or(m.lostAt, began)}
	if outage != nil {
		past.SilentSince = min(past.SilentSince, outage.SilentSince)
	}
	w, found, err := probe(ctx, &p.dialer, n.Addr, func() {
		// After a freeze, clients need not wait for the rest of the probe. After a restart, it must say whether the keys are there.
		if outage := n.Outage(); outage != nil && errors.Is(outage.Cause, breaker.ErrSilent) && !n.Capabilities().Cluster {
			n.renewEpochAfter(outage)
			n.restore()
		}
	})
	if err != nil {
		return nil, err
	}
	// A member that has restarted serves nothing for some seconds, and the end of its outage would drop its copies.
	if found.clusterDown && n.Capabilities().Cluster && n.Outage() != nil {
		_ = w.Close()
		return nil, breaker.ErrLoading
	}
	feed := &Feed{link: n.links.prepare(spareKey{use: forSeawall}, nil), Tracks: found.Tracking}
	feed.link.SetOwner(invalidations{n})
	if err := n.links.start(feed.link, func(context.Context) (*netio.Conn, error) { return w.Conn, nil }); err != nil {
		_ = w.Close()
		return nil, err
	}
	before := n.facts.Swap(found)
	if before.Probed && !before.sameServer(found) {
		n.links.failBefore(leadsHereSince(before, found, m.lostAt, began, clock.Now()), errMoved)
		m.noteIfEmpty(found, past)
	}
	n.locked.needed.Store(found.NeedsPassword)
	n.pressure.Store(found.pressure)
	n.renewEpochAfter(n.Outage())
	m.last, m.loginAt = nil, began
	m.check(feed) // so that the first client finds an epoch that is valid
	n.feed.Store(feed)
	if found.Cluster {
		m.discoverCluster()
	}
	if before.Capabilities != found.Capabilities {
		p.Events.Probed(n)
	}
	n.restore()
	if !before.Probed {
		close(n.known)
	}
	return feed, nil
}

// noteIfEmpty takes a server that has replaced another. Other clients may have written to it already, so it is also empty
// if it has just started and has loaded nothing.
func (m *monitor) noteIfEmpty(found *facts, past PastOutage) {
	n, now := m.node, clock.Now()
	if found.hasNoKeys || found.loadedNothing && found.uptime <= now.Sub(past.SilentSince)+time.Second {
		n.pool.Log.Warn("Redis has come back without its keys", "node", n.Addr)
		n.pool.Events.Emptied()
		past.EmptyAt = now
		n.past.Store(&past)
	}
}

// leadsHereSince returns from when on links lead to a server that a probe has found in place of another. A standby takes
// the address over at an unknown moment, and a link left on the old server would lose writes, so only those opened since
// the probe began are trusted. A restart leaves no old server, and clients' writes may be on any link opened after it.
func leadsHereSince(before, found *facts, lostAt, began, now clock.Time) clock.Time {
	const resolution = time.Second // of Redis's uptime
	if lostAt != 0 && found.remoteAddr == before.remoteAddr && found.uptime >= 0 && found.uptime <= now.Sub(lostAt)+resolution {
		return max(lostAt, now.Add(-found.uptime-resolution))
	}
	return began
}

// discoverCluster reads the slots from a node that turned out to be a member, before any client is routed.
func (m *monitor) discoverCluster() {
	n, p := m.node, m.node.pool
	if p.Routes().Sharded() {
		return
	}
	p.topology.FoundMember(n.ctx, n.Addr)
	ctx, cancel := context.WithTimeout(n.ctx, p.dialer.Settings.Timeout/2)
	defer cancel()
	for _, member := range p.Routes().Nodes {
		if member != n {
			member.awaitProbe(ctx)
		}
	}
}

func (m *monitor) keepAlive(feed *Feed) {
	n := m.node
	defer func() {
		feed.link.Close()
		n.feed.Store(nil)
		n.Epoch().End()
		n.newIncarnation()
	}()
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for alive := true; alive; alive = m.check(feed) && !m.canSignInAgain() {
		select {
		case <-feed.link.Done():
			return
		case <-n.check:
		case <-ticker.C:
		}
	}
}

// canSignInAgain reports whether Redis now takes the credentials that it refused when the connection was opened. The
// password's file and the server do not change at the same moment, and either may come first.
func (m *monitor) canSignInAgain() bool {
	n, now := m.node, clock.Now()
	if !n.facts.Load().refusesOwn || now.Sub(m.loginAt) < loginEvery {
		return false
	}
	m.loginAt = now
	ctx, cancel := context.WithTimeout(n.ctx, n.pool.dialer.Settings.Timeout)
	defer cancel()
	w, login, err := auth.Open(ctx, &n.pool.dialer, n.Addr)
	if err == nil {
		_ = w.Close()
	}
	return err == nil && !login.Refused
}

// question is a request, and what to do with its reply.
type question struct {
	request []byte
	read    func(reply []byte)
}

// check returns false if the connection is of no more use.
func (m *monitor) check(feed *Feed) bool {
	n, askedAt, epoch := m.node, clock.Now(), m.node.Epoch()
	var found unreported
	questions, ownDeletes := m.questions(&found, askedAt), n.deletes.own.Load()
	requests := make([][]byte, len(questions))
	for i, q := range questions {
		requests[i] = q.request
	}
	ctx, cancel := m.timeQuestion()
	defer cancel()
	replies, err := feed.link.Do(ctx, link.Quick, requests...)
	if err != nil {
		feed.link.Close()
		return false
	}
	n.breaker.Answered()
	if resp.HasPrefix(replies[0], "-LOADING") {
		n.trip(breaker.ErrLoading)
		return false
	}
	for i, q := range questions {
		q.read(replies[i])
	}
	if found.read {
		n.deletes.count(found.deletes-n.pool.deleting.Load()-n.deletes.own.Load(), found.deletes-ownDeletes, askedAt)
	} else if epoch.Checked {
		return true
	}
	if m.changed(&found) {
		epoch = n.Epoch()
	}
	n.epochMu.Lock()
	defer n.epochMu.Unlock()
	if epoch == n.Epoch() {
		epoch.Prove(askedAt)
		epoch.Fenced(askedAt)
	}
	if feed.link.Dead() { // its end may have come just before the proof
		epoch.End()
	}
	return true
}

func (m *monitor) questions(found *unreported, now clock.Time) []question {
	n := m.node
	facts, questions := n.facts.Load(), []question{{ping, func([]byte) {}}}
	if facts.showsCalls && slices.ContainsFunc(n.pool.config.Load().Rules, func(r conf.Rule) bool { return r.Cache }) {
		questions = append(questions, question{infoCalls, found.readCalls})
		if facts.Cluster {
			questions = append(questions, question{slotsQuery, func(reply []byte) { found.slots = ownSlots(reply, n.Addr) }})
		}
	}
	if facts.Info && now.Sub(m.pressureAt) >= pressureEvery {
		var memory []byte
		m.pressureAt = now
		questions = append(questions, question{infoMemory, func(reply []byte) { memory = reply }})
		questions = append(questions, question{infoStats, func(stats []byte) {
			if !resp.IsError(memory) {
				n.pressure.Store(readPressure(infoFields(memory, stats), facts, n.Pressure().nameBytes.Load()))
			}
		}})
	}
	if facts.Info && !facts.VendorProxy && n.inDoubt.Load() {
		questions = append(questions, question{infoClients, func(reply []byte) {
			if infoFields(reply)["blocked_clients"] == "0" {
				n.unblockedAt.Store(clock.Now())
			}
		}})
	}
	return questions
}

// changed acts on what has happened since the last check, and reports whether that ended the epoch.
func (m *monitor) changed(found *unreported) bool {
	n, last := m.node, m.last
	m.last = found
	if last == nil || !last.read || !found.read {
		return false
	}
	reset := found.infoCalls < last.infoCalls // CONFIG RESETSTAT can hide anything
	if reset || found.swaps != last.swaps {
		n.pool.Events.Flushed()
	}
	if found.rights != last.rights {
		n.pool.RightsChanged()
	}
	if found.roles != last.roles || found.slots != last.slots {
		n.relocate()
	}
	if !reset && found.events == last.events {
		return false
	}
	n.renewEpoch()
	return true
}
