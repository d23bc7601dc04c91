package admin_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/internal/base/status"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/source"
	"seawall/internal/service/source/binlog"
	"seawall/internal/test/testenv"
)

const docs = "../../../docs/"

func TestMetricsCarryTheTotalsAndNoKey(t *testing.T) {
	proxy := admintest.Busy(testenv.Redis(t))
	proxy.Change(func(s *admintest.Snapshot) {
		s.Totals.FillTime = status.Histogram{Counts: [len(status.Bounds) + 1]uint64{0: 1, 6: 2, len(status.Bounds): 4}, Sum: 40 * time.Second}
	})
	p := serve(t, admin.Options{Source: proxy, Version: "1.2.3"})
	scrape := p.get("/metrics")
	for _, line := range []string{
		`seawall_commands_total{command="get"} 900`,
		`seawall_database_loads_total 25`,
		`seawall_database_loads_avoided_total{defence="gate"} 15`,
		`seawall_database_loads_avoided_total{defence="lease"} 60`,
		`seawall_defence_outcomes_total{defence="lease",outcome="led"} 25`,
		`seawall_defence_outcomes_total{defence="outage",outcome="failed"} 0`,
		`seawall_fill_duration_seconds_bucket{le="0.0005"} 1`,
		`seawall_fill_duration_seconds_bucket{le="5"} 3`,
		`seawall_fill_duration_seconds_bucket{le="+Inf"} 7`,
		`seawall_fill_duration_seconds_sum 40`,
		`seawall_client_refusals_total{reason="too_many_clients"} 2`,
		`seawall_backend_connections{kind="shared"} 2`,
		`seawall_node_up{node="` + proxy.Backend().Nodes[0].Addr + `"} 1`,
		`seawall_hot_keys 2`,
	} {
		p.expect(scrape, http.StatusOK, "\n"+line+"\n")
	}
	p.expect(scrape, http.StatusOK, `version="1.2.3"`)
	for _, name := range []string{"product", "session:", "feed", "onerror", "storefront"} {
		if strings.Contains(scrape.body, name) {
			t.Errorf("%q is in the metrics", name)
		}
	}
}

// scrapeAll returns the metrics of a proxy in which every optional part is at work.
func scrapeAll(t *testing.T) string {
	ids := filepath.Join(t.TempDir(), "ids.txt")
	if err := os.WriteFile(ids, []byte("1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	config := settings(t, strings.Replace(withBloom, "ids.txt", ids, 1)+fmt.Sprintf(
		"binlog: {dsn: 'mysql://seawall@%s/shop', position_file: '%s.position', tables: [{table: products, keys: ['product:{id}']}]}",
		testenv.FreeAddr(t), ids))
	registry, quiet := prometheus.NewRegistry(), slog.New(slog.DiscardHandler)
	filters := source.NewFilters(quiet, registry)
	t.Cleanup(filters.Close)
	filters.Apply(config)
	testenv.Eventually(t, "the filter to load", func() bool { return filters.Status()[0].State == source.Ready })
	follower, err := binlog.Start(config.Binlog, nil, quiet, registry) // with no database there is nothing for a sink to do
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(follower.Close)

	proxy := admintest.Busy(testenv.Redis(t))
	proxy.Change(func(s *admintest.Snapshot) { s.Backend.CrossSlot = map[string]uint64{"rename": 1} })
	p := serve(t, admin.Options{Source: proxy, Config: config, Registry: registry, Binlog: func() *api.Binlog {
		return new(api.Binlog(follower.Status()))
	}})
	p.expect(p.get("/api/rules"), http.StatusOK, `"binlog":{"following":false`)
	return p.get("/metrics").body
}

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(docs + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheReferenceListsEveryMetricAndOutcome(t *testing.T) {
	reference := readDoc(t, "metrics.md")
	exported := regexp.MustCompile(`(?m)^# TYPE (seawall_\w+) (\w+)$`).FindAllStringSubmatch(scrapeAll(t), -1)
	for _, metric := range exported {
		if row := fmt.Sprintf("| `%s` | %s |", metric[1], metric[2]); !strings.Contains(reference, row) {
			t.Errorf("docs/metrics.md lacks %s", row)
		}
	}
	if listed := strings.Count(reference, "\n| `seawall_"); listed != len(exported) {
		t.Errorf("docs/metrics.md lists %d metrics, and %d are exported", listed, len(exported))
	}
	for _, outcome := range status.Outcomes {
		avoids := map[bool]string{true: " yes"}[outcome.AvoidsLoad]
		if row := fmt.Sprintf("| `%s` | `%s` |%s |", outcome.Defence, outcome.Name, avoids); !strings.Contains(reference, row) {
			t.Errorf("docs/metrics.md lacks %s", row)
		}
	}
}

func grafanaQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readDoc(t, "grafana/seawall.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func TestAlertsAndGrafanaUseOnlyWhatIsExported(t *testing.T) {
	scrape := scrapeAll(t)
	queries := readDoc(t, "prometheus/alerts.yml") + strings.Join(grafanaQueries(t), "\n")
	for _, name := range regexp.MustCompile(`\b(seawall|process|go)_\w+`).FindAllString(queries, -1) {
		if !strings.Contains(scrape, "\n"+name+" ") && !strings.Contains(scrape, "\n"+name+"{") {
			t.Errorf("%s is not exported", name)
		}
	}
	for _, label := range regexp.MustCompile(`\b(defence|outcome)="\w+"`).FindAllString(queries, -1) {
		if !strings.Contains(scrape, label) {
			t.Errorf("no series has %s", label)
		}
	}
}
