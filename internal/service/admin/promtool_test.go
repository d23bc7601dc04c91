//go:build alltests

package admin_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"seawall/internal/test/testenv"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Program(t, "promtool", "prometheus"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

func TestPromtoolAcceptsMetricsAlertsAndGrafanaQueries(t *testing.T) {
	t.Parallel()
	promtool(t, scrapeAll(t), "check", "metrics")
	promtool(t, "", "test", "rules", docs+"prometheus/alerts_test.yml")

	// promtool parses a query only as part of a rule.
	rules := "groups:\n- name: grafana\n  rules:\n"
	for i, query := range grafanaQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	promtool(t, rules, "check", "rules", docs+"prometheus/alerts.yml", "/dev/stdin")
}
