package trace

import (
	"fmt"
	"strings"
	"testing"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct {
		Command
		file, want string
	}{
		{Command{Format: "text"}, "\ufeffa\r\n\r\nb\r\na", `["a" "b" "a"]`},
		{Command{Format: "text", Column: 2, Header: true}, "time;key\n1;a\n;\n2;\"b\"\n", `["a" "b"]`},
		{Command{Format: "text", Column: 2}, "1  a\n2 b", `["a" "b"]`},
		{Command{Format: "text", Column: 2}, "\"(X11; Linux)\",a\n\"two\nlines\",b", `["a" "b"]`},
		{Command{Format: "text", Column: 2}, "1,a\n2,", "line 2 has no column 2"},
		{Command{Format: "text", Column: 1}, "A title\n1,a", "line 2 has 2 columns, and the first has 1"},
		{Command{Format: "text", Column: 1, Header: true}, "A title,\nkey,time\na,1", "remove any title"},
		{Command{Format: "text", Column: 1, Header: true}, "key,\na,\nb,", `["a" "b"]`},
		{Command{Format: "text"}, "a \nb\r\na ", `["a" "b" "a"]`},
		{Command{Format: "text"}, "\"a\nb\na\nc\n", "line 1 opens a quote"},
		{Command{Format: "int32"}, "aaaabbbb", `["aaaa" "bbbb"]`},
		{Command{Format: "text"}, "a\n1,b", "line 2 has 2 columns"},
		{Command{Format: "text", Column: 3}, "1,a", "line 1 has no column 3"},
		{Command{Format: "text"}, "\x00\x00\x00\x01", "--format int32"},
		{Command{Format: "int32"}, "\xfd7zXZ\x00\x00\x00", "compressed"},
		{Command{Format: "int32"}, "abc", "3 bytes"},
		{Command{Format: "text"}, "\n", "no keys"},
	} {
		if keys, err := c.read(strings.NewReader(c.file)); !strings.Contains(fmt.Sprintf("%q %v", keys, err), c.want) {
			t.Errorf("%q gave %q, %v", c.file, keys, err)
		}
	}
}

func TestAReplayCountsWhatRedisServed(t *testing.T) {
	c, keys := Command{ValueSize: 10, Size: "64MB"}, strings.Fields(strings.Repeat("a b lock:1 ", 100))
	direct, proxied := c.replay(t.Context(), t, keys, false), c.replay(t.Context(), t, keys, true)
	if direct.Misses != 3 || direct.HitsAtRedis != 297 || proxied.Misses != 3 || proxied.HitsAtRedis >= 297 {
		t.Errorf("directly %+v, through Seawall %+v", direct, proxied)
	}
}
