package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
	"seawall/policy/family"
)

const (
	maxOrderBytes = 64 << 10
	// previewRows bounds each of a preview's lists.
	previewRows = 8
)

func (s *Server) actions() []api.Action {
	if s.options.Control == nil {
		return []api.Action{}
	}
	return api.Map(s.options.Control.Actions().List(), newAction)
}

func (s *Server) endedActions() []api.Action {
	if s.options.Control == nil {
		return []api.Action{}
	}
	return api.Map(s.options.Control.Actions().Ended(), newAction)
}

func newAction(a action.Status) api.Action {
	return api.Action{
		ID: api.Text(a.ID), Do: string(a.Do), Key: api.Text(a.Key), Client: api.Text(a.Client), Command: a.Command, PerSecond: a.PerSecond,
		Since: a.Since, Until: a.Until, Seconds: a.Left.Round(100 * time.Millisecond).Seconds(), By: api.Text(a.By),
		Local: !a.Shared, Matched: a.Matched, Refused: a.Refused, Ended: a.Ended, Undone: a.Undone, Elsewhere: a.Elsewhere,
	}
}

// readOrder refuses a field that it does not know: a misspelt selector would widen the action.
func readOrder(w http.ResponseWriter, r *http.Request) (action.Order, error) {
	var sent api.Order
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrderBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&sent); err != nil {
		return action.Order{}, &action.Error{Code: "bad_json", Text: "the body is not an order in JSON: " + api.Cause(err)}
	}
	order := action.Order{
		Do: action.Kind(sent.Do), Key: keyname.ParsePrintable(sent.Key), Client: keyname.ParsePrintable(sent.Client),
		Command: sent.Command, PerSecond: sent.PerSecond,
	}
	if sent.Literal {
		if order.Key = action.Literal(order.Key); order.Key == "" {
			return order, &action.Error{Code: "bad_key", Text: "no action can name the empty key"}
		}
	}
	if sent.For != "" {
		var err error
		if order.For, err = time.ParseDuration(sent.For); err != nil || order.For == 0 {
			return order, action.ErrSpan
		}
	}
	return order, nil
}

// readSafeOrder refuses a pin of state: a pin declares its keys, and would be taken at its word.
func (s *Server) readSafeOrder(w http.ResponseWriter, r *http.Request) (action.Order, error) {
	order, err := readOrder(w, r)
	pattern, badGlob := glob.Compile(order.Key)
	if err != nil || badGlob != nil || order.Do != action.Pin {
		return order, err
	}
	globs := []glob.Pattern{pattern}
	for _, f := range s.options.Source.Families() {
		if shape, err := glob.Compile(f.Shape); err == nil && family.Names(order.Key, f.Shape) {
			globs = append(globs, shape)
		}
	}
	for _, g := range globs {
		example, _ := g.Example()
		if why := s.options.Source.Explain(0, example).State; why != "" && pattern.Match(example) {
			return order, &action.Error{Code: "is_state", Text: "these keys are state, so they cannot be pinned: " + why}
		}
	}
	return order, nil
}

func refuseOrder(w http.ResponseWriter, err error) {
	problem, code := api.Problem{Error: api.Cause(err)}, http.StatusBadRequest
	if refusal, ok := errors.AsType[*action.Error](err); ok {
		problem.Code = refusal.Code
	}
	switch problem.Code {
	case "too_many_actions":
		code = http.StatusConflict
	case "too_many_previews":
		code = http.StatusTooManyRequests
	}
	respond(w, code, problem)
}

func (s *Server) addAction(w http.ResponseWriter, r *http.Request) {
	if !s.mayWrite(w, r) {
		return
	}
	order, err := s.readSafeOrder(w, r)
	var added action.Status
	if err == nil {
		added, err = s.options.Control.Actions().Add(order, r.RemoteAddr)
	}
	if err != nil {
		refuseOrder(w, err)
		return
	}
	respond(w, http.StatusCreated, newAction(added))
}

