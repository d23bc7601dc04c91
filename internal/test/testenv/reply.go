package testenv

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Reply is one RESP2 or RESP3 value. It is parsed independently of the proxy's framer, so that it can judge it.
type Reply struct {
	Kind  byte    // the type byte, such as '+', '-', ':', '$', '*', '%' or '>'
	Raw   string  // the exact bytes, attributes included
	Null  bool    // any of the three spellings of nil
	Text  string  // a string's content, an error's message, or a number as written
	Int   int64   // an integer's value
	Items []Reply // an aggregate's elements; a map's keys and values alternate
}

// IsError reports whether the reply is an error.
func (r Reply) IsError() bool { return r.Kind == '-' || r.Kind == '!' }

// String renders a reply for comparing, alike in both protocols: OK, 42, (nil), (error) ERR no, [a b [c]].
func (r Reply) String() string {
	switch {
	case r.Null:
		return "(nil)"
	case r.IsError():
		return "(error) " + r.Text
	case r.Items != nil:
		return fmt.Sprint(r.Items)
	default:
		return r.Text
	}
}

const maxReplyDepth = 128

var errMalformed = errors.New("malformed reply")

func readReply(in *bufio.Reader, depth int) (Reply, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return Reply{}, err
	}
	if len(line) < 3 || !strings.HasSuffix(line, "\r\n") || depth > maxReplyDepth {
		return Reply{}, fmt.Errorf("%w: %q", errMalformed, line)
	}
	reply, header := Reply{Kind: line[0], Raw: line}, line[1:len(line)-2]
	switch reply.Kind {
	case '+', '-', ',', '#', '(':
		reply.Text = header
		return reply, nil
	case '_':
		reply.Null = true
		return reply, nil
	case ':':
		reply.Text = header
		reply.Int, err = strconv.ParseInt(header, 10, 64)
		return reply, err
	}

	if line == "$-1\r\n" || line == "*-1\r\n" {
		reply.Null = true
		return reply, nil
	}
	size, err := strconv.ParseUint(header, 10, 31)
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %q", errMalformed, line)
	}
	switch reply.Kind {
	case '$', '=', '!':
		err = reply.readText(in, int64(size))
	case '*', '~', '>':
		err = reply.readItems(in, size, depth)
	case '%':
		err = reply.readItems(in, 2*size, depth)
	case '|':
		if err = reply.readItems(in, 2*size, depth); err == nil {
			attributes := reply.Raw
			reply, err = readReply(in, depth+1)
			reply.Raw = attributes + reply.Raw
		}
	default:
		err = fmt.Errorf("%w: %q", errMalformed, line)
	}
	return reply, err
}

func (r *Reply) readText(in *bufio.Reader, size int64) error {
	var body strings.Builder
	if _, err := io.CopyN(&body, in, size+2); err != nil {
		return err
	}
	text, terminated := strings.CutSuffix(body.String(), "\r\n")
	if !terminated {
		return fmt.Errorf("%w: a string longer than its stated %d bytes", errMalformed, size)
	}
	r.Text, r.Raw = text, r.Raw+body.String()
	return nil
}

func (r *Reply) readItems(in *bufio.Reader, count uint64, depth int) error {
	raw := []byte(r.Raw)
	r.Items = []Reply{}
	for range count {
		item, err := readReply(in, depth+1)
		if err != nil {
			return err
		}
		r.Items, raw = append(r.Items, item), append(raw, item.Raw...)
	}
	r.Raw = string(raw)
	return nil
}
