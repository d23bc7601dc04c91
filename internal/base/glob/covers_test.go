package glob

import (
	"slices"
	"strings"
	"testing"
)

// sequences returns every way of joining one to most of the parts.
func sequences(most int, parts ...string) []string {
	all := slices.Clone(parts)
	if most > 1 {
		for _, rest := range sequences(most-1, parts...) {
			for _, part := range parts {
				all = append(all, part+rest)
			}
		}
	}
	return all
}

func TestCoversAgreesWithMatchingEveryShortKey(t *testing.T) {
	globs, keys := append(sequences(3, "a", "b", "*", "?", "[ab]"), "*a*b*", "a*b*a", "*ab*", "*a*a*"), append(sequences(5, "a", "b", "c"), "")
	for _, wideText := range globs {
		for _, narrowText := range globs {
			wide, narrow, escapes := MustCompile(wideText), MustCompile(narrowText), false
			for i := 0; i < len(keys) && !escapes; i++ {
				escapes = narrow.Match([]byte(keys[i])) && !wide.Match([]byte(keys[i]))
			}
			mayMiss := strings.Contains(wideText, "*") && (strings.Contains(wideText, "?") || strings.Contains(narrowText, "["))
			if got := wide.Covers(narrow); got && escapes || !got && !escapes && !mayMiss {
				t.Errorf("%s covers %s: %v", wideText, narrowText, got)
			}
		}
	}
}
