package console

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

// ExplainCommand says what a running Seawall does with one key, and why.
type ExplainCommand struct {
	Key string `arg:"" help:"The key. Write a byte that cannot be typed as \\xNN, and a leading dash as \\x2d."`
	DB  *uint  `name:"db" placeholder:"N" help:"The key's database (default: the one in which it is listed as hot or big, or else 0)."`
}

// Run prints the explanation.
func (c *ExplainCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.print(ctx, cfg, os.Stdout)
}

func (c *ExplainCommand) print(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	query := url.Values{"key": {c.Key}}
	if c.DB != nil {
		query.Set("db", strconv.FormatUint(uint64(*c.DB), 10))
	}
	e, err := get[api.Explanation](ctx, cfg, "explain", query)
	if err != nil {
		return err
	}
	var text strings.Builder
	section := func(label string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				fmt.Fprintf(&text, "%-10s%s\n", label, line)
				label = ""
			}
		}
	}
	section("Key", fmt.Sprintf("%s (db %d)", keyName(e.Key), e.DB), e.Exact)
	section("Node", e.Node)
	section("Rule", describeRule(e)...)
	section("Family", describeFamily(e)...)
	if e.Shadow {
		section("Would do", e.Actions...)
	} else {
		section("Handling", e.Actions...)
	}
	section("Heat", describeHeat(e))
	if e.Heat != nil {
		section("Clients", api.Map(e.Heat.Clients, describeClient)...)
	}
	section("Copy", describeCopy(e)...)
	section("Lease", cmp.Or(e.Lease, "none"))
	section("See also", api.Map(e.Namesakes, func(name api.Name) string {
		return fmt.Sprintf("%s (db %d)", cmp.Or(name.Exact, name.Key), name.DB)
	})...)
	_, err = io.WriteString(out, text.String())
	return err
}

func describeRule(e api.Explanation) []string {
	switch {
	case e.Rule == nil:
		return []string{"none matches, so the key is exact"}
	case e.Veto != "":
		return []string{e.Rule.Match + " covers it, but it is state, so the key is exact", e.Veto}
	case e.Declared:
		return []string{e.Rule.Match + " declares it as cache", strings.Join(e.Rule.Settings, ", ")}
	default:
		return []string{e.Rule.Match + " leaves it undeclared, so the key is exact"}
	}
}

func describeFamily(e api.Explanation) []string {
	family := e.Family
	if family == nil {
		return []string{e.Shape + " (no traffic seen)"}
	}
	protection := "not protected from stampedes"
	if family.Protected {
		protection = "protected from stampedes"
	}
	summary := fmt.Sprintf("%s (%s, %s)", e.Shape, cmp.Or(family.Kind, family.Verdict), protection)
	if family.Framework != "" {
		summary += ", written by " + family.Framework
	}
	return append([]string{summary, family.Why}, family.Evidence...)
}

func describeCopy(e api.Explanation) []string {
	if e.Heat != nil && e.Heat.NoCopy != "" {
		return []string{e.Copy, e.Heat.NoCopy}
	}
	return []string{cmp.Or(e.Copy, "none")}
}

func describeHeat(e api.Explanation) string {
	if e.Heat == nil {
		return "cold"
	}
	state, served := "not hot", "served"
	if e.Shadow {
		served = "would be served"
	}
	if e.Hot {
		state = "hot"
	}
	if e.Heat.Reads == 0 {
		return fmt.Sprintf("%s: %s writes/s, and no reads", state, count(e.Heat.Writes))
	}
	return fmt.Sprintf("%s: %s reads/s, %s writes/s, %s %s locally", state, count(e.Heat.Reads), count(e.Heat.Writes), localShare(*e.Heat), served)
}
