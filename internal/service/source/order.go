package source

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"seawall/internal/service/source/sqldb"
)

// rowLookBack is how many of the greatest ids every round of the incremental query reads again. Counted in rows, it
// suits sparse and text ids too, and a few made-up ids such as 999999999 do not hide the new rows below them.
const rowLookBack = 1000

// position is a place in the order of ids: by value in a numeric column, and otherwise by bytes.
type position struct {
	numeric bool
	number  uint64
	text    []byte
}

// positionOf shares the id's bytes.
func positionOf(id *sqldb.Value) position {
	if id.Kind != sqldb.Number {
		return position{text: id.Bytes}
	}
	whole, _, _ := bytes.Cut(id.Bytes, []byte("."))
	number, err := strconv.ParseUint(string(whole), 10, 64)
	if err != nil {
		number = 0 // too low a position only rereads rows
	}
	return position{numeric: true, number: number}
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.number, other.number), bytes.Compare(p.text, other.text))
}

// greatestIDs is the greatest distinct ids that were added, in order: the last rowLookBack, and at most as many more.
type greatestIDs []position

func (g *greatestIDs) add(p position) {
	at, found := len(*g), false
	if at > 0 && p.compare(g.last()) <= 0 { // ids mostly come in order
		at, found = slices.BinarySearchFunc(*g, p, position.compare)
	}
	if found || at <= len(*g)-rowLookBack {
		return
	}
	p.text = bytes.Clone(p.text)
	if *g = slices.Insert(*g, at, p); len(*g) == 2*rowLookBack {
		*g = slices.Delete(*g, 0, rowLookBack)
	}
}

func (g *greatestIDs) last() position { return (*g)[len(*g)-1] }

// first is where a table with few rows begins. No text is sure to be both lowest and valid for the column.
func (g *greatestIDs) first() position {
	lowest := (*g)[0]
	lowest.number = 0
	return lowest
}

// resumeAt returns the place that is rowLookBack ids from the end, or start if there are fewer.
func (g *greatestIDs) resumeAt(start position) position {
	if len(*g) < rowLookBack {
		return start
	}
	return (*g)[len(*g)-rowLookBack]
}
