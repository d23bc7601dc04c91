package admin

import (
	"net/http"
	"slices"
	"time"

	"seawall/internal/base/glob"
	"seawall/internal/base/status"
	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/fleet"
)

// Control is a proxy as far as it knows its clients and takes actions.
type Control interface {
	Clients() []status.Application // busiest first
	// SlowSender returns the application behind an entry of a node's slow log.
	SlowSender(node string, id int64, at time.Time) (status.Who, bool)
	// BusyKeys returns the hot keys and, without a Since, those that may be hot in a fleet's sum. The busiest is first.
	BusyKeys() []status.HotKey
	Actions() *action.Board
	// Copies returns how many keys that match have copies.
	Copies(glob.Pattern) int
}

func (s *Server) clients(view fleet.View) []api.Application {
	if s.options.Control == nil {
		return []api.Application{}
	}
	return api.Map(view.Applications(s.options.Control.Clients()), api.NewApplication)
}

func (s *Server) redis(w http.ResponseWriter, r *http.Request) {
	backend := s.options.Source.Backend()
	report := s.health.Report(r.Context(), backend)
	for i := range report.Nodes {
		if node := &report.Nodes[i]; node.Health != nil && s.options.Control != nil {
			node.Health = s.withSenders(backend.Nodes[i].Addr, *node.Health)
		}
	}
	respond(w, http.StatusOK, report)
}

// withSenders puts the application in the place of Seawall's own socket.
func (s *Server) withSenders(node string, health api.Health) *api.Health {
	health.Slow = slices.Clone(health.Slow)
	for i := range health.Slow {
		slow := &health.Slow[i]
		if who, known := s.options.Control.SlowSender(node, slow.ID, slow.At); known {
			slow.Client = api.Text(who.String())
		}
	}
	return &health
}
