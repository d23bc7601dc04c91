package console

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/url"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

const (
	// The alternate screen, without a cursor or line wrapping; and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"

	trendColumns = 8
	widestClient = 32
	// otherColumns is the usual width of all but the key.
	otherColumns = 80
	narrowestKey = 24
)

// TopCommand shows the hot keys of a running Seawall.
type TopCommand struct {
	Limit uint `short:"n" default:"20" placeholder:"N" help:"Show at most this many keys (default: 20)."`
	Once  bool `help:"Print one table and exit, as it does when the output is not a terminal."`
	Scope `embed:""`
}

// Run redraws the table each second until ctx ends.
func (c *TopCommand) Run(ctx context.Context, cfg *conf.Config) error {
	screen := int(os.Stdout.Fd())
	if c.Once || !term.IsTerminal(screen) {
		return c.print(ctx, cfg, os.Stdout)
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	return c.follow(ctx, cfg, os.Stdout, ticker.C, func() (int, int, error) { return term.GetSize(screen) })
}

func (c *TopCommand) print(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	view := topView{cfg: cfg, limit: c.Limit, scope: c.Scope}
	if err := view.refresh(ctx); err != nil {
		return err
	}
	_, err := io.WriteString(out, view.render(math.MaxInt))
	return err
}

// follow fails only if the first refresh does: a Seawall that restarts later is waited for.
func (c *TopCommand) follow(ctx context.Context, cfg *conf.Config, out io.Writer, ticks <-chan time.Time, screenSize func() (width, height int, err error)) error {
	view := topView{cfg: cfg, limit: c.Limit, scope: c.Scope}
	problem := view.refresh(ctx)
	if problem != nil {
		return problem
	}
	_, _ = io.WriteString(out, enterScreen)
	defer func() { _, _ = io.WriteString(out, leaveScreen) }()

	for {
		width, height, err := screenSize()
		if err != nil {
			return fmt.Errorf("reading the terminal's size: %w", err)
		}
		text := view.render(max(width-otherColumns, narrowestKey))
		if problem != nil {
			text = fmt.Sprintf("Disconnected: %v\nTrying again each second. Ctrl-C quits.", problem)
		}
		lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
		if height > 0 { // a serial line reports no size
			lines = lines[:min(len(lines), height)]
		}
		if _, err := io.WriteString(out, home+strings.Join(lines, clearLine+"\n")+clearBelow); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			problem = view.refresh(ctx)
		}
	}
}

type topView struct {
	cfg      *conf.Config
	limit    uint
	scope    Scope
	fleet    string
	overview api.Overview
	keys     []api.HotKey
}

func (v *topView) refresh(ctx context.Context) (err error) {
	if v.fleet, err = v.scope.describe(ctx, v.cfg); err != nil {
		return err
	}
	if v.overview, err = get[api.Overview](ctx, v.cfg, "overview", v.scope.query(url.Values{"limit": {"1"}})); err != nil {
		return err
	}
	v.keys, err = get[[]api.HotKey](ctx, v.cfg, "hotkeys", v.scope.query(url.Values{"limit": {strconv.FormatUint(uint64(v.limit), 10)}}))
	return err
}

func (v *topView) render(keyWidth int) string {
	var text strings.Builder
	text.WriteString(v.fleet)
	v.summarise(&text)
	if v.overview.HotKeys == 0 && len(v.keys) == 0 {
		fmt.Fprintf(&text, "No key is hot. A key is hot from %d commands a second.\n", v.overview.Limits.HotReads)
		return text.String()
	}

	// The key comes last, where wide characters cannot shift another column.
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(reads, writes, local, size, trend, client, key string) {
		_, _ = fmt.Fprintf(table, "%7s\t%8s\t%5s\t%8s\t%s\t%s\t%s\n", reads, writes, local, size, trend, client, key)
	}
	row("READS/S", "WRITES/S", "LOCAL", "SIZE", "TREND", "TOP CLIENT", "KEY")
	for _, key := range v.keys {
		name, client := shorten(keyName(key.Key), keyWidth), missing
		if key.DB > 0 {
			name += fmt.Sprintf(" (db %d)", key.DB)
		}
		if len(key.Clients) > 0 {
			client = shorten(describeClient(key.Clients[0]), widestClient)
		}
		row(count(key.Reads), count(key.Writes), localShare(key), size(key.Bytes), sparkline(key.Trend, trendColumns), client, name)
	}
	_ = table.Flush() // into memory
	return text.String()
}

func (v *topView) summarise(text *strings.Builder) {
	var now api.Sample
	if samples := v.overview.Samples; len(samples) > 0 {
		now = samples[len(samples)-1]
	}
	var avoided float64
	for _, rate := range now.Avoided {
		avoided += rate
	}
	mode, verb := "", "avoided"
	if v.overview.Shadow {
		mode, verb = " in shadow mode", "would have been avoided"
	}
	stages := v.overview.Stages
	fmt.Fprintf(text, "Seawall %s%s: %s requests/s, hit rate %s, clients %d\n", v.overview.Version, mode, count(now.Requests), share(now.Hits, now.Hits+now.Misses), now.Clients)
	fmt.Fprintf(text, "Database loads: %s/s, %s/s %s\n", count(now.Loads), count(avoided), verb)
	fmt.Fprintf(text, "p99: Seawall %s, Redis %s, database %s\n", describeStage(stages.Proxy), describeStage(stages.Redis), describeStage(stages.Database))
	for _, problem := range problems(v.overview) {
		text.WriteString(problem + "\n")
	}
	text.WriteString("\n")
}

// problems are what the dashboard shows in its headline and banners.
func problems(overview api.Overview) (lines []string) {
	if len(overview.Backend.Nodes) == 0 {
		lines = append(lines, "No Redis primary is known. Seawall's log says why.")
	}
	for _, node := range overview.Backend.Nodes {
		switch {
		case !node.Up:
			lines = append(lines, fmt.Sprintf("Redis at %s is DOWN: %s", node.Addr, node.Problem))
		case node.SilentSeconds > 0:
			lines = append(lines, fmt.Sprintf("Redis at %s has not answered for %.0f s.", node.Addr, node.SilentSeconds))
		case node.Refusal != "":
			lines = append(lines, fmt.Sprintf("Redis at %s refuses writes with %s.", node.Addr, node.Refusal))
		}
	}
	for _, alarm := range overview.Alarms {
		switch alarm.Kind {
		case api.AlarmErrors:
			lines = append(lines, fmt.Sprintf("Clients are getting %s errors a second.", count(alarm.Rate)))
		case api.AlarmLoads:
			lines = append(lines, fmt.Sprintf("%s misses a second are reaching the database.", count(alarm.Rate)))
		}
	}
	if overview.ReloadProblem != "" {
		lines = append(lines, "The last reload failed: "+overview.ReloadProblem)
	}
	if len(overview.NeedsRestart) > 0 {
		lines = append(lines, "A restart is needed for: "+strings.Join(overview.NeedsRestart, ", "))
	}
	if overview.Draining {
		lines = append(lines, "Seawall is shutting down.")
	}
	return lines
}
