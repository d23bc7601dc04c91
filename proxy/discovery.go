package proxy

// The commands that ask about the server itself.

import (
	"bytes"
	"cmp"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	slots "seawall/internal/backend/topology"
	"seawall/internal/resp"
	"seawall/proxy/internal/clientcmd"
)

func (s *session) endpoint() clientcmd.Endpoint {
	return clientcmd.EndpointAt(cmp.Or(s.config.Advertise, s.conn.LocalAddr().String()), s.who.group.Identity.RESP3)
}

// thenFindCluster has a login that works wait until it is known whether the server is a cluster's member.
func (s *session) thenFindCluster(c *call, identity auth.Identity) {
	signIn := c.then
	c.then = unlessError(func(reply []byte) []byte {
		s.srv.pool.FindCluster(identity)
		return signIn(reply)
	})
}

// cluster has Redis answer first, so that a server that is no cluster, or a user without the right, gets its error.
func (s *session) cluster(c *call) {
	me, subcommand := s.endpoint(), clientcmd.Subcommand(&c.req)
	switch slot, isNumber := resp.ParseInt(c.req.Arg(min(2, c.req.Len()-1))); {
	case clientcmd.ListsOthers(subcommand):
		c.replace(resp.Command("CLUSTER", "MYID"))
	case subcommand != "countkeysinslot" && subcommand != "getkeysinslot":
	case isNumber && slot >= 0 && slot < slots.Slots && c.mode < subscribed:
		c.trip.node = s.routes.ForSlot(int(slot))
	}
	c.then = unlessError(func(reply []byte) []byte { return me.Cluster(subcommand, reply) })
	s.send(c)
}

// sentinel needs no AUTH: clients often have no password for their Sentinels, and learn only the address that they
// already reached.
func (s *session) sentinel(c *call) {
	s.finish(c, s.endpoint().Sentinel(s.config.Backend.Sentinel.Master, &c.req))
}

// askBusyServer uses a new connection: the shared ones may be stuck behind the very script that is to be killed.
func (s *session) askBusyServer(c *call) {
	name, nodes, request := c.spec.Name, s.routes.Nodes, bytes.Clone(c.req.Raw)
	identity := auth.Identity{Credentials: c.group.Identity.Credentials, RESP3: c.group.Identity.RESP3 && name == "function|stats"}
	var reply []byte
	s.offload(func() {
		for _, node := range nodes {
			l, err := node.Acquire(identity, backend.Once, nil)
			if err != nil {
				reply = errorReply(node, err, false)
				continue
			}
			reply, err = link.First(l.Do(s.srv.ctx, link.Forever, request))
			l.Release()
			if err != nil && name == "shutdown" { // a server that shuts down hangs up without a word
				return
			}
			reply = replyOrError(node)(reply, err)
			if !resp.IsError(reply) {
				return
			}
		}
	}, func() {
		if reply == nil {
			s.enter(closing)
		}
		s.finish(c, reply)
	})
}
