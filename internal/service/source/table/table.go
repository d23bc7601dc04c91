// Package table reads tables and lists as people, spreadsheets and databases save them, one row at a time.
package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// Format is how a file keeps a value apart from the separators around it.
type Format string

// The formats. A file whose format is Unstated is read as CSV, and Reader.AsExport gives each cell's other reading.
const (
	Unstated Format = ""
	CSV      Format = "csv"
	MySQL    Format = "mysql"
	Postgres Format = "postgres"
)

// IsExport is true of the formats that only a database writes.
func (f Format) IsExport() bool { return f == MySQL || f == Postgres }

// Options say how to read a file.
type Options struct {
	Format   Format
	Encoding Encoding
	Verbatim bool // unquoted CSV cells keep the spaces around them
}

const separators = ",;\t|"

var (
	// ErrEmpty is returned for a file without a row.
	ErrEmpty = errors.New("the file is empty")
	// ErrDecoration is in the RowError of a line that a client draws around a result: a rule, or psql's count of rows.
	ErrDecoration = errors.New("this line is part of a table drawn for the screen")

	decoration = regexp.MustCompile(`^(?:[-+]{3,}|\(\d+ [^()]+\))$`)
)

// RowError is a fault in one row. The rows after it can still be read.
type RowError struct {
	Line int
	Err  error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *RowError) Unwrap() error { return e.Err }

// A splitter cuts the text of one format into rows.
type splitter interface {
	// next returns the next row that is not blank, or io.EOF.
	next() ([]Cell, error)
	lastLine() int
}

// Reader reads the rows of a table.
type Reader struct {
	rows     splitter
	format   Format
	header   header
	quoted   map[int]bool // in an export with quotes: by column, whether its values have them
	exported []byte       // AsExport's result
}

// NewList reads a file that has one value a line. A row with more than that is an error.
func NewList(file io.Reader, options Options) *Reader {
	in := options.Encoding.Decode(file)
	if options.Format.IsExport() {
		return &Reader{format: options.Format, rows: &escapedRecords{in: in, options: options, separators: byteSet(separators)}}
	}
	return &Reader{format: options.Format, rows: newRecords(in, separators, options.Verbatim)}
}

// New reads up to the header, which is the first row that names all the wanted columns, and so finds the separator.
func New(file io.Reader, wanted []string, options Options) (*Reader, error) {
	in := options.Encoding.Decode(file)
	start, err := in.Peek(headerBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	header, err := findHeader(start, wanted, options.Encoding)
	if err != nil {
		return nil, err
	}
	csv := newRecords(in, header.separator, options.Verbatim)
	// A title need not be valid CSV, so the lines above the header are skipped unparsed.
	for csv.ended < header.line-1 {
		if _, _, err := csv.readByte(); err != nil {
			return nil, err
		}
	}
	if _, err := csv.next(); err != nil {
		return nil, err
	}
	r := &Reader{rows: csv, format: options.Format, header: header}
	if options.Format.IsExport() {
		r.continueAsExport(csv, options)
	}
	return r, nil
}

// continueAsExport takes over below the header. MySQL writes quotes only after ENCLOSED BY, which is usual with commas
// and rare with tabs: there it takes a header in quotes to show it.
func (r *Reader) continueAsExport(csv *records, options Options) {
	rows := &escapedRecords{in: csv.in, options: options, separators: csv.separators, ended: csv.ended}
	if r.Tabbed() {
		rows.separators = byteSet("\t")
	}
	if end := csv.endLine(); r.format == MySQL {
		rows.lineEnd, rows.enclosed = end, r.header.quoted || !r.Tabbed()
	}
	if r.rows = rows; rows.enclosed {
		r.quoted = map[int]bool{}
	}
}

// Columns returns the header's names.
func (r *Reader) Columns() []string { return r.header.columns }

// Line returns the line on which the last row began.
func (r *Reader) Line() int { return r.rows.lastLine() }

// Tabbed reports whether the file has no other separator than the tab, as a database's export has by default.
func (r *Reader) Tabbed() bool { return r.header.separator == "\t" || len(r.header.columns) <= 1 }

// Next returns the next row, io.EOF, or an error that ends the reading. A row has a cell for each column, unless it
// comes with a *RowError. Blank rows are skipped, and so are the repeated headers of joined files.
func (r *Reader) Next() ([]Cell, error) {
	cells, err := r.rows.next()
	for err == nil && r.header.repeatedBy(cells) {
		cells, err = r.rows.next()
	}
	if err == nil {
		err = r.checkQuotes(cells)
	}
	if err != nil {
		return nil, err
	}
	if err := r.checkWidth(cells); err != nil {
		return cells, &RowError{r.Line(), err}
	}
	return cells[:max(len(r.header.columns), 1)], nil
}

func (r *Reader) checkWidth(cells []Cell) error {
	switch got, want := width(cells), len(r.header.columns); {
	case got == 1 && isDecoration(cells[0]):
		return ErrDecoration
	case want == 0 && got > 1:
		return fmt.Errorf("the row has %d columns: name the one to read with column", got)
	case len(cells) < want:
		return fmt.Errorf("the row has %d of the header's %d columns", len(cells), want)
	case want > 0 && got > want:
		return fmt.Errorf("the row has %d columns and the header %d; is the separator in a value?", got, want)
	default:
		return nil
	}
}

func isDecoration(cell Cell) bool {
	return !cell.Quoted && cell.Text[0] <= '-' && decoration.Match(cell.Text)
}

// checkQuotes finds quotes that were taken to enclose a value, and may be a part of it.
func (r *Reader) checkQuotes(cells []Cell) error {
	if r.format == Unstated && r.header.separator == "\t" && slices.ContainsFunc(cells, holdsRows) {
		return fmt.Errorf("line %d: what stands between two quotes may be one value or several rows", r.Line())
	}
	if r.format == Postgres && (r.header.quoted || r.header.separator == ",") && slices.ContainsFunc(cells, startsWithQuote) {
		return fmt.Errorf("line %d: these look like the quotes of CSV, whose format is csv whichever database wrote it", r.Line())
	}
	// ENCLOSED BY goes by a column's type, not by the value.
	for i := 0; r.quoted != nil && i < len(cells); i++ {
		if cell := cells[i]; !cell.Null && !cell.MayBeNull && len(cell.Text) > 0 {
			if quoted, seen := r.quoted[i]; seen && quoted != cell.Quoted {
				return fmt.Errorf("line %d: only some values of column %d are in quotes, which may be a part of them: "+
					"export with ENCLOSED BY, or with tabs", r.Line(), i+1)
			}
			r.quoted[i] = cell.Quoted
		}
	}
	return nil
}

func startsWithQuote(cell Cell) bool { return len(cell.Text) > 0 && cell.Text[0] == '"' }

func holdsRows(cell Cell) bool {
	return bytes.IndexByte(cell.Text, '\n') >= 0 && bytes.IndexByte(cell.Text, '\t') >= 0
}
