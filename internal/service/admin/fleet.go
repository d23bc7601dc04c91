package admin

import (
	"errors"
	"math"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/admin/history"
	"seawall/internal/service/fleet"
)

// scope returns the other proxies whose figures a request wants added to this one's. Mostly there are none.
func (s *Server) scope(query url.Values) (fleet.View, error) {
	switch query.Get("scope") {
	case "", "proxy":
		return fleet.View{}, nil
	case "fleet":
		return s.fleetView(), nil
	}
	return fleet.View{}, errors.New("scope must be proxy or fleet")
}

// summed serves a list that takes a scope.
func summed[T any](s *Server, all func(fleet.View) []T) func(url.Values) ([]T, error) {
	return func(query url.Values) ([]T, error) {
		view, err := s.scope(query)
		if err != nil {
			return nil, err
		}
		return limited(query, all(view))
	}
}

func (s *Server) fleetView() fleet.View {
	if s.member == nil {
		return fleet.View{State: api.FleetOff}
	}
	return s.member.View()
}

func (s *Server) fleetJoined() float64 {
	if s.member == nil || !s.member.Joined() {
		return 0
	}
	return 1
}

// hotIn returns the keys that are hot in a scope.
func (s *Server) hotIn(view fleet.View) []status.HotKey {
	if len(view.Others) == 0 {
		return s.options.Source.HotKeys()
	}
	return view.HotKeys(s.options.Control.BusyKeys(), s.config.Load().HotKeys.ReadsPerSecond)
}

// outline is a summary without its lists.
func (s *Server) outline() fleet.Summary {
	host, _ := os.Hostname()
	config, totals := s.config.Load(), s.options.Source.Totals()
	traffic := fleet.Mean(s.history.After(0, int(fleet.Interval/time.Second)))
	traffic.Clients = totals.Clients
	return fleet.Summary{
		Host: host, Listen: config.Listen, Version: s.options.Version, Started: s.started, At: time.Now(),
		Shadow: totals.Shadow, Rules: fleet.RulesOf(config), Traffic: traffic, Totals: api.NewTotals(&totals),
	}
}

func (s *Server) summary() fleet.Summary {
	summary := s.outline()
	summary.Keys, summary.Applications = s.options.Control.BusyKeys(), s.options.Control.Clients()
	summary.BigKeys, summary.Families = s.options.Source.BigKeys(), s.options.Source.Families()
	return summary
}

func (s *Server) fleet(url.Values) (api.Fleet, error) {
	view, self := s.fleetView(), s.outline()
	if s.member != nil {
		self.ID = s.member.ID()
	}
	members := append([]fleet.Summary{self}, view.Others...)
	usual := fleet.UsualRules(members)
	report := api.Fleet{State: view.State, Unreadable: view.Unreadable, Members: api.Map(members, func(m fleet.Summary) api.Member {
		age := min(max(self.At.Sub(m.At), 0), fleet.Lifetime) // whatever its clock says
		return api.Member{
			ID: api.Text(m.ID), Host: api.Text(m.Host), Listen: api.Text(m.Listen), Self: m.ID == self.ID, Version: api.Text(m.Version),
			Started: m.Started, Age: math.Round(age.Seconds()*10) / 10, Shadow: m.Shadow, Differences: fleet.Differences(m.Rules, usual),
			Clients: m.Traffic.Clients, Requests: m.Traffic.Requests, Errors: m.Traffic.Errors, Loads: m.Traffic.Loads,
		}
	})}
	if view.Problem != nil {
		report.Detail = api.Cause(view.Problem)
	}
	return report, nil
}

// catchUp is how many seconds back a sample may still be given the others' present rates.
const catchUp = 3

// fleetChart is this proxy's samples with the others' rates added, for those seconds in which somebody was looking.
type fleetChart struct {
	mu      sync.Mutex
	samples []api.Sample
}

// after brings the chart up to date, and then answers as History.After does.
func (c *fleetChart) after(own *history.History, view fleet.View, seq uint64, limit int) []api.Sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	var last uint64
	if len(c.samples) > 0 {
		last = c.samples[len(c.samples)-1].Seq
	}
	for _, sample := range own.After(last, catchUp) {
		c.samples, last = append(c.samples, view.Traffic(sample)), sample.Seq
	}
	c.samples = slices.DeleteFunc(c.samples, func(sample api.Sample) bool { return sample.Seq+history.MaxSamples <= last })
	unseen := slices.DeleteFunc(append([]api.Sample{}, c.samples...), func(sample api.Sample) bool { return sample.Seq <= seq })
	return unseen[max(len(unseen)-limit, 0):]
}
