package wire_test

import (
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestAStreamedValueIsListedWithItsOwnSize(t *testing.T) {
	t.Parallel()
	const size = 6_000_000
	wall := e2e.Start(t, testenv.Redis(t).URL())
	e2e.Expect(t, wall.Dial().Do("SET", "big", strings.Repeat("x", size), "EX", "100"), "OK")
	if big := wall.BigKeys(); len(big) != 1 || big[0].Bytes != size {
		t.Errorf("%+v", big)
	}
}
