package warm

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"seawall/internal/base/keytemplate"
	"seawall/internal/service/source/table"
)

// jsonRows reads one JSON object a line.
type jsonRows struct {
	*inputFile
	encoding  table.Encoding
	lines     *bufio.Scanner
	line      int
	started   bool
	keyFields []string
	value     string // the value's member; empty for the whole object
	members   map[string]json.RawMessage
	compacted bytes.Buffer
}

func (j *job) readJSONLines(file *inputFile) (fileRows, error) {
	r := &jsonRows{inputFile: file, encoding: j.options.Encoding, keyFields: j.template.Fields(), value: j.Value}
	r.lines = bufio.NewScanner(r.encoding.Decode(file))
	r.lines.Buffer(nil, table.MaxRowSize)
	r.lines.Split(scanLines)
	return r, nil
}

// scanLines is bufio.ScanLines that also ends a line at a lone CR, which no JSON string can hold.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, line, err = bufio.ScanLines(data, atEOF)
	if line == nil {
		line = bytes.TrimSuffix(data, []byte("\r")) // its LF may be yet to come
	}
	if end := bytes.IndexByte(line, '\r'); end >= 0 {
		return end + 1, line[:end], nil
	}
	if advance == 0 {
		return 0, nil, err
	}
	return advance, line, err
}

func (r *jsonRows) next(into *entry) error {
	text, err := r.nextLine()
	if err != nil {
		return err
	}
	if err := r.fill(into, text); err != nil {
		return badRow{&table.RowError{Line: r.line, Err: err}}
	}
	return nil
}

func (r *jsonRows) skip() error {
	_, err := r.nextLine()
	return err
}

func (r *jsonRows) nextLine() ([]byte, error) {
	for r.lines.Scan() {
		r.line++
		text := bytes.TrimSpace(bytes.TrimPrefix(r.lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		// Each line of such a file would be reported as a bad row.
		if !r.started && (text[0] == '[' || string(text) == "{" || bytes.IndexByte(text, 0) >= 0) {
			return nil, fmt.Errorf("line %d: this is not JSON Lines, which is UTF-8 with one object a line; "+
				"jq -c converts indented objects, and jq -c '.[]' an array", r.line)
		}
		r.started = true
		if err := r.encoding.Check(text); err != nil {
			return nil, &table.RowError{Line: r.line, Err: err}
		}
		return text, nil
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is over %d MB", r.line+1, table.MaxRowSize>>20)
	}
	return nil, cmp.Or(r.lines.Err(), io.EOF)
}

func (r *jsonRows) fill(into *entry, text []byte) error {
	if text[0] != '{' {
		return errors.New("it is not a JSON object")
	}
	r.compacted.Reset()
	clear(r.members)
	if err := json.Compact(&r.compacted, text); err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	if err := json.Unmarshal(r.compacted.Bytes(), &r.members); err != nil {
		return err
	}
	into.fields, into.value = into.fields[:0], r.compacted.Bytes()
	for _, name := range r.keyFields {
		field, err := r.keyField(name)
		if err != nil {
			return err
		}
		into.fields = append(into.fields, field)
	}
	if r.value == "" {
		return nil
	}
	raw, err := r.member(r.value)
	if err != nil {
		return err
	}
	if string(raw) == "null" {
		return errNoValue(r.value)
	}
	into.value, err = unquoted(raw)
	return err
}

func (r *jsonRows) keyField(name string) ([]byte, error) {
	raw, err := r.member(name)
	switch {
	case err != nil:
		return nil, err
	case string(raw) == "null", string(raw) == `""`:
		return nil, errNoKeyField(name)
	case raw[0] == '{', raw[0] == '[':
		return nil, fmt.Errorf("%q, which the key needs, is an object or an array", name)
	case raw[0] != '"' && raw[0] <= '9' && bytes.ContainsAny(raw, ".eE"):
		// An exporter that took the ids for floats writes 12.0, where the application's key has 12.
		return nil, fmt.Errorf("%q is %.40s, which a key could spell in several ways: write it as an integer or a string", name, raw)
	}
	return unquoted(raw)
}

func (r *jsonRows) member(name string) (json.RawMessage, error) {
	if raw, ok := r.members[name]; ok {
		return raw, nil
	}
	names := slices.Sorted(maps.Keys(r.members))
	at, err := keytemplate.FindColumn(names, name)
	if err != nil {
		return nil, err
	}
	return r.members[names[at]], nil
}

// unquoted returns a string's content, and any other value as its JSON.
func unquoted(raw json.RawMessage) ([]byte, error) {
	if raw[0] != '"' {
		return raw, nil
	}
	var text string
	err := json.Unmarshal(raw, &text)
	return []byte(text), err
}
