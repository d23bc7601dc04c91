package check

// People type --cache '*'. That declares their logins, locks and counters too, so the check says what a glob takes in,
// and what keeps those keys exact all the same.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/redis/go-redis/v9"

	"seawall/conf"
	"seawall/internal/base/keyname"
	"seawall/internal/service/control"
)

const (
	// sampledKeys is one step of SCAN on each primary, about a millisecond of its time.
	sampledKeys = 1000
	shownShapes = 8
)

// isBroad is true of a glob without a word, which names no family and so only covers them.
func isBroad(rule conf.Rule) bool {
	return rule.Cache && !strings.ContainsFunc(rule.Match.String(), unicode.IsLetter) && strings.Contains(rule.Match.String(), "*")
}

func (r *report) breadth(rule conf.Rule) {
	if isBroad(rule) {
		r.add(warning, rule.Match.String()+" covers logins, locks, throttles and counters too. A key is left alone as state once it is "+
			"counted, taken with NX, renewed with XX or written under WATCH, and so is a family that behaves as state; until then it "+
			"is cache. Name the cache's families instead, as seawall suggest does, or the others with --except")
	}
}

// coverage lists the families that each rule takes of a sample of Redis's keys, where that is more than it names.
func (r *report) coverage(ctx context.Context, cfg *conf.Config, client *control.Client) {
	if !slices.ContainsFunc(cfg.Rules, func(rule conf.Rule) bool { return rule.Cache }) {
		return
	}
	sample := sampleKeys(ctx, client)
	shapes := make([]map[string]int, len(cfg.Rules))
	for _, key := range sample {
		text := keyname.Decode([]byte(key), nil)
		if i := slices.IndexFunc(cfg.Rules, func(rule conf.Rule) bool { return rule.Match.Match(text) }); i >= 0 {
			if shapes[i] == nil {
				shapes[i] = map[string]int{}
			}
			shapes[i][string(keyname.AppendShape(nil, text))]++
		}
	}
	for i, rule := range cfg.Rules {
		if rule.Cache && len(shapes[i]) > 1 || isBroad(rule) && len(shapes[i]) > 0 {
			r.add(note, fmt.Sprintf("in a sample of %s, %s covers %s", plural(len(sample), "key", "keys"), rule.Match, commonest(shapes[i])))
		}
	}
}

// sampleKeys returns none if Seawall's user may not SCAN, which it does not need.
func sampleKeys(ctx context.Context, client *control.Client) (sample []string) {
	var mu sync.Mutex
	_ = client.EachPrimary(ctx, func(ctx context.Context, _ string, node *redis.Client) error {
		keys, _ := node.Scan(ctx, 0, "", sampledKeys).Val()
		mu.Lock()
		defer mu.Unlock()
		sample = append(sample, keys...)
		return nil
	})
	return sample
}

func commonest(counts map[string]int) string {
	shapes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	var texts []string
	for _, shape := range shapes[:min(len(shapes), shownShapes)] {
		texts = append(texts, fmt.Sprintf("%s (%d)", shape, counts[shape]))
	}
	if more := len(shapes) - len(texts); more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, ", ")
}
