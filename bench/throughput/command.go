// Package throughput measures Seawall beside direct Redis and other proxies. Each proxy has core 1 to itself, and
// Redis shares core 0 with the load. Rounds are interleaved, so that a noisy spell touches every contender alike.
package throughput

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"seawall/bench/load"
	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// warmUp lets a proxy open its links and notice the hot keys.
const warmUp = 500 * time.Millisecond

// Command holds the flags of `bench throughput`.
type Command struct {
	Full      bool          `help:"Run all 98 workloads, not the usual 15."`
	Only      []string      `placeholder:"WORDS" help:"Run the workloads, of all 98, whose names have all these words, as in 'get 100B c50'. Commas separate alternatives."`
	Rounds    int           `default:"15" help:"Rounds of each workload; the report gives medians."`
	Length    time.Duration `default:"500ms" help:"Length of one contender's turn."`
	RoundTrip time.Duration `help:"A delay between Redis and everything else. Its relay shares the load's core, so use few connections."`
	Variants  bool          `help:"Also run Seawall behind TLS, and with 1,000 rules."`
	Predixy   string        `env:"PREDIXY" type:"existingfile" help:"A predixy binary to compare with too."`
}

// Run measures the workloads, printing each as it ends, and writes throughput.txt and .json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	workloads, err := c.choose()
	if err != nil {
		return err
	}
	if runtime.NumCPU() < 2 {
		return fmt.Errorf("this needs cores %s and %s, and has only one", loadCore, proxyCore)
	}
	var results []result
	var table strings.Builder
	err = testenv.Run(func(t testenv.T) {
		testenv.Binary(t) // while the compiler still has every core
		pinSelf(t)
		lineUp := newLineUp(t, c.RoundTrip) // Redis inherits the pinning
		server, contenders := lineUp.redis, lineUp.usual(c.Predixy)
		if c.Variants {
			contenders = append(contenders, lineUp.variants()...)
		}
		table.WriteString(header)
		fmt.Fprint(out.Terminal, header)
		for _, w := range workloads {
			rig.Must(t, server.Client.FlushAll(ctx).Err())
			rig.Must(t, load.Fill(ctx, server.Addr, w))
			r := c.measure(ctx, t, w, contenders)
			results = append(results, r)
			table.WriteString(r.rows())
			fmt.Fprint(out.Terminal, r.rows())
		}
	})
	if err != nil {
		return err
	}
	if err := out.Save("throughput.txt", []byte(table.String())); err != nil {
		return err
	}
	return rig.SaveJSON(out, "throughput.json", results)
}

func pinSelf(t testenv.T) {
	taskset := testenv.Program(t, "taskset", "util-linux")
	if text, err := exec.Command(taskset, "--all-tasks", "--cpu-list", "--pid", loadCore, strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		t.Fatalf("pin the load to core %s: %v: %s", loadCore, err, text)
	}
	runtime.GOMAXPROCS(1)
}

func (c *Command) measure(ctx context.Context, t testenv.T, w load.Workload, contenders []contender) result {
	turns := make([][]figures, len(contenders))
	for _, who := range contenders {
		if who.copies && w.Command == "get" {
			rig.Must(t, fillReplica(ctx, w, who))
		}
	}
	for round := range c.Rounds {
		for n := range contenders {
			i := (n + round) % len(contenders) // nobody always goes first
			f, err := c.turn(ctx, t, w, contenders[i])
			if err != nil {
				t.Fatalf("%s through %s: %v", w, contenders[i].name, err)
			}
			turns[i] = append(turns[i], f)
		}
	}
	return summarise(w, contenders, turns)
}

func (c *Command) turn(ctx context.Context, t testenv.T, w load.Workload, who contender) (figures, error) {
	generator, err := load.Dial(ctx, who.server, w)
	if err != nil {
		return figures{}, err
	}
	defer generator.Close()
	if _, err := generator.Run(warmUp); err != nil {
		return figures{}, err
	}
	before := who.cpu(t)
	run, err := generator.Run(c.Length)
	if err != nil {
		return figures{}, err
	}
	return figures{
		PerSecond: float64(run.Commands) / run.Elapsed.Seconds(),
		P50:       rig.Milliseconds(run.P50),
		P99:       rig.Milliseconds(run.P99),
		CPU:       float64((who.cpu(t) - before).Microseconds()) / float64(run.Commands),
	}, nil
}

// fillReplica reads each key about 15 times, which a turn on one connection would not.
func fillReplica(ctx context.Context, w load.Workload, who contender) error {
	w.Connections, w.Pipeline = 50, 16
	generator, err := load.Dial(ctx, who.server, w)
	if err != nil {
		return err
	}
	defer generator.Close()
	return generator.Send(15 * int(w.KeyCount()))
}
