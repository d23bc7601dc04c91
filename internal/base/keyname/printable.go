package keyname

import (
	"encoding/hex"
	"unicode/utf8"
)

// Printable returns a key as text that is safe in a terminal or a log: decoded, with every byte that is invalid,
// invisible or steers the display written as \xNN. A backslash is escaped only where it would read as such an escape.
func Printable(key string) string {
	return Escape(string(Decode([]byte(key), nil)))
}

// Escape is Printable without the decoding, so that ParsePrintable gives back the very same bytes.
func Escape(text string) string {
	out := make([]byte, 0, len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		_, readsAsEscape := leadingEscape(text)
		if readsAsEscape || isUnprintable(r) {
			for i := range size {
				out = hex.AppendEncode(append(out, `\x`...), []byte{text[i]})
			}
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(out)
}

// ParsePrintable turns each \xNN back into its byte. Any other backslash stands for itself.
func ParsePrintable(text string) string {
	out := make([]byte, 0, len(text))
	for text != "" {
		if c, ok := leadingEscape(text); ok {
			out, text = append(out, c), text[len(`\xNN`):]
		} else {
			out, text = append(out, text[0]), text[1:]
		}
	}
	return string(out)
}

func leadingEscape(text string) (byte, bool) {
	if len(text) < len(`\xNN`) || text[:2] != `\x` {
		return 0, false
	}
	var decoded [1]byte
	_, err := hex.Decode(decoded[:], []byte(text[2:4]))
	return decoded[0], err == nil
}
