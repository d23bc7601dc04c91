package console

import (
	"context"
	"io"
	"net/url"
	"os"
	"strings"

	"seawall/conf"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/admin/suggest/apply"
)

// SuggestCommand prints rules for the families that behave as caches.
type SuggestCommand struct {
	Scope `embed:""`
	Apply string `placeholder:"FILE" predictor:"file" help:"Add the rules to this configuration file, after its own, in place of printing them."`
}

// Run prints YAML and nothing else, so that it can be sent to a file.
func (c *SuggestCommand) Run(ctx context.Context, cfg *conf.Config) error {
	return c.print(ctx, cfg, os.Stdout)
}

func (c *SuggestCommand) print(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	fleet, err := c.describe(ctx, cfg)
	if err != nil {
		return err
	}
	suggestions, err := get[api.Suggestions](ctx, cfg, "suggestions", c.query(url.Values{}))
	if err != nil {
		return err
	}
	if c.Apply != "" {
		return apply.AndReport(c.Apply, suggestions.YAML, out)
	}
	var comments strings.Builder
	for line := range strings.Lines(fleet) {
		comments.WriteString("# " + line)
	}
	_, err = io.WriteString(out, comments.String()+suggestions.YAML)
	return err
}
