// Package console holds the commands that show a running Seawall in the terminal: top, explain and suggest.
// They print what the admin API gives them, which is already printable.
package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"seawall/conf"
	"seawall/internal/admin/api"
)

const (
	requestTimeout = 5 * time.Second
	maxAnswerBytes = 32 << 20

	signInAdvice = "; give this command the proxy's --config, or set SEAWALL_ADMIN_TOKEN or SEAWALL_BACKEND_PASSWORD"
)

// direct ignores HTTP_PROXY, through which the token and the password must not travel.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: requestTimeout}

// get fetches one resource under /api/ from the Seawall that cfg describes.
func get[T any](ctx context.Context, cfg *conf.Config, resource string, query url.Values) (body T, err error) {
	if cfg.Admin == "" {
		return body, errors.New("this command asks a running Seawall through its admin port, which is turned off: give its address with --admin")
	}
	addr := cfg.AdminTarget()
	target := url.URL{Scheme: "http", Host: addr, Path: "/api/" + resource, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return body, fmt.Errorf("admin address %s: %w", addr, err)
	}
	if cfg.AdminToken != "" {
		request.Header.Set("Authorization", "Bearer "+string(cfg.AdminToken))
	} else if cfg.Backend.Password != "" {
		request.SetBasicAuth(cfg.Backend.Username, string(cfg.Backend.Password))
	}

	response, err := direct.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return body, fmt.Errorf("no Seawall is running with its admin port at %s: start one, or give its address with --admin", addr)
	} else if err != nil {
		return body, fmt.Errorf("no Seawall answers at %s, which must be its admin port: %w", addr, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()

	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode == http.StatusOK {
		if decoder.Decode(&body) == nil {
			return body, nil
		}
	} else if problem := new(api.Problem); decoder.Decode(problem) == nil && problem.Error != "" {
		advice := ""
		if response.StatusCode == http.StatusUnauthorized {
			advice = signInAdvice
		}
		return body, fmt.Errorf("the Seawall at %s refused: %s%s", addr, api.Prose(problem.Error), advice)
	}
	return body, fmt.Errorf("what answers at %s is not Seawall's admin port (HTTP %d): check --admin", addr, response.StatusCode)
}
