package family

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/keyname"
)

const (
	// MaxFamilies bounds the table.
	MaxFamilies = 2048
	// A part of a key that is made of words (a user name, a slug) looks fixed. It shows itself by the number of shapes
	// that share what comes before it, and is then taken as variable. A prefix of several parts may have more.
	maxSiblings    = 48
	maxDescendants = 256
	// Names with no variable part get only half of the table, so that words used as keys cannot crowd out the rest.
	maxFixedNames = MaxFamilies / 2
	// Lifetime is how long a family is kept without traffic.
	Lifetime   = time.Hour
	separators = ":._-/|#"
)

// Table finds a key's family without a common lock. A change copies the index, and changes are few.
type Table struct {
	index   atomic.Pointer[index]
	version atomic.Uint64 // of the index. A memo that pointed to its own would keep every old one alive
	// A buffer on the stack would escape to the heap, on every miss.
	scratch [256]struct {
		mu sync.Mutex
		id [longestID]byte
	}

	mu                sync.Mutex
	children          map[string]int // shapes for each prefix, as parent and as root
	traffic           map[*Family]uint64
	sweptAt, markedAt clock.Time
}

// Memos are one connection's, so they need no lock.
type Memos [8]memo

// memo is the family of all the keys that have one prefix, and then a number of one length. Working out a key's shape
// would take a tenth of the time of a write.
type memo struct {
	prefix  uint64 // a hash
	version uint64
	family  *Family
}

// numberedPrefix returns the hash for a memo, or 0 if the key's last part is no number.
func numberedPrefix(text []byte) uint64 {
	end := len(text)
	for end > 0 && '0' <= text[end-1] && text[end-1] <= '9' {
		end--
	}
	if end == 0 || end == len(text) || text[end-1] != ':' {
		return 0
	}
	return keyhash.Name(text[:end]) + uint64(len(text))
}

// index is keyed by the rule's glob, a zero byte and the shape.
type index map[string]*Family

// NewTable returns an empty table.
func NewTable() *Table {
	t := &Table{children: map[string]int{}}
	t.index.Store(&index{})
	return t
}

func (t *Table) publish(next index) {
	t.index.Store(&next)
	t.version.Add(1)
}

// longestSample bounds the key that a family keeps as an example.
const longestSample = 512

// longestID has room for a shape and most globs; a longer glob costs an allocation.
const longestID = keyname.MaxShape + 128

func appendID(dst []byte, rule string, text []byte) (id []byte, shapeAt int) {
	return keyname.AppendShape(append(append(dst, rule...), 0), text), len(dst) + len(rule) + 1
}

// Of returns the family of a key, by its decoded text and the glob that declares it, if any. memos may be nil.
func (t *Table) Of(hash uint64, rule string, text []byte, memos *Memos) *Family {
	version, prefix := t.version.Load(), numberedPrefix(text)
	if prefix == 0 || memos == nil {
		return t.byShape(hash, rule, text)
	}
	m := &memos[prefix%uint64(len(memos))]
	if m.prefix != prefix || m.version != version || m.family.Rule != rule {
		*m = memo{prefix, version, t.byShape(hash, rule, text)}
	}
	return m.family
}

func (t *Table) byShape(hash uint64, rule string, text []byte) *Family {
	scratch := &t.scratch[hash%uint64(len(t.scratch))]
	scratch.mu.Lock()
	defer scratch.mu.Unlock()
	id, shapeAt := appendID(scratch.id[:0], rule, text)
	if f := t.index.Load().find(id, shapeAt); f != nil {
		return f
	}
	return t.add(string(id), shapeAt, text)
}

// Find is Of for a key that may never have been seen. It adds no family: seen is false for one that traffic has yet
// to show.
func (t *Table) Find(rule string, text []byte) (f *Family, seen bool) {
	id, shapeAt := appendID(nil, rule, text)
	f = t.index.Load().find(id, shapeAt)
	if f != nil {
		return f, true
	}
	f = &Family{Rule: rule, Shape: string(id[shapeAt:])}
	f.readName()
	return f, false
}

func (f *Family) readName() {
	f.Named, f.ruleWords = Names(f.Rule, f.Shape), stateWords([]byte(f.Rule))
	f.name = f.suggestedBy([]byte(f.Shape))
}

// Names reports whether a glob has all the words of a shape. product:* names product:*:*, and only covers
// product:*:lock.
func Names(rule, shape string) bool {
	letters := func(glob string) string {
		return strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) {
				return r
			}
			return -1
		}, glob)
	}
	return letters(rule) != "" && (letters(rule) == letters(shape) || !strings.ContainsAny(rule, "*?["))
}

// NamesEveryKey reports whether NamesKey holds for all of the family's keys.
func (f *Family) NamesEveryKey() bool { return f.Named && !f.wide.Load() }

