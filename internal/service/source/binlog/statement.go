package binlog

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// tableName is a table with its schema.
type tableName struct{ schema, name string }

func (n tableName) String() string { return n.schema + "." + n.name }

func (n tableName) quoted() string {
	escape := strings.NewReplacer("`", "``").Replace
	return "`" + escape(n.schema) + "`.`" + escape(n.name) + "`"
}

// statement is SQL that the binlog holds as text.
type statement struct {
	tokens   tokens
	schema   string // of the tables that it names without one
	foldCase bool   // whether the server ignores the case of table names
	readable bool   // whether all of it was read, and its names are in the encoding of ours
}

// effect is what a statement does to one table, beyond any row events.
type effect struct {
	redefines bool   // its columns may differ afterwards
	changes   tokens // the clauses of an ALTER TABLE, if they are how
	empties   bool   // rows come or go unnamed
	writes    bool   // rows are written
}

// replacedIf is the effect of a statement after which the name is another table's, or nobody's.
func replacedIf(named bool) effect { return effect{redefines: named, empties: named} }

func parseStatement(sql, schema string, foldCase bool) statement {
	t := lex(sql)
	s := statement{tokens: t, schema: schema, foldCase: foldCase, readable: len(t) < maxTokens && utf8.ValidString(sql)}
	if t.take("SET", "STATEMENT") {
		_, s.tokens, _ = t.cut("FOR")
	}
	return s
}

func (s statement) effectOn(table tableName) effect {
	t := s.tokens
	switch {
	case t.takeOne("INSERT", "REPLACE"):
		for t.takeOne("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO") {
			continue
		}
		return effect{writes: s.takeTable(&t, table)}
	case t.takeOne("UPDATE", "DELETE", "WITH"):
		return effect{writes: s.mentions(t, table)}
	case t.take("TRUNCATE"):
		t.take("TABLE")
		return effect{empties: s.takeTable(&t, table)}
	case t.take("DROP", "DATABASE"), t.take("DROP", "SCHEMA"),
		t.take("CREATE", "OR", "REPLACE", "DATABASE"), t.take("CREATE", "OR", "REPLACE", "SCHEMA"):
		t.take("IF", "EXISTS")
		return replacedIf(sameName(t.takeName(), table.schema, s.foldCase))
	case t.take("DROP", "TABLE"), t.take("RENAME", "TABLE"), t.take("RENAME", "TABLES"):
		return replacedIf(s.mentions(t, table))
	case t.take("CREATE", "OR", "REPLACE", "TABLE"):
		return replacedIf(s.takeTable(&t, table))
	case t.take("CREATE", "TABLE"):
		t.take("IF", "NOT", "EXISTS")
		return effect{redefines: s.takeTable(&t, table)}
	case t.take("ALTER"):
		return s.effectOfAlter(t, table)
	}
	return effect{}
}

func (s statement) effectOfAlter(t tokens, table tableName) effect {
	t.take("ONLINE")
	ignore := t.take("IGNORE")
	if !t.take("TABLE") {
		return effect{}
	}
	t.take("IF", "EXISTS")
	own := s.takeTable(&t, table) // if not, the other table may still take this one's name or trade rows with it
	if t.take("WAIT") {
		t.takeName()
	}
	t.take("NOWAIT")
	t = withoutEnding(t)
	for _, clause := range t.list() {
		switch {
		case clause.take("RENAME"):
			if !clause.takeOne("COLUMN", "INDEX", "KEY") {
				clause.takeOne("TO", "AS", "=")
				if own || s.takeTable(&clause, table) {
					return replacedIf(true)
				}
			}
		case clause.take("CONVERT", "TABLE"):
			return effect{empties: own || s.takeTable(&clause, table)}
		case clause.takeOne("DISCARD", "IMPORT"), clause.take("TRUNCATE", "PARTITION"), clause.take("DROP", "PARTITION"),
			clause.take("EXCHANGE", "PARTITION"), clause.take("CONVERT", "PARTITION"):
			_, other, _ := clause.cut("TABLE")
			return effect{empties: own || s.takeTable(&other, table)}
		case len(clause) > 1 && clause[1].is("PARTITION"): // REORGANIZE and its like, which keep rows and columns
			return effect{}
		}
	}
	if !own {
		return effect{}
	}
	dropsDuplicates := ignore && (t.has("UNIQUE") || t.has("PRIMARY"))
	if !s.readable {
		return effect{redefines: true, empties: dropsDuplicates}
	}
	return effect{redefines: len(t) > 0, changes: t, empties: dropsDuplicates}
}

// withoutEnding drops what may follow an ALTER's last clause with no comma, and would hide its FIRST or AFTER.
func withoutEnding(t tokens) tokens {
	for i := range t {
		if rest := t[i:]; rest.take(";") || rest.take("REMOVE", "PARTITIONING") || rest.take("PARTITION", "BY") {
			return t[:i]
		}
	}
	return t
}

// takeTable consumes a table's name and reports whether it is this one.
func (s statement) takeTable(t *tokens, table tableName) bool {
	schema, name := s.schema, t.takeName()
	if t.take(".") {
		schema, name = name, t.takeName()
	}
	return sameName(schema, table.schema, s.foldCase) && sameName(name, table.name, s.foldCase)
}

func (s statement) mentions(t tokens, table tableName) bool {
	for len(t) > 0 {
		if t[0].kind == symbol {
			t = t[1:]
		} else if s.takeTable(&t, table) {
			return true
		}
	}
	return false
}

func sameName(a, b string, foldCase bool) bool { return a == b || foldCase && strings.EqualFold(a, b) }

// parseColumn reads a column's type, as ALTER TABLE and SHOW COLUMNS write it.
func parseColumn(name string, t tokens) column {
	c := column{Name: name, Type: strings.ToLower(t.takeName())}
	arguments := t.takeGroup()
	if c.Type == "enum" || c.Type == "set" {
		for _, label := range arguments.list() {
			if len(label) != 1 || label[0].kind != quoted {
				return column{Name: name} // such as x'41', which only the server can spell
			}
			c.Labels = append(c.Labels, strings.TrimRight(label[0].text, " "))
		}
	}
	c.Unsigned = slices.ContainsFunc(t[:min(2, len(t))], func(next token) bool { return next.is("UNSIGNED") || next.is("ZEROFILL") })
	return c
}
