package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"seawall/internal/base/keytemplate"
)

// The header is looked for this far into a file, past titles and notes.
const headerBytes, headerRows = 64 << 10, 20

type header struct {
	line      int
	separator string
	columns   []string // nil for a list
	quoted    bool
}

// findHeader tries each separator on the start of a file. Of the rows that name all wanted columns it takes the first,
// split the way that gives the most columns.
func findHeader(start []byte, wanted []string, encoding Encoding) (header, error) {
	if bytes.IndexByte(start, 0) >= 0 {
		return header{}, errNotText
	}
	var best, widest header
	for separator := range strings.SplitSeq(separators, "") {
		for _, row := range firstRows(start, separator) {
			if len(row.columns) > len(widest.columns) {
				widest = row
			}
			better := best.line == 0 || row.line < best.line || row.line == best.line && len(row.columns) > len(best.columns)
			if better && row.lacks(wanted) == nil {
				best = row
			}
		}
	}
	switch {
	case best.line > 0:
		return best, nil
	case widest.line == 0:
		return header{}, ErrEmpty
	}
	if err := encoding.Check([]byte(strings.Join(widest.columns, widest.separator))); err != nil {
		return header{}, fmt.Errorf("line %d: %w", widest.line, err)
	}
	return header{}, fmt.Errorf("the file needs a header that names its columns: on line %d, %w", widest.line, widest.lacks(wanted))
}

func firstRows(start []byte, separator string) []header {
	var rows []header
	records := newRecords(bufio.NewReader(bytes.NewReader(start)), separator, false)
	for range headerRows {
		cells, err := records.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			continue // a title, or the wrong separator
		}
		row := header{line: records.line, separator: separator, quoted: cells[0].Quoted}
		for _, cell := range cells[:width(cells)] {
			row.columns = append(row.columns, string(columnName(cell)))
		}
		rows = append(rows, row)
	}
	return rows
}

func (h header) lacks(wanted []string) error {
	for _, name := range wanted {
		if _, err := keytemplate.FindColumn(h.columns, name); err != nil {
			return err
		}
	}
	return nil
}

// repeatedBy reports whether a row is the header again, as in files that were joined.
func (h header) repeatedBy(cells []Cell) bool {
	return h.columns != nil && slices.EqualFunc(cells[:width(cells)], h.columns, func(cell Cell, name string) bool {
		return string(columnName(cell)) == name
	})
}

func columnName(cell Cell) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(cell.Text, []byte("\ufeff")))
}
