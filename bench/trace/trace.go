// Package trace replays a file of keys as an application's reads, and counts what Redis has to do for them.
package trace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// Command holds the flags of `bench trace`.
type Command struct {
	File      *os.File      `arg:"" help:"The trace, or - for standard input. Unpack it first, as in: xzcat FILE | bench trace -"`
	Format    string        `default:"text" enum:"text,int32" help:"text has a read on each line; int32 has each as four bytes, big-endian."`
	Column    int           `help:"The key's column, from 1, where commas, semicolons or blanks part a line."`
	Header    bool          `help:"Skip the first line."`
	ValueSize int           `default:"1000" help:"Bytes that are stored after each miss."`
	Size      string        `default:"64MB" help:"The replica's size."`
	RoundTrip time.Duration `help:"A delay between Redis and everything else."`
}

// result is one replay.
type result struct {
	Reads       int     `json:"reads"`
	Misses      int     `json:"misses"`
	HitsAtRedis int     `json:"hits_that_redis_served"`
	Commands    int     `json:"commands_at_redis"` // Seawall's own too
	Seconds     float64 `json:"seconds"`
}

// Run replays the trace directly and through Seawall, and writes trace.json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	if c.ValueSize < 1 || c.Column < 0 {
		return errors.New("--value-size and --column must be above 0")
	}
	keys, err := c.read(c.File)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File.Name(), err)
	}
	results := map[string]result{}
	fmt.Fprintf(out.Terminal, "%-8s %10s %10s %14s %18s %8s\n", "", "READS", "MISSES", "HITS AT REDIS", "COMMANDS AT REDIS", "SECONDS")
	for _, name := range []string{"direct", "Seawall"} {
		if err := testenv.Run(func(t testenv.T) { results[name] = c.replay(ctx, t, keys, name != "direct") }); err != nil {
			return err
		}
		r := results[name]
		share := 100 * float64(r.HitsAtRedis) / float64(max(r.Reads-r.Misses, 1))
		fmt.Fprintf(out.Terminal, "%-8s %10d %10d %13.1f%% %18d %8.1f\n", name, r.Reads, r.Misses, share, r.Commands, r.Seconds)
	}
	return rig.SaveJSON(out, "trace.json", results)
}

// replay reads each key in turn, and refills it after a miss.
func (c *Command) replay(ctx context.Context, t testenv.T, keys []string, proxied bool) result {
	server := testenv.Redis(t)
	addr := server.Addr
	if c.RoundTrip > 0 {
		addr = rig.Delay(t, addr, c.RoundTrip)
	}
	if proxied {
		addr = rig.StartSeawall(t, "redis://"+addr, t.TempDir(), `{rules: [{match: "product:*"}], hot_keys: {replica_size: `+c.Size+`}}`).Addr
	}
	commands := func() int {
		count, err := strconv.Atoi(server.Info("stats", "total_commands_processed"))
		rig.Must(t, err)
		return count
	}
	// Numbers stand for the keys, since a name such as lock:1 would keep its key from being cached.
	numbers, value := map[string]int{}, strings.Repeat("x", c.ValueSize)
	conn, r, before, began := testenv.Dial(t, addr), result{Reads: len(keys)}, commands(), time.Now()
	for _, name := range keys {
		rig.Must(t, ctx.Err())
		if numbers[name] == 0 {
			numbers[name] = len(numbers) + 1
		}
		key := "product:" + strconv.Itoa(numbers[name])
		if reply := conn.Do("GET", key); reply.IsError() {
			t.Fatalf("GET %s: %s", key, reply)
		} else if reply.Text != value {
			r.Misses++
			conn.Do("SET", key, value, "EX", "3600")
		}
	}
	r.Seconds, r.Commands, r.HitsAtRedis = time.Since(began).Seconds(), commands()-before, server.Calls("get")-r.Misses
	return r
}
