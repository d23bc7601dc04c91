package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"seawall/conf"
	"seawall/internal/base/keytemplate"
)

// table is a followed table with all its key templates.
type table struct {
	tableName
	templates []template
}

type template struct {
	*keytemplate.Template
	db int
}

// key is a Redis key in its database.
type key struct {
	db   int
	name string
}

// parseTables merges the entries that name one table. A table without a schema is in the DSN's database.
func parseTables(entries []conf.BinlogTable, schema string) ([]*table, error) {
	var tables []*table
	for _, entry := range entries {
		name := tableName{schema, entry.Table}
		if before, after, qualified := strings.Cut(entry.Table, "."); qualified {
			name = tableName{before, after}
		}
		if name.schema == "" || name.name == "" {
			return nil, fmt.Errorf("binlog table %q: write it as database.table, or name the database in the DSN", entry.Table)
		}
		i := slices.IndexFunc(tables, func(t *table) bool { return t.tableName == name })
		if i < 0 {
			i, tables = len(tables), append(tables, &table{tableName: name})
		}
		for _, text := range entry.Keys {
			parsed, err := keytemplate.Parse(text)
			if err != nil {
				return nil, fmt.Errorf("binlog table %s: %w", name, err)
			}
			tables[i].templates = append(tables[i].templates, template{parsed, entry.DB})
		}
	}
	return tables, nil
}

// keyMaker is a template with the places of its columns.
type keyMaker struct {
	template
	fields []field
}

// keyMakers returns a maker for each template that these columns can fill, and the problems of the others.
func (t *table) keyMakers(columns []column) (makers []keyMaker, problems []*problem) {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	for _, template := range t.templates {
		places, err := template.Positions(names)
		maker := keyMaker{template: template}
		for _, i := range places {
			maker.fields = append(maker.fields, field{column: columns[i], index: i})
			if !columns[i].suitsKeys() {
				err = fmt.Errorf("key template %q: the type of column %s cannot be part of a key", template, names[i])
			}
		}
		if err != nil {
			problems = append(problems, problemf(causeColumns, "table %s: %w", t, err))
			continue
		}
		makers = append(makers, maker)
	}
	return makers, problems
}

// layout makes the keys of rows that were logged in one shape.
type layout struct {
	shape    *replication.TableMapEvent
	makers   []keyMaker
	problems []*problem // why some keys cannot be made
}

func newLayout(t *table, shape *replication.TableMapEvent, columns []column, charsets []charset) *layout {
	makers, problems := t.keyMakers(columns)
	l := &layout{shape: shape, problems: problems}
	for _, maker := range makers {
		stored, legacy := keyMaker{template: maker.template}, false
		for i, f := range maker.fields {
			f.width, f.charset = int(shape.ColumnMeta[f.index]&0xff), charsets[f.index]
			if maker.fields[i] = f; f.charset.isLegacy() {
				f.charset, legacy = asStored, true
			}
			stored.fields = append(stored.fields, f)
		}
		if l.makers = append(l.makers, maker); legacy {
			l.makers = append(l.makers, stored)
		}
	}
	return l
}

func (l *layout) fits(shape *replication.TableMapEvent) bool {
	return l != nil && bytes.Equal(l.shape.ColumnType, shape.ColumnType) && slices.Equal(l.shape.ColumnMeta, shape.ColumnMeta) &&
		slices.EqualFunc(l.shape.ColumnName, shape.ColumnName, bytes.Equal)
}

// describes reports whether columns are the first ones of the shape. The server logs hidden columns, such as those
// of system versioning and of functional indexes, after the visible ones.
func describes(columns []column, shape *replication.TableMapEvent) bool {
	if len(columns) == 0 || len(columns) > len(shape.ColumnType) {
		return false
	}
	for i := range columns {
		if !columns[i].matches(shape.ColumnType[i]) {
			return false
		}
	}
	return true
}

// image is a row before or after a change, as the library decodes it.
type image struct {
	values  []any
	skipped []int  // columns that binlog_row_image left out
	earlier *image // an update's old row, which has the columns that it did not change
}

func (m *image) value(i int) (value any, logged bool) {
	if m == nil {
		return nil, false
	}
	if slices.Contains(m.skipped, i) {
		return m.earlier.value(i)
	}
	return m.values[i], true
}

// errNull means that a row has no key of this kind.
var errNull = errors.New("a column of the key is NULL")

func (m *keyMaker) key(row *image) (key, error) {
	values := make([][]byte, len(m.fields))
	for i := range m.fields {
		f := &m.fields[i]
		value, logged := row.value(f.index)
		if !logged {
			return key{}, problemf(causeRowImage, "key template %q: column %s is not in the binlog: set binlog_row_image=FULL", m.Template, f.Name)
		}
		if value == nil {
			return key{}, errNull
		}
		var err error
		if values[i], err = f.appendValue(nil, value); err != nil {
			return key{}, problemf(causeColumns, "key template %q: column %s: %w", m.Template, f.Name, err)
		}
	}
	return key{m.db, string(m.Append(nil, values))}, nil
}
