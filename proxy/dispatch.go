package proxy

import (
	"bytes"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/policy"
)

// largeRequest is the least that Redis can be set to hang up on. A request of that size gets a private connection,
// where it can neither end nor delay other clients' commands.
const largeRequest = 1 << 20

// mayEndLink reports whether some server hangs up on a request that Seawall can frame.
func mayEndLink(req *resp.Request) bool { return req.Irregular || len(req.Raw) >= largeRequest }

// dispatch takes on one command, or returns false if it has to wait. It is then dispatched again, from the start.
func (s *session) dispatch(req *resp.Request) bool {
	spec := command.Lookup(req)
	if s.parked != nil {
		s.settleParked()
	}
	if s.doorUnknown && !s.retried && s.inFlight == 0 && !s.inMulti && !s.watching {
		s.checked = false
	}
	if !s.checked && !s.mayPrecedeAuth(spec, req) {
		return s.checkDoor()
	}
	// A command must not overtake an earlier one that went another way: in a shared read, or by older routes.
	if s.sharing > 0 && !bytes.Equal(req.Raw, s.tail.req.Raw) {
		return s.wait(forDrained)
	}
	if routes := s.srv.pool.Routes(); routes != s.routes || s.switching {
		if s.inFlight > 0 {
			return s.wait(forDrained)
		}
		s.useRoutes(routes)
		s.followRoutes()
	}
	if s.inFlight > 0 && len(s.privates) == 0 && (s.pinned() || mayEndLink(req)) {
		return s.wait(forDrained)
	}
	var taken bool
	switch {
	case s.unframed:
		taken = s.relay(req)
	case s.inMulti && s.routes.Cluster:
		taken = s.bufferInTransaction(spec, req)
	case !spec.Accepts(req): // Redis will refuse it, unless this one knows more of the command than Seawall does
		taken = s.dispatchData(command.Unlisted, req)
	case spec.Has(command.Conn):
		taken = s.dispatchConn(spec, req)
	default:
		taken = s.dispatchData(spec, req)
	}
	if taken {
		s.lastCommand = spec
		s.stats.commands[spec.ID].Add(1)
	}
	return taken
}

func (s *session) useRoutes(routes *backend.Routes) {
	s.routes, s.limits, s.switching = routes, routes.Any().Limits(), false
	s.limits.Unauthenticated = !s.checked || s.needsAuth && !s.doorUnknown
}

// dispatchData takes on a command that leaves the connection's state alone.
func (s *session) dispatchData(spec *command.Spec, req *resp.Request) bool {
	waits := spec.Has(command.Block) && spec.Blocks(req)
	blocks := waits && !s.inMulti // which is certain only when all is answered
	alone := blocks || spec.Has(command.Unknown|command.Conn) || mayEndLink(req)
	if s.inFlight > 0 && (waits || alone && len(s.privates) == 0) {
		return s.wait(forDrained)
	}
	first := spec.FirstKey(req)
	node := s.routes.Nodes[0]
	if s.routes.Cluster {
		if first == 0 && s.inFlight > 0 && !spec.Has(command.Unknown|command.Channel) { // PUBLISH follows the SET before it
			return s.wait(forDrained)
		}
		node = s.clusterNode(spec, req, first)
	}
	var heat *hotkey.Heat
	forbidden := false // an MGET that copies must not answer
	if first != 0 {
		s.resolve(req.Arg(first))
	}
	if s.needsAuth && !s.doorUnknown { // Redis will refuse it, and no defence hears of it
		c := s.newCall(command.Refused, req)
		s.send(c, node)
		return true
	}
	switch {
	case spec.Has(command.Write):
		if !s.knowsPermits(spec, node) {
			return false
		}
	case spec.Has(command.Read) && first != 0:
		if spec == command.MGet && !s.srv.replica.Empty() {
			if !s.knowsPermits(spec, node) {
				return false
			}
			permits := s.group.Permits(node, s.key.Name, s.now)
			forbidden = permits != nil && permits.NoMGet
		}
		s.readsCache = s.readsCache || s.key.Rule != nil
		heat = s.srv.detector.Read(hotKey(&s.key), s.client)
		if heat != nil && !alone && !forbidden && s.takesShortcuts(spec, req) {
			if taken, decided := s.readHot(spec, req, node, heat); decided {
				return taken
			}
		}
	}
	if s.sharing > 0 {
		return s.wait(forDrained)
	}

	c := s.newCall(spec, req)
	if c.heat, c.private, c.blocks, c.exact = heat, c.private || alone, blocks, c.exact || forbidden; first != 0 {
		c.takeKey(&s.key, first)
	}
	if blocks || spec.Has(command.Unknown) {
		s.beginOpenEnded(c, node)
	}
	if spec.Name == "script|flush" {
		c.then = unlessError(func(reply []byte) []byte { s.srv.scripts.flushes.Add(1); return reply })
		s.barrier = c
	}
	if s.inMulti && req.Is(0, "exec") { // with a wrong arity, which ends the transaction in some versions
		s.barrier = c
	}
	if spec.Has(command.Write) {
		s.beforeWrite(c, node)
		c.isRewritten = c.isRewritten && !s.refusedByRedis() // a refusal names the command
	}
	switch {
	case s.routes.Cluster && spec.Has(command.All) && !s.refusedByRedis():
		s.fanOut(c)
	case spec.Has(command.Split) && req.Len() > 1+spec.KeyStep():
		s.sendMultiKey(c, node)
	default:
		s.send(c, node)
	}
	if spec.Has(command.Write) && len(s.followUps) > 0 {
		s.sendFollowUps()
	}
	return true
}

