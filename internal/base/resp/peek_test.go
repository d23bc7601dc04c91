package resp

import "testing"

func TestPeekKeyFindsOnlyWholeRequests(t *testing.T) {
	first, second := Command("HGET", "a\r\nb", "field"), Command("GET", "")
	pipeline := append(append([]byte{}, first...), second...)
	for size := range len(pipeline) + 1 {
		key, rest := PeekKey(pipeline[:size])
		if size < len(first) && key != nil || size >= len(first) && (string(key) != "a\r\nb" || len(rest) != size-len(first)) {
			t.Errorf("the first %d bytes give %q and %q", size, key, rest)
		}
	}
	for _, other := range []string{"GET key\r\n", "*1\r\n$4\r\nPING\r\n", "*2\r\n$-1\r\n$-1\r\n", "*999999999\r\n$1\r\na\r\n"} {
		if key, _ := PeekKey([]byte(other)); key != nil {
			t.Errorf("%q has the key %q", other, key)
		}
	}
}
