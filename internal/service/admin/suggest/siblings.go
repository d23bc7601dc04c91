package suggest

// An id made of words, such as a slug or a user's name, looks like a fixed name. The proxy takes it for an id only once
// it has seen many, so each of the first has a family of its own, often with too little traffic for a verdict.

import (
	"maps"
	"slices"
	"strings"

	"seawall/internal/base/status"
)

// leastSiblings is how many refilled names under one prefix are taken for ids.
const leastSiblings = 12

// withSiblingsMerged adds a family for each prefix that has many refilled names.
func withSiblingsMerged(candidates []candidate) []candidate {
	byPrefix := map[string][]candidate{}
	for _, c := range candidates {
		if prefix := c.prefix(); prefix != "" && c.Refills > 0 && c.standing != state && c.standing != unloaded {
			byPrefix[prefix] = append(byPrefix[prefix], c)
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		siblings := byPrefix[prefix]
		sum := status.Family{Shape: prefix + "*", Verdict: "cache", HasWordIDs: true, Framework: siblings[0].Framework}
		for _, c := range siblings {
			sum.Hits, sum.Refills, sum.SlowFillTime = sum.Hits+c.Hits, sum.Refills+c.Refills, max(sum.SlowFillTime, c.SlowFillTime)
			sum.Races += c.Races
			if c.Framework != sum.Framework {
				sum.Framework = ""
			}
		}
		// Where the proxy has such a family and a verdict on it, that stands.
		isJudged := func(c candidate) bool {
			return c.Shape == sum.Shape && (c.standing == cache || c.standing == state || c.standing == unloaded)
		}
		if len(siblings) < leastSiblings || sum.Hits < sum.Refills || slices.ContainsFunc(candidates, isJudged) {
			continue
		}
		if merged, ok := newCandidate(sum); ok {
			merged.merged = len(siblings)
			candidates = append(candidates, merged)
		}
	}
	return candidates
}

// prefix returns what comes before the last part of the family's shape, if that part is a fixed name.
func (c *candidate) prefix() string {
	if end := strings.LastIndexAny(c.Shape, ":/") + 1; !strings.Contains(c.Shape[end:], "*") {
		return c.Shape[:end]
	}
	return ""
}
