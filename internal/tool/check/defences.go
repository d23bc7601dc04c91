package check

import (
	"slices"

	"seawall/conf"
	"seawall/internal/base/status"
)

// A defence works when its switch is on and, if it needs one, some rule asks for it.
type defence struct {
	name   string
	on     bool
	asked  func(conf.Rule) bool // nil when it needs no rule
	needs  string               // what to add when no rule asks
	effect string
}

func (r *report) defences(cfg *conf.Config, server status.Capabilities) {
	r.section("Defences")
	if cfg.Shadow {
		r.add(warning, "shadow mode is on: the defences below only count what they would have done")
	}
	for _, d := range defences(cfg, server) {
		switch {
		case !d.on:
			r.add(unused, d.name+": switched off under defences")
		case d.asked != nil && !slices.ContainsFunc(cfg.Rules, d.asked):
			r.add(unused, d.name+": needs "+d.needs)
		default:
			r.add(fine, d.name+": "+d.effect)
		}
	}
	switch {
	case !cfg.Defences.Unlink:
		r.add(unused, "big keys: UNLINK is switched off under defences")
	case !server.Probed:
		r.add(fine, "big keys: DEL is sent as UNLINK for each user who turns out to be allowed it")
	case !server.Unlink:
		r.add(warning, "big keys: UNLINK is not available, so DEL stays DEL and a big key blocks the server while it is freed")
	case server.VendorProxy:
		r.add(fine, "big keys: DEL of one key is sent as UNLINK; DEL of several stays, as this may be a vendor's proxy")
	default:
		r.add(fine, "big keys: DEL is sent as UNLINK")
	}
}

func defences(cfg *conf.Config, server status.Capabilities) []defence {
	const declared = "keys declared with --cache or a rule"
	on := cfg.Defences
	leases, replica := "readers of a missing key wait for one refill", "keys that are read again are served from memory; "
	if cfg.Fleet {
		leases += ", across the fleet"
	}
	if server.Tracking {
		replica += "client tracking reports writes made elsewhere"
	} else {
		replica += "without client tracking only hot ones are, and writes made elsewhere are seen within 100 ms"
	}
	return []defence{
		{"leases", on.Leases, func(r conf.Rule) bool { return r.Cache }, declared, leases},
		{name: "shared reads", on: on.SharedReads, effect: "identical reads of a hot key share one command"},
		{name: "breaker", on: on.Breaker, effect: "while a node is down, commands wait for it: " + describeHold(cfg)},
		{"jitter", on.Jitter, func(r conf.Rule) bool { return r.Jitter != conf.Jitter{} }, declared, "TTLs are spread"},
		{"early refresh", on.EarlyRefresh && on.Replica, func(r conf.Rule) bool { return r.EarlyRefresh }, declared, "hot keys are refilled before they expire"},
		{"replica", on.Replica, func(r conf.Rule) bool { return r.Cache }, declared, replica},
		{"stale serving", on.Replica, func(r conf.Rule) bool { return r.Stale > 0 }, "stale in a rule", "readers get the last value during a refill"},
		{"gate", on.Gate, hasGate, "valid, bloom or absent_ttl in a rule", "reads of rows that do not exist get the placeholder"},
		{"load budget", on.Budget, conf.Rule.LimitsLoads, "loads_per_second in a rule", "database loads are capped"},
		{"raced refills", true, func(r conf.Rule) bool { return r.DeleteAgain > 0 }, "delete_again in a rule", "a refill that races an update is dropped"},
	}
}

func describeHold(cfg *conf.Config) string {
	if cfg.Hold == cfg.QueueHold {
		return conf.FormatDuration(cfg.Hold)
	}
	return conf.FormatDuration(cfg.Hold) + ", or " + conf.FormatDuration(cfg.QueueHold) + " for libraries that queue, such as Lettuce"
}

func hasGate(rule conf.Rule) bool {
	return rule.Valid != nil || rule.Bloom != nil || rule.AbsentTTL > 0
}
