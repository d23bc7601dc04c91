package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const errUnbalanced = ProtocolError("unbalanced quotes in request")

// nextInline turns a line as typed into telnet into multibulk form, so that nothing past the parser knows of it.
func (p *RequestParser) nextInline(buf []byte, req *Request) (int, error) {
	end := p.find(buf, '\n')
	if end < 0 {
		if len(buf) > maxLine {
			return 0, ProtocolError("too big inline request")
		}
		return 0, nil
	}
	p.searched = 0
	line, _, _ := bytes.Cut(bytes.TrimSuffix(buf[:end], []byte("\r")), []byte{0})
	var words [][]byte
	for {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 {
			break
		}
		word, rest, err := nextWord(line)
		if err != nil {
			return 0, err
		}
		words, line = append(words, word), rest
	}
	p.inline.Begin(len(words))
	for _, word := range words {
		p.inline.Add(word)
	}
	*req = p.inline
	return end + 1, nil
}

const spaces = " \t\r\n\v\f"

// nextWord reads one argument. A quote may open in the middle of it, but must be followed by a space when it closes.
func nextWord(line []byte) (word, rest []byte, err error) {
	var quote byte
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t' || c == '\r' || c == '\n'):
			return word, line[i:], nil
		case quote != 0 && c == quote:
			if i+1 < len(line) && strings.IndexByte(spaces, line[i+1]) < 0 {
				return nil, nil, errUnbalanced
			}
			return word, line[i+1:], nil
		case c == '\\' && i+1 < len(line) && (quote == '"' || quote == '\'' && line[i+1] == '\''):
			unescaped, size := unescape(line[i+1:])
			word, i = append(word, unescaped), i+size
		default:
			word = append(word, c)
		}
	}
	if quote != 0 {
		return nil, nil, errUnbalanced
	}
	return word, nil, nil
}

// unescape reads what follows a backslash.
func unescape(b []byte) (c byte, size int) {
	var decoded [1]byte
	if b[0] == 'x' && len(b) >= 3 {
		if _, err := hex.Decode(decoded[:], b[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", b[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return b[0], 1
}
