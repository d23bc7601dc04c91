package fleet

import (
	"fmt"
	"slices"

	"seawall/internal/service/admin/api"
)

// UsualRules returns the rules that most members have. The earlier member's win a tie.
func UsualRules(members []Summary) []Rule {
	lists := api.Map(members, func(s Summary) string { return fmt.Sprintf("%#v", s.Rules) })
	counts, usual := map[string]int{}, 0
	for _, list := range lists {
		counts[list]++
	}
	for i, list := range lists {
		if counts[list] > counts[lists[usual]] {
			usual = i
		}
	}
	return members[usual].Rules
}

// Differences says how a member's rules depart from the usual ones.
func Differences(rules, usual []Rule) []api.RuleDifference {
	differences := []api.RuleDifference{}
	if slices.Equal(rules, usual) {
		return differences
	}
	note := func(kind, match string) {
		differences = append(differences, api.RuleDifference{Kind: kind, Match: api.Text(match)})
	}
	find := func(in []Rule, match string) int {
		return slices.IndexFunc(in, func(rule Rule) bool { return rule.Match == match })
	}
	var places []int // in usual, of the rules that both have
	for _, rule := range rules {
		i := find(usual, rule.Match)
		if i < 0 {
			note("extra", rule.Match)
			continue
		}
		places = append(places, i)
		if usual[i] != rule {
			note("changed", rule.Match)
		}
	}
	for _, rule := range usual {
		if find(rules, rule.Match) < 0 {
			note("missing", rule.Match)
		}
	}
	if !slices.IsSorted(places) {
		note("order", "")
	}
	return differences
}
