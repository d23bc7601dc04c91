package warm

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzLinesAreTheSameInAnyChunks(f *testing.F) {
	f.Add("{\"id\":1}\r\n{\"id\":2}\r{\"id\":3}\n\n")
	f.Fuzz(func(t *testing.T, file string) {
		want := strings.FieldsFunc(file, func(r rune) bool { return r == '\r' || r == '\n' })
		lines := bufio.NewScanner(iotest.OneByteReader(strings.NewReader(file)))
		lines.Buffer(nil, len(file)+2)
		lines.Split(scanLines)
		var got []string
		for lines.Scan() {
			if lines.Text() != "" {
				got = append(got, lines.Text())
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
