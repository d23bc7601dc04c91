package cli

import (
	"os"
	"slices"
	"strings"
	"testing"

	"seawall/conf"
)

func loadArgs(t *testing.T, environ []string, args ...string) (*conf.Config, error) {
	t.Helper()
	var grammar commands
	if _, err := newParser(&grammar).Parse(append(args, "version")); err != nil {
		return nil, usageError(err)
	}
	return grammar.Settings.sources(environ).Load()
}

func TestFlagsReachTheSettings(t *testing.T) {
	cfg, err := loadArgs(t, []string{"SEAWALL_SHADOW=true", "SEAWALL_LOG_LEVEL=warn"},
		"--cache", "a:[1,2]:*", "--cache=b,c", "--except", `x\,y`, "--no-shadow", "--no-protected-mode",
		"--listen", ":1", "--admin", "off", "--backend", "cache:2", "--advertise", "proxy:3", "--log-format", "json")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, rule := range cfg.Rules {
		got = append(got, rule.Match.String())
	}
	got = append(got, cfg.Listen, cfg.Admin, cfg.Backend.String(), cfg.Advertise, cfg.LogFormat, cfg.LogLevel)
	want := []string{`x\,y`, "a:[1,2]:*", "b,c", ":1", "", "redis://cache:2", "proxy:3", "json", "warn"}
	if !slices.Equal(got, want) || cfg.Shadow || cfg.ProtectedMode {
		t.Errorf("got %q, shadow %v, protected mode %v; want %q and both off", got, cfg.Shadow, cfg.ProtectedMode, want)
	}
}

func TestAnEmptyFlagIsAMistakeAndNotTheDefault(t *testing.T) {
	for _, flag := range []string{"--backend", "--listen", "--cache"} {
		if _, err := loadArgs(t, nil, flag, ""); err == nil || !strings.HasPrefix(err.Error(), flag+": ") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestUsageErrorsQuoteNoPassword(t *testing.T) {
	for _, args := range [][]string{
		{"redis://:hunter2@cache"}, {"--shadow=redis://:hunter2@cache"}, {"--password=hunter2"}, {"--backend", "redis://:hunter2@a:b"},
		{"bigkeys", "--top", `redis://:hunter2"\@cache`},
	} {
		if _, err := loadArgs(t, nil, args...); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", args, err)
		}
	}
}

func TestTheManualListsEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range newParser(&commands{}).Model.Flags {
		if !strings.Contains(string(manual), "`--"+flag.Name+"`") {
			t.Errorf("docs/settings.md does not list --%s", flag.Name)
		}
	}
}
