package suggest_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"seawall/conf"
	"seawall/internal/base/glob"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/suggest"
	"seawall/policy/preset"
)

const ms = time.Millisecond

// load returns the suggested YAML and the rules that it loads as.
func load(t *testing.T, inForce []conf.Rule, families ...status.Family) (string, []conf.Rule) {
	t.Helper()
	yaml := suggest.Rules(families, inForce).YAML
	config, err := conf.Parse("suggested.yaml", []byte(yaml))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, yaml)
	}
	if !utf8.ValidString(yaml) || strings.ContainsFunc(yaml, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
		t.Fatalf("not safe for a terminal: %q", yaml)
	}
	return yaml, config.Rules
}

func declared(rules []conf.Rule, key string) bool {
	i := slices.IndexFunc(rules, func(rule conf.Rule) bool { return rule.Match.Match([]byte(key)) })
	return i >= 0 && rules[i].Cache
}

func TestOnlyCacheFamiliesEndUpDeclared(t *testing.T) {
	yaml, rules := load(t, nil,
		status.Family{Shape: "product:*", Verdict: "cache", Evidence: []string{"98 of 100 misses were refilled."}},
		status.Family{Shape: "product:*:lock", Verdict: "state", Kind: "lock"},
		status.Family{Shape: "product:*:door:lock", Verdict: "cache"},
		status.Family{Shape: "product:*:page", Verdict: "cache"},
		status.Family{Shape: "product:*:stock", Verdict: "unknown", Writes: 9},
		status.Family{Shape: "product:*:cart", Verdict: "unknown", Refills: 9, Writes: 9},
		status.Family{Shape: "user:*", Verdict: "state", Kind: "login"},
		status.Family{Shape: "user:*:profile", Verdict: "cache"},
		status.Family{Shape: "other:*", Verdict: "unknown"},
		status.Family{Shape: "*:*", Verdict: "cache"},
	)
	for key, want := range map[string]bool{
		"product:1": true, "product:1:door:lock": true, "product:1:page": true, "user:1:profile": true,
		"product:1:lock": false, "product:1:stock": false, "product:1:cart": false, "user:1": false, "other:1": false, "1:2": false,
	} {
		if declared(rules, key) != want {
			t.Errorf("%s: declared should be %v in:\n%s", key, want, yaml)
		}
	}
	for _, text := range []string{"# 98 of 100 misses were refilled.", "Left alone", "user:* looks like logins", "product:*:lock looks like locks", "so wide a glob"} {
		if !strings.Contains(yaml, text) {
			t.Errorf("no %q in:\n%s", text, yaml)
		}
	}
	if len(rules) != 6 {
		t.Errorf("want three declarations and three exclusions in:\n%s", yaml)
	}
}

func TestRulesInForceAreRespected(t *testing.T) {
	yaml, rules := load(t, []conf.Rule{{Match: glob.MustCompile("cart:*")}},
		status.Family{Shape: "cart:*:total", Verdict: "cache"},
		status.Family{Shape: "product:*", Verdict: "cache", Rule: "product:*"},
		status.Family{Shape: "product:*:lock", Verdict: "state", Kind: "lock", Rule: "product:*", Vetoed: true},
		status.Family{Shape: "likes:*", Verdict: "state", Kind: "counter", Rule: "likes:*"},
	)
	if len(rules) > 0 || !strings.Contains(yaml, "Nothing to suggest") || !strings.Contains(yaml, "WARNING: the rule likes:*") || strings.Count(yaml, "WARNING") != 1 {
		t.Errorf("got:\n%s", yaml)
	}
}

func TestARuleKeepsTheDefaultsAndSlowRefillsGetAComment(t *testing.T) {
	for slow, warns := range map[time.Duration]bool{0: false, 5 * ms: false, 400 * ms: false, 700 * ms: true, time.Minute: true} {
		yaml, rules := load(t, nil, status.Family{Shape: "a:*", Verdict: "cache", FillTime: slow / 2, SlowFillTime: slow})
		if !reflect.DeepEqual(rules[0], conf.DefaultRule(rules[0].Match)) || strings.Contains(yaml, "# wait: ") != warns {
			t.Errorf("with refills of %v, got:\n%s", slow, yaml)
		}
	}
}

