package apply_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/suggest"
	"seawall/internal/service/admin/suggest/apply"
)

var suggested = suggest.Rules([]status.Family{
	{Shape: "product:*", Verdict: "cache", Framework: "spring", Evidence: []string{"each refill is read about 9 times"}},
	{Shape: "product:*:lock", Verdict: "state", Kind: "lock"},
	{Shape: "商品:*", Verdict: "cache", Placeholder: []byte("\xff\n"), WritePlaceholder: true},
}, nil).YAML

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "seawall.yaml")
	if err := os.WriteFile(path, []byte(content), 0o640); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// rules describes those of a file, one a line.
func rules(t *testing.T, content string) (lines []string) {
	t.Helper()
	cfg, err := conf.Parse("seawall.yaml", []byte(content))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, content)
	}
	for _, rule := range cfg.Rules {
		lines = append(lines, rule.Match.String()+" "+strings.Join(rule.Settings(), ", "))
	}
	return lines
}

func TestApplyingTwiceAddsEachRuleOnceAndLosesNothing(t *testing.T) {
	const own = "  # mine\n  - match: \"user:*\"\n    stale: 5s # on purpose\n"
	for name, before := range map[string]string{
		"empty":                  "",
		"only comments":          "# nothing yet",
		"no rules":               "shadow: true # for now",
		"rules last":             "shadow: true\nrules:\n" + own,
		"rules first":            "rules:\n" + own + "\n# The mode.\nshadow: true\n",
		"no last line break":     "rules:\n" + strings.TrimSpace("#\n"+own),
		"dashes at the margin":   "---\nrules:\n- match: user:*\n  stale: 5s\nshadow: true\n",
		"deeply indented":        "  rules:\n        -   match: user:*\n  shadow: true\n",
		"Windows line ends":      strings.ReplaceAll("rules:\n"+own+"shadow: true\n", "\n", "\r\n"),
		"an end marker":          "---\nrules:\n" + own + "...\n",
		"no rules, and a marker": "shadow: true\n...\n",
		"an empty list":          "rules: []\nshadow: true\n",
		"no value":               "rules:\n\n# The mode.\nshadow: true\n",
		"a list on one line":     "rules: [{match: \"user:*\", stale: 5s}, {match: \"a:*\"}]\nshadow: true\n",
		"a lone rule":            "rules:\n  match: user:*\n  stale: 5s\nshadow: true\n",
		"anchors":                "rules:\n  - &usual {match: \"user:*\", stale: 5s}\n  - <<: *usual\n    match: a:*\n",
		"a text of many lines":   "rules:\n  - match: user:*\n    placeholder: |\n      # none\n\nshadow: true\n",
		"an earlier suggestion":  suggest.Rules([]status.Family{{Shape: "user:*", Verdict: "cache"}, {Shape: "s:*", Verdict: "state"}}, nil).YAML,
	} {
		t.Run(name, func(t *testing.T) {
			path := write(t, before)
			if added, err := apply.ToFile(path, suggested); err != nil || len(added) != 3 {
				t.Fatalf("added %q: %v", added, err)
			}
			after := read(t, path)
			if got, want := rules(t, after), append(rules(t, before), rules(t, suggested)...); !slices.Equal(got, want) {
				t.Errorf("the rules are %q, want %q in:\n%s", got, want, after)
			}
			for line := range strings.Lines(before + "\n# each refill is read about 9 times") {
				if (strings.Contains(line, "#") || strings.Contains(line, "shadow")) && !strings.Contains(after, line) {
					t.Errorf("%q is lost from:\n%s", line, after)
				}
			}
			if strings.Contains(before, "# The mode.") && !strings.Contains(after, "# The mode.\nshadow") {
				t.Errorf("a comment is parted from its setting in:\n%s", after)
			}
			if added, err := apply.ToFile(path, suggested); err != nil || len(added) != 0 || read(t, path) != after {
				t.Errorf("the second time added %q: %v", added, err)
			}
		})
	}
}

func TestWhatTheFileHasDecidedStands(t *testing.T) {
	for _, before := range []string{`except: ["product*"]`, `cache: ["product:*"]`, `rules: [{match: "product:*", wait: 2s}]`} {
		if added, err := apply.ToFile(write(t, before), suggested); err != nil || !slices.Equal(added, []string{"商品:*"}) {
			t.Errorf("%s: added %q: %v", before, added, err)
		}
	}
}

func TestAFileThatCannotTakeTheRulesIsLeftAsItIs(t *testing.T) {
	for before, cause := range map[string]string{
		"rulez: []\n":                      "unknown key",
		`{"shadow": true, "rules": []}`:    "paste them in",
		`cache: ["product:*:page:*:lock"]`: "would hide",
	} {
		path := write(t, before)
		if _, err := apply.ToFile(path, suggested); err == nil || !strings.Contains(err.Error(), cause) || read(t, path) != before {
			t.Errorf("%q became %q: %v", before, read(t, path), err)
		}
	}
}

func TestAMissingFileIsCreatedAndALinkIsFollowed(t *testing.T) {
	target, link := write(t, "shadow: true\n"), filepath.Join(t.TempDir(), "link.yaml")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	missing := filepath.Join(t.TempDir(), "new.yaml")
	for path, changed := range map[string]string{link: target, missing: missing} {
		if _, err := apply.ToFile(path, suggested); err != nil || len(rules(t, read(t, changed))) != 3 {
			t.Errorf("%s: %v", path, err)
		}
	}
}
