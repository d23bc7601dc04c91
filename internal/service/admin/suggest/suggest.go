// Package suggest turns the families seen in traffic into rules for a person to review and apply.
//
// A suggested rule is never worse than the defaults: it declares a family and names its framework, and changes no
// setting. What the traffic of an hour cannot prove, such as the longest wait that the clients bear, is only said in a
// comment.
package suggest

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"seawall/conf"
	"seawall/internal/base/glob"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
	"seawall/policy/preset"
)

// standing is what a family's traffic says about declaring it.
type standing uint8

const (
	// silent: nothing speaks for it or against it. That includes a crawler's keys, which must stay under the gate.
	silent     standing = iota
	state               // it must stay exact
	unloaded            // it has values, and nothing shows that a database is behind them
	readMostly          // it never missed, so it may be a cache or the only copy
	tooWide             // a cache whose glob has no word
	cache
)

// quickestLoad is less than any database takes, with the round trips to it and to Seawall.
const quickestLoad = 500 * time.Microsecond

// A family that never missed is read-mostly from so many reads, and so many for each write.
const leastReads, readsPerWrite = 20, 4

// candidate is a family with its shape compiled.
type candidate struct {
	status.Family
	standing standing
	preset   *preset.Preset // nil unless its framework is known
	pattern  glob.Pattern
	example  []byte // a key of the family
	fixed    int    // bytes of the shape that are not wildcards
	merged   int    // the families that it stands for, if it is not one itself
}

// Rules suggests a rule for each undeclared family that behaves as a cache. They are meant to follow inForce.
func Rules(families []status.Family, inForce []conf.Rule) api.Suggestions {
	var all, open []candidate
	for _, family := range families {
		if c, ok := newCandidate(family); ok {
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(a.Shape, b.Shape) })
	for _, c := range all {
		if !c.settledBy(inForce) {
			open = append(open, c)
		}
	}
	rules, declarations := needed(withSiblingsMerged(open)), 0
	for _, rule := range rules {
		if rule.standing == cache {
			declarations++
		}
	}
	return api.Suggestions{Rules: declarations, YAML: document(all, rules, inForce)}
}

func newCandidate(family status.Family) (candidate, bool) {
	pattern, err := glob.Compile(family.Shape)
	c := candidate{Family: family, pattern: pattern, preset: preset.Named(family.Framework)}
	c.example, c.fixed = pattern.Example()
	if c.standing = c.judge(); c.standing == cache && !strings.ContainsFunc(family.Shape, unicode.IsLetter) {
		c.standing = tooWide
	}
	return c, err == nil
}

func (c *candidate) judge() standing {
	isReadMostly := c.Hits >= leastReads && c.Hits >= readsPerWrite*c.Writes && c.Hits >= readsPerWrite*c.Misses
	switch {
	case c.Kind == "polled" && c.Hits+c.Writes == 0:
		return silent
	case c.Verdict == "state" || c.preset.IsState(c.example):
		return state
	case c.isRefilledAtOnce():
		return unloaded
	case c.Verdict == "cache" || isReadMostly && c.preset != nil: // as the pages that Django reads only after their headers
		return cache
	case isReadMostly && c.Refills == 0:
		return readMostly
	case c.Hits+c.Writes > 0 && c.Refills == 0:
		return unloaded
	}
	return silent
}

// isRefilledAtOnce reports whether the application writes a default after a miss, and asks no database.
func (c *candidate) isRefilledAtOnce() bool {
	return c.Refills > 0 && c.FillTime > 0 && c.FillTime < quickestLoad
}

// settledBy reports whether a person has already decided on the family, either way.
func (c *candidate) settledBy(rules []conf.Rule) bool {
	return c.Rule != "" || slices.ContainsFunc(rules, func(rule conf.Rule) bool { return rule.Match.Match(c.example) })
}

// staysExactUnder reports whether the family is to be kept out of a wider rule. Where that rule's ids are words, such as
// slugs, a name without a wildcard is more likely one of them than a family of its own.
func (c *candidate) staysExactUnder(rule *candidate) bool {
	isID := rule.HasWordIDs && !strings.Contains(c.Shape, "*") && c.Refills == 0
	isUnproven := c.standing == silent && c.Refills > 0 && strings.Contains(c.Shape, "*") // a cart is refilled too
	return c.standing == state || isUnproven || (c.standing == unloaded || c.standing == readMostly) && !isID
}

// needed returns, in matching order, the rules without which some family would be treated wrongly.
func needed(candidates []candidate) (rules []candidate) {
	// A key takes its first match, and a glob that covers another has fewer fixed bytes. An exclusion wins a tie.
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.fixed, a.fixed), cmp.Compare(a.standing, b.standing))
	})
	for _, c := range slices.Backward(candidates) {
		wider := firstMatch(rules, c.example)
		isDeclared := wider != nil && wider.standing == cache
		switch {
		case isDeclared && c.staysExactUnder(wider):
		case c.standing == cache && (!isDeclared || c.preset != nil && c.preset != wider.preset):
		default:
			continue
		}
		rules = slices.Insert(rules, 0, c)
	}
	return rules
}

func firstMatch(rules []candidate, key []byte) *candidate {
	if i := slices.IndexFunc(rules, func(rule candidate) bool { return rule.pattern.Match(key) }); i >= 0 {
		return &rules[i]
	}
	return nil
}