func TestARuleOfYoursIsToldOfItsPreset(t *testing.T) {
	family := status.Family{Shape: "product::*", Rule: "product::*", Verdict: "cache", Framework: "spring"}
	for p, told := range map[*preset.Preset]bool{nil: true, preset.Named("spring"): false} {
		yaml, _ := load(t, []conf.Rule{{Match: glob.MustCompile("product::*"), Cache: true, Preset: p}}, family)
		if strings.Contains(yaml, "preset: spring") != told {
			t.Errorf("got:\n%s", yaml)
		}
	}
}

func TestAFrameworkThatThisVersionDoesNotKnowIsNotNamed(t *testing.T) {
	if _, rules := load(t, nil, status.Family{Shape: "a:*", Verdict: "cache", Framework: "newer\n"}); rules[0].Preset != nil {
		t.Errorf("the preset is %s", rules[0].Preset.Name)
	}
}

func TestTheOrderOfTheFamiliesDoesNotMatterAndTheNotesAreBounded(t *testing.T) {
	families := []status.Family{{Shape: "z:*", Rule: "z:*", Verdict: "state"}}
	for i := range 500 {
		families = append(families, status.Family{Shape: fmt.Sprintf("k%03d:*", i), Verdict: []string{"state", "cache"}[i%2]})
	}
	yaml, rules := load(t, nil, families...)
	if notes := strings.Count(yaml, "looks like"); len(rules) != 250 || notes > 50 || !strings.Contains(yaml, "WARNING") {
		t.Errorf("%d rules and %d notes", len(rules), notes)
	}
	slices.Reverse(families)
	if again, _ := load(t, nil, families...); again != yaml {
		t.Error("the output changed")
	}
}

func FuzzAnyBytesLoadUnchanged(f *testing.F) {
	for _, seed := range []string{
		"", "{}", "null", "~", "0", "!!binary x", `"quoted" \n`, "a: b # c", "x\n  - match: '*'", "\r\u0085\u2028\ufeff\u00a0", "\x00\x7f",
		"商品", "\U0001F600\U000e0001", "\ufffd", "\xac\xed\x00\x05sr", admintest.HostileKey,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if raw == "N;" { // never suggested
			return
		}
		shape := "k" + glob.Quote(raw) + ":*"
		yaml, rules := load(t, nil,
			status.Family{Shape: shape, Verdict: "cache", Evidence: []string{raw}, Placeholder: []byte(raw), WritePlaceholder: true},
			status.Family{Shape: shape + ":lock", Verdict: "state", Kind: "lock", Evidence: []string{raw}},
		)
		if len(rules) != 2 || rules[1].Match.String() != shape || string(rules[1].Placeholder.Value) != raw || declared(rules, "k"+raw+":1:lock") {
			t.Errorf("%q came back changed from:\n%s", raw, yaml)
		}
	})
}

func TestSettingsThatMayHelpAreOfferedWithTheirEvidence(t *testing.T) {
	troubled := status.Family{Shape: "product:*", Verdict: "cache", Races: 14, SlowFillTime: 1300 * ms, LargestID: 500, StrayMisses: 900}
	for _, declared := range []string{"", "product:*"} {
		troubled.Rule = declared
		var inForce []conf.Rule
		if declared != "" {
			inForce = append(inForce, conf.DefaultRule(glob.MustCompile(declared)))
		}
		yaml, rules := load(t, inForce, troubled)
		for _, want := range []string{"# delete_again: 1s", "14 refills raced", "# stale: 10s", "# wait: 3s", "# valid: {max: 5000}"} {
			if !strings.Contains(yaml, want) {
				t.Errorf("no %q in:\n%s", want, yaml)
			}
		}
		if slices.ContainsFunc(rules, func(r conf.Rule) bool { return r.DeleteAgain+r.Stale > 0 || r.Valid != nil }) {
			t.Errorf("a setting is in force in:\n%s", yaml)
		}
	}
}

func TestNamesUnderOnePrefixShareAComment(t *testing.T) {
	yaml, _ := load(t, nil, status.Family{Shape: "sys_dict:sex", Hits: 100}, status.Family{Shape: "sys_dict:status", Hits: 100})
	if strings.Count(yaml, "sys_dict") != 1 || !strings.Contains(yaml, "2 keys under sys_dict:*") {
		t.Error(yaml)
	}
}
