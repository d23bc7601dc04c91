package table

import (
	"bytes"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"unicode/utf8"
)

var (
	// A bare 12e45 is left alone: it may be hexadecimal.
	scientific = regexp.MustCompile(`^-?\d(?:[.,]\d+[Ee]\+?|[Ee]\+)\d+$`)
	guarded    = regexp.MustCompile(`^(?:="(.+)"|['+](\d+))$`)
	zeroPlaces = regexp.MustCompile(`^(-?\d+)[.,]0+$`)
	grouped    = regexp.MustCompile(`^(-?[1-9]\d{0,2}(?:[.,'’ \x{a0}\x{202f}]\d{3})+)(?:[.,]00?)?$`)
	notDigit   = regexp.MustCompile(`[^-\d]`)
)

// CheckRounding returns an error for an id such as 1.2E+11, whose digits are gone.
func CheckRounding(id []byte) error {
	if mayBeFormatted(id) && scientific.Match(id) {
		return fmt.Errorf("%.40q is a number that a spreadsheet has rounded: export the column as text", id)
	}
	return nil
}

// PlainForms returns what an id may have been before a spreadsheet formatted it: 12 for 12.0, 1234 for 1,234 and 007
// for ="007". 1.000 has two readings.
func PlainForms(id []byte) [][]byte {
	if !mayBeFormatted(id) {
		return nil
	}
	var forms [][]byte
	if match := guarded.FindSubmatch(id); match != nil {
		forms = append(forms, bytes.Join(match[1:], nil))
	}
	if match := zeroPlaces.FindSubmatch(id); match != nil {
		forms = append(forms, match[1])
	}
	if match := grouped.FindSubmatch(id); match != nil {
		if _, err := netip.ParseAddr(string(id)); err != nil { // 192.168.100.200 is no number
			forms = append(forms, notDigit.ReplaceAll(match[1], nil))
		}
	}
	return forms
}

// mayBeFormatted spares most ids the patterns: those that start with a letter, and those of digits and letters alone.
func mayBeFormatted(id []byte) bool {
	return len(id) > 0 && id[0] <= '=' && slices.ContainsFunc(id, func(b byte) bool {
		return b < '0' && b != '-' || b >= utf8.RuneSelf
	})
}
