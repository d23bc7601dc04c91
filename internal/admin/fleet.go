package admin

import (
	"net/http"
	"os"

	"seawall/internal/admin/api"
)

func (s *Server) members() int { return 1 }

func (s *Server) fleet(w http.ResponseWriter, _ *http.Request) {
	host, _ := os.Hostname()
	totals := s.options.Source.Totals()
	respond(w, http.StatusOK, api.Fleet{State: api.FleetOff, Members: []api.Member{{
		Host: api.Text(host), Listen: s.config.Load().Listen, Self: true, Version: s.options.Version, Started: s.started,
		Shadow: totals.Shadow, Clients: totals.Clients, Differences: []api.RuleDifference{},
	}}})
}
