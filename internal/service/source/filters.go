// Package source keeps each rule's Bloom filter in step with the file or the query that lists its ids.
package source

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/service/source/table"
)

// Filters owns the filters of all rules, and the goroutines that load them.
type Filters struct {
	log   *slog.Logger
	clock clock.Clock

	running atomic.Pointer[[]*loader] // in rule order; replaced, never changed
	mu      sync.Mutex                // orders Apply and Close
	closed  bool
	workers sync.WaitGroup
}

// NewFilters returns an empty set, whose metrics it registers unless registerer is nil.
func NewFilters(log *slog.Logger, registerer prometheus.Registerer) *Filters {
	f := &Filters{log: log, clock: clock.System{}}
	f.running.Store(new([]*loader))
	if registerer != nil {
		registerer.MustRegister(collector{f})
	}
	return f
}

// Apply starts and stops loaders to match the settings, without waiting for any. A rule whose source is unchanged
// keeps its filter.
func (f *Filters) Apply(cfg *conf.Config) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	var next []*loader
	for _, rule := range gatedRules(cfg) {
		l := f.find(rule.Match.String())
		if l == nil || !l.reads(*rule.Bloom) {
			l = newLoader(rule.Match.String(), *rule.Bloom, f.log, f.clock)
			l.start(&f.workers)
		}
		l.setTimes(*rule.Bloom)
		next = append(next, l)
	}
	f.keepOnly(next)
}

// Close stops every loader and waits for it.
func (f *Filters) Close() {
	f.mu.Lock()
	f.closed = true
	f.keepOnly(nil)
	f.mu.Unlock()
	f.workers.Wait()
}

func (f *Filters) keepOnly(next []*loader) {
	for _, l := range *f.running.Swap(&next) {
		if !slices.Contains(next, l) {
			l.stop()
		}
	}
}

// For returns the rule's filter, or nil if it has none or the gate is off. It takes no lock.
func (f *Filters) For(rule *conf.Rule) *Filter {
	if rule == nil || rule.Bloom == nil {
		return nil
	}
	if l := f.find(rule.Match.String()); l != nil {
		return l.filter
	}
	return nil
}

func (f *Filters) find(match string) *loader {
	for _, l := range *f.running.Load() {
		if l.rule == match {
			return l
		}
	}
	return nil
}

// AddIDs admits ids, or whole keys, to the filter of the rule with the given match. They outlast rebuilds until the
// source has had time to show them.
func (f *Filters) AddIDs(match string, ids []string) error {
	l := f.find(match)
	if l == nil {
		return fmt.Errorf("no rule %q has a Bloom filter in use", match)
	}
	for _, id := range ids {
		if err := table.CheckRounding([]byte(id)); err != nil {
			return err
		}
	}
	for _, id := range ids {
		l.filter.keep([]byte(id))
	}
	return nil
}

// Status describes each filter, in rule order.
func (f *Filters) Status() []FilterStatus {
	var statuses []FilterStatus
	for _, l := range *f.running.Load() {
		statuses = append(statuses, l.status())
	}
	return statuses
}

// Check tries every filter's source, and returns what would keep a filter from loading. It reads all of a file, and
// the first id of a query.
func Check(ctx context.Context, cfg *conf.Config) []error {
	var problems []error
	for _, rule := range gatedRules(cfg) {
		var err error
		if rule.Bloom.File != "" {
			err = checkFile(ctx, *rule.Bloom)
		} else {
			err = checkQueries(ctx, *rule.Bloom)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("the Bloom filter of rule %q: %w", rule.Match.String(), err))
		}
	}
	return problems
}

// gatedRules returns the rules that need a filter. Of two with the same match, no key reaches the second.
func gatedRules(cfg *conf.Config) []conf.Rule {
	var rules []conf.Rule
	seen := map[string]bool{}
	for _, rule := range cfg.Rules {
		if cfg.Defences.Gate && rule.Bloom != nil && !seen[rule.Match.String()] {
			seen[rule.Match.String()] = true
			rules = append(rules, rule)
		}
	}
	return rules
}
