package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

var (
	// ErrUnknownEscape is a backslash that no database would have written, so the file is not an export of theirs.
	ErrUnknownEscape = errors.New("a backslash starts no escape that MySQL or PostgreSQL writes")
	errAfterQuote    = errors.New("text follows a closing quote; an export has a backslash before a quote inside a field, where CSV doubles it")
	errLastBackslash = errors.New("a field ends in a backslash, which may escape what follows")
)

// escapes holds what follows a backslash in an export, and what the two stand for. MySQL and PostgreSQL each write a
// part of these, and disagree on none.
var escapes = map[byte]byte{
	'0': 0, 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v',
	'\\': '\\', '\n': '\n', '\r': '\r', '\t': '\t', '"': '"', ',': ',', ';': ';', '|': '|',
}

const escapedNull = `\N`

// unescape appends to dst, which may be the start of text itself.
func unescape(dst, text []byte) ([]byte, error) {
	for {
		before, after, found := bytes.Cut(text, []byte{'\\'})
		if dst = append(dst, before...); !found {
			return dst, nil
		}
		if len(after) == 0 {
			return nil, errLastBackslash
		}
		b, known := escapes[after[0]]
		if !known {
			return nil, ErrUnknownEscape
		}
		dst, text = append(dst, b), after[1:]
	}
}

// escapedRecords splits the text that mysql -B, SELECT INTO OUTFILE and PostgreSQL's COPY write. There a backslash
// takes the place of CSV's quotes, and padding is part of the value.
type escapedRecords struct {
	in         *bufio.Reader
	options    Options
	separators [256]bool
	enclosed   bool   // a quote at the start of a cell opens it, as after ENCLOSED BY
	lineEnd    string // the header's, which the rows must share; empty if any will do

	line, ended int
	text        []byte
	cells       []Cell
}

func (r *escapedRecords) lastLine() int { return r.line }

func (r *escapedRecords) next() ([]Cell, error) {
	for {
		r.line, r.text, r.cells = r.ended+1, r.text[:0], r.cells[:0]
		end, err := r.readRow()
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		case width(r.cells) == 0 && end == "":
			return nil, io.EOF
		case width(r.cells) == 0:
			continue
		// MySQL leaves a value's CR unescaped, and its LF too when lines end in CRLF.
		case end != "" && r.lineEnd != "" && end != r.lineEnd && !r.cells[len(r.cells)-1].Quoted:
			return nil, fmt.Errorf("line %d ends in %q and the header in %q, so a part of that may belong to the value: "+
				"give all lines one ending, or export with ENCLOSED BY", r.line, end, r.lineEnd)
		}
		return r.cells, nil
	}
}

// readRow returns the row's line end, which is empty at the end of the file.
func (r *escapedRecords) readRow() (end string, err error) {
	var start int // of the cell, in r.text
	var escaped, inQuotes, afterCR bool
	for len(r.text) <= MaxRowSize && len(r.cells) < maxCells {
		b, err := r.in.ReadByte()
		if b == '\n' {
			r.ended++
		}
		switch {
		case errors.Is(err, io.EOF) && inQuotes:
			return "", errors.New("a quote is never closed")
		case errors.Is(err, io.EOF):
			return "", r.addCell(r.text[start:])
		case err != nil:
			return "", err
		case b == 0:
			return "", errNotText
		case escaped:
		case inQuotes:
			inQuotes = b != '"'
		case b == '"' && r.enclosed && len(r.text) == start:
			inQuotes = true
		case b == '"' && r.enclosed && r.text[start] == '"':
			return "", errAfterQuote
		case b == '\n' && afterCR:
			return "\r\n", r.addCell(r.text[start : len(r.text)-1])
		case b == '\n':
			return "\n", r.addCell(r.text[start:])
		case r.separators[b]:
			if err := r.addCell(r.text[start:]); err != nil {
				return "", err
			}
			start, afterCR = len(r.text), false
			continue
		}
		r.text, afterCR, escaped = append(r.text, b), b == '\r' && !escaped, b == '\\' && !escaped
	}
	return "", fmt.Errorf("the row is over %d MB or %d columns", MaxRowSize>>20, maxCells)
}

func (r *escapedRecords) addCell(raw []byte) (err error) {
	cell := Cell{Text: raw, Quoted: r.enclosed && len(raw) > 0 && raw[0] == '"'}
	switch {
	case string(raw) == escapedNull:
		cell.Null = true
	case cell.Quoted && raw[len(raw)-1] != '"':
		return errAfterQuote
	case cell.Quoted:
		cell.Text, err = r.unescape(raw[1 : len(raw)-1])
	default:
		cell.MayBeNull = r.options.Format == MySQL && string(raw) == "NULL"
		cell.Text, err = r.unescape(raw)
	}
	r.cells = append(r.cells, cell)
	return err
}

// unescape works in place. It checks the encoding first: in GBK, a character may end in the byte of a backslash.
func (r *escapedRecords) unescape(raw []byte) ([]byte, error) {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw, nil
	}
	if err := r.options.Encoding.Check(raw); err != nil {
		return nil, err
	}
	return unescape(raw[:0], raw)
}

// AsExport returns what a cell that was read as CSV would hold if a database had exported the file. The result is
// valid until the next call.
func (r *Reader) AsExport(cell Cell) (text []byte, err error) {
	text = cell.Text
	switch {
	case cell.MayBeNull:
		return text, nil
	case !r.Tabbed():
	case cell.Quoted && !r.header.quoted:
		text = fmt.Appendf(r.exported[:0], `"%s"`, bytes.ReplaceAll(text, []byte(`"`), []byte(`""`)))
	case cell.untrimmed != nil:
		text = cell.untrimmed
	}
	if bytes.IndexByte(text, '\\') < 0 {
		return text, nil
	}
	r.exported, err = unescape(r.exported[:0], text)
	return r.exported, err
}
