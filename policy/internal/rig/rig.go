// Package rig is for the tests of package policy and of those under it. It plays the proxy: it puts an engine in front
// of a Redis that answers in no time, on a clock that the test moves.
package rig

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/clock/clocktest"
	"seawall/internal/base/status"
	"seawall/policy"
)

// Rig is one proxy.
type Rig struct {
	*policy.Engine
	Time   *clocktest.Clock
	Filter Filter
	Logged bytes.Buffer
	// Stored is Redis. It has the value of a string, the fields of a hash, and the elements of any other collection.
	Stored map[string][]string

	t      testing.TB
	serial int
}

// New returns a proxy under a configuration in YAML.
func New(t testing.TB, config string) *Rig {
	t.Helper()
	r := &Rig{Time: clocktest.New(), Stored: map[string][]string{}, t: t, Filter: Filter{keys: map[string]bool{}}}
	r.Engine = policy.New(r.parse(config), policy.Options{
		Clock: r.Time, Log: slog.New(slog.NewTextHandler(&r.Logged, nil)), Outcomes: &status.OutcomeCounter{},
		Filters: func(*conf.Rule) policy.Filter { return &r.Filter },
	})
	return r
}

// Products is a configuration that declares product:* with the settings given.
func Products(settings ...string) string {
	return "rules:\n  - match: \"product:*\"\n    " + strings.Join(settings, "\n    ") + "\n"
}

// Everything is a configuration that declares every key with the settings given.
func Everything(settings ...string) string {
	return strings.Replace(Products(settings...), "product:*", "*", 1)
}

func (r *Rig) parse(config string) *conf.Config {
	r.t.Helper()
	cfg, err := conf.Parse("test.yaml", []byte(config))
	if err != nil {
		r.t.Fatal(err)
	}
	return cfg
}

// Configure reloads the configuration.
func (r *Rig) Configure(config string) { r.Reload(r.parse(config)) }

// Filter is every rule's Bloom filter. It has no false positives.
type Filter struct {
	Loading bool
	keys    map[string]bool
}

// Admits implements policy.Filter.
func (f *Filter) Admits(key []byte) bool { return f.Loading || f.keys[string(key)] }

// Add implements policy.Filter.
func (f *Filter) Add(key []byte) { f.keys[string(key)] = true }

// Now returns the time.
func (r *Rig) Now() clock.Time { return r.Time.Now() }

// Pass moves the clock. The engine ticks ten times a second, or a hundred times in all if that is less.
func (r *Rig) Pass(d time.Duration) {
	step, end := max(100*time.Millisecond, d/100), r.Now().Add(d)
	for {
		untilTick := step - time.Duration(r.Now())%step
		if left := end.Sub(r.Now()); left < untilTick {
			r.Time.Advance(left)
			return
		}
		r.Time.Advance(untilTick)
		r.Tick()
	}
}

// NewKey returns a name that ends in a number not used before.
func (r *Rig) NewKey(prefix string) string {
	r.serial++
	return fmt.Sprint(prefix, 1_000_000+r.serial)
}

// Expire removes a key unseen by the proxy.
func (r *Rig) Expire(name string) { delete(r.Stored, name) }

// Key resolves a name.
func (r *Rig) Key(name string) *policy.Key {
	key := new(policy.Key)
	r.Resolve(key, 0, []byte(name), nil)
	return key
}

// Java returns a name as Java serialises it.
func Java(text string) string { return "\xac\xed\x00\x05t\x00" + string(rune(len(text))) + text }

// Load plays one miss of a new key that is refilled after fill, and returns that key.
func (r *Rig) Load(prefix string, fill time.Duration) string {
	name, c := r.NewKey(prefix), r.Connect()
	c.Get(name)
	r.Pass(fill)
	c.Set(name)
	return name
}

// Lost returns a product's key that had a value, and has expired.
func (r *Rig) Lost() string {
	name := r.NewKey("product:")
	r.Set(name)
	r.Expire(name)
	return name
}
