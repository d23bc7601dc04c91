package admin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

// maxIDBytes holds some 50,000 long ids; a bulk load belongs in the filter's source.
const maxIDBytes = 1 << 20

// addIDs adds the body's ids, one a line, to the Bloom filter of the rule named in the query.
func (s *Server) addIDs(w http.ResponseWriter, r *http.Request) {
	if !s.mayWrite(w, r) {
		return
	}
	rule := r.URL.Query().Get("rule")
	hasFilter := func(candidate conf.Rule) bool { return candidate.Bloom != nil && candidate.Match.String() == rule }
	if s.options.AddIDs == nil || !slices.ContainsFunc(s.config.Load().Rules, hasFilter) {
		fail(w, http.StatusNotFound, fmt.Sprintf("no rule %q has a Bloom filter: give the rule's match, as in ?rule=product:*", rule))
		return
	}
	// A JSON document read as lines would be accepted, and add ids that nobody meant.
	if strings.Contains(r.Header.Get("Content-Type"), "json") {
		fail(w, http.StatusUnsupportedMediaType, "send the ids as plain text, one a line")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxIDBytes))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		fail(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes: send the ids in several requests", maxIDBytes))
		return
	} else if err != nil {
		fail(w, http.StatusBadRequest, "reading the ids: "+err.Error())
		return
	}

	var ids []string
	for line := range strings.Lines(string(body)) {
		if id := strings.TrimSpace(line); id != "" {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		fail(w, http.StatusBadRequest, "the body holds no id: send one a line")
		return
	}
	if err := s.options.AddIDs(rule, ids); err != nil {
		fail(w, http.StatusConflict, api.Cause(err))
		return
	}
	respond(w, http.StatusOK, api.Added{Added: len(ids)})
}
