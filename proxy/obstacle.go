package proxy

import (
	"seawall/hotkey"
	"seawall/internal/command"
)

// obstacleTo tells the operator what keeps the read being dispatched from a copy. It decides nothing.
func (s *session) obstacleTo(q *question) hotkey.Obstacle {
	switch mode := s.scratch.situation.mode; {
	case mode == queuing:
		return hotkey.InTransaction
	case mode >= exact:
		return hotkey.ExactConnection
	case !q.spec.Has(command.Copy) && q.spec != command.MGet:
		return hotkey.UncopiedCommand
	case s.flow.writes > 0:
		return hotkey.BehindWrite
	}
	return hotkey.NoObstacle
}
