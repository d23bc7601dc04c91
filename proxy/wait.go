package proxy

// WAIT covers the writes of the connection that it is sent on, and the client's went by a shared one. So before a
// client's first WAIT, its private link is brought level with the replication stream. The client then keeps that
// link, and its later writes and WAITs go by it with nothing added.

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	slots "seawall/internal/backend/topology"
	"seawall/internal/resp"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/private"
)

// writeLog is where the client's writes ran. A write after a WAIT starts it afresh, so that a shard without a replica
// does not fail every later WAIT of a connection that once wrote there.
type writeLog struct {
	nodes  []writtenNode
	waited bool
}

// writtenNode is a node that the client has written to.
type writtenNode struct {
	node    *backend.Node
	key     []byte        // the first that it wrote there
	carrier *backend.Link // of the last write
}

// mayBeLost reports whether the last write may have gone with its server. A direct connection would have ended then.
func (w writtenNode) mayBeLost() bool { return w.carrier != nil && w.carrier.Broke() }

const (
	longestMarkerKey = 256
	maxWrittenNodes  = 1024
)

// note takes a write that is on its way to its node, perhaps after a redirection.
func (log *writeLog) note(c *call, carrier *backend.Link) {
	if c.exec == nil {
		log.add(c.trip.node, c.key.Name, carrier)
		return
	}
	for _, member := range c.exec.members {
		if member.write.Spec != nil {
			log.add(c.trip.node, member.key.Name, carrier)
		}
	}
}

func (log *writeLog) add(node *backend.Node, key []byte, carrier *backend.Link) {
	if log.waited {
		log.nodes, log.waited = log.nodes[:0], false
	}
	i := slices.IndexFunc(log.nodes, func(w writtenNode) bool { return w.node == node })
	if i < 0 {
		log.nodes = append(log.nodes[max(len(log.nodes)-maxWrittenNodes, 0):], writtenNode{node: node})
		i = len(log.nodes) - 1
	}
	w := &log.nodes[i]
	w.carrier = carrier
	if len(w.key) == 0 {
		w.key = bytes.Clone(key[:min(len(key), longestMarkerKey)])
	}
}

func (s *session) waitForReplicas(c *call) {
	log, retired := &s.written, func(w writtenNode) bool { return !s.routes.Has(w.node) }
	switch {
	case c.mode >= queuing || len(log.nodes) == 0:
		s.send(c)
		return
	case slices.ContainsFunc(log.nodes, retired):
		log.nodes = slices.DeleteFunc(log.nodes, retired)
		s.conclude(c, ownError("WAIT cannot cover writes to a server that is no longer a primary"))
		return
	case slices.ContainsFunc(log.nodes, writtenNode.mayBeLost):
		log.nodes = slices.DeleteFunc(log.nodes, writtenNode.mayBeLost)
		s.conclude(c, ownError("WAIT cannot cover writes from before the connection to Redis was lost"))
		return
	}
	s.private.Kept, log.waited = true, true
	var waits []func() []byte
	for _, w := range log.nodes {
		l, err := s.privateTo(w.node, c.mode)
		if err != nil { // it is not held: a restart loses the writes that it is to cover
			c.trip.node, c.trip.failure = w.node, err
			s.fail(c)
			return
		}
		var markers [][][]byte
		if !l.CoversWrites {
			markers = s.markers(c, w)
		}
		waits = append(waits, func() []byte { return s.waitOn(s.srv.ctx, l, markers, c.req.Raw) })
	}
	var reply []byte
	s.offload(func() { reply = leastOf(waits) }, func() {
		if s.in.ended && resp.HasPrefix(reply, "-ERR seawall:") { // Redis drops a client that leaves while it waits
			s.hangUpAt(c, true)
		}
		s.conclude(c, reply)
	})
}

// leastOf runs the waits together, and returns the first error or else their lowest counts.
func leastOf(waits []func() []byte) []byte {
	replies := make([][]byte, len(waits))
	var waiting sync.WaitGroup
	for i, wait := range waits {
		waiting.Go(func() { replies[i] = wait() })
	}
	waiting.Wait()
	if i := slices.IndexFunc(replies, resp.IsError); i >= 0 {
		return replies[i]
	}
	least := func(a, b int64) int64 { return min(a, b) }
	if replies[0][0] == '*' {
		return cluster.CombineColumns(replies, least)
	}
	return cluster.Combine(replies, least)
}

// markers lists the ways to bring a connection level, the least intrusive first.
func (s *session) markers(c *call, w writtenNode) [][][]byte {
	if w.node.Capabilities().Version != "" && !w.node.AtLeast(7, 2) { // any command does it
		return [][][]byte{{resp.Command("WAIT", "0", "0")}}
	}
	// Since 7.2 only a command that is replicated does. PUBLISH is, but not in a cluster and not to the AOF. The last
	// resort is a key that lives only inside one transaction, named so that it falls to the same user and node.
	key := s.markerKey(w)
	transient := [][]byte{multi, resp.Command("SET", key, "", "PX", "1000"), resp.Command("UNLINK", key), resp.Command("EXEC")}
	if s.txn.Watching { // EXEC would end the client's WATCH
		transient = transient[1:3]
	}
	if !s.topology.traits().replicatesPublish || c.spec.Name == "waitaof" {
		return [][][]byte{transient}
	}
	return [][][]byte{{resp.Command("PUBLISH", "seawall:wait", "")}, transient}
}

// markerKey names a key in a slot that the node has now. The client's own may have moved on.
func (s *session) markerKey(w writtenNode) string {
	unique := "seawall:wait:" + rand.Text()
	for _, stem := range []string{string(w.key) + ":" + unique, unique} {
		// Names with a hash tag all fall in one slot, and the others in each about eight times.
		for i := range 8 * slots.Slots {
			if key := stem + strconv.Itoa(i); s.routes.ForKey([]byte(key)) == w.node {
				return key
			} else if i == 0 && slots.Slot([]byte(key)) == slots.Slot([]byte(key+":")) {
				break
			}
		}
	}
	return unique
}

// waitOn sends the request once a marker has worked. If none does, an error is better than a count that may be false.
func (s *session) waitOn(ctx context.Context, l *private.Link, markers [][][]byte, request []byte) []byte {
	node := l.Node()
	for i, marker := range markers {
		replies, err := l.Do(ctx, link.Quick, marker...)
		if err != nil {
			return errorReply(node, err, false)
		}
		refused := slices.IndexFunc(replies, resp.IsError)
		if refused < 0 {
			break
		}
		if i < len(markers)-1 {
			continue
		}
		if len(marker) == 1 { // it was WAIT itself
			return replies[0]
		}
		return ownError("WAIT cannot cover the writes sent before it, as Redis answered " + string(resp.Text(replies[refused])))
	}
	s.mu.Lock()
	l.CoversWrites = true
	s.mu.Unlock()
	return replyOrError(node)(link.First(l.Do(ctx, link.Forever, request)))
}
