package bigkey

import (
	"cmp"
	"slices"

	"seawall/internal/clock"
	"seawall/internal/resp"
)

// maxRechecks bounds the commands of one Recheck. Each costs Redis the same, whatever the key's size.
const maxRechecks = 100

var lengthCommands = [...]string{String: "STRLEN", Hash: "HLEN", List: "LLEN", Set: "SCARD", ZSet: "ZCARD", Stream: "XLEN"}

// Ask sends a request about a key to the primary that has it, and returns the reply.
type Ask func(db int, key, request []byte) ([]byte, error)

// Recheck asks for the length of the listed keys that a write has changed without saying how: a pop, a trim, a script.
// Call it about once a second, off the data path. It ends at the first request that gets no reply.
func (t *Tracker) Recheck(ask Ask) {
	type doubted struct {
		hash  uint64
		db    int
		name  string
		kind  Kind
		asked clock.Time
	}
	var keys []doubted
	t.retain(func(e *entry) bool {
		if e.doubted != 0 && !e.cut {
			keys = append(keys, doubted{e.hash, e.db, e.name(), e.kind, e.asked})
		}
		return true
	})
	slices.SortFunc(keys, func(a, b doubted) int { return cmp.Compare(a.asked, b.asked) })

	for _, key := range keys[:min(len(keys), maxRechecks)] {
		var writes uint64
		t.edit(key.hash, func(e *entry) bool {
			e.asked, writes = t.clock.Now(), e.writes
			return true
		})
		reply, err := ask(key.db, []byte(key.name), resp.Command(lengthCommands[key.kind], key.name))
		if err != nil {
			return
		}
		if resp.HasPrefix(reply, "-WRONGTYPE") {
			reply = []byte(":0\r\n")
		} else if reply[0] != ':' {
			continue
		}
		length, _ := resp.Header(reply)
		t.edit(key.hash, func(e *entry) bool { return t.rechecked(e, key.kind, length, writes) })
	}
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
