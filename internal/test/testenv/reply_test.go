package testenv

import (
	"bufio"
	"strings"
	"testing"
)

var renderings = map[string]string{
	"+OK\r\n":                        "OK",
	"-ERR no\r\n":                    "(error) ERR no",
	":-7\r\n":                        "-7",
	"$4\r\na\r\nb\r\n":               "a\r\nb",
	"$-1\r\n":                        "(nil)",
	"_\r\n":                          "(nil)",
	"*0\r\n":                         "[]",
	"%1\r\n+k\r\n~2\r\n#t\r\n,1\r\n": "[k [t 1]]",
	"|1\r\n+a\r\n+b\r\n:1\r\n":       "1",
}

func TestRepliesRenderAndKeepTheirBytes(t *testing.T) {
	for wire, text := range renderings {
		reply, err := readReply(bufio.NewReader(strings.NewReader(wire+"+next\r\n")), 0)
		if err != nil || reply.Raw != wire || reply.String() != text {
			t.Errorf("%q: got %q from %q, %v; want %q", wire, reply, reply.Raw, err, text)
		}
	}
}

func FuzzReplyIsAPrefixOfItsInput(f *testing.F) {
	for wire := range renderings {
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		reply, err := readReply(bufio.NewReader(strings.NewReader(wire)), 0)
		if err == nil && !strings.HasPrefix(wire, reply.Raw) {
			t.Fatalf("%q read as %q", wire, reply.Raw)
		}
	})
}
