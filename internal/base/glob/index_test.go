package glob

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestIndexFindsThePatternThatTryingEachInTurnWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(most int, parts ...string) (text string) {
		for range 1 + random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	found := 0
	for range 300 {
		patterns := make([]Pattern, random.IntN(5*linearUpTo))
		for i := range patterns {
			patterns[i] = MustCompile(join(6, "a", "b", "ab", ":", "\xff", `\*`, "*", "*", "?", "[a:]"))
		}
		index := NewIndex(patterns)
		for i := range 100 {
			key := []byte(join(8, "a", "b", ":", "\xff", "*", ""))
			if i == 0 {
				key = append([]byte(strings.Repeat("b", longestIndexedKey)), key...)
			}
			want := slices.IndexFunc(patterns, func(p Pattern) bool { return p.Match(key) })
			if got := index.First(key); got != want {
				t.Fatalf("%q matches pattern %d of %q, not %d", key, want, patterns, got)
			}
			if want > linearUpTo {
				found++
			}
		}
	}
	if found < 1000 {
		t.Errorf("only %d keys match a late pattern, which tests too little", found)
	}
}
