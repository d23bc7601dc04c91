package resp

import (
	"bytes"
	"errors"
	"strings"
)

// ErrMalformedReply means that the other end does not speak RESP.
var ErrMalformedReply = errors.New("the reply is not RESP")

// maxLength is far above any real length, and keeps sums of lengths from overflowing.
const maxLength = 1 << 40

// ReplyScanner frames the replies of one connection. It counts the values still owed, so nesting costs no memory.
type ReplyScanner struct {
	pos      int // of the next line; past the bytes at hand while a string is incomplete
	searched int
	owed     int64
	released bool // the start of the reply is no longer at hand
}

// Next returns the size of the reply at the start of buf, or 0 if it is incomplete; the next call must then pass the
// same bytes, extended.
func (s *ReplyScanner) Next(buf []byte) (int, error) {
	if s.atStart() {
		s.owed = 1
	}
	for s.owed > 0 && s.pos < len(buf) {
		line := buf[s.pos:]
		length, size := shortNumber(line)
		valid := size > 0 && line[size-1] == '\n'
		if !valid {
			i := bytes.IndexByte(line[s.searched:], '\n')
			if i < 0 {
				s.searched = len(line)
				return 0, nil
			}
			if size = s.searched + i + 1; size < 3 {
				return 0, ErrMalformedReply
			}
			length, valid = ParseInt(line[1 : size-2])
			valid = valid && line[size-2] == '\r' && length >= -1 && length < maxLength
		}
		s.searched = 0
		switch line[0] {
		case '+', '-', ':', '_', ',', '#', '(':
			valid = true
			s.owed--
		case '$', '=', '!':
			if valid && length >= 0 {
				size += int(length) + 2
			}
			s.owed--
		case '*', '~':
			s.owed += max(length, 0) - 1
		case '%':
			s.owed += 2*max(length, 0) - 1
		case '|': // attributes precede the value that is owed
			s.owed += 2 * max(length, 0)
		case '>':
			// Redis 6.2 can put a push inside an array, where it does not count as an element.
			if s.owed += max(length, 0); s.atStart() {
				s.owed--
			}
		default:
			valid = false
		}
		if !valid {
			return 0, ErrMalformedReply
		}
		s.pos += size
	}
	if s.owed > 0 || s.pos > len(buf) {
		return 0, nil
	}
	size := s.pos
	s.pos, s.released = 0, false
	return size, nil
}

func (s *ReplyScanner) atStart() bool { return s.pos == 0 && !s.released }

// Release returns how many of the bytes of an incomplete reply the scanner is done with. Next must then be passed
// those that follow them, and returns the size of what is left of the reply.
func (s *ReplyScanner) Release(buf []byte) int {
	n := min(s.pos, len(buf))
	s.pos, s.released = s.pos-n, s.released || n > 0
	return n
}

// The functions below take a whole frame, as ReplyScanner found it.

// IsNil reports whether the frame is a null of either protocol.
func IsNil(frame []byte) bool {
	return frame[0] == '_' || frame[1] == '-' && (frame[0] == '$' || frame[0] == '*')
}

// IsError reports whether the frame is an error.
func IsError(frame []byte) bool { return frame[0] == '-' || frame[0] == '!' }

// HasPrefix reports whether the frame begins with text.
func HasPrefix(frame []byte, text string) bool {
	return len(frame) >= len(text) && string(frame[:len(text)]) == text
}

// IsUnknownCommand reports whether the frame says that the server lacks the command or subcommand.
func IsUnknownCommand(frame []byte) bool {
	const prefix = "-err unknown "
	return len(frame) > len(prefix) && EqualFold(frame[:len(prefix)], prefix)
}

// Header returns the number on the frame's first line (an integer's value, or a length) and what follows the line.
func Header(frame []byte) (number int64, body []byte) {
	end := bytes.IndexByte(frame, '\n')
	number, _ = ParseInt(frame[1 : end-1])
	return number, frame[end+1:]
}

// Text returns the content of a string or error, and the first line of anything else.
func Text(frame []byte) []byte {
	length, body := Header(frame)
	switch {
	case frame[0] == '=' && length >= 4:
		return body[4:length] // after the format, such as txt:
	case frame[0] == '$' || frame[0] == '!':
		return body[:max(length, 0)]
	}
	return frame[1 : len(frame)-len(body)-2]
}

// Body returns the elements of an aggregate, end to end, and nothing for other frames.
func Body(frame []byte) []byte {
	if frame[0] != '*' && frame[0] != '~' && frame[0] != '%' && frame[0] != '>' {
		return nil
	}
	_, body := Header(frame)
	return body
}

// Cut takes the first frame off an aggregate's body.
func Cut(body []byte) (first, rest []byte) {
	var scanner ReplyScanner
	size, _ := scanner.Next(body)
	if size == 0 {
		return nil, nil
	}
	return body[:size], body[size:]
}

// Elements lists the frames in an aggregate. A map gives keys and values in turn.
func Elements(frame []byte) [][]byte {
	var elements [][]byte
	for first, rest := Cut(Body(frame)); first != nil; first, rest = Cut(rest) {
		elements = append(elements, first)
	}
	return elements
}

// WithoutArguments cuts an error for an unknown command where it begins to quote the arguments: AUTH's are a password.
func WithoutArguments(err error) error {
	if text, _, quotes := strings.Cut(err.Error(), ", with args"); quotes {
		return errors.New(text)
	}
	return err
}
