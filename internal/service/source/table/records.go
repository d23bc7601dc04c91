package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxRowSize bounds one row, so that a quote that is never closed cannot pull a whole file into memory.
const MaxRowSize = 16 << 20

// maxCells is the width of a spreadsheet.
const maxCells = 1 << 14

// Cell is one field of a row. Text is valid until the next row is read.
type Cell struct {
	Text      []byte
	Quoted    bool
	Null      bool // the format says so
	MayBeNull bool // the text is how some tools write a null: NULL, or in CSV also \N

	untrimmed []byte // set if padding was dropped
}

func unquotedCell(text []byte) Cell {
	return Cell{Text: text, MayBeNull: string(text) == escapedNull || string(text) == "NULL"}
}

// records splits CSV into rows of cells. encoding/csv gives other results: it turns a value's CRLF into LF, does not
// tell "" from a null, refuses 5" disk unless it also takes broken quotes, and reads neither CR line ends nor padding
// after a quote. Nor does it limit a row's size.
type records struct {
	in         *bufio.Reader
	separators [256]bool
	special    [256]bool // the bytes that readCell must look at
	verbatim   bool      // unquoted cells keep their padding

	line    int // on which the last row began
	ended   int // lines that have ended
	afterCR bool
	text    []byte
	cells   []Cell
}

func newRecords(in *bufio.Reader, separators string, verbatim bool) *records {
	return &records{in: in, verbatim: verbatim, separators: byteSet(separators), special: byteSet(separators + "\"\r\n\x00")}
}

func byteSet(members string) (set [256]bool) {
	for _, b := range []byte(members) {
		set[b] = true
	}
	return set
}

func (r *records) lastLine() int { return r.line }

// next returns the next row that is not blank, or io.EOF.
func (r *records) next() ([]Cell, error) {
	for {
		r.line, r.text, r.cells = r.ended+1, r.text[:0], r.cells[:0]
		if r.readBareLine() {
			return r.cells, nil
		}
		var err error
		for more := true; more && err == nil; {
			more, err = r.readCell()
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if width(r.cells) > 0 {
			return r.cells, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// readBareLine takes in one step a buffered line that is one cell with no quote or padding, as in most lists of ids.
func (r *records) readBareLine() bool {
	buffered, n := r.peekOrdinary()
	if n == 0 || n == len(buffered) || buffered[n] != '\n' || len(bytes.TrimSpace(buffered[:n])) < n {
		return false
	}
	r.cells, r.ended, r.afterCR = append(r.cells, unquotedCell(buffered[:n:n])), r.ended+1, false
	_, _ = r.in.Discard(n + 1) // it cannot fail within the buffer
	return true
}

// readCell appends one cell, and reports whether another follows in the row.
func (r *records) readCell() (more bool, err error) {
	if len(r.cells) == maxCells {
		return false, fmt.Errorf("line %d: the row has more than %d columns", r.line, maxCells)
	}
	start, closedAt := len(r.text), -1
	for {
		r.readOrdinary()
		b, endsCRLF, err := r.readByte()
		switch {
		case endsCRLF:
		case err != nil, b == '\n', b == '\r', r.separators[b]:
			return r.separators[b], r.endCell(start, closedAt, err)
		case b == '"' && closedAt == len(r.text): // a doubled quote stands for itself
			r.text = append(r.text, b)
			if closedAt, err = r.readToQuote(); err != nil {
				return false, err
			}
		case b == '"' && closedAt < 0 && len(bytes.TrimSpace(r.text[start:])) == 0:
			r.text = r.text[:start]
			if closedAt, err = r.readToQuote(); err != nil {
				return false, err
			}
		default:
			r.text = append(r.text, b)
		}
	}
}

// readOrdinary appends the buffered bytes up to the next special one, in one step.
func (r *records) readOrdinary() {
	if buffered, n := r.peekOrdinary(); n > 0 {
		r.text, r.afterCR = append(r.text, buffered[:n]...), false
		_, _ = r.in.Discard(n) // it cannot fail within the buffer
	}
}

// peekOrdinary returns the buffered bytes, and how many stand before the first special one.
func (r *records) peekOrdinary() (buffered []byte, n int) {
	buffered, _ = r.in.Peek(r.in.Buffered())
	for n < len(buffered) && !r.special[buffered[n]] {
		n++
	}
	return buffered, n
}

func (r *records) endCell(start, closedAt int, readErr error) error {
	text := r.text[start:]
	var cell Cell
	switch trimmed := bytes.TrimSpace(text); {
	case closedAt >= 0 && len(bytes.TrimSpace(r.text[closedAt:])) > 0:
		return fmt.Errorf("line %d: text follows a closing quote; a quote inside a quoted field must be doubled", r.line)
	case closedAt >= 0:
		cell = Cell{Text: r.text[start:closedAt], Quoted: true}
	case r.verbatim || len(trimmed) == len(text):
		cell = unquotedCell(text)
	default:
		cell = unquotedCell(trimmed)
		cell.untrimmed = text
	}
	r.cells = append(r.cells, cell)
	return readErr
}

// readToQuote appends all up to the next quote, and returns where the text then ends.
func (r *records) readToQuote() (int, error) {
	for {
		b, _, err := r.readByte()
		switch {
		case errors.Is(err, io.EOF):
			return 0, fmt.Errorf("line %d: a quote is never closed", r.line)
		case err != nil:
			return 0, err
		case b == '"':
			return len(r.text), nil
		}
		r.text = append(r.text, b)
	}
}

// readByte counts lines, and points out the second byte of a CRLF.
func (r *records) readByte() (b byte, endsCRLF bool, err error) {
	if len(r.text) > MaxRowSize {
		return 0, false, fmt.Errorf("line %d: the row is over %d MB; is a quote left open?", r.line, MaxRowSize>>20)
	}
	if b, err = r.in.ReadByte(); err != nil {
		return 0, false, err
	}
	endsCRLF, r.afterCR = r.afterCR && b == '\n', b == '\r'
	switch {
	case b == '\r', b == '\n' && !endsCRLF:
		r.ended++
	case b == 0:
		return 0, false, fmt.Errorf("line %d: %w", r.ended+1, errNotText)
	}
	return b, endsCRLF, nil
}

// endLine finishes the line end of the last row, and returns it.
func (r *records) endLine() string {
	if !r.afterCR {
		return "\n"
	}
	if next, _ := r.in.Peek(1); string(next) != "\n" {
		return "\r"
	}
	_, _ = r.in.Discard(1) // it cannot fail within the buffer
	return "\r\n"
}

// width is the number of cells without the empty ones that spreadsheets leave at the end of a row.
func width(cells []Cell) int {
	n := len(cells)
	for n > 0 && len(bytes.TrimSpace(cells[n-1].Text)) == 0 {
		n--
	}
	return n
}
