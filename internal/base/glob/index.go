package glob

import (
	"bytes"
	"slices"
)

// linearUpTo is the number of patterns that are quicker to try in turn than to look up.
const linearUpTo = 8

// Index finds the first of many patterns that matches a key, in a time that hardly grows with their number. Each
// pattern is filed under its longest literal piece, and is tried only on keys that contain that piece.
type Index struct {
	patterns           []Pattern
	prefixes, anywhere trie
	unfiled            []int // without a literal piece
}

type trie struct {
	labels   []byte
	children []*trie
	patterns []int // filed under the bytes that lead here, in order
}

// NewIndex returns an index of the patterns.
func NewIndex(patterns []Pattern) *Index {
	x := &Index{patterns: patterns}
	for i, p := range patterns {
		var literal []byte
		root := &x.prefixes
		for j, piece := range p.program.pieces {
			if piece.sets == nil && piece.width() > len(literal) {
				if literal = piece.literal; j > 0 {
					root = &x.anywhere
				}
			}
		}
		if len(literal) == 0 || len(patterns) <= linearUpTo {
			x.unfiled = append(x.unfiled, i)
		} else {
			root.add(literal, i)
		}
	}
	return x
}

func (t *trie) add(literal []byte, pattern int) {
	for _, c := range literal {
		if !slices.Contains(t.labels, c) {
			t.labels, t.children = append(t.labels, c), append(t.children, new(trie))
		}
		t = t.children[bytes.IndexByte(t.labels, c)]
	}
	t.patterns = append(t.patterns, pattern)
}

// First returns the position of the first pattern that matches the key, or -1.
func (x *Index) First(key []byte) int {
	first := x.try(x.unfiled, key, len(x.patterns))
	if len(x.prefixes.labels) > 0 {
		first = x.walk(&x.prefixes, key, key, first)
	}
	if len(x.anywhere.labels) > 0 {
		if len(key) > longestIndexedKey {
			return slices.IndexFunc(x.patterns, func(p Pattern) bool { return p.Match(key) })
		}
		for i := range key {
			first = x.walk(&x.anywhere, key[i:], key, first)
		}
	}
	if first == len(x.patterns) {
		return -1
	}
	return first
}

// longestIndexedKey: a longer key could contain a piece so often that trying its patterns each time would be slower.
const longestIndexedKey = 512

func (x *Index) walk(t *trie, text, key []byte, first int) int {
	for _, c := range text {
		i := slices.Index(t.labels, c)
		if i < 0 {
			break
		}
		t = t.children[i]
		first = x.try(t.patterns, key, first)
	}
	return first
}

// try returns the first of the candidates that matches, if that comes before first.
func (x *Index) try(candidates []int, key []byte, first int) int {
	for _, i := range candidates {
		if i >= first {
			break
		}
		if x.patterns[i].Match(key) {
			return i
		}
	}
	return first
}