func (s *Server) undoAction(w http.ResponseWriter, r *http.Request) {
	if !s.mayWrite(w, r) {
		return
	}
	if undone, ok := s.options.Control.Actions().Undo(r.PathValue("id"), r.RemoteAddr); ok {
		respond(w, http.StatusOK, newAction(undone))
	} else {
		respond(w, http.StatusNotFound, api.Problem{Error: "no action with this id is in force", Code: "no_such_action"})
	}
}

func (s *Server) previewAction(w http.ResponseWriter, r *http.Request) {
	order, err := s.readSafeOrder(w, r)
	var seen action.Preview
	if err == nil {
		seen, err = s.options.Control.Actions().Preview(r.Context(), order)
	}
	if err != nil {
		refuseOrder(w, err)
		return
	}
	preview := newPreview(seen)
	if order.Do == action.Pin || order.Do == action.Evict {
		preview.Copies = s.options.Control.Copies(glob.MustCompile(order.Key))
	}
	preview.Members, preview.Warnings = 1+len(s.fleetView().Others), s.warnings(seen, preview)
	respond(w, http.StatusOK, preview)
}

func newPreview(seen action.Preview) api.Preview {
	seconds, sampled := max(seen.Span.Seconds(), 0.001), float64(max(seen.Sampled, 1))
	rate := func(share float64) float64 { return math.Round(share*float64(seen.Matched)/seconds*10) / 10 }
	matches := func(counts map[string]uint64, show func(string) string) []api.NameMatches {
		return api.Map(largest(counts, strings.Compare), func(name string) api.NameMatches {
			return api.NameMatches{Name: show(name), PerSecond: rate(float64(counts[name]) / sampled)}
		})
	}
	byName := func(a, b status.Who) int { return strings.Compare(a.String(), b.String()) }
	return api.Preview{
		Action: newAction(action.Status{Action: seen.Action, Left: seen.Action.For}), Seconds: math.Round(seconds*10) / 10,
		PerSecond: rate(1), Share: min(float64(seen.Matched)/float64(max(seen.Seen, 1)), 1),
		Clients: api.Map(largest(seen.Clients, byName), func(who status.Who) api.Client {
			return api.Client{Addr: api.Text(who.Host), Name: api.Text(who.Name), Share: float64(seen.Clients[who]) / sampled}
		}),
		MoreClients: max(len(seen.Clients)-previewRows, 0),
		Commands:    matches(seen.Commands, func(name string) string { return api.Text(strings.ToUpper(strings.ReplaceAll(name, "|", " "))) }),
		Keys:        matches(seen.Keys, api.Text),
	}
}

func largest[K comparable](counts map[K]uint64, tie func(a, b K) int) []K {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b K) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), tie(a, b)) })
	return keys[:min(len(keys), previewRows)]
}

func (s *Server) warnings(seen action.Preview, preview api.Preview) []string {
	warnings, do := []string{}, seen.Action.Do
	warn := func(code string, due bool) {
		if due && !slices.Contains(warnings, code) {
			warnings = append(warnings, code)
		}
	}
	warn(api.WarnNothing, seen.Matched == 0 && preview.Copies == 0)
	warn(api.WarnMost, preview.Share > 0.5 && (do == action.Block || do == action.Limit))
	warn(api.WarnReplaces, seen.Replaces)
	warn(api.WarnLower, seen.Slower)
	if do != action.Pin {
		return warnings
	}
	warn(api.WarnDeclares, len(seen.Keys) == 0 && !s.config.Load().Declares(glob.MustCompile(seen.Action.Key)))
	for _, key := range largest(seen.Keys, strings.Compare) {
		x := s.options.Source.Explain(0, []byte(key))
		warn(api.WarnDeclares, x.Rule == nil)
		warn(api.WarnStaysExact, x.Rule != nil && (!x.Declared || x.Veto != ""))
	}
	warn(api.WarnWritten, 3*seen.Writes > seen.Sampled)
	warn(api.WarnShadow, s.config.Load().Shadow)
	return warnings
}
