// Package api holds the JSON that the admin port serves and the console commands read.
//
// Every string here is printable: the constructors escape key names, client names and anything else that a
// client can choose. Rates are per second, and durations are in the unit that the field's name gives.
package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// Name identifies a key.
type Name struct {
	Key   string `json:"key"`             // decoded, if it is Java-serialised
	Exact string `json:"exact,omitempty"` // its very bytes, escaped, when decoding changed it
	Cut   bool   `json:"cut,omitempty"`   // the name was too long to keep, and this is its start and a mark
	DB    int    `json:"db"`
}

// NewName makes a key printable.
func NewName(db int, key string, cut bool) Name {
	name := Name{Key: keyname.Printable(key), Cut: cut, DB: db}
	if exact := Text(key); exact != name.Key {
		name.Exact = exact
	}
	return name
}

// Bytes returns the key as Redis has it.
func (n Name) Bytes() []byte { return []byte(keyname.ParsePrintable(cmp.Or(n.Exact, n.Key))) }

// HotKey is a key that is hot now.
type HotKey struct {
	Name
	Reads   float64   `json:"reads"`
	Writes  float64   `json:"writes"`
	Local   float64   `json:"local"`  // reads answered without a backend command of their own
	Shared  float64   `json:"shared"` // those of them that rode on another client's command
	Bytes   int64     `json:"bytes"`
	Node    string    `json:"node"`
	Rule    string    `json:"rule"`
	State   bool      `json:"state,omitempty"`   // Rule covers it, and it is left alone as state
	NoCopy  string    `json:"no_copy,omitempty"` // why most reads of a declared key are not answered by a copy
	Since   time.Time `json:"since,omitzero"`
	Clients []Client  `json:"clients"`
	Trend   []uint32  `json:"trend,omitempty"` // reads and writes in each recent second, oldest first
}

// Client is one application's part in a key's traffic.
type Client struct {
	Addr  string  `json:"addr"`
	Name  string  `json:"name"`
	Share float64 `json:"share"`
}

// NewHotKey makes a snapshot printable.
func NewHotKey(k status.HotKey) HotKey {
	if k.Cut { // these were found from the name
		k.Node, k.Rule, k.Vetoed = "", "", false
	}
	if k.Rule == "" || k.Vetoed {
		k.NoCopy = ""
	}
	return HotKey{
		Name: NewName(k.DB, k.Key, k.Cut), Reads: k.Reads, Writes: k.Writes, Local: k.Local, Shared: k.Shared, Bytes: k.Size,
		Node: Text(k.Node), Rule: Text(k.Rule), State: k.Vetoed, NoCopy: k.NoCopy, Since: k.Since,
		Clients: Map(k.Clients, func(c status.ClientShare) Client {
			return Client{Addr: Text(c.Addr), Name: Text(c.Name), Share: c.Share}
		}),
	}
}

// PastHotKey is a key that has cooled, as it was at its peak.
type PastHotKey struct {
	HotKey
	Until time.Time `json:"until"`
}

// BigKey is a key over the size limits.
type BigKey struct {
	Name
	Type     string    `json:"type"`
	Bytes    int64     `json:"bytes"`
	Elements int64     `json:"elements"`
	Node     string    `json:"node"`
	Seen     time.Time `json:"seen,omitzero"`
	Advice   string    `json:"advice"`

	Estimated bool `json:"estimated,omitempty"` // Bytes comes from some of the elements
	Changed   bool `json:"changed,omitempty"`   // it was written after Seen, and could not be measured again
}

// NewBigKey makes a snapshot printable.
func NewBigKey(k status.BigKey, advice string) BigKey {
	if k.Cut {
		k.Node = ""
	}
	return BigKey{
		Name: NewName(k.DB, k.Key, k.Cut), Type: k.Type, Bytes: k.Bytes, Elements: k.Elements,
		Node: Text(k.Node), Seen: k.Seen, Advice: advice, Estimated: k.Estimated, Changed: k.Changed,
	}
}

// Family is the keys of one shape.
type Family struct {
	Shape      string   `json:"shape"`
	Rule       string   `json:"rule"`
	Hits       uint64   `json:"hits"`
	Misses     uint64   `json:"misses"`
	Leases     uint64   `json:"leases"`
	Refills    uint64   `json:"refills"`
	Writes     uint64   `json:"writes"`
	FillMS     float64  `json:"fill_ms"`
	SlowFillMS float64  `json:"slow_fill_ms"`
	TTLMS      float64  `json:"ttl_ms"`
	Verdict    string   `json:"verdict"`
	Kind       string   `json:"kind"`
	Evidence   []string `json:"evidence"`
	Protected  bool     `json:"protected"`
	Why        string   `json:"why"`

	Lately status.Activity `json:"lately"`

	Races       uint64 `json:"raced_refills"`
	LatestRaces []Race `json:"latest_races"`

	Vetoed             bool   `json:"vetoed"`              // Rule covers it, and it is left alone as state
	Framework          string `json:"framework"`           // the preset of the framework that writes it, if that shows
	IgnoresPlaceholder bool   `json:"ignores_placeholder"` // the application loads keys for which it got the placeholder or the fallback
}

