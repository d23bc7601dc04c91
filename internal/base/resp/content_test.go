package resp

import (
	"strings"
	"testing"
)

func TestContentSizeLeavesOutTheProtocol(t *testing.T) {
	for reply, want := range map[string]int64{
		"$5\r\na\r\nbc\r\n": 5, "$-1\r\n": 0, ":12\r\n": 0, "*0\r\n": 0,
		"*2\r\n*2\r\n$1\r\na\r\n,1.5\r\n%1\r\n$2\r\nbb\r\n_\r\n": 6,
	} {
		if got := ContentSize([]byte(reply), int64(len(reply))); got != want {
			t.Errorf("%q: %d, want %d", reply, got, want)
		}
	}
	long := []byte("*1000\r\n" + strings.Repeat("$4\r\nabcd\r\n", 1000))
	if got := ContentSize(long[:2002], int64(len(long))); got < 3950 || got > 4050 {
		t.Errorf("from its start, 4,000 bytes are taken for %d", got)
	}
	if got := ContentSize([]byte("$1000\r\nab"), 1009); got != 1000 {
		t.Errorf("from its start, a string of 1,000 bytes is taken for %d", got)
	}
}
