package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

// Selectors choose commands. Those that are given must all match.
type Selectors struct {
	Key     string `placeholder:"GLOB" help:"Commands with a key that matches."`
	Client  string `placeholder:"NAME" help:"Commands from the clients with this name, or on this host. NAME@HOST needs both, and @HOST is the host's unnamed clients."`
	Command string `placeholder:"NAME" help:"This command, such as KEYS or 'CONFIG SET'."`
}

// Span is how long an action lasts.
type Span struct {
	For string `default:"10m" placeholder:"TIME" help:"End by itself after this long, at most 24h (default: 10m)."`
}

// Confirmation is how an action gets from its preview into force.
type Confirmation struct {
	Yes    bool `short:"y" xor:"confirm" help:"Do not ask. Nothing is asked either when the input is not a terminal."`
	DryRun bool `xor:"confirm" help:"Only show what it would match."`
}

// BlockCommand refuses commands for a while.
type BlockCommand struct {
	Selectors    `embed:""`
	Span         `embed:""`
	Confirmation `embed:""`
}

// Run previews the action and puts it in force.
func (c *BlockCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.order(ctx, cfg, api.Order{Do: "block", Key: c.Key, Client: c.Client, Command: c.Command, For: c.For}, terminal(), os.Stdout)
}

// LimitCommand slows commands for a while.
type LimitCommand struct {
	PerSecond    int `required:"" placeholder:"N" help:"Let this many through each second, on each proxy."`
	Selectors    `embed:""`
	Span         `embed:""`
	Confirmation `embed:""`
}

// Run previews the action and puts it in force.
func (c *LimitCommand) Run(ctx context.Context, cfg *conf.Config) error {
	order := api.Order{Do: "limit", Key: c.Key, Client: c.Client, Command: c.Command, PerSecond: c.PerSecond, For: c.For}
	return c.order(ctx, cfg, order, terminal(), os.Stdout)
}

// Keys are those of a pin or an eviction.
type Keys struct {
	Glob string `arg:"" optional:"" help:"A key, or a glob in quotes."`
	Key  string `placeholder:"GLOB" help:"The same, as block and limit take it."`
}

// Validate implements kong's hook.
func (k *Keys) Validate() error {
	if (k.Glob == "") == (k.Key == "") {
		return errors.New("give one key or glob")
	}
	return nil
}

// PinCommand has keys served from copies for a while.
type PinCommand struct {
	Keys         `embed:""`
	Span         `embed:""`
	Confirmation `embed:""`
}

// Run previews the action and puts it in force.
func (c *PinCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.order(ctx, cfg, api.Order{Do: "pin", Key: c.Glob + c.Key, For: c.For}, terminal(), os.Stdout)
}

// EvictCommand drops the copies of keys.
type EvictCommand struct {
	Keys         `embed:""`
	Confirmation `embed:""`
}

// Run previews the action and carries it out.
func (c *EvictCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.order(ctx, cfg, api.Order{Do: "evict", Key: c.Glob + c.Key}, terminal(), os.Stdout)
}

// terminal returns the input if somebody can answer there, and else nil.
func terminal() io.Reader {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return os.Stdin
	}
	return nil
}

var errNoToken = errors.New("an action always needs admin_token: give this command the proxy's --config, or set SEAWALL_ADMIN_TOKEN")

func (c Confirmation) order(ctx context.Context, cfg *conf.Config, order api.Order, answers io.Reader, out io.Writer) error {
	if cfg.AdminToken == "" && !c.DryRun {
		return errNoToken
	}
	preview, err := call[api.Preview](ctx, cfg, http.MethodPost, "actions/preview", nil, &order)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, describePreview(preview)); err != nil || c.DryRun {
		return err
	}
	if !c.Yes && answers != nil && !confirmed(ctx, answers, out) {
		return errors.New("nothing was done")
	}
	added, err := call[api.Action](ctx, cfg, http.MethodPost, "actions", nil, &order)
	switch {
	case err != nil:
	case added.Do == "evict":
		_, err = fmt.Fprintf(out, "Keys whose copies this proxy dropped: %d.\n", added.Matched)
	default:
		_, err = fmt.Fprintf(out, "In force until %s. To end it sooner: seawall actions --undo %s\n", added.Until.Local().Format(time.DateTime), added.ID)
	}
	return err
}

