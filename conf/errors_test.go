package conf_test

import (
	"strings"
	"testing"

	"seawall/conf"
)

const (
	rule  = "rules:\n  - match: 'a:*'\n    "
	gated = rule + "placeholder: x\n    "
)

func TestMistakesNameTheLineAndTheMend(t *testing.T) {
	for _, mistake := range []struct{ text, place, mend string }{
		{"lisen: :1", "1", `did you mean "listen"?`},
		{"password: x", "1", `unknown key "password"`},
		{"defenses: {}", "1", `did you mean "defences"?`},
		{"zebra: 1", "1", "the keys here are listen,"},
		{"stale: 1s", "1", `unknown key "stale"`},
		{"limits:\n  client: 1", "2: limits", `did you mean "clients"?`},
		{rule + "jiter: 0", "3", `did you mean "jitter"?`},
		{rule + "fleet: true", "3", `unknown key "fleet"`},
		{"fleet: true\n\nfleet: false", "3: fleet", "already set on line 1"},
		{"fleet: maybe", "1: fleet", "true or false"},
		{"fleet:true", "1", "a space after each colon"},
		{"fleet: true\nshadow:\u00a0true", "2", "no-break space"},
		{rule + "wait：1s", "3", "full-width colon"},
		{"listen: 6380", "1: listen", "127.0.0.1:6380"},
		{"listen: :6379", "1: listen", "would call itself"},
		{"admin: 127.0.0.1:6380", "1: admin", "same address"},
		{"advertise: 0.0.0.0:1", "1: advertise", "clients can dial"},
		{"timeout: 0", "1: timeout", "above zero"},
		{"hot_keys: {replica_size: 64 megs}", "1: hot_keys.replica_size", "64MB"},
		{"limits: {clients: -1}", "1: limits.clients", "whole number from 1"},
		{"tls: {cert: a}", "1: tls", "tls.key"},
		{"backend_tls: {ca: a}", "1: backend_tls", "rediss://"},
		{"sentinel_password: a", "1: sentinel_password", "redis+sentinel://"},
		{"admin_token: a\nadmin_token_file: b", "1: admin_token", "keep one"},
		{"backend: a:1,b:2", "1: backend", "any one of its nodes"},
		{"backend: http://a", "1: backend", "redis://"},
		{"backend: 6379", "1: backend", "host:port"},
		{"backend: redis+sentinel://a:1", "1: backend", "/NAME"},
		{"backend: unix://redis.sock", "1: backend", "absolute"},
		{"cache:\n- a\n- 'b['", "3: cache", "add a ]"},
		{"cache:\n- *:lock", "2", "not valid YAML"},
		{"rules:\n\t- match: a", "2", "not valid YAML"},
		{"fleet: true\n---\nshadow: true", "3", "second YAML document"},
		{"rules:\n- match: 'lock:*'\ncache: false", "3: cache", "line it up under match"},
		{"rules:\n- match: “a:*”", "2: match", "curly quotation marks"},
		{"limits.clients: 5", "1", `unknown key "limits.clients"`},
		{"rules: ['a:*']", "1", "- match:"},
		{"rules:\n- match: a\n- wait: 1s", "3", "no match"},
		{rule + "wait: 900", "3: wait", "900ms"},
		{rule + "wait: -1s", "3: wait", "900ms"},
		{rule + "jitter: 10%", "3: jitter", "-10%"},
		{rule + "jitter: -100%", "3: jitter", "-10%"},
		{rule + "placeholder: {}", "3: placeholder", "single quotes"},
		{rule + `fallback: {"error": "busy"}`, "3: fallback", "single quotes"},
		{rule + `fallback: {error: "a\r\nb"}`, "3: fallback.error", "one line"},
		{rule + "placeholder: null", "3: placeholder", "in quotes"},
		{rule + "placeholder: !!binary '%'", "3: placeholder", "base64"},
		{rule + "absent_ttl: 1s", "3: absent_ttl", "needs a placeholder"},
		{rule + "valid: a", "3: valid", "needs a placeholder"},
		{rule + "bloom: {file: a, prefix: 'a:'}", "3: bloom", "needs a placeholder"},
		{rule + "cache: false\n    stale: 1s", "4: stale", "cache: false"},
		{rule + "\n  - {match: 'a:*:lock', cache: false}", "4", "move it above"},
		{gated + "valid: '(?=a)'", "4: valid", "RE2"},
		{gated + `valid: "\d+"`, "4", "unknown escape"},
		{gated + "valid: {min: 2, max: 1}", "4: valid.min", "above max"},
		{gated + "bloom: {file: a}", "4: bloom", `prefix: "a:"`},
		{gated + "bloom: {file: a, prefix: 'b:'}", "4: bloom.prefix", `did you mean "a:"`},
		{gated + "bloom: {format: xlsx}", "4: bloom.format", "csv, mysql, postgres"},
		{gated + "bloom: {encoding: klingon}", "4: bloom.encoding", "gbk"},
		{gated + "bloom: {dsn: a, query: b, encoding: gbk}", "4: bloom", "describe a file"},
		{gated + "bloom: {dsn: a}", "4: bloom", "both dsn and query"},
		{gated + "bloom: {file: a, query: b}", "4: bloom", "one source"},
		{gated + "bloom: {false_positives: 0.01}", "4: bloom.false_positives", "0.01%"},
		{"binlog: {dsn: a}", "1: binlog", "position_file"},
		{"binlog:\n  tables:\n  - {table: t, keys: [a]}", "3: binlog.tables.keys", "product:{id}"},
	} {
		_, err := conf.Parse("s.yaml", []byte(mistake.text))
		if err == nil || !strings.HasPrefix(err.Error(), "s.yaml:"+mistake.place+": ") || !strings.Contains(err.Error(), mistake.mend) {
			t.Errorf("%q: got %v, want s.yaml:%s and %q", mistake.text, err, mistake.place, mistake.mend)
		}
	}
}

