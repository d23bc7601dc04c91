package warm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"seawall/internal/base/keytemplate"
	"seawall/internal/service/source/sqldb"
	"seawall/internal/service/source/table"
)

var (
	// A leading zero is more likely part of a code than of a number, and so is the e of 12e45.
	plainNumber = regexp.MustCompile(`^-?(?:(?:0|[1-9]\d*)(?:\.\d+)?|[1-9](?:\.\d+[eE][-+]?|[eE][-+])\d{1,3})$`)
	// mysqlPower is how MySQL writes a DOUBLE that has one digit, from 1e15 on.
	mysqlPower = regexp.MustCompile(`^-?[1-9]e(?:1[5-9]|[2-9]\d|[1-3]\d\d)$`)
	// localNumber is 12,50 or 1,234.50, which as JSON would be neither the number nor an obvious mistake.
	localNumber = regexp.MustCompile(`^-?(?:\d+,\d+|\d{1,3}(?:[,.'’ \x{a0}\x{202f}]\d{3})+[.,]\d+)$`)
	// totalLabel starts the row of sums that a spreadsheet puts under a table.
	totalLabel = regexp.MustCompile(`^(?:(?:Grand )?Total|(?:GRAND )?TOTAL|Grand total|合计|总计):?$`)
)

// tableRows reads CSV or a database's export. Neither has types, so it gives each cell the type that its text spells.
type tableRows struct {
	*inputFile
	table   *table.Reader
	options table.Options
	doubt   *formatDoubt // nil if the format was stated
	layout  *layout
	isText  []bool // by column: named by --text
	row     []sqldb.Value
}

func (j *job) readTable(file *inputFile) (_ fileRows, err error) {
	t := &tableRows{inputFile: file, options: j.options}
	wanted := j.template.Fields()
	if j.Value != "" {
		wanted = append(wanted, j.Value)
	}
	if t.table, err = table.New(file, wanted, j.options); err != nil {
		return nil, err
	}
	if j.options.Format == table.Unstated {
		t.doubt = &formatDoubt{table: t.table}
	}
	columns := t.table.Columns()
	for _, name := range columns {
		if err := j.options.Encoding.Check([]byte(name)); err != nil {
			return nil, &table.RowError{Line: t.table.Line(), Err: err}
		}
	}
	t.isText, t.row = make([]bool, len(columns)), make([]sqldb.Value, len(columns))
	for _, name := range j.Text {
		at, err := keytemplate.FindColumn(columns, name)
		if err != nil {
			return nil, fmt.Errorf("--text: %w", err)
		}
		t.isText[at] = true
	}
	t.layout, err = j.newLayout(columns)
	return t, err
}

func (t *tableRows) next(into *entry) error {
	cells, err := t.nextCells()
	if err != nil {
		return err
	}
	for i, cell := range cells {
		err = cmp.Or(err, t.readCell(i, cell))
	}
	if err == nil {
		err = t.layout.fill(into, t.row)
	}
	if err != nil {
		return badRow{&table.RowError{Line: t.table.Line(), Err: err}}
	}
	return nil
}

func (t *tableRows) skip() error {
	_, err := t.nextCells()
	return err
}

// nextCells tells the faults of one row from those that put the whole file in doubt.
func (t *tableRows) nextCells() ([]table.Cell, error) {
	cells, err := t.table.Next()
	for i, cell := range cells {
		if err := t.options.Encoding.Check(cell.Text); err != nil {
			return nil, &table.RowError{Line: t.table.Line(), Err: err}
		}
		if t.doubt != nil {
			t.doubt.see(cell, t.layout.uses(i))
			if t.table.Tabbed() && t.isNullInCSV(i, cell) {
				t.doubt.raise("an empty field")
			}
		}
	}
	_, isUneven := errors.AsType[*table.RowError](err)
	switch {
	// No database writes an uneven row, unless it is the rest of the value above.
	case err == nil, t.options.Format.IsExport(), errors.Is(err, table.ErrDecoration), errors.Is(err, table.ErrEncoding):
		return cells, err
	case isUneven:
		if t.doubt != nil && t.table.Tabbed() {
			t.doubt.raise("a row with the wrong number of columns")
		}
		return nil, badRow{err}
	case t.doubt == nil:
		return nil, err
	case errors.Is(err, io.EOF):
		return nil, cmp.Or(t.doubt.conclude(nil), err)
	default:
		return nil, t.doubt.conclude(err)
	}
}

func (t *tableRows) readCell(column int, cell table.Cell) error {
	text, value := cell.Text, &t.row[column]
	*value = sqldb.Value{Bytes: text, Null: cell.Null}
	if !t.layout.uses(column) || t.isText[column] || cell.Null {
		return nil
	}
	value.Null = cell.MayBeNull
	if t.layout.value == wholeRow && len(text) > 0 && text[0] <= '9' &&
		(plainNumber.Match(text) || t.options.Format == table.MySQL && mysqlPower.Match(text)) {
		value.Kind = sqldb.Number
	}
	if t.options.Format.IsExport() {
		return nil
	}
	value.Null = value.Null || t.isNullInCSV(column, cell)
	return t.checkSpreadsheet(column, text)
}

// isNullInCSV is true of an empty field that goes into JSON. That is how PostgreSQL writes a null in CSV.
func (t *tableRows) isNullInCSV(column int, cell table.Cell) bool {
	return t.layout.value == wholeRow && len(cell.Text) == 0 && !cell.Quoted && column < len(t.isText) &&
		!t.isText[column] && t.layout.columns[column] != ""
}

// checkSpreadsheet finds what a spreadsheet has added or respelled.
func (t *tableRows) checkSpreadsheet(column int, text []byte) error {
	inKey, name := slices.Contains(t.layout.keyColumns, column), t.layout.columns[column]
	if inKey && totalLabel.Match(text) {
		return fmt.Errorf("%q looks like a row of sums: remove it, or keep it with --text %q", text, name)
	}
	if len(text) == 0 || text[0] > '=' { // no number starts with a letter
		return nil
	}
	// Databases and programs write a small e, and keep all the digits.
	isRounded := table.CheckRounding(text) != nil && (inKey || bytes.IndexByte(text, 'E') >= 0)
	if isRounded || inKey && len(table.PlainForms(text)) > 0 || t.layout.value == wholeRow && localNumber.Match(text) {
		return fmt.Errorf("%.40q looks like a number that a spreadsheet has formatted: export it as plain digits, "+
			"or keep it as it is with --text %q", text, name)
	}
	return nil
}
