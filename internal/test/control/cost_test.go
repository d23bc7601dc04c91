package control

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/fleet"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// BenchmarkFleetCost counts what 200 members cost a Redis that serves nothing else. Run it with -benchtime 1x.
func BenchmarkFleetCost(b *testing.B) {
	for _, size := range []workload{
		{name: "sidecar", applications: 2, families: 20, keys: 50, bigKeys: 5},
		{name: "full", applications: 50, families: 200, keys: 50, bigKeys: 50},
	} {
		b.Run(size.name, func(b *testing.B) { measureCost(b, size.summary(b), 200, 20*time.Second) })
	}
}

// workload is how many rows of each kind a member has to tell of.
type workload struct {
	name                                  string
	applications, families, keys, bigKeys int
}

// summary is that of a real proxy which has served the workload.
func (size workload) summary(b *testing.B) fleet.Summary {
	backend, rules := testenv.Redis(b).URL(), "cache: ['shop:*']"
	w := e2e.Start(b, backend, rules, e2e.EasilyHot)
	key := func(family, id int) string {
		return fmt.Sprintf("shop:%c%citems:%d", 'g'+family/20, 'g'+family%20, 1_000_003+id*7919)
	}
	conns := make([]*testenv.Conn, size.applications)
	for i := range conns {
		conns[i] = w.Dial()
		conns[i].Do("CLIENT", "SETNAME", "storefront-"+strconv.Itoa(i))
	}
	for i := range 10 * size.families {
		k := key(i/10, i)
		conns[i%len(conns)].Do("GET", k)
		conns[i%len(conns)].Pipeline(append([][]string{{"SET", k, "value", "EX", "600"}}, slices.Repeat([][]string{{"GET", k}}, 3)...)...)
	}
	for i := range size.bigKeys {
		conns[0].Do("SET", key(0, 10_000+i), strings.Repeat("v", 20_000+i*131))
	}
	for i := range 6 * size.keys {
		conns[i%len(conns)].Pipeline(slices.Repeat([][]string{{"GET", key(i/6/10, i/6)}}, 50+i%17)...)
	}
	totals := w.Totals()
	s := fleet.Summary{
		Host: "storefront-7d9c5b6f4-x2k8q", Listen: w.Addr, Version: "1.0.0", Started: time.Now(), Rules: fleet.RulesOf(e2e.Config(b, backend, rules)),
		Totals: api.NewTotals(&totals), Keys: w.HotKeys(), BigKeys: w.BigKeys(), Applications: w.Clients(), Families: w.Families(),
	}
	if len(s.Keys) < size.keys || len(s.BigKeys) < size.bigKeys || len(s.Applications) < size.applications || len(s.Families) < size.families {
		b.Fatalf("only %d keys, %d big keys, %d applications and %d families", len(s.Keys), len(s.BigKeys), len(s.Applications), len(s.Families))
	}
	_ = w.Stop()
	return s
}

func measureCost(b *testing.B, summary fleet.Summary, count int, span time.Duration) {
	redis := testenv.Redis(b)
	cfg, quiet := e2e.Config(b, redis.URL(), inFleet), slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var last *fleet.Member
	for i := range count {
		board := action.NewBoard(action.Options{Clock: clock.System{}, Log: quiet})
		if i < 3 {
			_, _ = board.Add(action.Order{Do: action.Block, Key: "report:*", For: time.Hour}, "127.0.0.1:1")
		}
		member := fleet.NewMember(fleet.Options{Config: func() *conf.Config { return cfg }, Board: board, Log: quiet, Summary: func() fleet.Summary {
			now := summary
			now.At = time.Now()
			return now
		}})
		running.Go(func() { member.Run(ctx) })
		testenv.Eventually(b, "a member to join", func() bool { return redis.Client.ZCard(ctx, fleet.KeyPrefix+"members").Val() > int64(i) })
		last = member
	}
	stat := func(field string) float64 { n, _ := strconv.ParseFloat(redis.Info("stats", field), 64); return n }
	commands, in, out, began := stat("total_commands_processed"), stat("total_net_input_bytes"), stat("total_net_output_bytes"), time.Now()
	time.Sleep(span)
	seconds := time.Since(began).Seconds()
	b.ReportMetric((stat("total_commands_processed")-commands)/seconds, "commands/s")
	b.ReportMetric((stat("total_net_input_bytes")-in)/seconds/1000, "KB-in/s")
	b.ReportMetric((stat("total_net_output_bytes")-out)/seconds/1000, "KB-out/s")
	connections, _ := strconv.ParseFloat(redis.Info("clients", "connected_clients"), 64)
	b.ReportMetric(connections-1, "connections")

	out = stat("total_net_output_bytes")
	if seen := len(last.View().Others) + 1; seen != count {
		b.Fatalf("%d members are seen", seen)
	}
	b.ReportMetric((stat("total_net_output_bytes")-out)/1000, "KB/view")
	var memory int64
	for _, key := range redis.Client.Keys(ctx, "*").Val() {
		memory += redis.Client.MemoryUsage(ctx, key, 0).Val()
	}
	b.ReportMetric(float64(memory)/1000, "KB-of-keys")
	b.ReportMetric(float64(redis.Client.StrLen(ctx, fleet.KeyPrefix+"summary:"+last.ID()).Val()), "B/summary")
	b.ReportMetric(0, "ns/op")
}
