package warm

import (
	"bytes"
	"errors"
	"fmt"

	"seawall/internal/service/source/table"
)

// formatDoubt watches a file whose format was not stated. It is read as CSV, but a database's export looks much the
// same, and there backslashes are escapes while quotes and padding are text.
type formatDoubt struct {
	table *table.Reader
	first error // the first place where the two readings differ
	isCSV bool  // something was seen that no database writes
}

// see compares the two readings of a cell.
func (d *formatDoubt) see(cell table.Cell, isUsed bool) {
	exported, err := d.table.AsExport(cell)
	switch {
	case errors.Is(err, table.ErrUnknownEscape), !d.table.Tabbed() && cell.Quoted && hasBareQuote(cell.Text):
		d.isCSV = true
	case d.first != nil:
	case err != nil:
		d.raise(fmt.Sprintf("the backslash at the end of %.40q", cell.Text))
	case isUsed && !bytes.Equal(exported, cell.Text):
		d.raise(fmt.Sprintf("a field that is either %.40q or %.40q", cell.Text, exported))
	}
}

// hasBareQuote finds a quote that was doubled, where MySQL would have escaped it.
func hasBareQuote(text []byte) bool {
	return bytes.Count(text, []byte(`"`)) > bytes.Count(text, []byte(`\"`))
}

func (d *formatDoubt) raise(what string) {
	if d.first == nil {
		d.first = fmt.Errorf("line %d: %s reads differently in CSV and in a database's export", d.table.Line(), what)
	}
}

// conclude is called with the error that ended the reading, which is nil at the end of the file.
func (d *formatDoubt) conclude(err error) error {
	switch {
	case d.isCSV:
		return err
	case err != nil:
		return fmt.Errorf("%w; if the file is a database's export, give --format mysql or postgres, or else csv", err)
	case d.first != nil:
		return fmt.Errorf("%w: give --format csv, mysql or postgres", d.first)
	default:
		return nil
	}
}