func TestAllMistakesAreReportedAtOnceWithTheirSource(t *testing.T) {
	_, err := conf.Sources{
		Environ: []string{"SEAWALL_DRAIN=soon", "SEAWALL_CACHE=a:*,b:*"},
		Flags:   map[string][]string{"except": {"a["}},
	}.Load()
	for _, want := range []string{`SEAWALL_DRAIN: "soon" is not a duration`, "SEAWALL_CACHE: separate globs with spaces", "--except: the glob"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoErrorQuotesAPassword(t *testing.T) {
	for _, text := range []string{
		"backend: redis://:hunter2", "backend: redis://user:hunter2", "backend: redis://:hunter2%zz@a", "backend: hunter2://a",
		"backend: redis://:hunter2@a:b", "backend: redis://a?password=hunter2", "backend: redis://a/hunter2",
		"listen: redis://:hunter2@a", "admin: redis://:hunter2@a", "timeout: redis://:hunter2@a", "redis://:hunter2@a",
		"backend_password: *hunter2", "backend_password: !hunter2", "backend_password: &hunter2", "backend_password: [hunter2]",
		"backend_password: 'hunter2", "backend_password hunter2", "backend_password_file: hunter2",
		"binlog: {dsn: mysql://u:a,hunter2@db/shop}", "binlog: {dsn_file: 'mysql://u:hunter2@db/shop'}", "{backend_password:hunter2}",
		"tls: {cert: a, key: '-----BEGIN PRIVATE KEY----- hunter2'}", gated + "bloom: {prefix: 'a:', file: 'mysql://u:hunter2@db/shop'}",
	} {
		if _, err := conf.Parse("s.yaml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAURLGivenAsTheFileIsNotQuoted(t *testing.T) {
	if _, err := (conf.Sources{File: "redis://:hunter2@a"}).Load(); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func FuzzAnyFileLoadsOrNamesItself(f *testing.F) {
	for _, text := range []string{everyRuleKey, "rules: [not valid\n", "&a [*a]", "? [a]\n: b", "\xff", "rules: [~]", "binlog: {tables: [~]}"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := conf.Parse("s.yaml", data); err != nil && !strings.HasPrefix(err.Error(), "s.yaml:") {
			t.Errorf("%q: %v", data, err)
		}
	})
}