// Race is a refill that raced an update. An application is its host and its name, or empty if that is not known.
type Race struct {
	Key     string    `json:"key"`
	At      time.Time `json:"at"`
	Reader  string    `json:"reader"`
	Updater string    `json:"updater"`
}

func newRace(r status.Race) Race {
	return Race{Text(r.Key), r.At, Text(strings.TrimSpace(r.Reader)), Text(strings.TrimSpace(r.Updater))}
}

// NewFamily makes a snapshot printable. It leaves out the placeholder, which only a suggestion shows.
func NewFamily(f status.Family) Family {
	return Family{
		Shape: Text(f.Shape), Rule: Text(f.Rule),
		Hits: f.Hits, Misses: f.Misses, Leases: f.Leases, Refills: f.Refills, Writes: f.Writes,
		FillMS: Milliseconds(f.FillTime), SlowFillMS: Milliseconds(max(f.FillTime, f.SlowFillTime)), TTLMS: Milliseconds(f.TTL),
		Verdict: f.Verdict, Kind: f.Kind, Evidence: Map(f.Evidence, Prose), Protected: f.Protected, Why: Prose(f.Why),
		Lately: f.Lately, Races: f.Races, LatestRaces: Map(f.LatestRaces, newRace), Vetoed: f.Vetoed, Framework: f.Framework, IgnoresPlaceholder: f.IgnoresRefusals,
	}
}

// Rule is a rule in force.
type Rule struct {
	Match    string   `json:"match"`
	Cache    bool     `json:"cache"`
	Matched  bool     `json:"matched"`
	Commands uint64   `json:"commands"`
	Settings []string `json:"settings"`
	HiddenBy string   `json:"hidden_by,omitempty"` // an earlier rule that takes all of its keys
}

// NewRule makes a snapshot printable.
func NewRule(r status.Rule) Rule {
	return Rule{Match: Text(r.Match), Cache: r.Cache, Matched: r.Matched, Commands: r.Commands, Settings: Map(r.Settings, Prose)}
}

// NewRules takes the rules in matching order, and marks those that no key can reach.
func NewRules(inForce []status.Rule) []Rule {
	rules, patterns := Map(inForce, NewRule), make([]glob.Pattern, len(inForce))
	for i, rule := range inForce {
		patterns[i], _ = glob.Compile(rule.Match) // it is in force, so it has compiled before
		if earlier := slices.IndexFunc(patterns[:i], func(p glob.Pattern) bool { return p.Covers(patterns[i]) }); earlier >= 0 {
			rules[i].HiddenBy = rules[earlier].Match
		}
	}
	return rules
}

// Expiry is how many keys expire in one span ahead.
type Expiry struct {
	At           time.Time `json:"at"`
	InSeconds    float64   `json:"in_seconds"`
	SpanSeconds  float64   `json:"span_seconds"`
	Keys         uint64    `json:"keys"`
	Peak         uint64    `json:"peak"`          // keys in its busiest second
	DefendedPeak uint64    `json:"defended_peak"` // what that would be without shadow mode
}

// Explanation is all that Seawall knows of one key.
type Explanation struct {
	Name
	Shadow   bool     `json:"shadow"`
	Declared bool     `json:"declared"`
	Veto     string   `json:"veto"` // why it is left alone as state, though a rule covers it
	Rule     *Rule    `json:"rule"`
	Shape    string   `json:"shape"`
	Family   *Family  `json:"family"`
	Actions  []string `json:"actions"`
	Hot      bool     `json:"hot"`
	Heat     *HotKey  `json:"heat"`
	NoCopy   string   `json:"no_copy"`  // why it is not served from Seawall's memory; empty if it is
	InForce  []Action `json:"in_force"` // the actions whose glob matches it
	Copy     string   `json:"copy"`
	Lease    string   `json:"lease"`
	Node     string   `json:"node"`

	Namesakes []Name `json:"namesakes"` // other listed keys that are shown under the same name
}

// NewExplanation makes a snapshot printable.
func NewExplanation(e status.Explanation, shadow bool) Explanation {
	return Explanation{
		Name: NewName(e.DB, e.Key, false), Shadow: shadow, Declared: e.Declared, Veto: Prose(e.Veto), Rule: optional(e.Rule, NewRule),
		Shape: Text(e.Shape), Family: optional(e.Family, NewFamily), Actions: Map(e.Actions, Prose),
		Hot: e.Hot, Heat: optional(e.Heat, NewHotKey), NoCopy: e.NoCopy, Copy: Prose(e.Copy), Lease: Prose(e.Lease), Node: Text(e.Node),
	}
}

// Suggestions are rules for the families that behave as caches.
type Suggestions struct {
	Rules int    `json:"rules"` // how many declare keys as cache
	YAML  string `json:"yaml"`
}

// Text makes a name printable in a way that keyname.ParsePrintable reverses.
func Text(raw string) string { return keyname.Escape(raw) }
