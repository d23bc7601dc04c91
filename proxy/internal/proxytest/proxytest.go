// Package proxytest has what the tests of the proxy's parts need in place of a whole proxy.
package proxytest

import (
	"log/slog"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/memory"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

// Command returns the request with the words of a line, and its line in the command table.
func Command(line string) (*command.Spec, *resp.Request) {
	req := resp.NewRequest(strings.Fields(line)...)
	return command.Lookup(req), req
}

// Pool returns a pool that is connected to the server.
func Pool(t *testing.T, server *testenv.RedisServer) *backend.Pool {
	t.Helper()
	cfg, budget := conf.Default(), new(memory.Budget)
	cfg.Backend.Addrs, cfg.Backend.Timeout = []string{server.Addr}, testenv.Patience
	budget.SetLimit(cfg.Limits.TotalBuffers)
	pool := backend.NewPool(cfg, backend.Options{
		Events: noEvents{}, Log: slog.New(slog.DiscardHandler), Memory: budget, Descriptors: func() int64 { return 100 },
	})
	pool.Start()
	t.Cleanup(pool.Close)
	<-pool.Attempted()
	return pool
}

type noEvents struct{}

func (noEvents) Invalidated([]byte)   {}
func (noEvents) Flushed()             {}
func (noEvents) Unreachable()         {}
func (noEvents) Recovered()           {}
func (noEvents) Probed(*backend.Node) {}

func (noEvents) Emptied() {}
