package backend

import (
	"slices"

	"seawall/internal/backend/topology"
)

// Routes says which node holds which keys. It never changes once published.
type Routes struct {
	Nodes   []*Node // the primaries; never empty
	Guessed bool    // see topology.Map: Nodes may lack some primaries
	Layout  uint32  // a checksum of which address has which slots, the same in every proxy

	kind   string
	owners []uint16 // by slot, an index into Nodes; nil except on a cluster
}

// Sharded reports whether the backend is a cluster.
func (r *Routes) Sharded() bool { return r.owners != nil }

// Has reports whether the node is a primary.
func (r *Routes) Has(node *Node) bool { return slices.Contains(r.Nodes, node) }

// ForKey returns the node that holds a key.
func (r *Routes) ForKey(key []byte) *Node { return r.ForSlot(r.Slot(key)) }

// Slot returns the same number for keys that one command may name together.
func (r *Routes) Slot(key []byte) int {
	if r.owners == nil {
		return 0
	}
	return topology.Slot(key)
}

// ForSlot returns the node that holds a slot.
func (r *Routes) ForSlot(slot int) *Node {
	if r.owners == nil {
		return r.Nodes[0]
	}
	return r.Nodes[r.owners[slot]]
}

// Any returns the node for commands without keys: the same one for as long as it answers.
func (r *Routes) Any() *Node {
	for _, n := range r.Nodes {
		if n.feed.Load() != nil && n.Outage() == nil {
			return n
		}
	}
	for _, n := range r.Nodes {
		if n.Outage() == nil {
			return n
		}
	}
	return r.Nodes[0]
}

// losers lists the nodes that hold some slot under r and not under next.
func (r *Routes) losers(next *Routes) (nodes []*Node) {
	for slot := range topology.Slots {
		if n := r.ForSlot(slot); n != next.ForSlot(slot) && !slices.Contains(nodes, n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
