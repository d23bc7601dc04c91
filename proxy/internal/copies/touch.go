package copies

import (
	"slices"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/backend/topology"
	"seawall/internal/base/resp"
)

// touchBatch is the most keys in one TOUCH.
const touchBatch = 256

// Sweep is the replica's, and is called once a second. Redis evicts the keys that it has not seen read, which would be
// the very ones that copies answer for. So while it is near to evicting, they are touched once in each round.
func (k *Keeper) Sweep() {
	routes := k.Pool.Routes()
	if !slices.ContainsFunc(routes.Nodes, func(n *backend.Node) bool { return n.Pressure().Evicting }) {
		k.Replica.Sweep(nil)
		return
	}
	type place struct{ db, slot int }
	served := map[place][]string{}
	k.Replica.Sweep(func(key string, db int) {
		at := place{db: db}
		if routes.Sharded() {
			at.slot = topology.Slot([]byte(key))
		}
		served[at] = append(served[at], key)
	})
	for at, keys := range served {
		node := routes.ForSlot(at.slot)
		for batch := range slices.Chunk(keys, touchBatch) {
			if feed := node.Feed(); feed != nil && node.Pressure().Evicting {
				_ = feed.Send(at.db, resp.Command(append([]string{"TOUCH"}, batch...)...), link.Ignore{}, 1)
			}
		}
	}
}
