// Package glob matches keys against the patterns of Redis's KEYS command: * is any run of bytes, ? is one byte,
// [abc], [a-c] and [^a] are one byte of a set, and a backslash makes the next byte literal.
package glob

import (
	"bytes"
	"errors"
	"strings"
)

// Pattern is a compiled glob. The zero Pattern matches nothing.
type Pattern struct{ program *program }

// A program is a pattern cut at its stars. Each piece has a fixed width, so taking the leftmost place where it fits
// is always right and matching never backtracks.
type program struct {
	source string
	kind   kind
	prefix string  // the whole key for exact, its start for prefixed
	pieces []piece // one more than there are stars
}

type kind uint8

const (
	general kind = iota
	exact
	prefixed
)

type piece struct {
	literal []byte    // the piece's bytes, when sets is nil
	sets    []byteSet // what each byte may be, when the piece has a ? or a [
}

type byteSet [4]uint64

func (s *byteSet) add(c byte)      { s[c>>6] |= 1 << (c & 63) }
func (s *byteSet) has(c byte) bool { return s[c>>6]&(1<<(c&63)) != 0 }

func (s *byteSet) invert() {
	for i := range s {
		s[i] = ^s[i]
	}
}

// Compile parses a glob. It refuses those that Redis tolerates but that are surely mistakes.
func Compile(source string) (Pattern, error) {
	if source == "" {
		return Pattern{}, errors.New("the glob is empty; write * to match every key")
	}
	pieces, err := cut(source)
	if err != nil {
		return Pattern{}, err
	}
	p := &program{source: source, pieces: pieces, prefix: string(pieces[0].literal)}
	switch {
	case pieces[0].sets != nil:
	case len(pieces) == 1:
		p.kind = exact
	case len(pieces) == 2 && pieces[1].width() == 0:
		p.kind = prefixed
	}
	return Pattern{p}, nil
}

// MustCompile is Compile for globs known to be good. It panics on a bad one.
func MustCompile(source string) Pattern {
	p, err := Compile(source)
	if err != nil {
		panic("glob " + source + ": " + err.Error())
	}
	return p
}

func cut(source string) ([]piece, error) {
	var (
		pieces  []piece
		current piece
		wild    bool
	)
	finish := func() {
		if !wild {
			current.sets = nil
		}
		pieces = append(pieces, current)
		current, wild = piece{}, false
	}
	for rest := source; rest != ""; {
		c := rest[0]
		rest = rest[1:]
		var set byteSet
		switch c {
		case '*':
			rest = strings.TrimLeft(rest, "*")
			finish()
			continue
		case '?':
			set.invert()
			wild = true
		case '[':
			var err error
			if set, rest, err = parseSet(rest); err != nil {
				return nil, err
			}
			wild = true
		case '\\':
			if rest == "" {
				return nil, errors.New(`the glob ends in a backslash; write \\ to match one`)
			}
			c, rest = rest[0], rest[1:]
			set.add(c)
		default:
			set.add(c)
		}
		current.literal = append(current.literal, c)
		current.sets = append(current.sets, set)
	}
	finish()
	return pieces, nil
}

// parseSet reads what follows a [, in the order of Redis's own tests: so [a-] is a range that is never closed.
func parseSet(text string) (set byteSet, rest string, err error) {
	rest, negated := strings.CutPrefix(text, "^")
	for rest != "" {
		switch {
		case rest[0] == '\\' && len(rest) >= 2:
			set.add(rest[1])
			rest = rest[2:]
		case rest[0] == ']':
			if negated {
				set.invert()
			}
			if set == (byteSet{}) {
				return set, "", errors.New(`the glob has a [] that no key can match; write \[\] to match the brackets`)
			}
			return set, rest[1:], nil
		case len(rest) >= 3 && rest[1] == '-':
			for c := int(min(rest[0], rest[2])); c <= int(max(rest[0], rest[2])); c++ {
				set.add(byte(c))
			}
			rest = rest[3:]
		default:
			set.add(rest[0])
			rest = rest[1:]
		}
	}
	return set, "", errors.New(`the glob has a [ that is never closed; add a ], or write \[ to match a bracket`)
}

// Match reports whether the whole key matches.
func (p Pattern) Match(key []byte) bool {
	program := p.program
	if program == nil {
		return false
	}
	switch program.kind {
	case exact:
		return string(key) == program.prefix
	case prefixed:
		return len(key) >= len(program.prefix) && string(key[:len(program.prefix)]) == program.prefix
	default:
		return matchPieces(program.pieces, key)
	}
}

func matchPieces(pieces []piece, key []byte) bool {
	first, last := &pieces[0], &pieces[len(pieces)-1]
	if len(pieces) == 1 {
		return len(key) == first.width() && first.starts(key)
	}
	tail := len(key) - last.width()
	if tail < first.width() || !first.starts(key) || !last.starts(key[tail:]) {
		return false
	}
	key = key[first.width():tail]
	for i := 1; i < len(pieces)-1; i++ {
		at := pieces[i].index(key)
		if at < 0 {
			return false
		}
		key = key[at+pieces[i].width():]
	}
	return true
}

func (p *piece) width() int { return len(p.literal) }

// starts needs text to be at least as wide as the piece.
func (p *piece) starts(text []byte) bool {
	if p.sets == nil {
		return bytes.HasPrefix(text, p.literal)
	}
	for i := range p.sets {
		if !p.sets[i].has(text[i]) {
			return false
		}
	}
	return true
}

func (p *piece) index(text []byte) int {
	if p.sets == nil {
		return bytes.Index(text, p.literal)
	}
	for at := 0; at+p.width() <= len(text); at++ {
		if p.starts(text[at:]) {
			return at
		}
	}
	return -1
}

// String returns the glob as it was written.
func (p Pattern) String() string {
	if p.program == nil {
		return ""
	}
	return p.program.source
}

var quoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Quote returns the glob that matches text and nothing else.
func Quote(text string) string { return quoter.Replace(text) }
