package apps

import (
	"bytes"
	"fmt"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// proxy is a Seawall process with one rule.
type proxy struct {
	rig.Seawall
	t                 testenv.T
	port, clusterPort int
}

func startProxy(t testenv.T, binary, backendURL, rule string) *proxy {
	p := &proxy{t: t, port: testenv.FreePort(t), clusterPort: testenv.FreePortPair(t)}
	p.Addr, p.Admin = fmt.Sprint("127.0.0.1:", p.port), testenv.FreeAddr(t)
	config := rig.WriteFile(t, t.TempDir(), "seawall.yaml", fmt.Appendf(nil, "rules: [{%s}]\ncluster_listen: 127.0.0.1:%d", rule, p.clusterPort))
	p.Process = testenv.Start(t, p.Admin, binary, "--listen", p.Addr, "--admin", p.Admin, "--backend", backendURL, "--config", config)
	testenv.Eventually(t, "Seawall to be ready", func() bool {
		_, err := p.Get("/readyz")
		return err == nil
	})
	return p
}

// counts returns the database loads that Seawall has reported so far, and those that it says it avoided.
func (p *proxy) counts() (loads, avoided int) {
	page, err := p.Get("/metrics")
	if err != nil {
		p.t.Fatalf("%v\n%s", err, p.Log())
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	rig.Must(p.t, err)
	sum := func(name string) (total int) {
		if families[name] == nil {
			p.t.Fatalf("/metrics has no %s", name)
		}
		for _, series := range families[name].GetMetric() {
			total += int(series.GetCounter().GetValue())
		}
		return total
	}
	return sum("seawall_database_loads_total"), sum("seawall_database_loads_avoided_total")
}
