package deploy_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"seawall/conf"
)

func read(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func parse(t *testing.T, text []byte) *conf.Config {
	t.Helper()
	cfg, err := conf.Parse("seawall.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestThePackagedSettingsDeclareNothingAndStayOnLoopback(t *testing.T) {
	cfg, usual := parse(t, read(t, "seawall.yaml")), conf.Default()
	if len(cfg.Rules) != 0 || cfg.Listen != usual.Listen || cfg.Admin != usual.Admin {
		t.Fatalf("%d rules, on %s and %s", len(cfg.Rules), cfg.Listen, cfg.Admin)
	}
}

func TestEveryCommentedSettingLoads(t *testing.T) {
	// Prose has one space after its #. A setting has none, or its indentation.
	setting := regexp.MustCompile(`(?m)^#([a-z]|  )`)
	cfg := parse(t, setting.ReplaceAll(read(t, "seawall.yaml"), []byte("$1")))
	if len(cfg.Rules) != 2 || cfg.Rules[1].Bloom == nil || cfg.Binlog == nil {
		t.Fatalf("%d rules, and the binlog settings %v", len(cfg.Rules), cfg.Binlog)
	}
}

func TestTheSidecarsSettingsLoad(t *testing.T) {
	var configMap struct{ Data map[string]string }
	if err := yaml.Unmarshal(read(t, "sidecar.yaml"), &configMap); err != nil {
		t.Fatal(err)
	}
	if cfg := parse(t, []byte(configMap.Data["seawall.yaml"])); !cfg.Fleet || len(cfg.Rules) != 1 {
		t.Fatalf("fleet is %t, with %d rules", cfg.Fleet, len(cfg.Rules))
	}
}

func TestThePackageDependsOnWhatItsUnitRuns(t *testing.T) {
	packages := map[string]string{"/usr/bin/seawall": "Package: seawall", "/bin/kill": "Depends:.* procps"}
	programs := regexp.MustCompile(`(?m)^Exec\w+=(\S+)`).FindAllSubmatch(read(t, "seawall.service"), -1)
	if len(programs) == 0 {
		t.Fatal("the unit runs nothing")
	}
	for _, program := range programs {
		if line, known := packages[string(program[1])]; !known || !regexp.MustCompile(line).Match(read(t, "deb/control")) {
			t.Errorf("no dependency brings %s", program[1])
		}
	}
}

func TestTheBinaryBringsItsOwnTimeZones(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", "seawall").Output()
	if err != nil || !slices.Contains(strings.Fields(string(imports)), "time/tzdata") {
		t.Errorf("the image has no zone files, and time/tzdata is not imported (%v)", err)
	}
}
