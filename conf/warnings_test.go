package conf_test

import (
	"path/filepath"
	"strings"
	"testing"

	"seawall/conf"
)

// warned checks that there is one warning and that it holds want, or none if want is empty.
func warned(t *testing.T, input string, cfg *conf.Config, want string) {
	t.Helper()
	got := strings.Join(cfg.Warnings, "|")
	if len(cfg.Warnings) != min(len(want), 1) || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
		t.Errorf("%q: the warnings are %q, want %q", input, cfg.Warnings, want)
	}
}

func TestLikelyMistakesInTheFileAreWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"rules: [{match: 'a：*'}]":           "1: match: this has a full-width character or a space that is easy to miss (U+FF1A '：')",
		"except: ['a:＊']":                   "U+FF0A",
		"cache: 'a:\u3000*'":                "U+3000",
		"cache: 'a:\u200b*'":                "U+200B",
		"cache: 'a:* '":                     "U+0020",
		"cache: ['{a}:*', 'b c:*', '商品:*']": "",
		gated + "bloom: {file: a, prefix: 'a:', suffix: '：b'}":                       "bloom.suffix: this has a full-width",
		"binlog: {dsn: a, position_file: b, tables: [{table: t, keys: ['a：{id}']}]}": "binlog.tables.keys: this has a full-width",

		"rules:\n- match: 'a:*'\n- match: 'a:*:b'\n- match: 'ab*'":      "3: no key reaches this rule",
		"except: ['a:*']\nrules: [{match: 'a:b:*'}]":                    "2: no key reaches this rule",
		"rules:\n- match: 'a:*'\n- {match: '*:lock', cache: false}":     "3: some of this rule's keys are cache",
		"rules:\n- match: 'a:b:*'\n- {match: 'a:*', cache: false}":      "",
		"rules:\n- match: 'a:*:b'\n- {match: 'a:*:lock', cache: false}": "",
		"except: ['*:lock', 'a:*:lock']\nrules: [{match: 'a:*'}]":       "",

		gated + `valid: '^[0-9]+$'`:             "4: valid: no key of this rule fits",
		gated + `valid: {pattern: '^\d*$'}`:     "no key of this rule fits",
		gated + `valid: '^(b|c):\d+$'`:          "no key of this rule fits",
		gated + `valid: '^(b|a):\d+$'`:          "",
		gated + `valid: '(?i)^A.\d+$'`:          "",
		gated + `valid: '^(\w*)*:[0-9]{1,19}$'`: "",
		gated + `valid: '[0-9]+$'`:              "",
		gated + `valid: '^a'`:                   "",

		"admin_token: ${TOKEN}": "1: admin_token: variables are not expanded",
	} {
		warned(t, text, parse(t, text), want)
	}
}

func TestLikelyMistakesInVariablesAreWarnedOf(t *testing.T) {
	for variable, want := range map[string]string{
		"SEAWALL_BAKEND=cache":              "SEAWALL_BAKEND is not a setting; did you mean SEAWALL_BACKEND?",
		"SEAWALL_BINLOG_DSN=hunter2":        "SEAWALL_BINLOG_DSN is not a setting",
		"SEAWALL_PORT=tcp://192.0.2.1:6380": "",
		"SEAWALL_SERVICE_HOST=192.0.2.1":    "",
		"SEAWALL_ADMIN_PORT=1":              "",
		"SEAWALL_WARM_DSN=a":                "",
	} {
		warned(t, variable, load(t, conf.Sources{Environ: []string{variable}}), want)
	}
}

func TestALineThatAFlagOrAVariableOverridesIsWarnedOf(t *testing.T) {
	sources := conf.Sources{
		File:    filepath.Join(t.TempDir(), "s.yaml"),
		Environ: []string{"SEAWALL_LIMITS_CLIENTS=5"},
		Flags:   map[string][]string{"shadow": {"true"}, "cache": {"a"}, "except": {"b"}},
	}
	for text, want := range map[string]string{
		"shadow: false":        "s.yaml:1: shadow: this has no effect, since --shadow overrides it",
		"limits: {clients: 6}": "limits.clients: this has no effect, since SEAWALL_LIMITS_CLIENTS overrides it",
		"cache: [a, c]":        "--cache overrides it",
		"shadow: true\ncache: [a]\nexcept: [c]\nlimits: {waiters: 6}": "",
	} {
		write(t, sources.File, text)
		warned(t, text, load(t, sources), want)
	}
}

func TestOffMeansOffWhereverTheManualGivesItAsTheDefault(t *testing.T) {
	cfg := parse(t, gated+"valid: off\n    bloom: off\nbinlog: off")
	if rule := cfg.Rules[0]; rule.Valid != nil || rule.Bloom != nil || cfg.Binlog != nil {
		t.Errorf("the rule has %q, and binlog is %v", rule.Settings(), cfg.Binlog)
	}
}

func TestTheTokenLosesItsLineEnd(t *testing.T) {
	equal(t, "the token", load(t, conf.Sources{Environ: []string{"SEAWALL_ADMIN_TOKEN=a b\n"}}).AdminToken, "a b")
}
