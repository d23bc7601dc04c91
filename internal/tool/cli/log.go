package cli

import (
	"log/slog"
	"os"

	"seawall/conf"
)

// A logger writes to standard error, at a level that a reload can change.
type logger struct {
	*slog.Logger
	level slog.LevelVar
}

func newLogger(cfg *conf.Config) *logger {
	l := &logger{}
	options := &slog.HandlerOptions{Level: &l.level}
	if cfg.LogFormat == "json" {
		l.Logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
	} else {
		l.Logger = slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	l.apply(cfg)
	slog.SetDefault(l.Logger)
	return l
}

// apply takes the level from the settings, and reports their likely mistakes.
func (l *logger) apply(cfg *conf.Config) {
	_ = l.level.UnmarshalText([]byte(cfg.LogLevel)) // conf admits only slog's names
	for _, warning := range cfg.Warnings {
		l.Warn(warning)
	}
}
