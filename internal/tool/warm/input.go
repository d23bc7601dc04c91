package warm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"seawall/internal/service/source/table"
)

// fileRows are the rows of a file.
type fileRows interface {
	rowSource
	// skip is next without the work of making an entry, and without the faults that only that would find.
	skip() error
}

// openFile reads the whole file once before it returns its rows. A wrong encoding or format may show only in the last
// row, when the rows before it have been misread too.
func (j *job) openFile(ctx context.Context, read func(*inputFile) (fileRows, error)) (rowSource, error) {
	file, err := j.openInput(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := read(file)
	if err == nil {
		err = skipRows(rows)
	}
	if err == nil {
		file.done = 0
		rows, err = read(file)
	}
	if err != nil {
		file.close()
		return nil, fmt.Errorf("%w; nothing was written", advise(err))
	}
	return rows, nil
}

func skipRows(rows fileRows) error {
	for {
		err := rows.skip()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if _, onlyThisRow := errors.AsType[badRow](err); err != nil && !onlyThisRow {
			return err
		}
	}
}

// advise adds the mend to the faults that have a known one.
func advise(err error) error {
	switch {
	case errors.Is(err, table.ErrEncoding):
		return fmt.Errorf("%w: name the file's own with --encoding, such as gbk", err)
	case errors.Is(err, table.ErrUnknownEscape):
		return fmt.Errorf("%w: if backslashes are plain text in this file, give --format csv", err)
	case errors.Is(err, table.ErrDecoration):
		return fmt.Errorf("%w, which does not keep values whole: export with psql --csv or mysql -B", err)
	default:
		return err
	}
}

// inputFile is a file that knows how far it has been read, and can be read again.
type inputFile struct {
	file       *os.File
	size, done int64
	stop       func() bool
}

func (j *job) openInput(ctx context.Context) (*inputFile, error) {
	file, err := j.openRegular(ctx)
	if err != nil {
		return nil, err
	}
	in := &inputFile{file: file, stop: context.AfterFunc(ctx, func() { _ = file.Close() })}
	if info, err := file.Stat(); err == nil {
		in.size = info.Size()
	}
	return in, nil
}

func (j *job) openRegular(ctx context.Context) (*os.File, error) {
	if j.File == "-" {
		return spool(ctx, j.Stdin)
	}
	file, err := os.Open(j.File)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, nil
	}
	defer file.Close()
	return spool(ctx, file)
}

// spool copies a stream to a temporary file that has no name, and so cannot be left behind.
func spool(ctx context.Context, stream io.Reader) (*os.File, error) {
	file, err := os.CreateTemp("", "seawall-warm-")
	if err != nil {
		return nil, fmt.Errorf("keeping a copy to check it: %w", err)
	}
	copied := make(chan error, 1)
	if err = os.Remove(file.Name()); err == nil {
		go func() { // a read of standard input cannot be interrupted
			_, err := io.Copy(file, stream)
			copied <- err
		}()
		select {
		case err = <-copied:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (f *inputFile) Read(p []byte) (int, error) {
	n, err := f.file.ReadAt(p, f.done)
	f.done += int64(n)
	return n, err
}

func (f *inputFile) input() *inputFile { return f }

func (f *inputFile) close() {
	f.stop()
	_ = f.file.Close()
}
