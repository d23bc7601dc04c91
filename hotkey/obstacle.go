package hotkey

import "sync/atomic"

// Obstacle is what keeps a read of a declared key from being answered by a copy.
type Obstacle uint32

// The obstacles.
const (
	NoObstacle Obstacle = iota
	InTransaction
	ExactConnection // under WATCH, tracking or MONITOR
	BehindWrite
	UncopiedCommand
	InScript
)

// obstacles remembers the latest that a key's reads have met in this window or the one before.
type obstacles struct{ current, previous atomic.Uint32 }

func (o *obstacles) age() { o.previous.Store(o.current.Swap(0)) }

// Met records what stood in the way of a read. Busy cores only read the word, as it seldom changes.
func (h *Heat) Met(obstacle Obstacle) {
	if obstacle != NoObstacle && h.obstacles.current.Load() == 0 {
		h.obstacles.current.Store(uint32(obstacle))
	}
}

// describeObstacle says what keeps the key's reads from a copy. It is empty if the counts do not tell.
func (h *Heat) describeObstacle(reads, writes float64) string {
	switch obstacle := Obstacle(max(h.obstacles.current.Load(), h.obstacles.previous.Load())); {
	case obstacle == InScript:
		return "it is used by a script, and scripts always run in Redis"
	case obstacle == InTransaction:
		return "it is read inside MULTI"
	case obstacle == ExactConnection:
		return "it is read on a connection under WATCH, client tracking or MONITOR"
	case obstacle == UncopiedCommand:
		return "it is read by a command whose reply is not copied"
	case 2*writes >= reads && writes > 0:
		return "it is written about as often as it is read"
	case h.missing.Load():
		return "it is not in Redis"
	case obstacle == BehindWrite:
		return "its reads are pipelined behind writes"
	}
	return ""
}
