package admin

import (
	"net/url"
	"time"

	"seawall/bigkey"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/admin/forecast"
	"seawall/internal/service/admin/history"
	"seawall/internal/service/admin/suggest"
	"seawall/internal/service/fleet"
	"seawall/internal/service/source"
)

func (s *Server) overview(query url.Values) (api.Overview, error) {
	after, err := number(query, "after", 0)
	if err != nil {
		return api.Overview{}, err
	}
	limit, err := number(query, "limit", history.MaxSamples)
	if err != nil {
		return api.Overview{}, err
	}
	view, err := s.scope(query)
	if err != nil {
		return api.Overview{}, err
	}
	proxy, config := s.options.Source, s.config.Load()
	totals, samples := proxy.Totals(), s.history.After(uint64(after), limit)
	if view.State == api.FleetOK || view.State == api.FleetUnreachable {
		samples = s.fleetChart.after(s.history, view, uint64(after), limit)
	}
	return api.Overview{
		Version:  s.options.Version,
		Started:  s.started,
		Now:      time.Now(),
		Shadow:   totals.Shadow,
		Draining: s.draining.Load(),
		Backend:  s.health.Summary(proxy.Backend()),
		Limits: api.Limits{
			HotReads:           config.HotKeys.ReadsPerSecond,
			BigBytes:           config.BigKeys.StringSize,
			BigCollectionBytes: bigkey.CollectionSize(config.BigKeys),
			BigElements:        config.BigKeys.Elements,
		},
		Totals:  view.Totals(api.NewTotals(&totals)),
		Stages:  s.history.Stages(),
		Alarms:  s.history.Alarms(),
		HotKeys: len(s.hotIn(view)),
		Samples: samples,

		ReloadProblem: *s.reloadProblem.Load(),
		NeedsRestart:  *s.needsRestart.Load(),
	}, nil
}

func (s *Server) hotKeys(view fleet.View) []api.HotKey {
	if len(view.Others) > 0 { // a trend is one proxy's
		return api.Map(s.hotIn(view), api.NewHotKey)
	}
	return api.Map(s.hotIn(view), s.history.WithTrend)
}

func (s *Server) bigKeys(view fleet.View) []api.BigKey {
	keys := s.options.Source.BigKeys()
	if len(view.Others) > 0 {
		keys = view.BigKeys(keys)
		bigkey.SortWorstFirst(keys, s.config.Load().BigKeys)
	}
	return api.Map(keys, func(key status.BigKey) api.BigKey {
		return api.NewBigKey(key, bigkey.Advice(key))
	})
}

func (s *Server) families(view fleet.View) []api.Family {
	return api.Map(view.Families(s.options.Source.Families()), api.NewFamily)
}

func (s *Server) expiries() []api.Expiry {
	return forecast.Spans(s.options.Source.Expiries(), time.Now())
}

func (s *Server) bursts() []api.Expiry {
	loads, writes := s.history.Usual()
	return forecast.Bursts(s.options.Source.Expiries(), loads, writes, time.Now())
}

func (s *Server) suggestions(query url.Values) (api.Suggestions, error) {
	view, err := s.scope(query)
	return suggest.Rules(view.Families(s.options.Source.Families()), s.config.Load().Rules), err
}

func (s *Server) rules(url.Values) (api.Rules, error) {
	rules := api.Rules{Rules: api.NewRules(s.options.Source.Rules()), Filters: []api.Filter{}}
	if s.options.Filters != nil {
		rules.Filters = api.Map(s.options.Filters(), newFilter)
	}
	if s.options.Binlog != nil {
		if follower := s.options.Binlog(); follower != nil {
			rules.Binlog = new(*follower)
			rules.Binlog.Problem, rules.Binlog.Position = api.Prose(follower.Problem), api.Text(follower.Position)
		}
	}
	return rules, nil
}

func newFilter(f source.FilterStatus) api.Filter {
	return api.Filter{
		Rule: api.Text(f.Rule), Active: f.State == source.Ready, State: string(f.State), Problem: api.Prose(f.LastError),
		IDs: f.IDs, Capacity: f.Capacity, Bytes: f.Bytes, Loaded: f.LastLoad,
	}
}
