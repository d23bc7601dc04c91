// Package cli is the command line, and the place where the parts of a running Seawall are put together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"seawall/conf"
	"seawall/internal/tool/bigkeyscan"
	"seawall/internal/tool/check"
	"seawall/internal/tool/console"
	"seawall/internal/tool/demo"
	"seawall/internal/tool/warm"
)

const description = `Seawall is a Redis proxy that keeps cache failures from reaching your database.
Point the application at it in place of Redis.

Examples:

	seawall demo
	seawall --backend redis://127.0.0.1:6379 --cache 'product:*'
	seawall --cache 'shop:*' --except 'shop:lock:*' --shadow
	seawall --backend redis+sentinel://10.0.0.1:26379,10.0.0.2:26379/main
	seawall check --config seawall.yaml
	seawall explain product:42
	seawall limit --client report-job --per-second 100 --for 5m

Flags override SEAWALL_* variables, which override the file. docs/settings.md lists them all.`

// commands is the grammar. A command's Run takes what it needs of context.Context, *conf.Config and conf.Sources.
type commands struct {
	Settings    flags            `embed:"" group:"Settings:"`
	ShowVersion kong.VersionFlag `name:"version" help:"Print the version."`

	Serve      serveCommand           `cmd:"" default:"1" help:"Run the proxy. This is the default."`
	Demo       demo.Command           `cmd:"" help:"Play a stampede and other failures with and without Seawall. Needs nothing installed."`
	Check      check.Command          `cmd:"" help:"Try the settings against the backend, and say what will work."`
	Top        console.TopCommand     `cmd:"" help:"Show a running Seawall's hot keys."`
	Clients    console.ClientsCommand `cmd:"" help:"Show the applications that use a running Seawall, busiest first."`
	Block      console.BlockCommand   `cmd:"" help:"Refuse the commands of a client, on a key or of a name, for a while."`
	Limit      console.LimitCommand   `cmd:"" help:"Slow such commands to a rate, for a while."`
	Pin        console.PinCommand     `cmd:"" help:"Declare a key for a while, so that copies answer its reads."`
	Evict      console.EvictCommand   `cmd:"" help:"Drop Seawall's copies of a key. Redis keeps it."`
	Actions    console.ActionsCommand `cmd:"" help:"List the actions in force, or undo one."`
	Explain    console.ExplainCommand `cmd:"" help:"Say what a running Seawall does to a key, and why."`
	Suggest    console.SuggestCommand `cmd:"" help:"Print rules for the caches that a running Seawall has seen."`
	Bigkeys    bigkeyscan.Command     `cmd:"" help:"Scan the backend for big keys."`
	Warm       warm.Command           `cmd:"" help:"Fill the cache from an SQL query, or from a file: CSV, JSON Lines or a database's export."`
	Version    versionCommand         `cmd:"" help:"Print the version."`
	Completion completionCommand      `cmd:"" help:"Print the completion script for bash, zsh or fish."`
}

const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the command that args name, and returns the exit status.
func Main(args []string) int {
	var grammar commands
	parser := newParser(&grammar)
	completeAndExit(parser)
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	command, err := parser.Parse(args)
	if err != nil {
		printError(usageError(err))
		return exitUsage
	}

	ctx, stop := untilSignal()
	defer stop()
	sources := grammar.Settings.sources(os.Environ())
	command.BindTo(ctx, (*context.Context)(nil))
	var loadErr error
	err = command.BindSingletonProvider(func() (cfg *conf.Config, _ error) {
		cfg, loadErr = sources.Load()
		return cfg, loadErr
	})
	if err == nil {
		err = command.Run(sources)
	}
	if loadErr != nil {
		err = loadErr // without kong's words about the function that wanted it
	}
	if err != nil {
		printError(err)
		return exitFailure
	}
	return 0
}

// untilSignal returns a context that ends at the first SIGINT or SIGTERM. By then a second one ends the process.
func untilSignal() (context.Context, context.CancelFunc) {
	signalled, stopCatching := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(signalled, func() {
		stopCatching()
		cancel()
	})
	return ctx, stopCatching
}

func newParser(grammar *commands) *kong.Kong {
	return kong.Must(grammar, kong.Name("seawall"), kong.Description(description),
		kong.Vars{"version": versionLine()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 120}))
}

// usageError masks passwords, since kong quotes what it does not understand.
func usageError(err error) error {
	message := err.Error()
	if at := strings.LastIndexByte(message, '@'); at >= 0 {
		start := strings.LastIndexByte(message[:at], ' ') + 1
		if scheme := strings.Index(message[:at], "://"); scheme >= 0 {
			start = scheme + len("://")
		}
		message = message[:start] + "***" + message[at:]
	}
	if strings.HasPrefix(message, "unexpected argument") && !strings.Contains(message, "did you mean") {
		message += "; a file goes after --config, Redis's address after --backend, each glob in quotes after a --cache of its own, " +
			"and a switch takes no value"
	}
	return errors.New(message + "\nsee seawall --help")
}

func printError(err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "seawall:", line)
	}
}
