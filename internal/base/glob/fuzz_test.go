package glob_test

import (
	"testing"

	"seawall/internal/base/glob"
)

func FuzzAStarOnlyWidensAndQuotingIsLiteral(f *testing.F) {
	f.Add("product:[1-9]*", "product:12")
	f.Add(`a\*?[^x]`, "a*bc")
	f.Fuzz(func(t *testing.T, source, key string) {
		if pattern, err := glob.Compile(source); err == nil && pattern.Match([]byte(key)) {
			if !glob.MustCompile("*" + source).Match([]byte("x" + key)) {
				t.Fatalf("%q matches %q, and not with a star before it", source, key)
			}
		}
		if key == "" {
			return
		}
		if literal := glob.MustCompile(glob.Quote(key)); !literal.Match([]byte(key)) || literal.Match([]byte(key+"x")) {
			t.Fatalf("%q does not match %q alone", literal, key)
		}
	})
}
