package verbs

// WAIT covers the writes of the connection that it is sent on, and the client's went by a shared one. So before a
// client's first WAIT, its private link is brought level with the replication stream. The client then keeps that
// link, and its later writes and WAITs go by it with nothing added.

import (
	"crypto/rand"
	"slices"
	"strconv"
	"sync"

	"seawall/internal/backend/link"
	"seawall/internal/backend/topology"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/route"
)

// Wait takes on WAIT or WAITAOF.
func (v Server) Wait(r *request.Request) {
	lane, log := v.Lane, &v.Lane.Written
	retired := func(w route.WrittenNode) bool { return !lane.Routes.Has(w.Node) }
	switch {
	case r.Mode >= plan.Queuing || len(log.Nodes) == 0:
		lane.Send(r)
		return
	case slices.ContainsFunc(log.Nodes, retired):
		log.Nodes = slices.DeleteFunc(log.Nodes, retired)
		lane.Conclude(r, resp.OwnError("WAIT cannot cover writes to a server that is no longer a primary"))
		return
	case slices.ContainsFunc(log.Nodes, route.WrittenNode.MayBeLost):
		log.Nodes = slices.DeleteFunc(log.Nodes, route.WrittenNode.MayBeLost)
		lane.Conclude(r, resp.OwnError("WAIT cannot cover writes from before the connection to Redis was lost"))
		return
	}
	v.Mode.Private.Kept, log.Waited = true, true
	var waits []func() []byte
	for _, w := range log.Nodes {
		l, err := lane.PrivateTo(w.Node, r.Mode)
		if err != nil { // it is not held: a restart loses the writes that it is to cover
			r.Trip.Node, r.Trip.Failure = w.Node, err
			lane.GiveUp(r)
			return
		}
		var markers [][][]byte
		if !l.CoversWrites {
			markers = v.markers(r, w)
		}
		waits = append(waits, func() []byte { return v.waitOn(l, markers, r.Args.Raw) })
	}
	var reply []byte
	v.Conn.Work(r, func() { reply = leastOf(waits) }, func() {
		if v.Conn.In.Ended && resp.HasPrefix(reply, "-ERR seawall:") { // Redis drops a client that leaves while it waits
			v.Conn.HangUpAt(r, true)
		}
		lane.Conclude(r, reply)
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
func (v Server) markers(r *request.Request, w route.WrittenNode) [][][]byte {
	if w.Node.Capabilities().Version != "" && !w.Node.AtLeast(7, 2) { // any command does it
		return [][][]byte{{resp.Command("WAIT", "0", "0")}}
	}
	// Since 7.2 only a command that is replicated does. PUBLISH is, but not in a cluster and not to the AOF. The last
	// resort is a key that lives only inside one transaction, named so that it falls to the same user and node.
	key := v.markerKey(w)
	transient := [][]byte{resp.Command("MULTI"), resp.Command("SET", key, "", "PX", "1000"), resp.Command("UNLINK", key), resp.Command("EXEC")}
	if v.Mode.Txn.Watching { // EXEC would end the client's WATCH
		transient = transient[1:3]
	}
	if v.Lane.Routes.Sharded() || r.Spec.Name == "waitaof" {
		return [][][]byte{transient}
	}
	return [][][]byte{{resp.Command("PUBLISH", "seawall:wait", "")}, transient}
}

// markerKey names a key in a slot that the node has now. The client's own may have moved on.
func (v Server) markerKey(w route.WrittenNode) string {
	unique := "seawall:wait:" + rand.Text()
	for _, stem := range []string{string(w.Key) + ":" + unique, unique} {
		// Names with a hash tag all fall in one slot, and the others in each about eight times.
		for i := range 8 * topology.Slots {
			if key := stem + strconv.Itoa(i); v.Lane.Routes.ForKey([]byte(key)) == w.Node {
				return key
			} else if i == 0 && topology.Slot([]byte(key)) == topology.Slot([]byte(key+":")) {
				break
			}
		}
	}
	return unique
}

// waitOn sends the request once a marker has worked. If none does, an error is better than a count that may be false.
func (v Server) waitOn(l *private.Link, markers [][][]byte, raw []byte) []byte {
	node, ctx := l.Node(), v.Conn.Context
	for i, marker := range markers {
		replies, err := l.Do(ctx, link.Quick, marker...)
		if err != nil {
			return route.ErrorReply(node, err, false)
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
		return resp.OwnError("WAIT cannot cover the writes sent before it, as Redis answered " + string(resp.Text(replies[refused])))
	}
	v.Conn.Lock()
	l.CoversWrites = true
	v.Conn.Unlock()
	return route.ReplyOrError(node)(link.First(l.Do(ctx, link.Forever, raw)))
}
