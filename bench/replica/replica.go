// Package replica measures a working set that is several times the replica's size: the reads that still reach Redis,
// and the loads that an application makes while Redis is dead.
package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall/bench/load"
	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// Command holds the flags of `bench replica`.
type Command struct {
	Keys        int64         `default:"1000000" help:"Keys of 100 bytes, read by Zipf's law with exponent 0.99. One command in 20 is a write."`
	Size        string        `default:"64MB" help:"The replica's size."`
	Connections int           `default:"3" help:"Connections that fill the replica and measure it, each with 20 commands in flight."`
	Rate        float64       `default:"3000" help:"The application's requests a second."`
	Before      time.Duration `default:"30s" help:"How long it runs before Redis is killed."`
	Down        time.Duration `default:"10s" help:"How long it runs after that."`
	Writes      string        `default:"del" enum:"del,set" help:"What it does to the key of a row that has changed: del or set."`
}

// passes is the number of commands, for each key, that fill the replica; as many again are measured.
const passes = 8

type result struct {
	ReadsToRedis    float64      `json:"share_of_reads_that_reach_redis"`
	CommandsToRedis float64      `json:"reads_and_watches_for_each_read"`
	Direct          outage       `json:"outage_direct"`
	Seawall         outage       `json:"outage_through_seawall"`
	Targets         []rig.Target `json:"targets"`
}

// Run measures, and writes replica.json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	r, err := c.measure(ctx)
	if err != nil {
		return err
	}
	for _, target := range r.Targets {
		fmt.Fprintln(out.Terminal, target)
	}
	return rig.SaveJSON(out, "replica.json", r)
}

func (c *Command) measure(ctx context.Context) (r result, err error) {
	if c.Keys < 1000 || c.Rate < 20 || c.Down <= 0 || c.Connections < 1 {
		return r, errors.New("--keys must be at least 1000, --rate at least 20, and --down and --connections above 0")
	}
	w := load.Workload{Command: "mixed", Keys: "zipf", ValueSize: 100, Connections: c.Connections, Pipeline: 20, Population: c.Keys}
	err = testenv.Run(func(t testenv.T) {
		server := testenv.Redis(t)
		rig.Must(t, load.Fill(ctx, server.Addr, w))
		r.Direct = c.playOutage(ctx, t, w, server, server.Addr, 0)

		server.Restart()
		rig.Must(t, load.Fill(ctx, server.Addr, w))
		proxy := rig.StartSeawall(t, server.URL(), t.TempDir(), `{rules: [{match: "key:*"}], hot_keys: {replica_size: `+c.Size+`}}`)
		r.ReadsToRedis, r.CommandsToRedis = spare(ctx, t, w, server, proxy.Addr)
		r.Seawall = c.playOutage(ctx, t, w, server, proxy.Addr, c.Before)
	})
	r.judge()
	return r, err
}

// spare fills the replica, and then returns the commands that Redis runs for each read: GETs alone, and with PTTLs.
func spare(ctx context.Context, t testenv.T, w load.Workload, server *testenv.RedisServer, addr string) (gets, all float64) {
	generator, err := load.Dial(ctx, load.Server{Addr: addr}, w)
	rig.Must(t, err)
	defer generator.Close()
	commands := passes * int(w.KeyCount())
	rig.Must(t, generator.Send(commands))
	getsBefore, watchesBefore := server.Calls("get"), server.Calls("pttl")
	rig.Must(t, generator.Send(commands))
	reads := float64(commands) * float64(w.Pipeline-1) / float64(w.Pipeline)
	gets = float64(server.Calls("get")-getsBefore) / reads
	return gets, gets + float64(server.Calls("pttl")-watchesBefore)/reads
}

func (r *result) judge() {
	ratio := float64(r.Seawall.Loads) / float64(r.Direct.Loads)
	r.Targets = []rig.Target{{
		Claim:    "at most 25% of reads reach Redis",
		Measured: fmt.Sprintf("%.1f%%; %.1f%% with Seawall's own PTTLs", 100*r.ReadsToRedis, 100*r.CommandsToRedis),
		Met:      r.ReadsToRedis <= 0.25,
	}, {
		Claim:    "without Redis, at most a quarter of the direct loads",
		Measured: fmt.Sprintf("%d against %d, or %.3f; %d reads failed", r.Seawall.Loads, r.Direct.Loads, ratio, r.Seawall.Failed),
		Met:      ratio <= 0.25,
	}, {
		Claim:    "no failed read of a key with a copy",
		Measured: fmt.Sprintf("%d of %d reads of popular keys that had been read four times since their last write", r.Seawall.PopularFailed, r.Seawall.Popular),
		Met:      r.Seawall.Popular > 0 && r.Seawall.PopularFailed == 0,
	}}
}
