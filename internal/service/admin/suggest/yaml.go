package suggest

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"seawall/conf"
	"seawall/internal/service/admin/api"
)

// document writes the YAML by hand because it goes to terminals too: a YAML encoder passes on characters that are
// invisible or steer the display, and line breaks inside comments.
func document(all, rules []candidate, inForce []conf.Rule) string {
	var out strings.Builder
	if len(rules) == 0 {
		comment(&out, "", "Nothing to suggest: no undeclared family has behaved as a cache so far.")
		out.WriteString("rules: []\n")
	} else {
		comment(&out, "", "Suggested from traffic. Check that each family is a cache, then add these after your own rules.")
		out.WriteString("rules:\n")
	}
	for i, rule := range rules {
		if i > 0 {
			out.WriteString("\n")
		}
		if rule.standing == cache {
			declaration(&out, &rule)
		} else {
			exclusion(&out, &rule)
		}
	}
	writeOptionsInForce(&out, all, inForce)
	notes := notes(all, rules, inForce)
	if len(notes) > 0 {
		out.WriteString("\n")
		comment(&out, "", "Left alone:")
	}
	for _, n := range notes {
		comment(&out, "", "  "+n[0])
		for _, detail := range n[1:] {
			comment(&out, "", "    "+detail)
		}
	}
	return out.String()
}

func declaration(out *strings.Builder, rule *candidate) {
	for _, sentence := range rule.Evidence {
		comment(out, "  ", sentence)
	}
	switch {
	case rule.merged > 0:
		comment(out, "  ", fmt.Sprintf("%d names under this prefix were refilled after a miss", rule.merged))
	case rule.Verdict != "cache":
		comment(out, "  ", fmt.Sprintf("its keys are those of a framework's cache, and were read about %d times", rule.Hits))
	}
	fmt.Fprintf(out, "  - match: %s\n", scalar(rule.Shape))
	if rule.preset != nil {
		fmt.Fprintf(out, "    preset: %s\n", rule.preset.Name)
	}
	if rule.hasOwnPlaceholder() {
		fmt.Fprintf(out, "    placeholder: %s", scalar(string(rule.Placeholder)))
		comment(out, "  ", `what the application writes for "no such row"`)
	}
	writeOptions(out, "    ", rule.options(conf.DefaultRule(rule.pattern)))
}

// phpNull is what Laravel stores for a missing row, and then reads as a miss.
const phpNull = "N;"

// hasOwnPlaceholder is false where a preset has one, as that is proven on the framework itself.
func (c *candidate) hasOwnPlaceholder() bool {
	return c.WritePlaceholder && (c.preset == nil || c.preset.Placeholder == nil) && string(c.Placeholder) != phpNull
}

func exclusion(out *strings.Builder, rule *candidate) {
	switch {
	case rule.standing == state:
		comment(out, "  ", rule.stateSentence())
	case rule.isRefilledAtOnce():
		comment(out, "  ", rule.atOnceSentence())
	case rule.Refills > 0:
		comment(out, "  ", fmt.Sprintf("%s is not read often enough to tell that it is a cache.", rule.Shape))
	default:
		comment(out, "  ", fmt.Sprintf("%s was never seen to be refilled after a miss.", rule.Shape))
	}
	comment(out, "  ", "A rule below would cover it.")
	fmt.Fprintf(out, "  - match: %s\n    cache: false\n", scalar(rule.Shape))
}

func comment(out *strings.Builder, indent, text string) {
	fmt.Fprintf(out, "%s# %s\n", indent, api.Prose(text))
}

// scalar relies on Go's escapes for valid UTF-8 being YAML's too. YAML has none for a raw byte.
func scalar(text string) string {
	if utf8.ValidString(text) {
		return strconv.Quote(text)
	}
	return "!!binary " + base64.StdEncoding.EncodeToString([]byte(text))
}
