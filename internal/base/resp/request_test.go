package resp_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/resp"
)

// parseAll feeds the input step bytes at a time, and describes each request and any error.
func parseAll(t *testing.T, input string, step int, limits resp.Limits) (found []string) {
	t.Helper()
	var parser resp.RequestParser
	var req resp.Request
	for used, arrived := 0, 0; arrived < len(input); {
		for arrived = min(arrived+step, len(input)); used < arrived; {
			size, err := parser.Next([]byte(input[used:arrived]), &limits, &req) // a copy: buffers move as they grow
			if err != nil {
				return append(found, strings.TrimPrefix(err.Error(), "Protocol error: "))
			}
			if size == 0 {
				break
			}
			used += size
			if req.Len() > 0 {
				found = append(found, describe(t, &req))
			}
		}
	}
	return found
}

func describe(t *testing.T, req *resp.Request) string {
	t.Helper()
	var args []string
	for i := range req.Len() {
		args = append(args, string(req.Arg(i)))
	}
	if req.Irregular {
		return fmt.Sprintf("irregular %q", args)
	}
	// A regular request may share a connection, so no server may be able to read it in another way.
	if string(req.Raw) != string(resp.Command(args...)) {
		t.Fatalf("%q is not the plain form of %q", req.Raw, args)
	}
	return fmt.Sprintf("%q", args)
}

var requests = map[string][]string{
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n$4\r\n\r\n\r\n\r\n": {`["GET" ""]`, `["\r\n\r\n"]`},
	"*0\r\n*-1\r\n\r\n \n*1\r\n$1\r\na\r\n":                 {`["a"]`},
	"*1\r\n$10\r\n0123456789\r\n*1\r\n$5\r\nabc":            {`["0123456789"]`},
	"*1\r\n$1\r\naXY*1\rX$1\r\nb\r\n*1\r\n$1\rXc\r\n":       {`irregular ["a"]`, `irregular ["b"]`, `irregular ["c"]`},
	"get  a\tb\r\nping\n":                                   {`["get" "a" "b"]`, `["ping"]`},
	`a "\x41\n\"" 'b\'\n' c"d e"` + "\n":                    {`["a" "A\n\"" "b'\\n" "cd e"]`},
	"ping\n'a'b\nping\n":                                    {`["ping"]`, "unbalanced quotes in request"},
	"\"a\\\n":                                               {"unbalanced quotes in request"},
	"*+1\r\n":                                               {"invalid multibulk length"},
	"*2147483648\r\n":                                       {"invalid multibulk length"},
	"*1\r\n$01\r\n":                                         {"invalid bulk length"},
	"*1\r\n$-1\r\n":                                         {"invalid bulk length"},
	"*1\r\n$536870913\r\n":                                  {"invalid bulk length"},
	"*1\r\n$9223372036854775807\r\n":                        {"invalid bulk length"},
	"*1\r\n+OK\r\n":                                         {"expected '$', got '+'"},
	"*2147483647\r\n$536870912\r\n":                         nil,
}

func TestRequestsAreFramedAlikeInChunksOfEverySize(t *testing.T) {
	for input, want := range requests {
		for step := 1; step <= len(input); step++ {
			if got := parseAll(t, input, step, resp.DefaultLimits); !slices.Equal(got, want) {
				t.Fatalf("%q in chunks of %d: got %q, want %q", input, step, got, want)
			}
		}
	}
}

func TestALineWithoutEndIsRefused(t *testing.T) {
	for start, want := range map[string]string{
		"a": "too big inline request", "*": "too big mbulk count string", "*1\r\n$": "too big bulk count string",
	} {
		for _, step := range []int{1000, 1 << 20} {
			if got := parseAll(t, start+strings.Repeat("1", 70_000)+"\r\n", step, resp.DefaultLimits); !slices.Equal(got, []string{want}) {
				t.Errorf("%q in chunks of %d: got %.80q, want %q", start, step, got, want)
			}
		}
	}
}

func TestRequestsAreSmallBeforeAuth(t *testing.T) {
	limits := resp.DefaultLimits
	limits.Unauthenticated = true
	for input, want := range map[string][]string{
		"*10\r\n$16384\r\n": nil,
		"*11\r\n":           {"unauthenticated multibulk length"},
		"*1\r\n$16385\r\n":  {"unauthenticated bulk length"},
	} {
		if got := parseAll(t, input, 1, limits); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}

func TestFramingARequestAllocatesNothing(t *testing.T) {
	var parser resp.RequestParser
	var req resp.Request
	wire := resp.Command("SET", "key", "value")
	if n := testing.AllocsPerRun(100, func() { _, _ = parser.Next(wire, &resp.DefaultLimits, &req) }); n != 0 || req.Len() != 3 {
		t.Fatalf("%v allocations for %d arguments", n, req.Len())
	}
}

func TestOptionsAreComparedAsRedisComparesThem(t *testing.T) {
	for arg, want := range map[string]bool{"bLoCk": true, "block\x00ed": true, "blocked": false, "bloc": false, "bloc\u212a": false, "": false} {
		var req resp.Request
		req.Begin(1)
		req.Add([]byte(arg))
		if req.Is(0, "block") != want || req.Is(1, "block") {
			t.Errorf("%q: want %t", arg, want)
		}
	}
}

func FuzzRequestParser(f *testing.F) {
	for input := range requests {
		f.Add(input, uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		whole, chunked := parseAll(t, input, len(input), resp.DefaultLimits), parseAll(t, input, int(step)+1, resp.DefaultLimits)
		if !slices.Equal(whole, chunked) {
			t.Fatalf("whole: %q\nin chunks: %q", whole, chunked)
		}
	})
}

func FuzzParseInt(f *testing.F) {
	for _, text := range []string{"0", "-0", "+1", "01", "-", "", "1 ", "9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		valid := err == nil && strconv.FormatInt(want, 10) == text
		if got, ok := resp.ParseInt([]byte(text)); ok != valid || ok && got != want {
			t.Fatalf("%q: got %d, %t", text, got, ok)
		}
	})
}

func TestARequestEndsInTheSamePlaceWhenItsStartIsReleased(t *testing.T) {
	first := resp.Command("MSET", "a", "*1\r\n$1\r\n", "", strings.Repeat("v", 40))
	input := append(slices.Clone(first), resp.Command("GET", "next")...)
	for step := 1; step < len(first); step++ {
		var parser resp.RequestParser
		var req resp.Request
		used, arrived := 0, len("*5\r\n$4\r\nMSET\r\n$1\r\na\r\n$")
		_, _ = parser.Next(input[:arrived], &resp.DefaultLimits, &req)
		if arguments := parser.Head(input[:arrived], &req); arguments != 5 || req.Len() != 2 || string(req.Arg(1)) != "a" {
			t.Fatalf("the head has %d of %d arguments", req.Len(), arguments)
		}
		for size := 0; size == 0; used += size {
			used, arrived = used+parser.Release(input[used:arrived]), min(arrived+step, len(input))
			size, _ = parser.Next(input[used:arrived], &resp.DefaultLimits, &req)
		}
		if _, err := parser.Next(input[used:], &resp.DefaultLimits, &req); err != nil || used != len(first) || string(req.Arg(1)) != "next" {
			t.Fatalf("in chunks of %d it ends at %d of %d: %v", step, used, len(first), err)
		}
	}
}
