package trace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTrace bounds the file, which is read whole.
const maxTrace = 1 << 30

// packed are the first bytes of xz, gzip and Zstandard.
var packed = []string{"\xfd7zXZ", "\x1f\x8b\x08", "\x28\xb5\x2f\xfd"}

func (c *Command) read(file io.Reader) (keys []string, err error) {
	data, err := io.ReadAll(io.LimitReader(file, maxTrace+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxTrace:
		return nil, errors.New("it is over 1 GB; replay a part of it")
	case slices.ContainsFunc(packed, func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }):
		return nil, errors.New("it is compressed; unpack it first")
	case c.Format == "text":
		keys, err = c.lines(data)
	case len(data)%4 != 0:
		return nil, fmt.Errorf("its %d bytes are no whole number of int32s", len(data))
	default:
		for number := range slices.Chunk(data, 4) {
			keys = append(keys, string(number))
		}
	}
	if err == nil && len(keys) == 0 {
		err = errors.New("it has no keys")
	}
	return keys, err
}

func (c *Command) lines(data []byte) (keys []string, err error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, err
	}
	if strings.Contains(text, "\x00") {
		return nil, errors.New("it is not text; try --format int32")
	}
	var trimmed strings.Builder // a trailing space would begin another column
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		trimmed.WriteString(strings.TrimRight(line, " "))
		trimmed.WriteByte('\n')
	}
	text = trimmed.String()
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.LazyQuotes = separator(text), -1, true
	rows.TrimLeadingSpace = rows.Comma != '\t'
	for skips, width, named := c.Header, 0, 0; ; {
		columns, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return keys, nil
		} else if err != nil {
			return nil, err
		}
		switch line, _ := rows.FieldPos(0); {
		case filled(columns) == 0:
		case skips:
			skips, width, named = false, len(columns), filled(columns)
		case c.Header && filled(columns) > named:
			return nil, fmt.Errorf("line %d has more columns than the header names; remove any title above the header", line)
		case c.Column == 0 && len(columns) > 1:
			return nil, fmt.Errorf("line %d has %d columns; name the key's with --column", line, len(columns))
		case c.Column > len(columns) || strings.TrimSpace(columns[max(c.Column, 1)-1]) == "":
			return nil, fmt.Errorf("line %d has no column %d", line, c.Column)
		case strings.Contains(strings.TrimSpace(columns[max(c.Column, 1)-1]), "\n"):
			return nil, fmt.Errorf("line %d opens a quote, and does not close it", line)
		case len(columns) != cmp.Or(width, len(columns)):
			return nil, fmt.Errorf("line %d has %d columns, and the first has %d", line, len(columns), width)
		default:
			keys, width = append(keys, strings.TrimSpace(columns[max(c.Column, 1)-1])), len(columns)
		}
	}
}

// filled counts the columns up to the last that is not blank. A spreadsheet pads a title with blank ones.
func filled(columns []string) int {
	n := len(columns)
	for n > 0 && strings.TrimSpace(columns[n-1]) == "" {
		n--
	}
	return n
}

// separator returns the first one outside quotes, or else a space.
func separator(text string) rune {
	quoted := false
	for _, r := range text {
		if quoted = quoted != (r == '"'); !quoted && strings.ContainsRune(",;\t", r) {
			return r
		}
	}
	return ' '
}
