package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"

	"seawall/internal/base/keytemplate"
	"seawall/internal/service/source/table"
)

var (
	errFileChanged = errors.New("the file changed while it was read")
	// columnName is a header such as isbn13, though an id can look the same.
	columnName = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)
)

// export is the version of an id file that was last seen: one id a line, or a column of a table. It stays open, so
// that every read gives the same ids though a newer file takes its name.
type export struct {
	*idFile
	file    *os.File
	checked bool // a read has found every id good
}

func (e *export) repeats() bool { return e.loaded != nil && sameVersion(e.seen, e.loaded) }

func (e *export) release() { _ = e.file.Close() }

func (e *export) fromStart() io.Reader { return io.NewSectionReader(e.file, 0, math.MaxInt64) }

// estimate counts the lines that are not blank, which is far quicker than parsing them. Errors are left to read.
func (e *export) estimate(ctx context.Context) (lines int64) {
	in, chunk, blank := e.fromStart(), make([]byte, 64<<10), true
	for ctx.Err() == nil {
		n, err := in.Read(chunk)
		for _, b := range chunk[:n] {
			if b == '\n' || b == '\r' {
				blank = true
			} else if blank && b > ' ' {
				lines, blank = lines+1, false
			}
		}
		if err != nil {
			break
		}
	}
	return lines
}

func (e *export) read(ctx context.Context, add func(id []byte)) error {
	defer context.AfterFunc(ctx, e.release)()
	err := e.readRows(add)
	if after, statErr := e.file.Stat(); statErr != nil || !sameVersion(after, e.seen) {
		err = cmp.Or(statErr, errFileChanged)
	}
	if errors.Is(err, table.ErrEncoding) {
		err = fmt.Errorf("%w: set bloom.encoding to the file's own, such as gbk", err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.path, err)
	}
	e.loaded, e.checked = e.seen, true
	return nil
}

func (e *export) readRows(add func(id []byte)) error {
	rows, at, err := e.openRows()
	if err != nil {
		return err
	}
	if columns := rows.Columns(); len(columns) == 1 {
		add([]byte(columns[0])) // an id that equals it is skipped as a repeated header
	}
	found := e.checked
	for first := e.column == ""; ; first = false {
		cells, err := rows.Next()
		switch {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return errNoIDs
		case errors.Is(err, table.ErrDecoration):
			add(cells[0].Text)
			continue
		case err != nil && e.column == "" && len(cells) > 1:
			return err
		case err != nil:
			return e.advise(err)
		}
		// What may be a header or a null is admitted in case it is an id, but a file with nothing else is empty.
		cell := cells[at]
		if err := e.addReadings(rows, cell, add); err != nil {
			return e.advise(&table.RowError{Line: rows.Line(), Err: err})
		}
		id := bytes.TrimSpace(cell.Text)
		if e.checked || len(id) == 0 || first && mayBeHeader(id) || cell.Null || cell.MayBeNull {
			continue
		}
		if err := e.checkID(id); err != nil {
			return &table.RowError{Line: rows.Line(), Err: err}
		}
		found = true
	}
}

// addReadings admits all that a cell may mean. One reading too many costs a few bits; the wrong one alone would refuse
// a row that exists.
func (e *export) addReadings(rows *table.Reader, cell table.Cell, add func(id []byte)) error {
	id := cell.Text
	if len(id) == 0 {
		return nil
	}
	add(id)
	switch e.options.Format {
	case table.Unstated:
		other, err := rows.AsExport(cell)
		if errors.Is(err, table.ErrUnknownEscape) {
			return nil
		}
		if err == nil && !bytes.Equal(other, id) {
			add(other)
		}
		return err
	case table.MySQL: // without a header, nothing tells whether it was exported with ENCLOSED BY
		if len(id) > 2 && id[0] == '"' && id[len(id)-1] == '"' {
			add(id[1 : len(id)-1])
		}
	}
	return nil
}

// advise adds to a fault of the file's structure that its format may be the cause.
func (e *export) advise(err error) error {
	switch {
	case errors.Is(err, table.ErrEncoding):
		return err
	case errors.Is(err, table.ErrUnknownEscape):
		return fmt.Errorf("%w; if backslashes are plain text in this file, set bloom.format to csv", err)
	case e.options.Format == table.Unstated:
		return fmt.Errorf("%w; if it is an export, set bloom.format to mysql or postgres, or else to csv", err)
	default:
		return err
	}
}

func mayBeHeader(line []byte) bool {
	return !bytes.ContainsAny(line, "0123456789") || columnName.Match(line)
}

func (e *export) openRows() (rows *table.Reader, idColumn int, err error) {
	if e.column == "" {
		return table.NewList(e.fromStart(), e.options), 0, nil
	}
	if rows, err = table.New(e.fromStart(), []string{e.column}, e.options); err != nil {
		return nil, 0, err
	}
	idColumn, err = keytemplate.FindColumn(rows.Columns(), e.column)
	return rows, idColumn, err
}

// checkID catches the files that would load without complaint and then match no key.
func (e *export) checkID(id []byte) error {
	switch {
	case bytes.IndexByte(id, '\n') >= 0, bytes.IndexByte(id, '\r') >= 0:
		return errors.New("the id runs over several lines; is a quote left open?")
	case e.column != "":
	case bytes.HasPrefix(id, []byte(`{"`)), id[0] == '[', id[0] == '<':
		return errors.New("this looks like JSON or markup: export one id a line, or CSV")
	case bytes.IndexByte(id, ' ') >= 0:
		return fmt.Errorf("%.40q has a space, so it may be a title or several columns: "+
			"if it is an id, give the file a header and name it with column", id)
	}
	return cmp.Or(e.options.Encoding.Check(id), table.CheckRounding(id))
}
