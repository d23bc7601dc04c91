package check

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// slowlogCeiling, in microseconds, is Redis's default. Above it, commands that stall every client go unrecorded.
const slowlogCeiling = 10_000

// serverSettings are the settings of one node that could be read, by name.
type serverSettings map[string]string

// readSettings asks for each by name: before Redis 7 CONFIG GET takes one, and * would fetch the passwords too.
func readSettings(ctx context.Context, node *redis.Client) serverSettings {
	settings := serverSettings{}
	for _, name := range []string{
		"lazyfree-lazy-expire", "lazyfree-lazy-server-del", "lazyfree-lazy-eviction",
		"maxmemory", "maxmemory-policy", "slowlog-log-slower-than",
	} {
		if value, ok := node.ConfigGet(ctx, name).Val()[name]; ok {
			settings[name] = value
		}
	}
	// A service that hides CONFIG usually still tells these two.
	memory := node.InfoMap(ctx, "memory")
	for name, field := range map[string]string{"maxmemory": "maxmemory", "maxmemory-policy": "maxmemory_policy"} {
		if value := memory.Item("Memory", field); value != "" {
			settings[name] = value
		}
	}
	return settings
}

// risks says what is risky in the settings, and what to set.
func (s serverSettings) risks() []string {
	var risks []string
	limit, policy := s["maxmemory"], s["maxmemory-policy"]
	for _, lazy := range []struct {
		name, event string
		applies     bool
	}{
		{"lazyfree-lazy-expire", "expires", true},
		{"lazyfree-lazy-server-del", "is overwritten", true},
		{"lazyfree-lazy-eviction", "is evicted", limit != "0" && policy != "noeviction"},
	} {
		if lazy.applies && s[lazy.name] == "no" {
			risks = append(risks, fmt.Sprintf("%s is no: a big key blocks the server when it %s; set it to yes", lazy.name, lazy.event))
		}
	}
	switch {
	case limit == "0":
		risks = append(risks, "maxmemory is 0: nothing is evicted, and Redis grows until the system ends it; set a limit")
	case policy == "noeviction":
		risks = append(risks, "maxmemory-policy is noeviction: once memory is full refills fail, and every miss goes to the database; "+
			"for a cache choose volatile-lfu or allkeys-lfu")
	case strings.HasSuffix(policy, "-random"):
		risks = append(risks, "maxmemory-policy is "+policy+": hot keys are evicted as readily as cold ones; choose an lfu or lru policy")
	}
	if micros, err := strconv.Atoi(s["slowlog-log-slower-than"]); err == nil && (micros < 0 || micros > slowlogCeiling) {
		risks = append(risks, fmt.Sprintf("slowlog-log-slower-than is %d: commands that stall the server go unrecorded; set it to %d or less",
			micros, slowlogCeiling))
	}
	return risks
}

// server reports each risk once, with the nodes that have it unless all do.
func (r *report) server(nodes []node) {
	r.section("Redis's own settings")
	var order []string
	having := map[string][]string{}
	for _, n := range nodes {
		risks := n.settings.risks()
		if n.settings["lazyfree-lazy-expire"] == "" {
			risks = append(risks, "CONFIG GET is not available; in the service's console, see that lazyfree-lazy-expire and "+
				"lazyfree-lazy-server-del are yes, and slowlog-log-slower-than is at most "+strconv.Itoa(slowlogCeiling))
		}
		for _, risk := range risks {
			if having[risk] == nil {
				order = append(order, risk)
			}
			having[risk] = append(having[risk], n.addr)
		}
	}
	for _, risk := range order {
		if addrs := having[risk]; len(addrs) < len(nodes) {
			risk += " (on " + strings.Join(addrs, ", ") + ")"
		}
		r.add(warning, risk)
	}
	if len(order) == 0 {
		r.add(fine, "lazy freeing, eviction and the slow log are set well")
	}
}
