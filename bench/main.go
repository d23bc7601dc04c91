// Bench measures Seawall as its own process, against real servers on loopback. Run it from the checkout, on Linux.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"seawall/bench/apps"
	"seawall/bench/races"
	"seawall/bench/replica"
	"seawall/bench/rig"
	"seawall/bench/roundtrips"
	"seawall/bench/scenario"
	"seawall/bench/soak"
	"seawall/bench/throughput"
	"seawall/bench/trace"
)

type commandLine struct {
	Out        string             `default:"bench/out" help:"Directory for the result files."`
	Apps       apps.Command       `cmd:"" help:"Count the database queries of applications on real frameworks, directly and through Seawall."`
	Scenarios  scenario.Command   `cmd:"" help:"Count database queries during cache failures: direct, with defences in the application, and through Seawall."`
	Throughput throughput.Command `cmd:"" help:"Compare speed with direct Redis, twemproxy, HAProxy and predixy."`
	Replica    replica.Command    `cmd:"" help:"Count what a working set larger than the replica costs Redis, and the database when Redis is killed."`
	Races      races.Command      `cmd:"" help:"Count the old rows that stay cached when refills race updates, with and without delete_again."`
	Roundtrips roundtrips.Command `cmd:"" help:"Count the round trips of each kind of command to a distant Redis, directly and through Seawall."`
	Trace      trace.Command      `cmd:"" help:"Replay a file of keys, and count what Redis has to do directly and through Seawall."`
	Soak       soak.Command       `cmd:"" help:"Watch memory, goroutines and descriptors under a long mixed load."`
}

func main() {
	logging.Disable() // go-redis would print the errors of the staged outage
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var line commandLine
	parsed := kong.Parse(&line, kong.Name("bench"), kong.UsageOnError(), kong.BindTo(ctx, (*context.Context)(nil)))
	parsed.FatalIfErrorf(parsed.Run(rig.Output{Dir: line.Out, Terminal: os.Stdout}))
}
