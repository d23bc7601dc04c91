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
	section("Served", describeServed(e))
	section("Actions", api.Map(e.InForce, func(a api.Action) string { return fmt.Sprintf("%s (%s)", describeAction(a), a.ID) })...)
	section("Node", e.Node)
	section("Rule", describeRule(e)...)
	section("Family", describeFamily(e)...)
	if e.Shadow {
		section("Would do", e.Actions...)
	} else {
		section("Handling", e.Actions...)
	}
	section("Traffic", describeHeat(e))
	if e.Heat != nil {
		section("Clients", api.Map(e.Heat.Clients, describeClient)...)
	}
	section("Copy", e.Copy)
	section("Lease", e.Lease)
	section("See also", api.Map(e.Namesakes, func(name api.Name) string {
		return fmt.Sprintf("%s (db %d)", cmp.Or(name.Exact, name.Key), name.DB)
	})...)
	_, err = io.WriteString(out, text.String())
	return err
}

func describeRule(e api.Explanation) []string {
	switch {
	case e.Rule == nil:
		return []string{"none matches, so the key behaves just as it does in Redis"}
	case e.Veto != "":
		return []string{e.Rule.Match + " covers it, but it is state, and is left alone", e.Veto}
	case e.Declared:
		return []string{e.Rule.Match + " declares it as cache", strings.Join(e.Rule.Settings, ", ")}
	default:
		return []string{e.Rule.Match + " says that it is not cache, so it is left alone"}
	}
}

func describeFamily(e api.Explanation) []string {
	family := e.Family
	if family == nil {
		return []string{e.Shape + " (no traffic seen)"}
	}
	summary := fmt.Sprintf("%s (%s)", e.Shape, cmp.Or(family.Kind, family.Verdict))
	if family.Framework != "" {
		summary += ", written by " + family.Framework
	}
	lines := []string{summary, fmt.Sprintf("in the last 30 to 60 s, %d readers missed and caused %d database loads", family.Lately.Readers, family.Lately.Loads)}
	if !family.Protected && !e.Declared {
		lines = append(lines, "not protected from stampedes: "+family.Why)
	}
	return append(lines, family.Evidence...)
}

func describeServed(e api.Explanation) string {
	if e.NoCopy == "" {
		return "from Seawall's memory: yes"
	}
	return "from Seawall's memory: no, because " + e.NoCopy
}

func describeHeat(e api.Explanation) string {
	heat, state := e.Heat, "not hot"
	if heat == nil {
		return "too little to count"
	}
	if e.Hot {
		state = "hot"
	}
	text := fmt.Sprintf("%s: %s reads/s, %s writes/s", state, count(heat.Reads), count(heat.Writes))
	if heat.Local > 0 {
		text += fmt.Sprintf("; in the last second, %s of the reads came from a copy and %s shared another client's command",
			share(heat.Local-heat.Shared, heat.Reads), share(heat.Shared, heat.Reads))
	}
	return text
}
