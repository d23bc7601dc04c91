package warm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"seawall/conf"
	"seawall/internal/base/keyname"
)

// retryDelay is how soon --every tries a failed pass again.
const retryDelay = 10 * time.Second

// rowSource yields the rows of a file or a query.
type rowSource interface {
	// next fills in the entry. It returns io.EOF at the end, and a badRow if only this row is at fault.
	next(into *entry) error
	close()
}

// entry is a row as the cache gets it. Its slices are valid until the next row is read.
type entry struct {
	fields [][]byte // one for each field of the key template
	value  []byte
}

// badRow is the fault of one row, which names its place.
type badRow struct{ error }

// badRows is the result of a pass that wrote all but so many rows.
type badRows int64

func (n badRows) Error() string { return fmt.Sprintf("bad rows were skipped: %d", int64(n)) }

// sink takes the keys of one pass.
type sink interface {
	put(ctx context.Context, key, value []byte) error
	flush(ctx context.Context) error
	summary() string
	close()
}

// pass reads the source once.
func (j *job) pass(ctx context.Context) error {
	start := time.Now()
	out, err := j.openSink(ctx)
	if err != nil {
		return err
	}
	defer out.close()
	rows, err := j.open(ctx)
	if err != nil {
		return j.fromSource(err)
	}
	defer rows.close()

	progress := j.newProgress(rows)
	read, bad, err := j.copyRows(ctx, rows, out, progress)
	progress.clear()
	fmt.Fprintf(j.Stdout, "%d rows in %s: %s, %d bad\n", read, time.Since(start).Round(time.Millisecond), out.summary(), bad)
	switch {
	case err != nil:
		return err
	case read == 0:
		return j.fromSource(errors.New("there are no rows"))
	case bad > 0:
		return badRows(bad)
	}
	return nil
}

func (j *job) copyRows(ctx context.Context, rows rowSource, out sink, progress *progress) (read, bad int64, err error) {
	var row entry
	var key []byte
	for ctx.Err() == nil {
		err := rows.next(&row)
		if errors.Is(err, io.EOF) {
			return read, bad, out.flush(ctx)
		}
		if _, onlyThisRow := errors.AsType[badRow](err); err != nil && !onlyThisRow {
			// The rows before the fault are good, and the summary counts them.
			return read, bad, errors.Join(j.fromSource(err), out.flush(ctx))
		}
		read++
		progress.show(read)
		if err != nil {
			bad++
			progress.clear()
			fmt.Fprintln(j.Stderr, j.fromSource(err))
			continue
		}
		key = j.template.Append(key[:0], row.fields)
		if err := out.put(ctx, key, row.value); err != nil {
			return read, bad, err
		}
	}
	return read, bad, fmt.Errorf("stopped before the last row: %w", ctx.Err())
}

func (j *job) fromSource(err error) error {
	if j.Query != "" {
		return fmt.Errorf("query: %w", err)
	}
	return fmt.Errorf("%s: %w", keyname.Escape(j.File), err)
}

// repeat runs passes until it is stopped, and returns the result of the last whole one. A first pass that fails is
// most likely a mistake in the command, and ends it; a later one is an outage, and is tried again.
func (j *job) repeat(ctx context.Context) error {
	var result error
	var refreshed time.Time // the start of the last pass that reached every row
	for {
		start, wait := time.Now(), j.Every
		err := j.pass(ctx)
		_, onlyBadRows := errors.AsType[badRows](err)
		switch complete := err == nil || onlyBadRows; {
		case !complete && refreshed.IsZero():
			return err
		case !complete && ctx.Err() != nil:
			return result
		case !complete:
			wait = min(retryDelay, j.Every/4)
			fmt.Fprintf(j.Stderr, "%v; trying again in %s\n", err, conf.FormatDuration(wait))
		default:
			if j.TTL > 0 && !refreshed.IsZero() && start.Sub(refreshed) > j.shortestTTL() {
				fmt.Fprintln(j.Stderr, "this pass came too late for some keys, which expired: raise --ttl or --rate")
			}
			refreshed, wait = start, wait-time.Since(start)
		}
		result = err
		select {
		case <-ctx.Done():
			return result
		case <-j.after(wait):
		}
	}
}
