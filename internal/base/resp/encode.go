package resp

import "github.com/tidwall/redcon"

// Replies that never vary. They must not be changed.
var (
	OK     = []byte("+OK\r\n")
	Queued = []byte("+QUEUED\r\n")
)

var (
	nil2, nil3 = []byte("$-1\r\n"), []byte("_\r\n")
	nilArray2  = []byte("*-1\r\n")
)

// Nil returns the null string of a protocol.
func Nil(resp3 bool) []byte {
	if resp3 {
		return nil3
	}
	return nil2
}

// NilArray returns the null array of a protocol.
func NilArray(resp3 bool) []byte {
	if resp3 {
		return nil3
	}
	return nilArray2
}

// AppendArray appends an array's header.
func AppendArray(dst []byte, count int) []byte { return redcon.AppendArray(dst, count) }

// AppendBulk appends a bulk string.
func AppendBulk(dst, value []byte) []byte { return redcon.AppendBulk(dst, value) }

// AppendError appends an error. Line breaks in the text become spaces.
func AppendError(dst []byte, text string) []byte { return redcon.AppendError(dst, text) }

// Bulk encodes a bulk string.
func Bulk(value string) []byte { return redcon.AppendBulkString(nil, value) }

// AppendInt appends an integer.
func AppendInt(dst []byte, n int64) []byte { return redcon.AppendInt(dst, n) }

// Int encodes an integer.
func Int(n int64) []byte { return redcon.AppendInt(nil, n) }

// Error encodes an error.
func Error(text string) []byte { return AppendError(nil, text) }

// Array encodes an array of frames.
func Array(frames ...[]byte) []byte { return aggregate('*', len(frames), frames) }

// Map encodes keys and values in turn: a map in RESP3, an array in RESP2.
func Map(resp3 bool, frames ...[]byte) []byte {
	if resp3 {
		return aggregate('%', len(frames)/2, frames)
	}
	return Array(frames...)
}

// Verbatim encodes a report for people, as INFO and CLIENT LIST do.
func Verbatim(resp3 bool, text string) []byte {
	if !resp3 {
		return Bulk(text)
	}
	frame := Bulk("txt:" + text)
	frame[0] = '='
	return frame
}

// Command encodes a request.
func Command(args ...string) []byte {
	frame := AppendArray(nil, len(args))
	for _, arg := range args {
		frame = redcon.AppendBulkString(frame, arg)
	}
	return frame
}

func aggregate(kind byte, count int, frames [][]byte) []byte {
	out := AppendArray(nil, count)
	out[0] = kind
	for _, frame := range frames {
		out = append(out, frame...)
	}
	return out
}

// OwnError encodes an error that is Seawall's, and not Redis's.
func OwnError(text string) []byte { return Error("ERR seawall: " + text) }