// resolve works out a key into the session's scratch key.
func (s *session) resolve(name []byte) *policy.Key {
	if len(name) > cap(s.text) && len(name) <= 1<<10 {
		s.text = make([]byte, 2*len(name))
	}
	s.srv.engine.Resolve(&s.key, s.group.Identity.DB, name, s.text)
	return &s.key
}

// eachKey calls f for every key of the call. The key is valid only until f returns.
func (s *session) eachKey(c *call, f func(key *policy.Key, position int)) {
	s.positions = c.spec.AppendKeys(s.positions[:0], &c.req)
	for i, position := range s.positions {
		if i == 0 && c.key.Name != nil {
			f(&c.key, position)
			continue
		}
		s.srv.engine.Resolve(&s.key, c.group.Identity.DB, c.req.Arg(position), s.text)
		f(&s.key, position)
	}
	if cap(s.positions) > maxWindow {
		s.positions = nil
	}
}

func hotKey(key *policy.Key) *hotkey.Key {
	return &hotkey.Key{Name: key.Name, DB: key.DB, Hash: key.Hash}
}

var asking = resp.Command("ASKING")

// send gives the call to Redis. If that fails, it is answered at once, and c is not valid afterwards.
func (s *session) send(c *call, node *backend.Node) {
	raw := c.outgoing().Raw
	if c.node, c.skip = node, c.extra; c.asking {
		raw, c.skip = append(bytes.Clone(asking), raw...), c.skip+1
	}
	var err error
	if c.private {
		err = s.sendPrivately(c, raw)
	} else {
		err = c.group.Send(node, s.id, raw, c, c.skip+1, c.patience())
	}
	if err != nil {
		s.failed(c, err, false)
		return
	}
	s.inFlight++
	s.noteSent(c)
}

// answer takes Redis's reply to a call.
func (s *session) answer(c *call, frame []byte) {
	if frame[0] == '-' && s.recoverFrom(c, frame) {
		return
	}
	switch {
	case c.whole != nil:
		s.finish(c, frame)
	case c.inMulti && bytes.Equal(frame, resp.Queued):
		c.queued = true
		s.endOpenEnded(c, nil)
		s.finish(c, frame)
	default:
		s.conclude(c, frame)
	}
}

// conclude lets the policy see what a command did, and then gives the client the reply.
func (s *session) conclude(c *call, frame []byte) {
	if c.exact || c.then != nil { // a fence or a then may hold the reply up
		s.noteAnswered(c)
	}
	switch spec := c.spec; {
	case spec == command.Get || spec == command.MGet:
		s.concludeGet(c, frame)
	case spec.Has(command.Write) || spec == command.Exec:
		s.endOpenEnded(c, frame)
		s.concludeWrite(c, frame)
	default:
		if s.endOpenEnded(c, frame); spec.Has(command.Conn) {
			s.sawStateReply(c, frame)
		}
		if c.heat != nil && frame[0] != '-' {
			c.heat.SetSize(len(frame))
		}
		s.measure(c, frame)
		s.complete(c, frame)
	}
}
