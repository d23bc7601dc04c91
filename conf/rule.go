package conf

import (
	"errors"
	"strings"
	"unicode"

	"seawall/internal/base/glob"
	"seawall/policy/preset"
)

// schema lists a rule's keys. A new one needs a line here, one in Settings and a row in docs/settings.md.
func (r *Rule) schema() schema {
	return schema{
		{name: "match", read: func(v value) (err error) { r.Match, err = v.glob(); return err }},
		{name: "cache", read: boolean(&r.Cache)},
		{name: "preset", read: r.readPreset},
		{name: "jitter", read: parsed(&r.Jitter, "a jitter; write -10% or -30s to shorten, +20% or +5m to lengthen, or 0", parseJitter)},
		{name: "wait", read: duration(&r.Wait)},
		{name: "early_refresh", read: boolean(&r.EarlyRefresh)},
		{name: "outage", read: duration(&r.Outage)},
		{name: "default_ttl", read: duration(&r.DefaultTTL)},
		{name: "stale", read: duration(&r.Stale)},
		{name: "placeholder", read: answer(&r.Placeholder)},
		{name: "absent_ttl", read: duration(&r.AbsentTTL)},
		{name: "valid", read: r.readValid},
		{name: "bloom", read: r.readBloom},
		{name: "loads_per_second", read: r.readLoads},
		{name: "fallback", read: answer(&r.Fallback)},
		{name: "delete_again", read: duration(&r.DeleteAgain)},
	}
}

func (d *draft) readRules(v value) error {
	var problems []error
	for _, item := range v.items() {
		item.name = ""
		rule, err := readRule(item)
		d.rules, problems = append(d.rules, placedRule{rule, item}), append(problems, err)
	}
	return errors.Join(problems...)
}

func readRule(v value) (Rule, error) {
	rule := DefaultRule(glob.Pattern{})
	if v.isNull() || !v.isMap() {
		return rule, v.fail(`a rule starts with its glob, as in - match: "product:*"`)
	}
	given, err := v.readMap(rule.schema())
	if err != nil {
		return rule, err
	}
	if !given.has("match") {
		return rule, v.fail(`the rule has no match; add one, such as match: "product:*", or remove the dash if this line belongs to the rule above`)
	}
	var problems []error
	if !rule.Cache {
		for _, name := range rule.schema().names() {
			if given.has(name) && name != "match" && name != "cache" {
				problems = append(problems, given[name].fail("this does nothing in a rule with cache: false; remove one of the two"))
			}
		}
		return Rule{Match: rule.Match}, errors.Join(problems...)
	}
	if rule.Preset != nil && rule.Preset.Placeholder != nil && !given.has("placeholder") {
		rule.Placeholder = &Answer{Value: rule.Preset.Placeholder}
	}
	const noPlaceholder = `this needs a placeholder, since nil would send the application to its database; ` +
		`add the value that it reads as "no such row", such as placeholder: "{}"`
	switch {
	case rule.Placeholder != nil:
	case rule.AbsentTTL > 0:
		return rule, given["absent_ttl"].fail(noPlaceholder)
	case rule.Valid != nil:
		return rule, given["valid"].fail(noPlaceholder)
	case rule.Bloom != nil:
		return rule, given["bloom"].fail(noPlaceholder)
	}
	return rule, nil
}

func (r *Rule) readPreset(v value) error {
	var name string
	err := oneOf(&name, preset.Names()...)(v)
	r.Preset = preset.Named(name)
	return err
}

// parseJitter insists on the sign: a longer TTL has hazards that a shorter one has not.
func parseJitter(text string) (Jitter, bool) {
	signed := strings.HasPrefix(text, "+") || strings.HasPrefix(text, "-")
	if fraction, ok := parsePercent(text); ok {
		return Jitter{Fraction: fraction}, fraction == 0 || signed && fraction > -1 && fraction <= 10
	}
	if !signed {
		span, ok := parseDuration(text)
		return Jitter{}, ok && span == 0
	}
	span, ok := parseDuration(text[1:])
	if text[0] == '-' {
		span = -span
	}
	return Jitter{Span: span}, ok
}

func (r *Rule) readLoads(v value) error {
	return parsed(&r.LoadsPerSecond, "a rate; write a number such as 100, auto, or 0 for no limit", func(text string) (float64, bool) {
		r.AutoLoads = strings.EqualFold(text, "auto")
		rate, ok := parseNumber(text)
		return rate, r.AutoLoads || isOff(text) || ok && rate >= 0 && rate <= 1e9
	})(v)
}

// LimitsLoads reports whether loads_per_second is set.
func (r Rule) LimitsLoads() bool { return r.AutoLoads || r.LoadsPerSecond > 0 }

func answer(field **Answer) reader {
	return func(v value) error {
		if !v.isMap() {
			text, err := v.text()
			*field = &Answer{Value: append([]byte{}, text...)}
			return err
		}
		if len(v.node.Content) != 2 || v.node.Content[0].Value != "error" || v.node.Content[0].Style != 0 {
			return v.fail(`YAML reads this as a map; put JSON in single quotes, as in '{}', or write {error: TEXT} for an error reply`)
		}
		*field = &Answer{}
		const what = "an error's text; write one line, such as ERR no such row"
		_, err := v.readMap(schema{{name: "error", read: parsed(&(*field).Error, what, func(text string) (string, bool) {
			return text, text != "" && !strings.ContainsFunc(text, unicode.IsControl)
		})}})
		return err
	}
}
