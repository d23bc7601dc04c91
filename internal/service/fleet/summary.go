package fleet

import (
	"hash/crc32"
	"math"
	"strings"
	"time"

	"seawall/conf"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

// What a member tells the others of. A summary that is still over maxSummaryBytes has its lists halved until it fits.
const (
	maxKeys, maxBigKeys, maxApplications, maxFamilies = 50, 50, 50, 200
	maxRules                                          = 1000
	maxSummaryBytes                                   = 32 << 10
)

// Summary is one proxy at one moment. Each list has its most important rows first.
type Summary struct {
	ID                    string
	Host, Listen, Version string
	Started, At           time.Time
	Shadow                bool
	Rules                 []Rule

	Traffic api.Sample // its rates since the summary before
	Totals  api.Totals

	Keys         []status.HotKey // also those that are not hot on this proxy, which have no Since
	BigKeys      []status.BigKey
	Applications []status.Application
	Families     []status.Family
}

// Rule is enough of a rule to tell whether two members agree on it.
type Rule struct {
	Match  string
	Digest uint32
}

// RulesOf returns the rules as a summary has them.
func RulesOf(cfg *conf.Config) []Rule {
	return api.Map(first(cfg.Rules, maxRules), func(rule conf.Rule) Rule {
		settings := "cache: false"
		if rule.Cache {
			settings = strings.Join(rule.Settings(), "\n")
		}
		return Rule{rule.Match.String(), crc32.ChecksumIEEE([]byte(settings))}
	})
}

func first[T any](rows []T, n int) []T { return rows[:min(len(rows), n)] }

// sealWithinLimits returns the record of as much of the summary as fits.
func (s Summary) sealWithinLimits(key secret) ([]byte, error) {
	s.Keys, s.BigKeys = api.Map(first(s.Keys, maxKeys), roundKey), first(s.BigKeys, maxBigKeys)
	s.Applications, s.Families = api.Map(first(s.Applications, maxApplications), roundApplication), first(s.Families, maxFamilies)
	s.Totals.Outcomes = api.Map(s.Totals.Outcomes, func(o api.Outcome) api.Outcome {
		return api.Outcome{Defence: o.Defence, Name: o.Name, Count: o.Count} // the reader has the words
	})
	for {
		sealed, err := seal(key, summaryKey(s.ID), &s)
		if err != nil || len(sealed) <= maxSummaryBytes || len(s.Keys)+len(s.BigKeys)+len(s.Applications)+len(s.Families) == 0 {
			return sealed, err
		}
		s.Keys, s.BigKeys, s.Applications, s.Families = half(s.Keys), half(s.BigKeys), half(s.Applications), half(s.Families)
	}
}

func half[T any](rows []T) []T { return rows[:len(rows)/2] }

// round leaves ten significant bits. The rest is noise, which would be a third of a summary.
func round(n float64) float64 {
	fraction, exponent := math.Frexp(n)
	return math.Ldexp(math.Round(fraction*1024)/1024, exponent)
}

func roundKey(k status.HotKey) status.HotKey {
	k.Reads, k.Writes, k.Local, k.Since = round(k.Reads), round(k.Writes), round(k.Local), k.Since.Truncate(time.Second)
	k.Clients = api.Map(k.Clients, func(c status.ClientShare) status.ClientShare {
		c.Share = round(c.Share)
		return c
	})
	return k
}

func roundApplication(a status.Application) status.Application {
	a.Rates, a.Seen = status.Combine(a.Rates, a.Rates, func(n, _ float64) float64 { return round(n) }), a.Seen.Truncate(time.Second)
	return a
}
