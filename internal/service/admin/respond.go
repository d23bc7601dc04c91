package admin

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"seawall/internal/service/admin/api"
)

// endpoint serves the JSON of what answer returns. Its error is the caller's mistake.
func endpoint[T any](answer func(url.Values) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := answer(r.URL.Query())
		if err != nil {
			fail(w, http.StatusBadRequest, err.Error())
			return
		}
		respond(w, http.StatusOK, body)
	}
}

// list serves an array, cut to the limit parameter.
func list[T any](all func() []T) http.HandlerFunc {
	return endpoint(func(query url.Values) ([]T, error) { return limited(query, all()) })
}

func limited[T any](query url.Values, rows []T) ([]T, error) {
	limit, err := number(query, "limit", math.MaxInt32)
	return rows[:min(limit, len(rows))], err
}

func number(query url.Values, name string, unset int) (int, error) {
	if !query.Has(name) {
		return unset, nil
	}
	n, err := strconv.Atoi(query.Get(name))
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s must be a whole number, 0 or more", name)
	}
	return n, nil
}

func fail(w http.ResponseWriter, code int, message string) {
	respond(w, code, api.Problem{Error: message})
}

func respond[T any](w http.ResponseWriter, code int, body T) {
	encoded, err := json.Marshal(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(append(encoded, '\n')) // fails only when the caller has gone
}
