package proxy

import (
	"bytes"

	"seawall/hotkey"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/policy"
	"seawall/policy/lease"
	"seawall/proxy/internal/usage"
)

// scratch is space that a session uses again and again, so that a command allocates nothing. Nothing in it outlasts
// the function that fills it, except that key and plan are those of the command being dispatched.
type scratch struct {
	situation situation
	plan      plan
	key       policy.Key
	keyAt     int // its position, or 0 if the command has no key
	question  question
	text      []byte
	decoded   []byte // a key that is held against the actions
	arrival   policy.Arrival
	read      policy.Read
	reader    lease.Reader
	positions []int
	items     []item
	order     []uint64
	merged    []byte
}

// state returns the mode that the client's own commands have put it in.
func (s *session) state() mode {
	p := &s.private
	isSubscribed := p.Subscribing > 0 || len(p.Links) > 0 && p.Subscriptions().Any()
	switch {
	case p.Relaying:
		return relaying
	case isSubscribed && !s.who.group.Identity.RESP3:
		return subscribed
	case s.txn.Open:
		return queuing
	case isSubscribed || s.txn.Watching || p.Tracking.On || p.Unknown > 0 || len(p.Links) > 0 && p.Listener() != nil:
		return exact
	case p.Configured():
		return configured
	case p.Kept || p.Target || s.who.group.Unshared():
		return pinned
	}
	return plain
}

func (s *session) mode() mode {
	switch s.who.access {
	case admitted:
		return s.state()
	case unchecked:
		return newcomer
	}
	return stranger
}

// dispatch takes on one command, or returns false if it has to wait.
func (s *session) dispatch(req *resp.Request, streamed bool) bool {
	spec, x := s.lookup(req), &s.scratch
	x.keyAt = 0
	if streamed || spec.Accepts(req) {
		x.keyAt = spec.FirstKey(req)
		if x.keyAt != 0 {
			s.resolve(s.who.group.Identity.DB, req.Arg(x.keyAt))
			s.prefetchPipeline()
		}
	}
	s.assess(spec, req, streamed)
	x.plan.make(s.topology, &x.situation, spec, req)
	if x.plan.wait != noWait {
		s.waitFor(x.plan.wait)
		return false
	}
	var refusal []byte
	if actions, waits := s.srv.actions.InForce(), false; actions != nil {
		refusal, waits = s.applyActions(actions, spec, req)
		if waits {
			return false
		}
	}
	s.who.lastCommand = spec
	s.counts.command(s.stats, spec)
	if usage.IsDangerous(spec) {
		s.audit(spec, req, refusal != nil)
	}
	if refusal != nil {
		s.forbid(refusal)
		return true
	}
	if isSearch(spec) && x.situation.mode < stranger {
		s.srv.engine.Purged()
	}
	switch p := &x.plan; p.step {
	case stepRead:
		s.read(req)
	case stepRefuse, stepDoom:
		s.txn.Doomed = s.txn.Doomed || p.step == stepDoom
		s.reply(p.refusal)
	case stepRelay:
		s.relay(spec, req)
	default:
		steps[p.step](s, s.newCall(req))
	}
	if s.who.access == unverified && s.state() == plain {
		s.who.access = unchecked
	}
	return true
}

// assess fills in the scratch situation. With nothing in flight, the session first takes up the present routes.
func (s *session) assess(spec *command.Spec, req *resp.Request, streamed bool) {
	inFlight, routes := s.flow.inFlight > 0, s.srv.pool.Routes()
	if routes != s.routes && !inFlight {
		s.useRoutes(routes)
		s.followRoutes()
	}
	s.scratch.situation = situation{
		mode: s.mode(), onPrivate: len(s.private.Links) > 0, heavy: s.isHeavy(spec, s.scratch.keyAt != 0),
		inFlight: inFlight, queued: s.replies.Len() > 0, streamed: streamed,
		diverted: inFlight && (routes != s.routes || len(s.flow.links) > 0 && len(s.private.Links) > 0 ||
			s.flow.sharing > 0 && !bytes.Equal(req.Raw, s.replies.Tail().Call.req.Raw)),
		triedLogin: s.who.logins >= handshakeLogins, sentinel: s.config.Backend.Sentinel != nil,
		scannable: spec == keysCommand && !streamed && s.mayScan(req),
	}
}

var steps [stepCount]func(*session, *call)

func init() {
	steps = [...]func(*session, *call){
		stepForward:      (*session).forward,
		stepWrite:        (*session).write,
		stepQuit:         (*session).quit,
		stepHTTP:         (*session).refuseHTTP,
		stepTransaction:  (*session).transact,
		stepSubscription: (*session).subscribe,
		stepIdentity:     (*session).changeIdentity,
		stepValidate:     (*session).validate,
		stepClient:       (*session).client,
		stepWait:         (*session).waitForReplicas,
		stepMonitor:      (*session).monitor,
		stepBusyServer:   (*session).askBusyServer,
		stepInfo:         (*session).info,
		stepCluster:      (*session).cluster,
		stepSentinel:     (*session).sentinel,
		stepScriptFlush:  (*session).flushScripts,
		stepScan:         (*session).scanForKeys,

		stepShardedTransaction:   (*session).transactOnCluster,
		stepEnqueue:              (*session).enqueue,
		stepMirroredSubscription: (*session).subscribeEverywhere,
		stepCaching:              (*session).caching,
		stepLooseScript:          (*session).looseScript,
	}
}

// longestDecodedKey is the longest Java key that is decoded without allocating.
const longestDecodedKey = 1 << 10

// resolve works out a key into the scratch key.
func (s *session) resolve(db int, name []byte) *policy.Key {
	x := &s.scratch
	if len(name) > cap(x.text) && len(name) <= longestDecodedKey {
		x.text = make([]byte, 2*len(name))
	}
	s.srv.engine.Resolve(&x.key, db, name, x.text)
	return &x.key
}

// keyAt returns a key of the call. Unless it is the first, it is valid only until the next one is asked for.
func (s *session) keyAt(c *call, position int) *policy.Key {
	if position == c.keyAt {
		return &c.key
	}
	return s.resolve(c.group.Identity.DB, c.req.Arg(position))
}

// eachKey calls f for every key of the call. f must not call it again.
func (s *session) eachKey(c *call, f func(key *policy.Key, position int)) {
	x := &s.scratch
	x.positions = c.spec.AppendKeys(x.positions[:0], &c.req)
	for _, position := range x.positions {
		f(s.keyAt(c, position), position)
	}
	x.positions = kept(x.positions)
}

// kept returns scratch space that is worth keeping for the next command, and else nothing.
func kept[E int | uint64 | byte | item](space []E) []E {
	if cap(space) > 4<<10 {
		return nil
	}
	return space[:0]
}

func hotKey(key *policy.Key) *hotkey.Key {
	return &hotkey.Key{Name: key.Name, DB: key.DB, Hash: key.Hash}
}

// reply answers the command being dispatched, without Redis.
func (s *session) reply(frame []byte) {
	if frame[0] == '-' {
		s.stats.errors.Add(1)
	}
	s.replies.Reply(nil, frame)
}

func ownError(text string) []byte { return resp.Error("ERR seawall: " + text) }
