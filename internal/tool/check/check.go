// Package check is `seawall check`: it tries the settings against the real backend and sources, changes nothing, and
// says in plain words what will work.
package check

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"seawall/conf"
	"seawall/internal/service/source"
	"seawall/internal/service/source/binlog"
)

// sourcesTimeout leaves time to read a file of ten million ids.
const sourcesTimeout = time.Minute

// Command is `seawall check`.
type Command struct{}

// Run prints the report, and fails if anything would stop Seawall or one of its configured parts from working.
func (*Command) Run(ctx context.Context, cfg *conf.Config) error { return run(ctx, cfg, os.Stdout) }

func run(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	r := &report{out: out}
	r.settings(cfg)
	r.ports(ctx, cfg)
	nodes, reached := r.backend(ctx, cfg)
	if reached {
		r.defences(cfg, commonCapabilities(nodes))
	}
	if len(nodes) > 0 {
		r.server(nodes)
	}
	r.sources(ctx, cfg)
	return r.conclude()
}

func (r *report) sources(ctx context.Context, cfg *conf.Config) {
	ctx, cancel := context.WithTimeout(ctx, sourcesTimeout)
	defer cancel()
	if cfg.Defences.Gate && slices.ContainsFunc(cfg.Rules, func(rule conf.Rule) bool { return rule.Bloom != nil }) {
		r.section("Bloom filters")
		r.outcome(source.Check(ctx, cfg), "every source of ids can be read")
	}
	if cfg.Binlog != nil {
		r.section("Binlog follower")
		r.outcome(binlog.Check(ctx, cfg.Binlog), "the database's binlog can be followed")
	}
}

func (r *report) outcome(problems []error, success string) {
	for _, err := range problems {
		if errors.Is(err, binlog.ErrUnchecked) {
			r.add(warning, err.Error())
		} else {
			r.add(problem, err.Error())
		}
	}
	if len(problems) == 0 {
		r.add(fine, success)
	}
}