func confirmed(ctx context.Context, answers io.Reader, out io.Writer) bool {
	_, _ = io.WriteString(out, "Go ahead? [y/N] ")
	answer := make(chan string, 1)
	go func() { // so that Ctrl-C is heard
		line, _ := bufio.NewReader(answers).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return false
	case word := <-answer:
		return word == "y" || word == "yes"
	}
}

var warnings = map[string]string{
	api.WarnNothing:    "It matched nothing while traffic was watched.",
	api.WarnMost:       "It matches most of this proxy's commands.",
	api.WarnLower:      "A lower limit also applies to these commands. To raise their rate, undo that one.",
	api.WarnReplaces:   "It replaces the limit that is in force for the same commands.",
	api.WarnDeclares:   "It declares keys as cache that no rule does. Never pin a lock, a counter or a login.",
	api.WarnStaysExact: "Some of the keys are excepted by a rule, or are state. They get no copy.",
	api.WarnWritten:    "The keys are written often, so copies will answer few reads.",
	api.WarnShadow:     "In shadow mode no copy is served.",
}

func describePreview(p api.Preview) string {
	var text strings.Builder
	where := "this proxy"
	if p.Members > 1 {
		where = fmt.Sprintf("%d proxies", p.Members)
	}
	fmt.Fprintf(&text, "This would %s, on %s.\n", describeAction(p.Action), where)
	fmt.Fprintf(&text, "Here it matches %s commands a second, %s of all.\n", count(p.PerSecond), share(p.Share, 1))
	rated := func(m api.NameMatches) string { return fmt.Sprintf("%s (%s/s)", m.Name, count(m.PerSecond)) }
	list := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&text, "  %-10s%s\n", title, strings.Join(items, ", "))
		}
	}
	clients := api.Map(p.Clients, describeClient)
	if p.MoreClients > 0 {
		clients = append(clients, fmt.Sprintf("and %d more", p.MoreClients))
	}
	list("clients", clients)
	list("commands", api.Map(p.Commands, rated))
	list("keys", api.Map(p.Keys, rated))
	if p.Copies > 0 {
		list("copies", []string{count(float64(p.Copies))})
	}
	for _, code := range p.Warnings {
		text.WriteString(warnings[code] + "\n")
	}
	return text.String()
}

func describeAction(a api.Action) string {
	words := []string{a.Do}
	for _, selector := range [][2]string{{"command", a.Command}, {"client", a.Client}, {"key", a.Key}} {
		if selector[1] != "" {
			words = append(words, selector[0], selector[1])
		}
	}
	if a.PerSecond > 0 {
		words = append(words, fmt.Sprintf("to %d a second", a.PerSecond))
	}
	return strings.Join(words, " ")
}

// ActionsCommand lists the actions in force, or undoes some.
type ActionsCommand struct {
	Undo []string `placeholder:"ID" help:"End this action now. Repeatable."`
}

// Run prints one table, or a line for each action that it undoes.
func (c *ActionsCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.print(ctx, cfg, os.Stdout)
}

func (c *ActionsCommand) print(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	if len(c.Undo) > 0 {
		return c.undo(ctx, cfg, out)
	}
	actions, err := get[[]api.Action](ctx, cfg, "actions", nil)
	if err != nil {
		return err
	}
	ended, err := get[[]api.Action](ctx, cfg, "actions/ended", nil)
	if err != nil {
		return err
	}
	for _, a := range ended {
		if a.Elsewhere {
			_, _ = fmt.Fprintf(out, "Undone here, but still in force on the other proxies until Redis accepts writes: %s (%s)\n", describeAction(a), a.ID)
		}
	}
	if len(actions) == 0 {
		_, err = io.WriteString(out, "No action is in force on this proxy.\n")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tLEFT\tMATCHED\tREFUSED\tWHERE\tBY\tACTION")
	for _, a := range actions {
		where := "fleet"
		if a.Local {
			where = "here"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\t%s\t%s\n", a.ID, time.Duration(a.Seconds)*time.Second, a.Matched, a.Refused, where, a.By, describeAction(a))
	}
	return table.Flush()
}

func (c *ActionsCommand) undo(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	if cfg.AdminToken == "" {
		return errNoToken
	}
	for _, id := range c.Undo {
		undone, err := call[api.Action](ctx, cfg, http.MethodDelete, "actions/"+id, nil, nil)
		if err != nil {
			return err
		}
		text := "Undone: " + describeAction(undone) + "\n"
		if undone.Elsewhere {
			text += "The other proxies follow within a second, unless Redis refuses writes. To check: seawall actions\n"
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
	}
	return nil
}
