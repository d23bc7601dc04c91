package suggest

import (
	"cmp"
	"fmt"
	"slices"

	"seawall/conf"
)

// maxNotes keeps the output readable. Warnings come first, so they are the last to go.
const maxNotes = 50

// A note is about a family that gets no rule of its own. It has a sentence for each line.
type note []string

// looksLike has a whole sentence for each kind of state, so that the dashboard can translate it.
var looksLike = map[string]string{
	"lock": "%s looks like locks.", "login": "%s looks like logins.", "token": "%s looks like tokens.",
	"throttle": "%s looks like throttles.", "counter": "%s looks like counters.", "polled": "%s looks like polled results.",
}

func (c *candidate) stateSentence() string {
	return fmt.Sprintf(cmp.Or(looksLike[c.Kind], "%s looks like state."), c.Shape)
}

func (c *candidate) atOnceSentence() string {
	return fmt.Sprintf("%s is written so soon after a miss that no database can be behind it.", c.Shape)
}

func notes(all, rules []candidate, inForce []conf.Rule) []note {
	var warnings, advice, states, doubts []note
	unrefilled, prefixes := map[string][]string{}, []string(nil) // shapes, by their prefix
	for _, c := range all {
		if c.Advice != "" {
			advice = append(advice, note{fmt.Sprintf("Readers of %s hold up the connections that its refill needs.", c.Shape), c.Advice})
		}
		switch {
		case c.standing == state && c.Rule != "" && !c.Vetoed && c.Verdict == "state":
			warning := fmt.Sprintf("WARNING: the rule %s names it, so it is treated as cache. Remove that rule unless you mean it.", c.Rule)
			warnings = append(warnings, slices.Concat(note{c.stateSentence()}, c.Evidence, note{warning}))
		case c.standing == state:
			states = append(states, append(note{c.stateSentence()}, c.Evidence...))
		case c.standing == cache && c.preset != nil && lacksPreset(inForce, c.Rule):
			sentence := fmt.Sprintf("%s belongs to a known framework: consider preset: %s for the rule %s.", c.Shape, c.preset.Name, c.Rule)
			advice = append(advice, note{sentence})
		case c.settledBy(inForce) || firstMatch(rules, c.example) != nil:
		case c.standing == tooWide:
			sentence := fmt.Sprintf("%s behaves as a cache, but so wide a glob would declare other keys too. Give these keys a prefix.", c.Shape)
			advice = append(advice, note{sentence})
		case c.isRefilledAtOnce():
			doubts = append(doubts, note{c.atOnceSentence()})
		case c.standing == readMostly:
			prefix := cmp.Or(c.prefix(), c.Shape)
			if unrefilled[prefix] == nil {
				prefixes = append(prefixes, prefix)
			}
			unrefilled[prefix] = append(unrefilled[prefix], c.Shape)
		}
	}
	for _, prefix := range prefixes {
		shapes := unrefilled[prefix]
		sentence := fmt.Sprintf("%s is read often and was never seen to be refilled. Declare it if the application can load it again.", shapes[0])
		if len(shapes) > 1 {
			sentence = fmt.Sprintf("%d keys under %s are read often and were never seen to be refilled. Declare them if the application can load them again.",
				len(shapes), prefix+"*")
		}
		doubts = append(doubts, note{sentence})
	}
	found := slices.Concat(warnings, advice, states, doubts)
	if more := len(found) - maxNotes; more > 0 {
		found = append(found[:maxNotes], note{fmt.Sprintf("The dashboard's Families page has %d more.", more)})
	}
	return found
}

func lacksPreset(rules []conf.Rule, match string) bool {
	return slices.ContainsFunc(rules, func(rule conf.Rule) bool { return rule.Match.String() == match && rule.Preset == nil })
}
