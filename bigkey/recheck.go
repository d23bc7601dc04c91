package bigkey

import (
	"cmp"
	"slices"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

const (
	// maxRechecks and maxQuiet bound the commands of one Recheck. Each costs Redis the same, whatever the key's size.
	maxRechecks, maxQuiet = 100, 20
	// quietAfter is how long a key may go unseen before Redis is asked whether it is still there.
	quietAfter = 5 * time.Second
)

var lengthCommands = [...]string{String: "STRLEN", Hash: "HLEN", List: "LLEN", Set: "SCARD", ZSet: "ZCARD", Stream: "XLEN"}

// Ask sends a request about a key to the primary that has it, and returns the reply.
type Ask func(db int, key, request []byte) ([]byte, error)

// Recheck keeps the list true of keys that traffic has stopped describing. Call it about once a second, off the data
// path. It ends at the first request that gets no reply.
func (t *Tracker) Recheck(ask Ask) {
	if t.measureSuspects(ask) && t.measureDoubted(ask) {
		t.dropGone(ask)
	}
}

// question is a key to ask Redis about.
type question struct {
	hash  uint64
	db    int
	name  string
	kind  Kind
	asked clock.Time
}

// questions returns at most so many of the keys that are due, those asked about longest ago first.
func (t *Tracker) questions(most int, isDue func(*entry) bool) (keys []question) {
	t.retain(func(e *entry) bool {
		if !e.cut && isDue(e) {
			keys = append(keys, question{e.hash, e.db, e.name(), e.kind, e.asked})
		}
		return true
	})
	slices.SortFunc(keys, func(a, b question) int { return cmp.Compare(a.asked, b.asked) })
	return keys[:min(len(keys), most)]
}

// dropGone finds the keys that have expired, or were deleted by another client or by a script that does not name them.
// Unlike a length command, TYPE does not count as a use of the key, so it does not keep a big key from being evicted.
func (t *Tracker) dropGone(ask Ask) {
	now := t.clock.Now()
	isQuiet := func(e *entry) bool { return now.Sub(max(e.seen, e.asked)) >= quietAfter && now.Sub(e.seen) <= maxAge }
	for _, key := range t.questions(maxQuiet, isQuiet) {
		reply, err := ask(key.db, []byte(key.name), resp.Command("TYPE", key.name))
		if err != nil {
			return
		}
		t.edit(key.hash, func(e *entry) bool {
			e.asked = now
			return reply[0] != '+' || e.seen >= now || resp.HasPrefix(reply, "+"+e.kind.String())
		})
	}
}

// measureDoubted asks for the length of the keys that a write has changed without saying how: a pop, a trim, a script.
func (t *Tracker) measureDoubted(ask Ask) (answered bool) {
	for _, key := range t.questions(maxRechecks, func(e *entry) bool { return e.doubted != 0 }) {
		var writes uint64
		t.edit(key.hash, func(e *entry) bool {
			e.asked, writes = t.clock.Now(), e.writes
			return true
		})
		reply, err := ask(key.db, []byte(key.name), resp.Command(lengthCommands[key.kind], key.name))
		if err != nil {
			return false
		}
		if resp.HasPrefix(reply, "-WRONGTYPE") {
			reply = []byte(":0\r\n")
		} else if reply[0] != ':' {
			continue
		}
		length, _ := resp.Header(reply)
		t.edit(key.hash, func(e *entry) bool { return t.rechecked(e, key.kind, length, writes) })
	}
	return true
}

// rechecked takes the length that Redis gave when the entry had seen so many writes. It reports whether the key stays.
func (t *Tracker) rechecked(e *entry, kind Kind, length int64, writes uint64) bool {
	if e.doubted == 0 || e.kind != kind { // traffic has shown the size since
		return true
	}
	seen := sighting{kind: kind, elements: length, counted: true}
	if kind == String {
		seen.bytes, seen.elements = length, 0
	}
	e.update(seen, t.clock.Now())
	if e.writes != writes { // one may have come after the question
		e.doubted = e.seen
	}
	return t.isBig(e.kind, e.bytes, e.elements)
}
