package proxy

// What the log says of the backend and the defences, at start and when either changes.

import (
	"slices"
	"strings"
	"unicode"

	"seawall/conf"
	"seawall/internal/backend"
)

func (srv *Server) logCapabilities(node *backend.Node) {
	c, log := node.Capabilities(), srv.log
	has, lacks := sortByTruth(map[string]bool{
		"RESP3": c.Hello, "tracking": c.Tracking, "UNLINK": c.Unlink, "CLIENT": c.Client, "COMMAND": c.Command,
		"CONFIG": c.Config, "INFO": c.Info, "MEMORY": c.Memory,
	})
	log.Info("connected to Redis", "node", node.Addr, "server", strings.TrimSpace(c.Server+" "+c.Version),
		"cluster", c.Cluster, "supports", has, "lacks", lacks)
	if c.CredentialsBad != "" {
		log.Warn("Seawall's own work needs credentials in the backend URL; clients are served with theirs",
			"node", node.Addr, "problem", c.CredentialsBad)
	}
	if !c.Tracking {
		log.Info("without client tracking, only hot keys are read from copies, each for 100 ms", "node", node.Addr)
	}
}

func (srv *Server) logDefences(cfg *conf.Config) {
	uses := func(setting func(conf.Rule) bool) bool {
		return slices.ContainsFunc(cfg.Rules, func(r conf.Rule) bool { return r.Cache && setting(r) })
	}
	declared, switches := uses(func(conf.Rule) bool { return true }), cfg.Defences
	on, off := sortByTruth(map[string]bool{
		"leases": switches.Leases && declared, "shared_reads": switches.SharedReads, "unlink": switches.Unlink, "breaker": switches.Breaker,
		"jitter":        switches.Jitter && uses(func(r conf.Rule) bool { return r.Jitter != conf.Jitter{} }),
		"replica":       switches.Replica && declared,
		"early_refresh": switches.Replica && switches.EarlyRefresh && uses(func(r conf.Rule) bool { return r.EarlyRefresh }),
		"stale":         switches.Replica && uses(func(r conf.Rule) bool { return r.Stale > 0 }),
		"gate":          switches.Gate && uses(func(r conf.Rule) bool { return r.Valid != nil || r.Bloom != nil || r.AbsentTTL > 0 }),
		"budget":        switches.Budget && uses(conf.Rule.LimitsLoads),
		"delete_again":  uses(func(r conf.Rule) bool { return r.DeleteAgain > 0 }),
		"fleet":         cfg.Fleet,
	})
	srv.log.Info("defences", "on", on, "off", off)
	if !declared {
		srv.log.Info("no key is declared as cache: protection from stampedes, jitter and copies need --cache GLOB, or a rule; seawall suggest proposes some")
	}
	for _, rule := range cfg.Rules {
		if rule.Cache && !strings.ContainsFunc(rule.Match.String(), unicode.IsLetter) {
			srv.log.Warn("this glob covers locks, logins and counters too; keys that behave as such are left alone, "+
				"but a narrower glob is safer, and seawall suggest proposes some", "rule", rule.Match.String())
		}
	}
	if cfg.Shadow {
		srv.log.Info("shadow mode: commands are forwarded unchanged, and the defences only count what they would do")
	}
}

func sortByTruth(facts map[string]bool) (yes, no string) {
	lists := map[bool][]string{}
	for name, holds := range facts {
		lists[holds] = append(lists[holds], name)
	}
	slices.Sort(lists[true])
	slices.Sort(lists[false])
	return strings.Join(lists[true], ","), strings.Join(lists[false], ",")
}
