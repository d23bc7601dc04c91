package warm

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar on a terminal, and nothing elsewhere.
type progress struct {
	bar  *progressbar.ProgressBar
	file *inputFile // set when the bar counts its bytes, and not rows
}

// progressStep is how many rows pass between updates, each of which takes a lock and reads the time.
const progressStep = 64

func (j *job) newProgress(rows rowSource) *progress {
	terminal, ok := j.Stderr.(*os.File)
	if !ok || j.DryRun || !term.IsTerminal(int(terminal.Fd())) {
		return &progress{}
	}
	p, total, unit := &progress{}, int64(-1), progressbar.OptionShowIts()
	if file, ok := rows.(interface{ input() *inputFile }); ok && file.input().size > 0 {
		p.file, total, unit = file.input(), file.input().size, progressbar.OptionShowBytes(true)
	}
	p.bar = progressbar.NewOptions64(total, unit,
		progressbar.OptionSetWriter(terminal), progressbar.OptionSetItsString("rows"), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish())
	return p
}

// A bar that cannot be drawn is no reason to stop, so show and clear drop its errors.

func (p *progress) show(rows int64) {
	switch {
	case p.bar == nil || rows%progressStep != 0:
	case p.file != nil:
		_ = p.bar.Set64(p.file.done)
	default:
		_ = p.bar.Set64(rows)
	}
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
