package source

import (
	"context"
	"fmt"
	"os"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/service/source/table"
)

// A changed file is read once it has stood still, since half a file would refuse the other half's rows. One that was
// cut short in place is most likely still being written, and has to stand still for longer.
const settleTime, settleTimeShrunk = time.Second, 5 * time.Second

// idFile watches a file of ids for new versions.
type idFile struct {
	path, column string
	options      table.Options
	clock        clock.Clock

	seen      os.FileInfo // at the last look; nil if there was no file
	seenSince clock.Time
	tried     os.FileInfo // at the last open
	loaded    os.FileInfo // at the last read that succeeded
}

func newIDFile(settings conf.Bloom, clk clock.Clock) *idFile {
	options := table.Options{Format: settings.Format, Encoding: settings.Encoding}
	return &idFile{path: settings.File, column: settings.Column, options: options, clock: clk}
}

func checkFile(ctx context.Context, settings conf.Bloom) error {
	file := newIDFile(settings, clock.System{})
	file.look()
	list, err := file.open()
	if err != nil {
		return err
	}
	defer list.release()
	return list.read(ctx, func([]byte) {})
}

func (f *idFile) look() change {
	info, err := os.Stat(f.path)
	if err != nil {
		info = nil // opening reports why
	}
	if !sameVersion(info, f.seen) {
		f.seen, f.seenSince = info, f.clock.Now()
	}
	wait := settleTime
	if info != nil && f.loaded != nil && os.SameFile(info, f.loaded) && info.Size() < f.loaded.Size() {
		wait = settleTimeShrunk
	}
	switch {
	case sameVersion(info, f.tried):
		return unchanged
	case f.clock.Now().Sub(f.seenSince) < wait:
		return changing
	default:
		return changed
	}
}

func (f *idFile) dated() time.Time {
	if f.seen == nil {
		return time.Now()
	}
	return f.seen.ModTime()
}

func (f *idFile) open() (listing, error) {
	f.tried = f.seen
	if f.seen != nil && !f.seen.Mode().IsRegular() { // opening a pipe would block, and it cannot be read twice
		return nil, fmt.Errorf("%s is not a regular file", f.path)
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	return &export{idFile: f, file: file}, nil
}

func (f *idFile) close() {}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
