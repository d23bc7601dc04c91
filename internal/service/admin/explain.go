package admin

import (
	"errors"
	"net/url"
	"slices"

	"seawall/internal/base/command"
	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
	"seawall/internal/service/admin/api"
)

// mostNamesakes bounds the other keys that an explanation points to.
const mostNamesakes = 16

// explain takes a key as the lists show it: they decode a Java key, and a reader may overlook its database.
func (s *Server) explain(query url.Values) (api.Explanation, error) {
	if !query.Has("key") {
		return api.Explanation{}, errors.New("key is required, as in /api/explain?key=product:1")
	}
	db, err := number(query, "db", 0)
	if err != nil {
		return api.Explanation{}, err
	}
	asked := api.NewName(db, keyname.ParsePrintable(query.Get("key")), false)
	namesakes := s.listedAs(asked)

	chosen := slices.IndexFunc(namesakes, func(name api.Name) bool { return !query.Has("db") || name.DB == db })
	if exact := slices.Index(namesakes, asked); exact >= 0 && query.Has("db") {
		chosen = exact
	}
	if chosen >= 0 {
		asked = namesakes[chosen]
		namesakes = slices.Delete(namesakes, chosen, chosen+1)
	}
	if asked.Cut {
		return api.Explanation{}, errors.New("this is only the start of a key's name, which was too long to keep: give the whole name")
	}
	proxy := s.options.Source
	explanation := api.NewExplanation(proxy.Explain(asked.DB, asked.Bytes()), proxy.Totals().Shadow)
	explanation.Namesakes = namesakes[:min(len(namesakes), mostNamesakes)]
	explanation.InForce = []api.Action{}
	if s.options.Control != nil {
		explanation.InForce = api.Map(s.options.Control.Actions().On(asked.Bytes()), newAction)
	}
	if slices.ContainsFunc(explanation.InForce, blocksReads) {
		explanation.NoCopy = "an operator has blocked it"
	}
	return explanation, nil
}

// listedAs returns the hot, big and earlier keys, in that order and in any database, that the name can mean.
func (s *Server) listedAs(asked api.Name) []api.Name {
	names := []api.Name{}
	add := func(name api.Name) {
		if name.Key == asked.Key && (asked.Exact == "" || name.Exact == asked.Exact) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, key := range s.options.Source.HotKeys() {
		add(api.NewName(key.DB, key.Key, key.Cut))
	}
	for _, key := range s.options.Source.BigKeys() {
		add(api.NewName(key.DB, key.Key, key.Cut))
	}
	for _, key := range s.history.PastHotKeys() {
		add(key.Name)
	}
	return names
}

func blocksReads(a api.Action) bool {
	return a.Do == "block" && a.Client == "" && (a.Command == "" || command.Lookup(resp.NewRequest(a.Command)).Has(command.Read))
}
