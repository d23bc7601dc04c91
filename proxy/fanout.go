package proxy

// The commands that concern all of a cluster's keys. Each gives the whole answer or an error, never one node's part.

import (
	"context"
	"slices"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/policy/preset"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/private"
)

var primariesUnknown = ownError("not all of the cluster's primaries are known; the backend URL needs a user that may run CLUSTER SLOTS, " +
	"and each primary an address to announce")

// fan prepares to ask the nodes as the client, without the lock.
func (s *session) fan(ctx context.Context, nodes []*backend.Node, patience link.Patience) *cluster.Fan {
	group, own := s.who.group, map[*backend.Node]*private.Link{}
	for _, node := range nodes {
		if l := s.private.To(node, s.routes); l != nil && group.Unshared() && !l.Listens() { // no other may be had
			own[node] = l
		}
	}
	s.private.TakePreceding() // it was meant for this command
	return &cluster.Fan{Nodes: nodes, Layout: s.routes.Layout, Memory: &s.srv.shards, Ask: func(node *backend.Node, request []byte) []byte {
		if l := own[node]; l != nil {
			return replyOrError(node)(link.First(l.Do(ctx, patience, request)))
		}
		return replyOrError(node)(link.First(group.Do(ctx, node, patience, request)))
	}}
}

func isDown(node *backend.Node) bool { return node.Refusal() != nil }

// fanOut sends a command to every primary.
func (s *session) fanOut(c *call) {
	if s.routes.Guessed {
		s.conclude(c, primariesUnknown)
		return
	}
	nodes := cluster.Needed(c.spec, s.routes.Nodes)
	if i := slices.IndexFunc(nodes, isDown); i >= 0 { // it runs nowhere, or everywhere
		c.trip.node = nodes[i]
		s.failed(c, nodes[i].Refusal())
		return
	}
	for _, node := range nodes {
		if c.write.Spec != nil {
			s.written.add(node, nil, nil)
		}
	}
	fan := s.fan(s.srv.ctx, nodes, c.patience())
	var reply []byte
	s.offload(func() { reply = fan.Do(c.spec, &c.req) }, func() {
		c.write.mayHaveRun = resp.IsError(reply) // on the other primaries
		s.conclude(c, reply)
	})
}

// info takes on INFO. On a cluster one primary answers as usual. If that reply has figures to add up, all are then asked.
func (s *session) info(c *call) {
	if s.topology.traits().spreadsKeys {
		s.mergeInfo(c)
	}
	s.forward(c)
}

// mergeInfo gives an INFO its then. Libraries send INFO on connecting, so it waits only briefly for a silent primary.
func (s *session) mergeInfo(c *call) {
	advertise, patience := s.config.AdvertiseCluster, s.config.Backend.Timeout
	var req resp.Request // in a transaction, the call has gone by then
	req.CopyFrom(&c.req)
	c.then = unlessError(func(reply []byte) []byte {
		ctx, cancel := context.WithTimeout(s.srv.ctx, patience)
		defer cancel()
		s.mu.Lock()
		fan, guessed := s.fan(ctx, s.routes.Nodes, link.Quick), s.routes.Guessed
		s.mu.Unlock()
		if guessed {
			reply = cluster.InfoWithoutSums(&req, reply, primariesUnknown)
		} else {
			reply = fan.Info(&req, reply)
		}
		if advertise || resp.IsError(reply) {
			return reply
		}
		return clientcmd.HideCluster(reply)
	})
}

// looseScript takes on a script that no key ties to one node.
func (s *session) looseScript(c *call) {
	next := (*session).forward
	if c.spec.Has(command.Write) {
		next = (*session).write
	}
	s.vetScript(c, next)
}

// vetScript refuses a loose script that would see only one node's keys. Otherwise next takes it on.
func (s *session) vetScript(c *call, next func(*session, *call)) {
	judged := func(s *session, c *call, refusal []byte) {
		if refusal == nil {
			next(s, c)
			return
		}
		s.txn.Doomed = s.txn.Doomed || c.inMulti
		s.finish(c, refusal)
	}
	switch {
	case len(s.routes.Nodes) == 1 && !s.routes.Guessed:
		next(s, c)
	case cluster.IsFunction(c.spec):
		var refusal []byte
		fan := s.fan(s.srv.ctx, []*backend.Node{c.trip.node}, link.Quick)
		s.prepare(c, func() { refusal = fan.VetFunction(&c.req) }, func(s *session, c *call) { judged(s, c, refusal) })
	default:
		var text []byte
		var digest preset.Digest
		if digest.UnmarshalText(c.req.Arg(1)) == nil {
			if script := s.scripts.Find(&s.srv.scripts, digest); script != nil {
				text = script.Text()
			}
		}
		judged(s, c, s.srv.shards.VetScript(c.spec, &c.req, text))
	}
}
