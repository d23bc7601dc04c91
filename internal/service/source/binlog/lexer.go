package binlog

import "strings"

// maxTokens bounds the memory spent on one statement. It is ample for a table of 4,096 columns, the most there can be.
const maxTokens = 1 << 17

type tokenKind uint8

const (
	word   tokenKind = iota // a keyword, a bare name or a number
	quoted                  // a name or a string: sql_mode decides which double quotes make
	symbol
)

type token struct {
	kind tokenKind
	text string
}

// tokens is the unread rest of a statement.
type tokens []token

// lex splits SQL into at most maxTokens tokens, dropping comments but not the code in /*!50100 ... */.
func lex(sql string) tokens {
	var list tokens
	for sql != "" && len(list) < maxTokens {
		switch c := sql[0]; {
		case c <= ' ':
			sql = sql[1:]
		case strings.HasPrefix(sql, "/*!"), strings.HasPrefix(sql, "/*M!"):
			sql = strings.TrimLeft(sql[strings.IndexByte(sql, '!')+1:], "0123456789")
		case strings.HasPrefix(sql, "*/"):
			sql = sql[2:]
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case c == '#', strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
		case c == '`', c == '\'', c == '"':
			var text string
			text, sql = unquote(sql)
			list = append(list, token{quoted, text})
		case isWordByte(c):
			end := 1
			for end < len(sql) && isWordByte(sql[end]) {
				end++
			}
			list, sql = append(list, token{word, sql[:end]}), sql[end:]
		default:
			list, sql = append(list, token{symbol, sql[:1]}), sql[1:]
		}
	}
	return list
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func unquote(sql string) (text, rest string) {
	var out strings.Builder
	quote := sql[0]
	for i := 1; i < len(sql); i++ {
		c, more := sql[i], i+1 < len(sql)
		switch {
		case c == quote && more && sql[i+1] == quote:
			out.WriteByte(quote)
			i++
		case c == quote:
			return out.String(), sql[i+1:]
		case c == '\\' && quote != '`' && more:
			i++
			if escaped, special := escapes[sql[i]]; special {
				out.WriteString(escaped)
			} else {
				out.WriteByte(sql[i])
			}
		default:
			out.WriteByte(c)
		}
	}
	return out.String(), ""
}

func (t token) is(keyword string) bool { return t.kind != quoted && strings.EqualFold(t.text, keyword) }

// take consumes a run of keywords if it stands next.
func (t *tokens) take(keywords ...string) bool {
	if len(*t) < len(keywords) {
		return false
	}
	for i, keyword := range keywords {
		if !(*t)[i].is(keyword) {
			return false
		}
	}
	*t = (*t)[len(keywords):]
	return true
}

// takeOne consumes any one of the keywords if it stands next.
func (t *tokens) takeOne(keywords ...string) bool {
	for _, keyword := range keywords {
		if t.take(keyword) {
			return true
		}
	}
	return false
}

// takeName consumes a name, and returns "" if none stands next.
func (t *tokens) takeName() string {
	if len(*t) == 0 || (*t)[0].kind == symbol {
		return ""
	}
	name := (*t)[0].text
	*t = (*t)[1:]
	return name
}

// takeGroup consumes a parenthesis, if one stands next, and returns what is inside.
func (t *tokens) takeGroup() tokens {
	if !t.take("(") {
		return nil
	}
	inside, rest, _ := t.cut(")")
	*t = rest
	return inside
}

// cut splits at the first keyword that stands outside parentheses.
func (t tokens) cut(keyword string) (before, after tokens, found bool) {
	depth := 0
	for i, next := range t {
		switch {
		case depth == 0 && next.is(keyword):
			return t[:i], t[i+1:], true
		case next.is("("):
			depth++
		case next.is(")"):
			depth--
		}
	}
	return t, nil, false
}

func (t tokens) has(keyword string) bool {
	_, _, found := t.cut(keyword)
	return found
}

// list splits at the commas outside parentheses.
func (t tokens) list() []tokens {
	var items []tokens
	for len(t) > 0 {
		var item tokens
		item, t, _ = t.cut(",")
		items = append(items, item)
	}
	return items
}
