package binlog

import (
	"slices"
	"strings"
)

// The server knows only a table's present columns, while the follower may be reading rows written several ALTERs ago.
// So it replays each ALTER on the columns that it knew. Whatever it does not fully understand, it declines.

const generatedKey = "my_row_id"

// columnChange is one clause of an ALTER TABLE.
type columnChange struct {
	old        string  // the column that it drops or redefines; empty when it adds one
	definition *column // nil when it drops or only renames
	rename     string
	first      bool
	after      string
	optional   bool // IF EXISTS, or IF NOT EXISTS
}

// alter returns the columns after an ALTER TABLE with these clauses, or nil if it cannot tell.
func alter(columns []column, clauses tokens) []column {
	if len(columns) == 0 || len(clauses) == 0 {
		return nil
	}
	var changes []columnChange
	for _, clause := range clauses.list() {
		parsed, understood := parseClause(clause)
		if !understood {
			return nil
		}
		changes = append(changes, parsed...)
	}
	altered := applyChanges(columns, changes)
	// MySQL keeps the key that it generated ahead of even a FIRST, but not a user's own column of that name.
	if indexOf(columns, generatedKey) == 0 && indexOf(altered, generatedKey) > 0 {
		return nil
	}
	return altered
}

// Words that may follow ADD, DROP or RENAME in place of a column.
var indexWords = []string{"INDEX", "KEY", "PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION"}

// Words that open a clause which leaves the columns alone.
var optionWords = []string{
	"ALGORITHM", "LOCK", "FORCE", "ENGINE", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE", "ALTER",
	"ENABLE", "DISABLE", "DEFAULT", "CHARACTER", "CHARSET", "COLLATE",
}

func parseClause(t tokens) (changes []columnChange, understood bool) {
	if t.has("VERSIONING") || t.has("PERIOD") {
		return nil, false
	}
	var change columnChange
	switch {
	case t.take("ADD"):
		return parseAdd(t)
	case t.take("DROP"):
		if t.takeOne(indexWords...) {
			return nil, true
		}
		change = takeTarget(&t)
		return []columnChange{change}, change.old != ""
	case t.take("MODIFY"):
		change = takeTarget(&t)
		understood = change.define(change.old, t)
	case t.take("CHANGE"):
		change = takeTarget(&t)
		name := t.takeName()
		understood = change.define(name, t)
	case t.take("RENAME", "COLUMN"):
		change = takeTarget(&t)
		t.take("TO")
		change.rename = t.takeName()
		understood = change.rename != ""
	case t.take("RENAME"):
		return nil, t.takeOne(indexWords...)
	case t.take("CONVERT", "TO"): // a character set, which turns text into bytes if it is binary
		return nil, !slices.ContainsFunc(t, func(next token) bool { return strings.EqualFold(next.text, "binary") })
	default:
		return nil, t.takeOne(optionWords...) || len(t) > 1 && t[1].is("=")
	}
	return []columnChange{change}, understood && change.old != ""
}

func parseAdd(t tokens) (changes []columnChange, understood bool) {
	if t.takeOne(indexWords...) {
		return nil, true
	}
	t.take("COLUMN")
	optional := t.take("IF", "NOT", "EXISTS")
	definitions := []tokens{t}
	if group := t.takeGroup(); group != nil {
		definitions = group.list()
	}
	for _, definition := range definitions {
		if definition.takeOne(indexWords...) {
			continue
		}
		change, name := columnChange{optional: optional}, definition.takeName()
		if !change.define(name, definition) {
			return nil, false
		}
		changes = append(changes, change)
	}
	return changes, true
}

func takeTarget(t *tokens) columnChange {
	t.take("COLUMN")
	optional := t.take("IF", "EXISTS")
	return columnChange{optional: optional, old: t.takeName()}
}

func (c *columnChange) define(name string, t tokens) bool {
	definition := parseColumn(name, t)
	c.definition = &definition
	if last := len(t) - 1; last >= 2 && t[last-1].is("AFTER") {
		c.after = t[last].text
	} else if last >= 1 {
		c.first = t[last].is("FIRST")
	}
	_, knownType := binlogTypes[definition.Type]
	return name != "" && knownType
}

// applyChanges works as the server does: every old name refers to the table as it was, so that two columns can swap
// names, and only then are the new and moved columns placed, in order and by the new names.
func applyChanges(before []column, changes []columnChange) []column {
	var columns []column
	for _, c := range before {
		i := slices.IndexFunc(changes, func(change columnChange) bool { return strings.EqualFold(change.old, c.Name) })
		switch {
		case i < 0:
			columns = append(columns, c)
		case changes[i].definition != nil:
			columns = append(columns, *changes[i].definition)
		case changes[i].rename != "":
			c.Name = changes[i].rename
			columns = append(columns, c)
		}
	}
	for _, change := range changes {
		adds := change.old == ""
		if adds && indexOf(columns, change.definition.Name) >= 0 || !adds && indexOf(before, change.old) < 0 {
			if change.optional {
				continue
			}
			return nil // the server accepted it, so these were not its columns
		}
		if adds || change.first || change.after != "" {
			if columns = change.place(columns); columns == nil {
				return nil
			}
		}
	}
	return columns
}

func (c *columnChange) place(columns []column) []column {
	columns = slices.DeleteFunc(columns, func(other column) bool { return strings.EqualFold(other.Name, c.definition.Name) })
	at := len(columns)
	if c.first {
		at = 0
	} else if c.after != "" {
		if at = indexOf(columns, c.after) + 1; at == 0 {
			return nil
		}
	}
	return slices.Insert(columns, at, *c.definition)
}

func indexOf(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.Name, name) })
}
