// Package console holds the commands that show and steer a running Seawall from the terminal.
// They print what the admin API gives them, which is already printable.
package console

import (
	"bytes"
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
	"seawall/internal/service/admin/api"
)

const (
	requestTimeout = 5 * time.Second
	maxAnswerBytes = 32 << 20

	signInAdvice = "; give this command the proxy's --config, or set SEAWALL_ADMIN_TOKEN or SEAWALL_BACKEND_PASSWORD"
)

// direct ignores HTTP_PROXY, through which the token and the password must not travel.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: requestTimeout}

// get fetches one resource under /api/ from the Seawall that cfg describes.
func get[T any](ctx context.Context, cfg *conf.Config, resource string, query url.Values) (T, error) {
	return call[T](ctx, cfg, http.MethodGet, resource, query, nil)
}

// call is get with any method, and with an order as its body unless that is nil.
func call[T any](ctx context.Context, cfg *conf.Config, method, resource string, query url.Values, order *api.Order) (body T, err error) {
	if cfg.Admin == "" {
		return body, errors.New("this command asks a running Seawall through its admin port, which is turned off: give its address with --admin")
	}
	addr := cfg.AdminTarget()
	target := url.URL{Scheme: "http", Host: addr, Path: "/api/" + resource, RawQuery: query.Encode()}
	var sent []byte
	if order != nil {
		sent, _ = json.Marshal(order) // strings and numbers
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(sent))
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
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusCreated {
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
