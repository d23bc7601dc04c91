package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding is wrapped by the errors that naming the file's encoding may mend.
var ErrEncoding = errors.New("not text in the expected encoding")

var errNotText = fmt.Errorf("it has a NUL byte, so it is packed, or %w", ErrEncoding)

// Encoding is how a file stores text. The zero value is UTF-8.
type Encoding struct{ legacy encoding.Encoding }

// AnEncoding completes an error that starts with "this is not".
const AnEncoding = "an encoding; write one such as utf-8, gbk, big5, shift_jis or latin1"

// FindEncoding takes the names that browsers know.
func FindEncoding(name string) (e Encoding, ok bool) {
	found, err := htmlindex.Get(name)
	if found == unicode.UTF8 { // its decoder would hide the faults that Check reports
		return Encoding{}, true
	}
	return Encoding{found}, err == nil
}

// Decode returns the file's text as UTF-8. A byte-order mark overrides the encoding, and is dropped.
func (e Encoding) Decode(file io.Reader) *bufio.Reader {
	var decoder transform.Transformer = transform.Nop
	if e.legacy != nil {
		decoder = e.legacy.NewDecoder()
	}
	return bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(decoder)), headerBytes)
}

// Check returns an error for decoded text that was in another encoding. A decoder writes U+FFFD for what it cannot read.
func (e Encoding) Check(text []byte) error {
	if !utf8.Valid(text) || e.legacy != nil && bytes.ContainsRune(text, utf8.RuneError) {
		return fmt.Errorf("%.40q is %w", text, ErrEncoding)
	}
	return nil
}
