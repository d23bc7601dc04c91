// Package resp finds the ends of RESP2 and RESP3 frames without copying them. Both framers resume where they
// stopped, so a frame that arrives in pieces costs no more than one that arrives whole.
package resp

import (
	"bytes"
	"math"

	"seawall/internal/base/bytepool"
)

// maxLine is Redis's limit on an inline command and on a length header.
const maxLine = 64 << 10

// MaxFraming is the most that a header and its terminators add to a value or an array.
const MaxFraming = len("$4294967295\r\n\r\n")

// Span locates an argument in a request's bytes.
type Span struct{ Start, End uint32 }

// Request is one command in multibulk form.
type Request struct {
	Raw  []byte
	Args []Span
	// Irregular is set when a terminator is not CRLF. Servers differ on those: some skip it, some hang up.
	Irregular bool
}

// NewRequest returns the request with these arguments. It allocates, so it is not for the path of a command.
func NewRequest(args ...string) *Request {
	r := new(Request)
	r.Begin(len(args))
	for _, arg := range args {
		r.Add([]byte(arg))
	}
	return r
}

// Len returns the number of arguments, the command's name included.
func (r *Request) Len() int { return len(r.Args) }

// Arg returns argument i.
func (r *Request) Arg(i int) []byte { return r.Raw[r.Args[i].Start:r.Args[i].End] }

// Is reports whether Redis takes argument i for the given lower-case word. It compares options as C strings: in any
// letter case, and only up to a NUL.
func (r *Request) Is(i int, word string) bool {
	if i >= len(r.Args) {
		return false
	}
	arg := r.Arg(i)
	if len(arg) > len(word) && arg[len(word)] == 0 {
		arg = arg[:len(word)]
	}
	return EqualFold(arg, word)
}

// CopyFrom makes r an independent copy of other, reusing r's memory.
func (r *Request) CopyFrom(other *Request) {
	r.Raw = bytepool.Append(r.Raw[:0], other.Raw)
	r.Args = append(r.Args[:0], other.Args...)
	r.Irregular = other.Irregular
}

// Begin empties r for a command of count arguments, which Add then supplies.
func (r *Request) Begin(count int) {
	r.Raw, r.Args, r.Irregular = AppendArray(bytepool.Grow(r.Raw[:0], MaxFraming), count), r.Args[:0], false
}

// CopyFirst makes r the header and the first n arguments of other. Add supplies the rest.
func (r *Request) CopyFirst(other *Request, n int) {
	r.CopyFrom(&Request{Raw: other.Raw[:other.Args[n-1].End+2], Args: other.Args[:n]})
}

// Add appends an argument. Those that Arg has returned are no longer valid.
func (r *Request) Add(arg []byte) {
	r.Raw = AppendBulk(bytepool.Grow(r.Raw, len(arg)+MaxFraming), arg)
	end := len(r.Raw) - 2
	r.Args = append(r.Args, Span{uint32(end - len(arg)), uint32(end)})
}

// EqualFold compares b with a lower-case ASCII word. Unlike bytes.EqualFold it folds nothing outside ASCII.
func EqualFold(b []byte, word string) bool {
	if len(b) != len(word) {
		return false
	}
	for i, c := range b {
		if Lower(c) != word[i] {
			return false
		}
	}
	return true
}

// Lower lower-cases an ASCII letter.
func Lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

// Limits are the sizes past which Redis hangs up on a request.
type Limits struct {
	Arguments, Bulk int64
	Unauthenticated bool // the much smaller limits that hold before AUTH apply too
}

// Sizes of a request before AUTH.
const (
	UnauthenticatedArguments = 10
	UnauthenticatedBulk      = 16 << 10
)

// DefaultLimits are those of Redis 7.
var DefaultLimits = Limits{Arguments: math.MaxInt32, Bulk: 512 << 20}

// ProtocolError is malformed input, in Redis's words.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// RequestParser frames the requests of one connection.
type RequestParser struct {
	pos       int // bytes of the current frame already framed; past those at hand while an argument is incomplete
	searched  int // bytes of the current line known to hold no terminator
	remaining int // arguments still to come
	irregular bool
	released  bool // the start of the request is no longer at hand
	args      []Span
	inline    Request
}

// keptArguments bounds the memory that one huge command leaves behind.
const keptArguments = 4096

