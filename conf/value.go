package conf

import (
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A value is one setting as it was written, with the place that an error must name. Variables and flags are wrapped as
// YAML scalars, so that one reader serves all three sources.
type value struct {
	node *yaml.Node
	file string // empty for a variable or a flag
	line int
	name string // the key, variable or flag

	config *Config // that is being read
}

// A reader parses a value into the field that it was made for.
type reader func(value) error

func (v value) where() string {
	switch {
	case v.file == "":
		return v.name
	case v.name == "":
		return fmt.Sprintf("%s:%d", v.file, v.line)
	default:
		return fmt.Sprintf("%s:%d: %s", v.file, v.line, v.name)
	}
}

func (v value) fail(problem string) error { return fmt.Errorf("%s: %s", v.where(), problem) }

// warn reports a likely mistake that might also be meant.
func (v value) warn(doubt string) {
	v.config.Warnings = append(v.config.Warnings, v.fail(doubt).Error())
}

var harmless = regexp.MustCompile(`^[\pL\pN_.,%+ -]{0,24}$`)

// isNot quotes only a short, plain value: a URL pasted under the wrong key may hold a password.
func (v value) isNot(what string) error {
	if harmless.MatchString(v.node.Value) {
		return v.fail(strconv.Quote(v.node.Value) + " is not " + what)
	}
	return v.fail("this is not " + what)
}

var (
	curlyQuoted   = regexp.MustCompile(`^[“”‘’].*[“”‘’]$`)
	shellVariable = regexp.MustCompile(`\$\{[A-Z_][^}]*\}|^\$[A-Z_]+$`)
)

func (v value) text() (string, error) {
	switch tag := v.node.ShortTag(); {
	case v.node.Kind != yaml.ScalarNode:
		return "", v.fail("one value is needed here, not a list or a map; put text that starts with [ or { in quotes")
	case tag == "!!null":
		return "", v.fail("the value is missing; write one, in quotes if it is null or starts with # or &, or remove the key")
	case tag == "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(v.node.Value), ""))
		if err != nil {
			return "", v.fail("what follows !!binary is not base64")
		}
		return string(decoded), nil
	case !strings.HasPrefix(tag, "!!"):
		return "", v.fail("put a value that starts with ! in quotes")
	case v.file == "":
	case v.node.Style == 0 && curlyQuoted.MatchString(v.node.Value):
		return "", v.fail(`these are curly quotation marks; type plain ones (") in their place`)
	case shellVariable.MatchString(v.node.Value):
		v.warn("variables are not expanded in the file; remove the key and set its SEAWALL_ variable")
	}
	return v.node.Value, nil
}

// parsed makes a reader from a parser of text, and from the words for what that text should have been.
func parsed[T comparable](field *T, what string, parse func(string) (T, bool)) reader {
	return func(v value) error {
		text, err := v.text()
		if err != nil {
			return err
		}
		result, ok := parse(strings.TrimSpace(text))
		if !ok {
			return v.isNot(what)
		}
		*field = result
		return nil
	}
}

func text[T ~string](field *T) reader {
	return func(v value) error {
		text, err := v.text()
		*field = T(text)
		return err
	}
}

func parseSwitch(text string) (on, ok bool) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, true
	case "false", "off", "no", "0":
		return false, true
	default:
		return false, false
	}
}

func isOff(text string) bool {
	on, ok := parseSwitch(text)
	return ok && !on
}

// saysOff is true of an unquoted off, for a setting that otherwise takes text or a map.
func (v value) saysOff() bool { return v.node.Style == 0 && isOff(v.node.Value) }

func boolean(field *bool) reader { return parsed(field, "a switch; write true or false", parseSwitch) }

func oneOf(field *string, choices ...string) reader {
	return parsed(field, "one of "+strings.Join(choices, ", "), func(text string) (string, bool) {
		text = strings.ToLower(text)
		return text, slices.Contains(choices, text)
	})
}

func whole[T int | int64 | uint32 | uint64](field *T, least, most T) reader {
	what := fmt.Sprintf("a whole number from %d to %d", least, most)
	return parsed(field, what, func(text string) (T, bool) {
		n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 64)
		return T(n), err == nil && n >= uint64(least) && n <= uint64(most)
	})
}

func count(field *int) reader { return whole(field, 1, math.MaxInt32) }

func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

func parsePercent(text string) (fraction float64, ok bool) {
	number, isPercent := strings.CutSuffix(text, "%")
	// Moving the exponent is exact where a division by 100 is not.
	fraction, ok = parseNumber(strings.TrimSpace(number) + "e-2")
	return fraction, ok && isPercent
}

const (
	day = 24 * time.Hour
	// maxDuration leaves room to add durations to each other and to the clock.
	maxDuration = 3650 * day
)

func parseDuration(text string) (time.Duration, bool) {
	if isOff(text) {
		return 0, true
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, ok := parseNumber(number)
		return time.Duration(days * float64(day)), ok && days >= 0 && days <= float64(maxDuration/day)
	}
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	return d, err == nil && (d == 0 || d >= time.Millisecond) && d <= maxDuration
}

func duration(field *time.Duration) reader {
	return parsed(field, "a duration; write a number and a unit, such as 900ms, 30s, 5m, 2h or 7d, or 0", parseDuration)
}

func positiveDuration(field *time.Duration) reader {
	const what = "a duration above zero; write a number and a unit, such as 900ms, 30s or 5m"
	return parsed(field, what, func(text string) (time.Duration, bool) {
		d, ok := parseDuration(text)
		return d, ok && d > 0
	})
}

var sizePattern = regexp.MustCompile(`^([0-9.]+) *(?:([KMGT])I?)?B?$`)

// size reads units as powers of 1,024, as Redis reads kb, mb and gb.
func size(field *int64) reader {
	return parsed(field, "a size above zero; write it as 512KB, 64MB or 1GB", func(text string) (int64, bool) {
		match := sizePattern.FindStringSubmatch(strings.ToUpper(text))
		if match == nil {
			return 0, false
		}
		n, ok := parseNumber(match[1])
		n = math.Ldexp(n, 10*strings.Index(" KMGT", match[2]))
		return int64(n), ok && n >= 1 && n < 1<<60
	})
}

// isContent is true of a key or a URL that stands where a file's name should. An error about the file would print it.
func isContent(name string) bool {
	return strings.Contains(name, "-----BEGIN") || strings.Contains(name, "://")
}

const notAPath = "a file's name is needed here, not a URL or the file's content"

func (v value) path() (string, error) {
	name, err := v.text()
	if isContent(name) {
		return "", v.fail(notAPath)
	}
	if err != nil || name == "" || v.file == "" || filepath.IsAbs(name) {
		return name, err
	}
	return filepath.Join(filepath.Dir(v.file), name), nil
}

func path(field *string) reader {
	return func(v value) (err error) {
		*field, err = v.path()
		return err
	}
}

// maxFileSize bounds the configuration and the files that hold its secrets.
const maxFileSize = 8 << 20

func readFile(name string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, &os.PathError{Op: "read", Path: name, Err: errTooLarge}
	}
	return data, err
}

var hostPattern = regexp.MustCompile(`^[\w.:%-]*$`)

// splitAddress accepts an empty host and port 0, which only a listener may have.
func splitAddress(text string) (host string, port uint64, ok bool) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return "", 0, false
	}
	port, err = strconv.ParseUint(portText, 10, 16)
	return host, port, err == nil && hostPattern.MatchString(host)
}
