package warm

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"seawall/internal/base/keytemplate"
	"seawall/internal/service/source/sqldb"
)

// layout makes entries from rows that have fixed columns: those of a query or of a table in a file.
type layout struct {
	columns    []string
	keyColumns []int
	value      int // the value's column, or wholeRow
	object     []byte
}

const wholeRow = -1

func (j *job) newLayout(columns []string) (*layout, error) {
	l := &layout{columns: columns, value: wholeRow}
	var err error
	if l.keyColumns, err = j.template.Positions(columns); err != nil {
		return nil, err
	}
	if j.Value != "" {
		if l.value, err = keytemplate.FindColumn(columns, j.Value); err != nil {
			return nil, fmt.Errorf("--value: %w", err)
		}
		return l, nil
	}
	for i, name := range columns {
		if name != "" && slices.Contains(columns[:i], name) {
			return nil, fmt.Errorf("two columns are called %q, and a JSON object can hold only one: rename the other", name)
		}
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("the column name %q is not UTF-8", name)
		}
	}
	return l, nil
}

func (l *layout) uses(column int) bool {
	return l.value == wholeRow || column == l.value || slices.Contains(l.keyColumns, column)
}

func (l *layout) fill(into *entry, row []sqldb.Value) (err error) {
	into.fields = into.fields[:0]
	for _, at := range l.keyColumns {
		field := row[at].Bytes
		if row[at].Kind == sqldb.Padded {
			field = bytes.TrimRight(field, " ")
		}
		if row[at].Null || len(field) == 0 {
			return errNoKeyField(l.columns[at])
		}
		into.fields = append(into.fields, field)
	}
	switch {
	case l.value == wholeRow:
		into.value, err = l.asJSON(row)
	case row[l.value].Null:
		err = errNoValue(l.columns[l.value])
	default:
		into.value = row[l.value].Bytes
	}
	return err
}

func errNoKeyField(name string) error {
	return fmt.Errorf("%q, which the key needs, is empty or null", name)
}

func errNoValue(name string) error { return fmt.Errorf("%q, which holds the value, is null", name) }

// asJSON keeps the order of the columns and the digits of the numbers. A column without a name is left out.
func (l *layout) asJSON(row []sqldb.Value) ([]byte, error) {
	out := l.object[:0]
	out = append(out, '{')
	for i, name := range l.columns {
		if name == "" {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(appendString(out, []byte(name)), ':')
		switch value := &row[i]; {
		case value.Null:
			out = append(out, "null"...)
		case value.Kind == sqldb.Binary:
			out = append(base64.StdEncoding.AppendEncode(append(out, '"'), value.Bytes), '"')
		case !utf8.Valid(value.Bytes):
			return nil, fmt.Errorf("%q is not UTF-8, which JSON needs", name)
		case value.Kind != sqldb.Text && value.Kind != sqldb.Padded && json.Valid(value.Bytes): // NaN is a number to SQL and not to JSON
			out = append(out, value.Bytes...)
		default:
			out = appendString(out, value.Bytes)
		}
	}
	out = append(out, '}')
	l.object = out
	return l.object, nil
}

// appendString quotes valid UTF-8. json.Marshal would also rewrite <, > and &, so that the bytes differ from the row's.
func appendString(out, text []byte) []byte {
	out = append(out, '"')
	for _, b := range text {
		switch {
		case b == '"', b == '\\', b == '\n', b == '\r', b == '\t':
			quoted := strconv.Quote(string(b))
			out = append(out, quoted[1:len(quoted)-1]...)
		case b < ' ':
			out = fmt.Appendf(out, `\u%04x`, b)
		default:
			out = append(out, b)
		}
	}
	return append(out, '"')
}
