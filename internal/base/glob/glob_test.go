package glob_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"seawall/internal/base/glob"
	"seawall/internal/test/testenv"
)

func randomText(random *rand.Rand, alphabet string, longest int) string {
	text := make([]byte, 1+random.IntN(longest))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestMatchAgreesWithRedis(t *testing.T) {
	client, random := testenv.Redis(t).Client, rand.New(rand.NewPCG(1, 2))
	var keys []string
	for range 200 {
		key := randomText(random, `aaabbc-]^[\*`, 4)
		keys = append(keys, key)
		if err := client.Set(t.Context(), key, "", 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	matched := 0
	for range 3000 {
		pattern, err := glob.Compile(randomText(random, `aabc***?[[]]^-\`, 7))
		if err != nil {
			continue
		}
		want, err := client.Keys(t.Context(), pattern.String()).Result()
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(want)
		got := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !pattern.Match([]byte(key)) })
		if !slices.Equal(got, want) {
			t.Fatalf("%s matches %q, but in Redis %q", pattern, got, want)
		}
		matched += len(got)
	}
	if matched < 1000 {
		t.Errorf("only %d matches were compared", matched)
	}
}

func TestMistakesAreRefusedWithTheirMend(t *testing.T) {
	for source, mend := range map[string]string{"": "write *", "a[bc": "add a ]", "[a-]": "add a ]", `a\`: `write \\`, "a[]": `\[\]`} {
		if _, err := glob.Compile(source); err == nil || !strings.Contains(err.Error(), mend) {
			t.Errorf("Compile(%q): %v, want %q", source, err, mend)
		}
	}
}

func TestQuotedTextMatchesOnlyItself(t *testing.T) {
	const text = "a*[b]?\\\xff"
	pattern := glob.MustCompile(glob.Quote(text))
	if !pattern.Match([]byte(text)) || pattern.Match([]byte("aaa[b]x\\\xff")) {
		t.Errorf("%q is not literal", pattern)
	}
}

func TestZeroPatternMatchesNothing(t *testing.T) {
	if zero := (glob.Pattern{}); zero.Match(nil) || zero.String() != "" {
		t.Error("the zero pattern is not empty")
	}
}

// A backtracking matcher would not finish this.
func TestManyStarsNeitherBacktrackNorAllocate(t *testing.T) {
	pattern, key := glob.MustCompile(strings.Repeat("a*?", 60)+"*b*"), []byte(strings.Repeat("a", 5000))
	if n := testing.AllocsPerRun(5, func() {
		if pattern.Match(key) {
			t.Error("matched without a b")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