// Next frames the request at the start of buf into req and returns its size, or 0 if it is incomplete; the next call
// must then pass the same bytes, extended. req is valid until the next call. It has no arguments when the frame is
// one that Redis ignores.
func (p *RequestParser) Next(buf []byte, limits *Limits, req *Request) (int, error) {
	if len(buf) == 0 {
		return 0, nil
	}
	if p.pos == 0 && !p.released {
		if buf[0] != '*' {
			return p.nextInline(buf, req)
		}
		if complete, err := p.begin(buf, limits); !complete {
			return 0, err
		}
	}
	for ; p.remaining > 0 && p.pos < len(buf); p.remaining-- {
		size, start, valid := p.header(buf)
		switch {
		case start == 0 && len(buf)-p.pos > maxLine:
			return 0, ProtocolError("too big bulk count string")
		case start == 0:
			return 0, nil
		case buf[p.pos] != '$':
			return 0, ProtocolError("expected '$', got '" + string(buf[p.pos:p.pos+1]) + "'")
		case !valid || size < 0 || size > limits.Bulk:
			return 0, ProtocolError("invalid bulk length")
		case limits.Unauthenticated && size > UnauthenticatedBulk:
			return 0, ProtocolError("unauthenticated bulk length")
		case p.released:
			p.pos = start + int(size) + 2
			continue
		case size > int64(len(buf)-start-2):
			return 0, nil
		}
		end := start + int(size)
		if buf[start-1] != '\n' || buf[end] != '\r' || buf[end+1] != '\n' {
			p.irregular = true
		}
		p.args = append(p.args, Span{uint32(start), uint32(end)})
		p.pos = end + 2
	}
	if p.remaining > 0 || p.pos > len(buf) {
		return 0, nil
	}
	size := p.pos
	p.pos, p.released = 0, false
	req.Raw, req.Args, req.Irregular = buf[:size], p.args, p.irregular
	if cap(p.args) > keptArguments {
		p.args = nil
	}
	return size, nil
}

// Head gives req the complete arguments of the incomplete request in buf, and returns how many it has in all.
func (p *RequestParser) Head(buf []byte, req *Request) (arguments int) {
	if p.pos == 0 {
		*req = Request{}
		return 0
	}
	req.Raw, req.Args, req.Irregular = buf[:p.pos], p.args, p.irregular
	return len(p.args) + p.remaining
}

// NextSize returns the size of the argument that follows those of Head, or 0 if that is not known yet.
func (p *RequestParser) NextSize(buf []byte) int64 {
	size, _ := shortNumber(buf[min(p.pos, len(buf)):])
	return size
}

// Release returns how many of the bytes of an incomplete request the parser is done with. Next must then be passed
// those that follow them. It returns the size of what is left of the request, and no arguments.
func (p *RequestParser) Release(buf []byte) int {
	n := min(p.pos, len(buf))
	p.pos, p.released, p.args = p.pos-n, true, nil
	return n
}

func (p *RequestParser) begin(buf []byte, limits *Limits) (complete bool, err error) {
	count, next, valid := p.header(buf)
	switch {
	case next == 0 && len(buf) > maxLine:
		return false, ProtocolError("too big mbulk count string")
	case next == 0:
		return false, nil
	case !valid || count > limits.Arguments:
		return false, ProtocolError("invalid multibulk length")
	case limits.Unauthenticated && count > UnauthenticatedArguments:
		return false, ProtocolError("unauthenticated multibulk length")
	}
	p.pos, p.remaining, p.args, p.irregular = next, int(max(count, 0)), p.args[:0], buf[next-1] != '\n'
	return true, nil
}

// header reads the number on the line at p.pos. next is where the following line starts, or 0 if this one is unfinished.
func (p *RequestParser) header(buf []byte) (number int64, next int, valid bool) {
	line := buf[p.pos:]
	if p.searched == 0 {
		if number, size := shortNumber(line); size > 0 {
			return number, p.pos + size, true
		}
	}
	end := p.find(line, '\r')
	if end < 0 || end+1 >= len(line) {
		return 0, 0, false
	}
	p.searched = 0
	if end > 0 {
		number, valid = ParseInt(line[1:end])
	}
	return number, p.pos + end + 2, valid
}

// find looks for a line's terminator, never twice in the same bytes and never past the longest line allowed.
func (p *RequestParser) find(line []byte, terminator byte) int {
	line = line[:min(len(line), maxLine+1)]
	i := bytes.IndexByte(line[p.searched:], terminator)
	if i < 0 {
		p.searched = len(line)
		return -1
	}
	return p.searched + i
}

// shortNumber reads the usual header, a type byte and up to nine digits, and returns the line's size or 0.
func shortNumber(line []byte) (number int64, size int) {
	for i := 1; i+1 < len(line) && i <= 10; i++ {
		digit := line[i] - '0'
		if digit > 9 {
			if line[i] == '\r' && i > 1 && (line[1] != '0' || i == 2) {
				return number, i + 2
			}
			break
		}
		number = number*10 + int64(digit)
	}
	return 0, 0
}

// ParseInt reads an integer as strictly as Redis does: no plus sign, no leading zero, no space.
func ParseInt(b []byte) (int64, bool) {
	if len(b) == 1 && b[0] == '0' {
		return 0, true
	}
	negative := len(b) > 0 && b[0] == '-'
	if negative {
		b = b[1:]
	}
	if len(b) == 0 || len(b) > 19 || b[0] == '0' {
		return 0, false
	}
	var n uint64
	for _, c := range b {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n < 1<<63
}
