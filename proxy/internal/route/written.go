package route

import (
	"bytes"
	"slices"

	"seawall/internal/backend"
	"seawall/proxy/internal/request"
)

// WriteLog is where the client's writes ran, for WAIT. A write after a WAIT starts it afresh, so that a shard without a
// replica does not fail every later WAIT of a connection that once wrote there.
type WriteLog struct {
	Nodes  []WrittenNode
	Waited bool
}

// WrittenNode is a node that the client has written to.
type WrittenNode struct {
	Node    *backend.Node
	Key     []byte        // the first that it wrote there
	carrier *backend.Link // of the last write
}

// MayBeLost reports whether the last write may have gone with its server. A direct connection would have ended then.
func (w WrittenNode) MayBeLost() bool { return w.carrier != nil && w.carrier.Broke() }

const (
	longestMarkerKey = 256
	maxWrittenNodes  = 1024
)

// note takes a write that is on its way to its node, perhaps after a redirection.
func (log *WriteLog) note(r *request.Request, carrier *backend.Link) {
	for _, member := range r.Members() {
		if member.Whole().Write.Spec != nil {
			log.add(r.Trip.Node, member.Key.Name, carrier)
		}
	}
}

func (log *WriteLog) add(node *backend.Node, key []byte, carrier *backend.Link) {
	if log.Waited {
		log.Nodes, log.Waited = log.Nodes[:0], false
	}
	i := slices.IndexFunc(log.Nodes, func(w WrittenNode) bool { return w.Node == node })
	if i < 0 {
		log.Nodes = append(log.Nodes[max(len(log.Nodes)-maxWrittenNodes, 0):], WrittenNode{Node: node})
		i = len(log.Nodes) - 1
	}
	w := &log.Nodes[i]
	w.carrier = carrier
	if len(w.Key) == 0 {
		w.Key = bytes.Clone(key[:min(len(key), longestMarkerKey)])
	}
}
