package console

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

// Scope is the flag that widens a command from one proxy to its fleet.
type Scope struct {
	Fleet bool `help:"Sum over every proxy of the fleet."`
}

func (s Scope) query(query url.Values) url.Values {
	if s.Fleet {
		query.Set("scope", "fleet")
	}
	return query
}

// listedMembers bounds the members whose differences are spelt out.
const listedMembers = 5

// describe returns lines on the fleet, so that one proxy's figures are never taken for all.
func (s Scope) describe(ctx context.Context, cfg *conf.Config) (string, error) {
	if !s.Fleet {
		return "", nil
	}
	fleet, err := get[api.Fleet](ctx, cfg, "fleet", nil)
	switch {
	case err != nil:
		return "", err
	case fleet.State == api.FleetOff || fleet.State == api.FleetNoToken:
		return "", errors.New("this Seawall is in no fleet: that takes fleet: true and the same admin_token on each proxy")
	case fleet.State != api.FleetOK:
		return "The fleet cannot be seen, so this is one proxy alone: " + fleet.Detail + "\n", nil
	}
	var versions, differing []string
	running := map[string]int{}
	for _, member := range fleet.Members {
		if running[member.Version]++; running[member.Version] == 1 {
			versions = append(versions, member.Version)
		}
		if len(member.Differences) > 0 {
			differences := api.Map(member.Differences, func(d api.RuleDifference) string { return strings.TrimSpace(d.Kind + " " + d.Match) })
			differing = append(differing, fmt.Sprintf("Rules differ on %s %s: %s\n", member.Host, member.Listen, strings.Join(differences, ", ")))
		}
	}
	if more := len(differing) - listedMembers; more > 0 {
		differing = append(differing[:listedMembers], fmt.Sprintf("Rules differ on %d more.\n", more))
	}
	counts := api.Map(versions, func(version string) string { return fmt.Sprintf("%d on %s", running[version], version) })
	return fmt.Sprintf("Fleet of %d: %s\n%s", len(fleet.Members), strings.Join(counts, ", "), strings.Join(differing, "")), nil
}
