// Package keytemplate turns a row into a key by a template such as product:{id}.
//
// A doubled brace stands for itself, so the cluster hash tag in cart:{42}:items is written cart:{{{user}}}:items.
package keytemplate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Template is a parsed key template. It is safe for concurrent use.
type Template struct {
	text     string
	fields   []string
	literals []string // literals[i] stands before fields[i]; the last ends the key
}

// Parse reads a template, which must name at least one field.
func Parse(text string) (*Template, error) {
	t := &Template{text: text}
	if err := t.split(); err != nil {
		return nil, fmt.Errorf("key template %q: %w", text, err)
	}
	return t, nil
}

func (t *Template) split() error {
	var literal strings.Builder
	for rest := t.text; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			literal.WriteByte(rest[0])
			rest = rest[2:]
		case rest[0] == '}':
			return errors.New(`a "}" closes nothing; write "}}" for a literal brace`)
		case rest[0] == '{':
			name, after, closed := strings.Cut(rest[1:], "}")
			if !closed || strings.Contains(name, "{") {
				return errors.New(`a "{" is not closed; write "{{" for a literal brace`)
			}
			if name = strings.TrimSpace(name); name == "" {
				return errors.New(`"{}" names no column`)
			}
			t.literals = append(t.literals, literal.String())
			t.fields = append(t.fields, name)
			literal.Reset()
			rest = after
		default:
			literal.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	if len(t.fields) == 0 {
		return errors.New("it names no column, so every row would get the same key; " +
			"write product:{id}, or product:{{{id}}} for a hash tag")
	}
	t.literals = append(t.literals, literal.String())
	return nil
}

// String returns the template as it was written.
func (t *Template) String() string { return t.text }

// Fields returns the column names in order of appearance. A name that is used twice appears twice.
func (t *Template) Fields() []string { return slices.Clone(t.fields) }

// Append appends a key to dst. It takes one value for each entry of Fields.
func (t *Template) Append(dst []byte, values [][]byte) []byte {
	for i := range t.fields {
		dst = append(dst, t.literals[i]...)
		dst = append(dst, values[i]...)
	}
	return append(dst, t.literals[len(t.fields)]...)
}

// Positions returns, for each entry of Fields, its index among columns.
func (t *Template) Positions(columns []string) ([]int, error) {
	positions := make([]int, len(t.fields))
	for i, field := range t.fields {
		var err error
		if positions[i], err = FindColumn(columns, field); err != nil {
			return nil, fmt.Errorf("key template %q: %w", t.text, err)
		}
	}
	return positions, nil
}

// FindColumn returns the index of the one column called name. Letter case counts only when it tells two apart.
func FindColumn(columns []string, name string) (int, error) {
	matches := func(column string) bool { return column == name }
	if !slices.Contains(columns, name) {
		matches = func(column string) bool { return strings.EqualFold(column, name) }
	}
	at := slices.IndexFunc(columns, matches)
	if at < 0 {
		return 0, fmt.Errorf("no column is called %q; there are %.40q", name, columns)
	}
	if slices.ContainsFunc(columns[at+1:], matches) {
		return 0, fmt.Errorf("more than one column is called %q", name)
	}
	return at, nil
}
