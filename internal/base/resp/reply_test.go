package resp_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"seawall/internal/base/resp"
)

const malformed = "<malformed>"

// scanAll feeds the input step bytes at a time, and lists the frames.
func scanAll(input string, step int) (frames []string) {
	var scanner resp.ReplyScanner
	for used, arrived := 0, 0; arrived < len(input); {
		for arrived = min(arrived+step, len(input)); used < arrived; {
			size, err := scanner.Next([]byte(input[used:arrived]))
			if err != nil {
				return append(frames, malformed)
			}
			if size == 0 {
				break
			}
			frames, used = append(frames, input[used:used+size]), used+size
		}
	}
	return frames
}

var replies = []string{
	"+OK\r\n", "+\r\n", "-ERR no\r\n", ":-12\r\n", ":12345678901\r\n", "_\r\n", ",1.5\r\n", "#t\r\n", "(123456789012345678901234567890\r\n",
	"$-1\r\n", "$0\r\n\r\n", "$7\r\n+a\r\n*1\n\r\n", "=6\r\ntxt:hi\r\n", "!3\r\nERR\r\n",
	"*-1\r\n", "*0\r\n", "*3\r\n*1\r\n*0\r\n$-1\r\n:1\r\n", "~1\r\n+a\r\n", "%1\r\n+k\r\n%0\r\n",
	"|1\r\n+ttl\r\n:3\r\n+value\r\n", "*2\r\n|1\r\n+a\r\n+b\r\n:1\r\n:2\r\n",
	">2\r\n+invalidate\r\n_\r\n", "*2\r\n:1\r\n>2\r\n+invalidate\r\n*1\r\n+k\r\n:2\r\n",
}

func TestRepliesAreFramedAlikeInChunksOfEverySize(t *testing.T) {
	input := strings.Join(replies, "")
	for step := 1; step <= len(input); step++ {
		if got := scanAll(input, step); !slices.Equal(got, replies) {
			t.Fatalf("in chunks of %d: got %q", step, got)
		}
	}
}

var garbage = []string{"HTTP/1.1 400\r\n", "\r\n", "$x\r\n", "$-2\r\n", "*9223372036854775807\r\n", "*1\r\n?\r\n", "$1\rX\r\n\r\n", "$12\n"}

func TestWhatIsNotRESPIsRefused(t *testing.T) {
	for _, input := range garbage {
		for _, step := range []int{1, len(input)} {
			if got := scanAll(input, step); !slices.Equal(got, []string{malformed}) {
				t.Errorf("%q in chunks of %d: got %q", input, step, got)
			}
		}
	}
}

func TestNestingHasNoLimit(t *testing.T) {
	input := strings.Repeat("*1\r\n", 1_000_000) + ":1\r\n"
	if got := scanAll(input, len(input)); len(got) != 1 || got[0] != input {
		t.Fatalf("got %d frames", len(got))
	}
}

func TestEncodedRepliesReadBack(t *testing.T) {
	frames := [][]byte{resp.Bulk("a\r\n"), resp.Verbatim(true, "text"), resp.Error("ERR a\r\nb"), resp.Int(-7)}
	for _, resp3 := range []bool{false, true} {
		var texts []string
		for _, element := range resp.Elements(resp.Map(resp3, frames...)) {
			texts = append(texts, string(resp.Text(element)))
		}
		if want := []string{"a\r\n", "text", "ERR a  b", "-7"}; !slices.Equal(texts, want) {
			t.Errorf("got %q, want %q", texts, want)
		}
		if !resp.IsNil(resp.Nil(resp3)) || !resp.IsNil(resp.NilArray(resp3)) || resp.IsNil(resp.Int(-1)) {
			t.Errorf("nulls are not told from -1 when resp3 is %t", resp3)
		}
	}
}

func FuzzReplyScanner(f *testing.F) {
	for _, input := range slices.Concat(replies, garbage) {
		f.Add(input, uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		whole, chunked := scanAll(input, len(input)), scanAll(input, int(step)+1)
		if !slices.Equal(whole, chunked) {
			t.Fatalf("whole: %q\nin chunks: %q", whole, chunked)
		}
		for _, text := range whole {
			// The accessors trust the scanner, so they must hold on whatever it passes.
			if frame := []byte(text); text != malformed && !resp.IsNil(frame) {
				if !bytes.Contains(frame, resp.Text(frame)) || !bytes.HasPrefix(resp.Body(frame), bytes.Join(resp.Elements(frame), nil)) {
					t.Fatalf("the parts of %q are not in it", frame)
				}
			}
		}
	})
}

func TestRepliesAreFramedAlikeWhenTheirStartIsReleased(t *testing.T) {
	input := strings.Join(replies, "")
	for step := 1; step <= len(input); step++ {
		var scanner resp.ReplyScanner
		var frames []string
		for began, used, arrived := 0, 0, 0; used < len(input); {
			size, err := scanner.Next([]byte(input[used:arrived]))
			switch {
			case err != nil:
				t.Fatalf("in chunks of %d: %v", step, err)
			case size == 0:
				used, arrived = used+scanner.Release([]byte(input[used:arrived])), min(arrived+step, len(input))
			default:
				frames, began, used = append(frames, input[began:used+size]), used+size, used+size
			}
		}
		if !slices.Equal(frames, replies) {
			t.Fatalf("in chunks of %d: got %q", step, frames)
		}
	}
}