// NamesKey reports whether the rule names the very key. A family that has taken in other shapes, such as article:7-views
// in article:*, has keys that its rule only covers.
func (f *Family) NamesKey(text []byte) bool {
	if !f.Named || !f.wide.Load() {
		return f.Named
	}
	scratch := shapes.Get().(*[keyname.MaxShape]byte)
	defer shapes.Put(scratch)
	return string(keyname.AppendShape(scratch[:0], text)) == f.Shape
}

// The id of a family that takes in other shapes ends in a mark.
const (
	wide      = "\x01" // every new shape with its prefix
	wideFixed = "\x02" // every new shape of its rule that has no variable part
)

func isFixed(shape []byte) bool { return bytes.IndexByte(shape, '*') < 0 }

// find tries the shape itself, then the wide families of its parent, its root and its rule.
func (all *index) find(id []byte, shapeAt int) *Family {
	if f := (*all)[string(id)]; f != nil {
		return f
	}
	var buffer [longestID]byte
	for _, end := range prefixEnds(id, shapeAt) {
		if f := (*all)[string(append(append(buffer[:0], id[:end]...), wide...))]; f != nil {
			return f
		}
	}
	if isFixed(id[shapeAt:]) {
		return (*all)[string(append(append(buffer[:0], id[:shapeAt]...), wideFixed...))]
	}
	return nil
}

func prefixEnds(id []byte, shapeAt int) [3]int {
	shape := id[shapeAt:]
	return [...]int{shapeAt + bytes.LastIndexAny(shape, separators) + 1, shapeAt + bytes.IndexAny(shape, separators) + 1, shapeAt}
}

func (t *Table) add(id string, shapeAt int, text []byte) *Family {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.index.Load()
	if f := all.find([]byte(id), shapeAt); f != nil {
		return f
	}
	f := &Family{Rule: id[:shapeAt-1], Shape: id[shapeAt:], sample: string(text[:min(len(text), longestSample)])}
	ends := prefixEnds([]byte(id), shapeAt)
	parent, root := id[:ends[0]], id[:ends[1]]
	prefix, mark, fixed := "", wide, isFixed([]byte(f.Shape))
	switch {
	case len(*all) >= MaxFamilies:
		prefix = id[:shapeAt]
	case ends[0] > shapeAt && t.children["parent"+parent] >= maxSiblings:
		prefix = parent
	case ends[1] > shapeAt && t.children["root"+root] >= maxDescendants:
		prefix = root
	case fixed && countFixed(*all) >= maxFixedNames:
		prefix, mark = id[:shapeAt], wideFixed
	default:
		t.children["parent"+parent]++
		t.children["root"+root]++
	}
	if prefix != "" {
		id, f.Shape = prefix+mark, prefix[shapeAt:]+"*"
	}
	f.readName()
	next := maps.Clone(*all)
	if prefix != "" {
		// The shapes that were mistaken for families join it, unless they have a variable part of their own.
		maps.DeleteFunc(next, func(other string, _ *Family) bool {
			return prefix == parent && strings.HasPrefix(other, prefix) && !strings.ContainsAny(other[len(prefix):], "*"+wide+wideFixed+separators)
		})
		if same := next[prefix+"*"]; same != nil && mark == wide {
			f = same
			delete(next, prefix+"*")
		}
	}
	f.wide.Store(prefix != "")
	next[id] = f
	t.publish(next)
	return f
}

func countFixed(all index) (n int) {
	for _, f := range all {
		if !strings.Contains(f.Shape, "*") {
			n++
		}
	}
	return n
}

// Sweep moves each family's "lately" on, and forgets the families that have had no traffic for a Lifetime.
func (t *Table) Sweep(now clock.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.markedAt) >= markEvery {
		t.markedAt = now
		for _, f := range *t.index.Load() {
			f.mark()
		}
	}
	if now.Sub(t.sweptAt) < Lifetime {
		return
	}
	next, traffic := index{}, map[*Family]uint64{}
	for id, f := range *t.index.Load() {
		f.unlisted.Store(max(f.unlisted.Load()-1, 0))
		if total := f.traffic(); total != t.traffic[f] {
			next[id], traffic[f] = f, total
		}
	}
	t.publish(next)
	t.traffic, t.sweptAt = traffic, now
	clear(t.children)
}

func (f *Family) traffic() uint64 { return f.Hits.Load() + f.Misses.Load() + f.writes.Load() }

// Keep forgets the families whose keys another glob now declares, or none. ruleOf returns that glob for a key's text.
func (t *Table) Keep(ruleOf func(text []byte) string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := maps.Clone(*t.index.Load())
	maps.DeleteFunc(next, func(_ string, f *Family) bool { return ruleOf([]byte(f.sample)) != f.Rule })
	t.publish(next)
	clear(t.children)
}

// Busiest lists the families, by their traffic.
func (t *Table) Busiest() []*Family {
	traffic := map[*Family]uint64{}
	for _, f := range *t.index.Load() {
		traffic[f] = f.traffic()
	}
	return slices.SortedFunc(maps.Keys(traffic), func(a, b *Family) int {
		return cmp.Or(cmp.Compare(traffic[b], traffic[a]), cmp.Compare(a.Shape, b.Shape))
	})
}
