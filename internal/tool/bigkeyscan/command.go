// Package bigkeyscan is `seawall bigkeys`: a throttled walk of the whole keyspace that finds the big keys which
// traffic has not revealed. It sends only commands whose cost does not grow with the size of a key.
package bigkeyscan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"seawall/conf"
	"seawall/internal/base/glob"
	"seawall/internal/service/control"
)

// maxTop bounds the report, and with it the scan's memory.
const maxTop = 100_000

var errInterrupted = errors.New("the scan was interrupted, so it is incomplete")

// Command holds the flags of `seawall bigkeys`.
type Command struct {
	Match string `default:"*" placeholder:"GLOB" help:"Measure only the keys that match."`
	Rate  int    `default:"10000" help:"Keys to visit a second, on each primary."`
	Top   int    `default:"50" help:"How many of the biggest keys to report."`
	JSON  bool   `name:"json" help:"Print a JSON array instead of a table."`
}

// Run scans the backend and prints the report. After an error or an interrupt it prints what it had found.
func (c *Command) Run(ctx context.Context, cfg *conf.Config) error {
	return c.run(ctx, cfg, os.Stdout, os.Stderr, term.IsTerminal(int(os.Stderr.Fd())))
}

func (c *Command) run(ctx context.Context, cfg *conf.Config, stdout, stderr io.Writer, showProgress bool) error {
	if c.Rate < 1 {
		return fmt.Errorf("--rate is %d; it must be at least 1", c.Rate)
	}
	if c.Top < 1 || c.Top > maxTop {
		return fmt.Errorf("--top is %d; it must be from 1 to %d", c.Top, maxTop)
	}
	if _, err := glob.Compile(c.Match); err != nil {
		return fmt.Errorf("--match: %w", err)
	}
	client, err := control.Open(ctx, cfg.Backend)
	if err != nil {
		return err
	}
	defer client.Close()

	found := newFindings(cfg.BigKeys, c.Top)
	bar := progressbar.NewOptions64(0, progressbar.OptionSetWriter(stderr), progressbar.OptionSetDescription("scanning"),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetVisibility(showProgress))
	scanErr := client.EachPrimary(ctx, func(ctx context.Context, addr string, node *redis.Client) error {
		conn := node.Conn()
		defer conn.Close()
		if err := newScanner(c, conn, addr, found, bar).scanNode(ctx, cfg.Backend.DB); err != nil {
			return fmt.Errorf("the scan of %s is incomplete: %w", addr, err)
		}
		return nil
	})
	_ = bar.Finish()
	if scanErr != nil && ctx.Err() != nil {
		scanErr = errInterrupted
	}
	if scanErr != nil && found.measured == 0 {
		return scanErr
	}

	write := writeTable
	if c.JSON {
		write = writeJSON
	}
	return errors.Join(scanErr, write(stdout, found.worst()), found.writeSummary(stderr))
}
