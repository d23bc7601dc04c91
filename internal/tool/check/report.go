package check

import (
	"fmt"
	"io"
	"strings"

	"seawall/internal/service/admin/api"
)

// A verdict is the word that a finding starts with.
type verdict string

const (
	fine    verdict = "ok"
	unused  verdict = "off"
	note    verdict = "note" // depends on the application, which the check cannot see
	warning verdict = "warn"
	problem verdict = "FAIL"
)

// A report prints each finding as it is made, so that one can see which step a slow network holds up.
type report struct {
	out                io.Writer
	warnings, problems int
	err                error // of writing
}

func (r *report) print(text string) {
	if r.err == nil {
		_, r.err = io.WriteString(r.out, text)
	}
}

func (r *report) section(title string) { r.print("\n" + title + "\n") }

// add escapes the text, since a server's words may be in it.
func (r *report) add(v verdict, text string) {
	switch v {
	case warning:
		r.warnings++
	case problem:
		r.problems++
	case fine, unused, note:
	}
	r.print(fmt.Sprintf("  %-4s  %s\n", v, api.Prose(strings.ReplaceAll(text, "\n", "; "))))
}

func (r *report) conclude() error {
	switch {
	case r.problems > 0:
		r.print("\n")
		return fmt.Errorf("%s would stop Seawall, or a part of it, from working", plural(r.problems, "problem", "problems"))
	case r.warnings > 0:
		r.print("\nSeawall can run, with " + plural(r.warnings, "warning", "warnings") + ".\n")
	default:
		r.print("\nSeawall can run.\n")
	}
	return r.err
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
