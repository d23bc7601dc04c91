package api

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Prose makes a sentence safe to show. Unlike Text it leaves backslashes alone, since a sentence may quote a
// name or a pattern that is already escaped.
func Prose(raw string) string {
	var out strings.Builder
	for raw != "" {
		r, size := utf8.DecodeRuneInString(raw)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			out.WriteString(Text(raw[:size]))
		}
		raw = raw[size:]
	}
	return out.String()
}

// Cause is an error as Prose, with those that were joined on one line.
func Cause(err error) string { return Prose(strings.ReplaceAll(err.Error(), "\n", "; ")) }

// Milliseconds converts a duration, to the microsecond.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Map converts each item. The result is never nil, so that an empty list is [] in JSON.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func optional[From, To any](item *From, convert func(From) To) *To {
	if item == nil {
		return nil
	}
	return new(convert(*item))
}
