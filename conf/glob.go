package conf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"seawall/internal/base/glob"
)

// misleading finds what looks like ASCII or cannot be seen: a full-width form, a space other than the plain one, an
// invisible mark, or a space at either end.
var misleading = regexp.MustCompile(`[\x{ff01}-\x{ff5e}\p{Cf}]|[^ \PZ]|^\s|\s$`)

// warnOfMisleading checks text that is compared with keys. A key may hold any character, so this is no error.
func (v value) warnOfMisleading(text string) {
	if found := []rune(misleading.FindString(text)); len(found) > 0 {
		v.warn(fmt.Sprintf("this has a full-width character or a space that is easy to miss (%#U), and fits only keys that have it too", found[0]))
	}
}

func (v value) glob() (glob.Pattern, error) {
	text, err := v.text()
	if err != nil {
		return glob.Pattern{}, err
	}
	// A rule's "cache: false" that lost its indentation would otherwise leave that rule's keys declared.
	if _, isSwitch := parseSwitch(text); isSwitch && v.file != "" && v.node.Style == 0 {
		return glob.Pattern{}, v.fail("a glob is needed here; if this line belongs to a rule, line it up under match")
	}
	pattern, err := glob.Compile(text)
	if err != nil {
		return glob.Pattern{}, v.fail(err.Error())
	}
	v.warnOfMisleading(text)
	return pattern, nil
}

// literalStart is the text with which every key that matches begins.
func literalStart(pattern glob.Pattern) string {
	return pattern.String()[:strings.IndexAny(pattern.String()+"*", `*?[\`)]
}

// A placedRule is a rule with the place where it was written.
type placedRule struct {
	Rule
	at value
}

// checkOrder reports each rule whose keys an earlier one takes.
func checkOrder(rules []placedRule) error {
	var problems []error
	for i, rule := range rules {
		for _, earlier := range rules[:i] {
			first := fmt.Sprintf("%q (%s) matches first", earlier.Match, earlier.at.where())
			hidden := "no key reaches this rule, since " + first
			exposed := earlier.Cache && !rule.Cache // keys that were meant to stay exact would be treated as cache
			switch isHidden := covers(earlier.Match, rule.Match); {
			case isHidden && exposed:
				problems = append(problems, rule.at.fail(hidden+"; move it above that one"))
			case isHidden && rule.Cache:
				rule.at.warn(hidden)
			case exposed && overlaps(earlier.Match, rule.Match) && !covers(rule.Match, earlier.Match):
				rule.at.warn("some of this rule's keys are cache all the same, since " + first + "; move it above that one")
			default:
				continue
			}
			break
		}
	}
	return errors.Join(problems...)
}

// isPlain is true of a glob made of literals and stars. Only those are compared.
func isPlain(pattern glob.Pattern) bool { return !strings.ContainsAny(pattern.String(), `?[\`) }

// covers is true only when wide matches every key that narrow does.
func covers(wide, narrow glob.Pattern) bool {
	return wide.String() == narrow.String() || isPlain(wide) && isPlain(narrow) && wide.Match([]byte(narrow.String()))
}

// overlaps is true only when some key matches both. With a star in each, it is enough that their ends agree.
func overlaps(a, b glob.Pattern) bool {
	x, y := strings.Split(a.String(), "*"), strings.Split(b.String(), "*")
	agree := func(has func(string, string) bool, s, t string) bool { return has(s, t) || has(t, s) }
	return isPlain(a) && isPlain(b) && len(x) > 1 && len(y) > 1 &&
		agree(strings.HasPrefix, x[0], y[0]) && agree(strings.HasSuffix, x[len(x)-1], y[len(y)-1])
}

// Declares is true only when a rule declares every key that matches the pattern.
func (c *Config) Declares(pattern glob.Pattern) bool {
	start := literalStart(pattern)
	for _, rule := range c.Rules {
		ruleStart := literalStart(rule.Match)
		if rule.Cache && (covers(rule.Match, pattern) || rule.Match.String() == ruleStart+"*" && strings.HasPrefix(start, ruleStart)) {
			return true
		}
		if !rule.Cache && (strings.HasPrefix(start, ruleStart) || strings.HasPrefix(ruleStart, start)) { // it may take some
			return false
		}
	}
	return false
}
