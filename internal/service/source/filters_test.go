package source

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"seawall/conf"
	"seawall/internal/base/glob"
	"seawall/internal/test/testenv"
)

func configWith(settings conf.Bloom) *conf.Config {
	cfg := conf.Default()
	cfg.Rules = []conf.Rule{conf.DefaultRule(glob.MustCompile("p:*")), conf.DefaultRule(glob.MustCompile("other:*"))}
	cfg.Rules[0].Bloom = &settings
	return cfg
}

func applied(t *testing.T, filters *Filters, cfg *conf.Config) *Filter {
	filters.Apply(cfg)
	testenv.Eventually(t, "the filter", func() bool { return filters.Status()[0].State == Ready })
	return filters.For(&cfg.Rules[0])
}

func TestAReloadKeepsTheFilterOfAnUnchangedSource(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	filters := NewFilters(slog.New(slog.DiscardHandler), nil)
	defer filters.Close()
	settings := conf.Bloom{File: writeFile(t, "1\n"), Prefix: "p:"}
	first := applied(t, filters, configWith(settings))

	settings.Refresh = time.Hour
	if applied(t, filters, configWith(settings)) != first {
		t.Error("a new refresh time replaced the filter")
	}
	settings.File = writeFile(t, "2\n")
	cfg := configWith(settings)
	if second := applied(t, filters, cfg); second.Admits([]byte("p:1")) || !second.Admits([]byte("p:2")) {
		t.Error("the new source is not in use")
	}
	if !first.Admits([]byte("p:3")) {
		t.Error("a filter that is no longer kept up still refuses keys")
	}
	if filters.For(&cfg.Rules[1]) != nil {
		t.Error("a rule without bloom has a filter")
	}
	cfg.Defences.Gate = false
	if filters.Apply(cfg); filters.For(&cfg.Rules[0]) != nil || len(filters.Status()) != 0 {
		t.Error("the filter outlived the gate")
	}
}

func TestKeysIDsAndMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	filters := NewFilters(slog.New(slog.DiscardHandler), registry)
	defer filters.Close()
	path, exported := writeFile(t, "1\n"), time.Unix(1_700_000_000, 0)
	if err := os.Chtimes(path, exported, exported); err != nil {
		t.Fatal(err)
	}
	filter := applied(t, filters, configWith(conf.Bloom{File: path, Prefix: "p:", Suffix: ":row"}))

	filter.Add([]byte("p:\xff\x00:row"))
	if err := filters.AddIDs("p:*", []string{"2"}); err != nil {
		t.Fatal(err)
	}
	if filters.AddIDs("other:*", []string{"3"}) == nil || filters.AddIDs("p:*", []string{"3", "1.2E+11"}) == nil {
		t.Error("AddIDs took a rule without a filter, or a rounded id")
	}
	for key, want := range map[string]bool{
		"p:1:row": true, "p:2:row": true, "p:\xff\x00:row": true, "p:3:row": false, "p:3:price": true, "q:3:row": true,
	} {
		if filter.Admits([]byte(key)) != want {
			t.Errorf("%q: admitted is %t", key, !want)
		}
	}
	key := []byte("p:2:row")
	if n := testing.AllocsPerRun(100, func() { filter.Add(key); filter.Admits(key) }); n != 0 {
		t.Errorf("%v allocations a command", n)
	}

	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	gauges := map[string]float64{}
	for _, family := range families {
		gauges[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
	}
	if len(gauges) != 8 || gauges["seawall_bloom_active"] != 1 || gauges["seawall_bloom_ids"] != 3 ||
		gauges["seawall_bloom_source_timestamp_seconds"] != float64(exported.Unix()) {
		t.Errorf("metrics: %v", gauges)
	}
}

func expectCheck(t *testing.T, settings conf.Bloom, want string) {
	t.Helper()
	problems := Check(t.Context(), configWith(settings))
	if want == "" && len(problems) > 0 || want != "" && (len(problems) != 1 || !strings.Contains(problems[0].Error(), want)) {
		t.Errorf("Check found %v, want %q", problems, want)
	}
}

func TestCheckReadsTheWholeFile(t *testing.T) {
	expectCheck(t, conf.Bloom{File: writeFile(t, numbers(1, 100))}, "")
	expectCheck(t, conf.Bloom{File: writeFile(t, numbers(1, 100)+"1,2\n")}, "line 101")
}
