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
	"text/tabwriter"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

// ClientsCommand lists the applications that use a running Seawall.
type ClientsCommand struct {
	Limit uint `short:"n" default:"20" placeholder:"N" help:"Show at most this many applications (default: 20)."`
	Scope `embed:""`
}

// Run prints one table.
func (c *ClientsCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.print(ctx, cfg, os.Stdout)
}

func (c *ClientsCommand) print(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	fleet, err := c.describe(ctx, cfg)
	if err != nil {
		return err
	}
	apps, err := get[[]api.Application](ctx, cfg, "clients", c.query(url.Values{"limit": {strconv.FormatUint(uint64(c.Limit), 10)}}))
	if err != nil {
		return err
	}
	var text strings.Builder
	if text.WriteString(fleet); len(apps) == 0 {
		text.WriteString("No client has connected lately.\n")
	} else {
		writeApplications(&text, apps)
	}
	_, err = io.WriteString(out, text.String())
	return err
}

func applicationName(app api.Application) string {
	if app.Other {
		return "(all others)"
	}
	return strings.TrimSpace(app.Name + " " + app.Addr)
}

func writeApplications(text *strings.Builder, apps []api.Application) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	row := func(commands, in, out, errors, loads, held, connections, library, name string) {
		_, _ = fmt.Fprintf(table, "%10s\t%8s\t%8s\t%8s\t%7s\t%6s\t%5s\t%s\t%s\n", commands, in, out, errors, loads, held, connections, library, name)
	}
	row("COMMANDS/S", "IN/S", "OUT/S", "ERRORS/S", "LOADS/S", "HELD/S", "CONNS", "LIBRARY", "APPLICATION")
	var notable []string
	for _, app := range apps {
		r := app.Rates
		row(count(r.Commands), size(int64(r.BytesIn)), size(int64(r.BytesOut)), count(r.Errors), count(r.Loads), count(r.Blocked+r.Delayed),
			strconv.Itoa(app.Connections), shorten(cmp.Or(app.Library, missing), widestClient), applicationName(app))
		for _, n := range app.Notable {
			line := fmt.Sprintf("  %s  %s: %s x%d, %s", n.At.Local().Format("15:04:05"), applicationName(app), strings.TrimSpace(n.Command+" "+n.Key), n.Count, n.Kind)
			if n.MS > 0 {
				line += fmt.Sprintf(", up to %.1f ms", n.MS)
			}
			notable = append(notable, line+"\n")
		}
	}
	if _ = table.Flush(); len(notable) > 0 { // into memory
		text.WriteString("\nSlow and dangerous commands, each with its latest time and key:\n" + strings.Join(notable, ""))
	}
}
